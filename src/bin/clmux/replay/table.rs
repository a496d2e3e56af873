//! From one recorded process's handles and addresses to the replay's objects.

use super::object::Object;
use crate::api::Object as Kind;
use anyhow::{Context, Result};
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

/// An object that the program has released can still be reached while another one keeps it alive.
struct Entry {
    object: Weak<Object>,
    /// One for each of the program's references.
    references: Vec<Rc<Object>>,
}

#[derive(Default)]
pub struct Table {
    objects: HashMap<u64, Entry>,
    shared: BTreeMap<u64, Rc<Object>>,
}

impl Table {
    pub fn is_taken(&self, handle: u64) -> bool {
        self.objects.get(&handle).is_some_and(|entry| !entry.references.is_empty())
    }

    pub fn enter(&mut self, handle: u64, object: Rc<Object>) {
        self.objects.insert(handle, Entry { object: Rc::downgrade(&object), references: vec![object] });
    }

    pub fn find(&self, handle: u64) -> Option<Rc<Object>> {
        self.objects.get(&handle)?.object.upgrade()
    }

    pub fn get(&self, handle: u64, kind: Kind) -> Result<Rc<Object>> {
        let found = self.find(handle).filter(|object| object.kind() == kind);
        found.context("it uses an object that has been released, or whose making is not in the recording")
    }

    pub fn retain(&mut self, handle: u64) {
        if let Some(entry) = self.objects.get_mut(&handle) {
            entry.references.extend(entry.object.upgrade());
        }
    }

    pub fn release(&mut self, handle: u64) {
        if let Some(entry) = self.objects.get_mut(&handle) {
            entry.references.pop();
            if entry.object.strong_count() == 0 {
                self.objects.remove(&handle);
            }
        }
    }

    pub fn enter_shared(&mut self, address: u64, object: Rc<Object>) {
        self.shared.insert(address, object);
    }

    pub fn remove_shared(&mut self, address: u64) -> Option<Rc<Object>> {
        self.shared.remove(&address)
    }

    /// The shared memory in which a recorded address lies, and how far into it.
    pub fn shared(&self, address: u64) -> Option<(Rc<Object>, u64)> {
        let (start, object) = self.shared.range(..=address).next_back()?;
        (address - start < object.memory()?.shape.size()).then(|| (object.clone(), address - start))
    }

    /// Leaves behind what the program has left behind, so that a check reports the same leaks.
    pub fn leak(self) {
        for entry in self.objects.values() {
            entry.references.first().and_then(|object| object.memory()).map(|memory| memory.last_use.take());
        }
        std::mem::forget(self);
    }
}
