//! The same cache in plain Rust, for an architecture with no hand-tuned path.

use super::cache;
use crate::api::Function;
use crate::route::entries::router_of;
use crate::sys::memory::LOWEST_ADDRESS;

/// Where a call goes whose key is word number `word` of the object.
///
/// # Safety
/// `handle` is NULL or an object with that word.
pub unsafe fn target(function: Function, handle: usize, word: usize) -> usize {
    // SAFETY: the caller's promise.
    let key =
        (handle >= LOWEST_ADDRESS).then(|| unsafe { (handle as *const usize).add(word).read_unaligned() });
    key.and_then(|key| cache::of(function).find(key)).unwrap_or_else(|| router_of(function))
}

macro_rules! export_entry {
    ($($all:tt)*) => { plain_export!($($all)*); };
}

macro_rules! inner_entries {
    ($name:ident ($handle:ident: $handle_word:ty $(, $param:ident: $word:ty)*)) => {
        pub unsafe extern "system-unwind" fn inner($handle: usize $(, $param: $word)*) -> usize {
            // SAFETY: the program's promise about its handle; the target has this function's signature.
            unsafe { call(crate::route::fast::portable::target(Function::$name, $handle, 0), $handle $(, $param)*) }
        }

        pub unsafe extern "system-unwind" fn by_data($handle: usize $(, $param: $word)*) -> usize {
            // SAFETY: as above; only an ICD2 object, which has a second word, is sent here.
            unsafe { call(crate::route::fast::portable::target(Function::$name, $handle, 1), $handle $(, $param)*) }
        }
    };
}
