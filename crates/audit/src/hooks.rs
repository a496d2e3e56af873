//! What the dynamic linker calls. Each function has the safety contract that `rtld-audit(7)` gives it.
#![allow(clippy::missing_safety_doc)]

use crate::object::{LinkMap, Object};
use crate::{bypass, environment, protocol, static_tls, swap};
use core::ffi::{CStr, c_char, c_long};

#[cfg_attr(module, unsafe(no_mangle))]
pub unsafe extern "C" fn la_version(offered: u32) -> u32 {
    // SAFETY: no code of the program has run yet.
    unsafe {
        static_tls::take_grant();
        swap::prepare(environment::value("LD_AUDIT"));
        bypass::prepare(environment::value(protocol::FAILURES));
    }
    offered.min(2)
}

#[cfg_attr(module, unsafe(no_mangle))]
pub unsafe extern "C" fn la_objsearch(name: *const c_char, asker: &Object, stage: u32) -> *const c_char {
    const AS_REQUESTED: u32 = 1;
    // SAFETY: the name is a C string.
    let name = unsafe { CStr::from_ptr(name) };
    if stage == AS_REQUESTED { swap::request(name, *asker) } else { swap::attempt(name) }.as_ptr()
}

#[cfg_attr(module, unsafe(no_mangle))]
pub unsafe extern "C" fn la_objopen(map: *const LinkMap, _: c_long, object: &mut Object) -> u32 {
    const WATCH_BINDINGS_TO_AND_FROM: u32 = 3;
    // SAFETY: the map lasts until `la_objclose`, after which the linker does not pass the object again.
    *object = swap::opened(unsafe { Object::new(map) });
    static_tls::make_room_for(object.path());
    WATCH_BINDINGS_TO_AND_FROM
}

#[cfg_attr(module, unsafe(no_mangle))]
pub unsafe extern "C" fn la_objclose(object: &Object) -> u32 {
    swap::closed(*object);
    0
}

#[cfg_attr(module, unsafe(no_mangle))]
pub unsafe extern "C" fn la_activity(_: &Object, activity: u32) {
    const ALL_ARE_MAPPED: u32 = 0;
    if activity == ALL_ARE_MAPPED {
        static_tls::finish();
    }
}

#[cfg_attr(all(module, target_pointer_width = "64"), unsafe(export_name = "la_symbind64"))]
#[cfg_attr(all(module, target_pointer_width = "32"), unsafe(export_name = "la_symbind32"))]
pub unsafe extern "C" fn la_symbind(
    symbol: &[usize; 2],
    _: u32,
    from: &Object,
    to: &Object,
    flags: &u32,
    name: *const c_char,
) -> usize {
    // The linker sets these on what it binds in advance, which the program may never call.
    const NO_CALL_HOOKS: u32 = 3;
    if flags & NO_CALL_HOOKS == 0 {
        // SAFETY: the name is a C string.
        bypass::examine(unsafe { CStr::from_ptr(name) }, *from, *to);
    }
    // A symbol's address is its second word, in both classes of ELF.
    symbol[1]
}
