//! The mock's objects and their reference counts.

use crate::config::{self, config};
use api::Object as Type;
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::*};
use std::sync::{LazyLock, Mutex, OnceLock};

#[repr(C)]
pub struct Object {
    table: usize,
    dispatch_data: AtomicUsize,
    pub kind: Type,
    pub description: &'static config::Platform,
    /// What it keeps alive: a device's platform, a queue's context, an event's queue, and so on.
    pub parent: Option<&'static Object>,
    references: AtomicU32,
    /// What it was made with, as answers to queries.
    pub facts: Vec<(u32, Vec<u8>)>,
    /// A platform's devices; a device's position among them.
    pub devices: OnceLock<Vec<&'static Object>>,
    pub index: usize,
    /// A queue's properties, which can change.
    pub properties: AtomicU64,
    /// A context's error callback and its data.
    pub callback: [usize; 2],
    pub destructors: Mutex<Vec<[usize; 2]>>,
    /// See `idle`.
    pub next_spare: AtomicUsize,
}

impl Object {
    /// # Safety
    /// `handle` is one of the mock's live objects.
    pub unsafe fn at(handle: usize) -> &'static Self {
        // SAFETY: the caller's promise.
        unsafe { &*(handle as *const Self) }
    }

    fn new(kind: Type, table: usize, description: &'static config::Platform) -> Self {
        Self {
            table,
            dispatch_data: AtomicUsize::new(0),
            kind,
            description,
            parent: None,
            references: AtomicU32::new(1),
            facts: Vec::new(),
            devices: OnceLock::new(),
            index: 0,
            properties: AtomicU64::new(0),
            callback: [0; 2],
            destructors: Mutex::default(),
            next_spare: AtomicUsize::new(0),
        }
    }

    /// A new object that keeps this one alive. `place` puts it at its address.
    pub fn child(&'static self, kind: Type) -> Self {
        self.retain();
        let table = if self.description.has_table_each {
            crate::entries::table(self.description)
        } else {
            self.table
        };
        let dispatch_data = AtomicUsize::new(self.dispatch_data.load(Relaxed));
        Self { parent: Some(self), dispatch_data, ..Self::new(kind, table, self.description) }
    }

    pub fn place(self) -> &'static Self {
        Box::leak(Box::new(self))
    }

    pub fn handle(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    /// Itself, or the nearest of its ancestors, of this type.
    pub fn nearest(&'static self, kind: Type) -> Option<&'static Self> {
        std::iter::successors(Some(self), |object| object.parent).find(|object| object.kind == kind)
    }

    pub fn devices(&self) -> &[&'static Object] {
        self.devices.get().map_or(&[], Vec::as_slice)
    }

    pub fn fact(&self, name: u32) -> Option<&[u8]> {
        self.facts.iter().find(|fact| fact.0 == name).map(|fact| &fact.1[..])
    }

    pub fn set_dispatch_data(&self, data: usize) {
        self.dispatch_data.store(data, Relaxed);
        self.devices().iter().for_each(|device| device.set_dispatch_data(data));
    }

    pub fn references(&self) -> u32 {
        self.references.load(Relaxed)
    }

    fn is_counted(&self) -> bool {
        !matches!(self.kind, Type::Platform | Type::Device)
    }

    pub fn retain(&self) {
        if self.is_counted() {
            self.references.fetch_add(1, Relaxed);
        }
    }

    /// # Safety
    /// `handle` is a live object, and the caller has a reference to give up.
    pub unsafe fn release(handle: usize) {
        // SAFETY: the caller's promise. With the last reference gone, nobody else can reach the object.
        unsafe {
            if !Self::at(handle).is_counted() || Self::at(handle).references.fetch_sub(1, AcqRel) != 1 {
                return;
            }
            let mut object = Box::from_raw(handle as *mut Self);
            for [callback, data] in
                object.destructors.get_mut().into_iter().flat_map(|list| list.iter().rev())
            {
                std::mem::transmute::<usize, extern "system" fn(usize, usize)>(*callback)(handle, *data);
            }
            if let Some(parent) = object.parent {
                Self::release(parent.handle());
            }
        }
    }

    pub fn notify(&self, message: &CStr) {
        let [callback, data] = self.callback;
        // SAFETY: this is NULL or the callback that the context was made with.
        let callback = unsafe {
            std::mem::transmute::<usize, Option<extern "system" fn(*const c_char, usize, usize, usize)>>(
                callback,
            )
        };
        callback.inspect(|callback| callback(message.as_ptr(), 0, 0, data));
    }
}

pub fn platforms() -> &'static [&'static Object] {
    static PLATFORMS: LazyLock<Vec<&Object>> = LazyLock::new(|| {
        // As in a real driver, platforms share a table unless they have reason not to.
        let mut shared = None;
        let make = |description: &'static config::Platform| {
            let is_usual = config().is_icd2 || (description.spoilt.is_empty() && description.slots.is_none());
            let make_table = || crate::entries::table(description);
            let table = if is_usual { *shared.get_or_insert_with(make_table) } else { make_table() };
            let platform = Object::new(Type::Platform, table, description).place();
            let device = |index| Object { index, ..platform.child(Type::Device) }.place();
            platform.devices.get_or_init(|| (0..description.devices.len()).map(device).collect());
            platform
        };
        config().platforms.iter().map(make).collect()
    });
    &PLATFORMS
}
