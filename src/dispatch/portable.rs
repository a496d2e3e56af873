//! The same cache in plain Rust, for an architecture with no hand-tuned path.

use super::{cache, router_of};
use crate::api::F;
use crate::os::memory::LOWEST_ADDRESS;

/// Where a call goes whose key is word number `word` of the object.
///
/// # Safety
/// `handle` is NULL or an object with that word.
pub unsafe fn target(function: F, handle: usize, word: usize) -> usize {
    // SAFETY: the caller's promise.
    let key =
        (handle >= LOWEST_ADDRESS).then(|| unsafe { (handle as *const usize).add(word).read_unaligned() });
    key.and_then(|key| cache::of(function).find(key)).unwrap_or_else(|| router_of(function))
}

/// The entries of a function that is routed by its first argument; see `exports`.
macro_rules! object_entries {
    ($name:ident $version:literal ($handle:ident: $handle_word:ty $(, $param:ident: $word:ty)*)) => {
        plain_export!($name $version ($handle: $handle_word $(, $param: $word)*));

        pub unsafe extern "C-unwind" fn inner($handle: usize $(, $param: $word)*) -> usize {
            // SAFETY: the program's promise about its handle; the target has this function's signature.
            unsafe { thunks::$name::call(super::super::fast::target(F::$name, $handle, 0), $handle $(, $param)*) }
        }

        pub unsafe extern "C-unwind" fn by_data($handle: usize $(, $param: $word)*) -> usize {
            // SAFETY: as above; only an ICD2 object, which has a second word, is sent here.
            unsafe { thunks::$name::call(super::super::fast::target(F::$name, $handle, 1), $handle $(, $param)*) }
        }
    };
}
