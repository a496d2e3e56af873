//! Calls any function through its address, with arguments from a slice.

use super::{Args, Function};

macro_rules! declare_invoke {
    ($($name:ident $facts:tt ($($param:ident: $word:ty = $kind:expr),*) -> $result:expr;)*) => {
        impl Function {
            /// Calls the implementation of this function at `target`.
            ///
            /// # Safety
            /// `target` is such an implementation, and `args` are valid for it.
            #[allow(clippy::unnecessary_cast)]
            pub unsafe fn invoke(self, target: usize, args: &Args) -> usize {
                match (self, args) {
                    $((Function::$name, &[$($param),*]) => {
                        type Signature = unsafe extern "system-unwind" fn($($word),*) -> usize;
                        // SAFETY: the caller's promise.
                        unsafe { std::mem::transmute::<usize, Signature>(target)($($param as $word),*) }
                    })*
                    _ => super::constants::CL_INVALID_VALUE as usize,
                }
            }
        }
    };
}

all_functions!(declare_invoke);
