//! The user events that have yet to be set. While a command waits for one, the replay must wait for no command.

use super::object::Object;
use foldhash::{HashMap, HashSet};
use std::rc::Rc;

#[derive(Default)]
pub struct UserEvents {
    /// By their handles.
    unset: HashMap<u64, Rc<Object>>,
    /// Those among them that a command waits for.
    awaited: HashSet<u64>,
}

impl UserEvents {
    pub fn add(&mut self, event: Rc<Object>) {
        self.unset.insert(event.handle(), event);
    }

    pub fn is_unset(&self, event: &Object) -> bool {
        self.unset.contains_key(&event.handle())
    }

    /// A command waits for this event, which may be of any kind.
    pub fn note_waiter(&mut self, event: &Object) {
        if self.is_unset(event) {
            self.awaited.insert(event.handle());
        }
    }

    pub fn hold_commands(&self) -> bool {
        !self.awaited.is_empty()
    }

    pub fn remove(&mut self, event: &Object) {
        self.unset.remove(&event.handle());
        self.awaited.remove(&event.handle());
    }

    pub fn take_all(&mut self) -> Vec<Rc<Object>> {
        std::mem::take(self).unset.into_values().collect()
    }
}
