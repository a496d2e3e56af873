//! A program or a library, as the word that the dynamic linker keeps for the module.

use core::ffi::{CStr, c_char};

/// The public start of glibc's `struct link_map`.
#[repr(C)]
pub struct LinkMap {
    base: usize,
    path: *const c_char,
}

/// The address of its link map. The lowest bit is set for clmux and for whatever clmux has opened.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Object(usize);

impl Object {
    /// # Safety
    /// The map outlives every use of the object.
    pub unsafe fn new(map: *const LinkMap) -> Self {
        Self(map as usize)
    }

    pub fn under_clmux(self) -> Self {
        Self(self.0 | 1)
    }

    pub fn is_under_clmux(self) -> bool {
        self.0 & 1 != 0
    }

    pub fn map(self) -> usize {
        self.0 & !1
    }

    /// The program's own is empty.
    pub fn path(&self) -> &CStr {
        // SAFETY: the promise made to `new`, and a map's path is a C string.
        unsafe { CStr::from_ptr((*(self.map() as *const LinkMap)).path) }
    }
}
