//! Asks Windows about addresses.

use std::ptr::null_mut;
use windows_sys::Win32::System::Memory::*;

/// The run of like pages from `address` on, if they are in use.
pub(super) fn region(address: usize) -> Option<MEMORY_BASIC_INFORMATION> {
    let mut facts = MEMORY_BASIC_INFORMATION::default();
    // SAFETY: the facts are writable, and the address is only looked up.
    let length = unsafe { VirtualQuery(address as *const _, &mut facts, size_of_val(&facts)) };
    (length != 0 && facts.State != MEM_FREE).then_some(facts)
}

pub(super) fn is_code(region: &MEMORY_BASIC_INFORMATION) -> bool {
    region.Protect & (PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY) != 0
}

/// Costs a system call.
pub fn is_readable(address: usize) -> bool {
    // Touching a guard page would use it up.
    let closed = PAGE_NOACCESS | PAGE_EXECUTE | PAGE_GUARD;
    region(address).is_some_and(|region| region.State == MEM_COMMIT && region.Protect & closed == 0)
}

pub fn may_be_code(address: usize) -> bool {
    region(address).is_some_and(|region| is_code(&region))
}

/// Zeroed memory that is not from the heap, or NULL.
pub fn new_pages(size: usize) -> *mut u8 {
    // SAFETY: this makes a new region.
    unsafe { VirtualAlloc(null_mut(), size, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE).cast() }
}

pub fn find_nul(bytes: &[u8]) -> Option<usize> {
    bytes.iter().position(|byte| *byte == 0)
}
