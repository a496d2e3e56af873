//! The fast path on x86-64. It touches only `rax`, `r11` and `xmm0`, which carry no argument, and leaves the stack alone.

/// Compares `rax` with one way's key.
macro_rules! compare {
    ($way:literal) => {
        concat!("cmp rax, [rip + {caches} + {cache} + 8 + 16 * ", $way, "]\n")
    };
}

/// Jumps through one way's cell.
macro_rules! leave {
    ($way:literal) => {
        concat!("mov rax, [rip + {caches} + {cache} + 16 + 16 * ", $way, "]\n jmp qword ptr [rax]\n")
    };
}

/// Tries ways in turn, with one taken branch for a hit, and goes to `{next}` after a miss. From the middle
/// of the cache, one byte of displacement reaches every way.
macro_rules! try_ways {
    ($($way:literal)*) => {
        concat!(
            "lea r11, [rip + {caches} + {cache} + 136]\n",
            $("cmp rax, [r11 - 128 + 16 * ", $way, "]\n je 7", $way, "f\n",)*
            "jmp {next}\n",
            $("7", $way, ": mov rax, [r11 - 120 + 16 * ", $way, "]\n jmp qword ptr [rax]\n",)*
        )
    };
}

/// The first four ways, in line. A hit takes no branch on the first, one on the second, and two on the others.
#[rustfmt::skip]
macro_rules! first_ways {
    () => {
        concat!(
            compare!(0), "jne 2f\n", leave!(0),
            "2:\n", compare!(2), "je 3f\n", compare!(3), "je 4f\n", compare!(1), "jne {next}\n", leave!(1),
            "3:\n", leave!(2),
            "4:\n", leave!(3),
        )
    };
}

/// A function that is only this assembly. An alignment at its start raises its section's, and adds no padding.
macro_rules! stub {
    ($function:ident, $next:path, [$($code:expr),*] $($operands:tt)*) => {
        std::arch::naked_asm!(

            $($code),*,
            caches = sym CACHES,
            cache = const F::$function as usize * size_of::<Cache>(),
            next = sym $next,
            $($operands)*
        )
    };
}

/// The entries of a function that is routed by its first argument; see `exports`.
macro_rules! object_entries {
    ($name:ident $version:literal ($($param:ident: $word:ty),*)) => {
        #[unsafe(naked)]
        #[unsafe(export_name = stringify!($name))]
        pub unsafe extern "C-unwind" fn export($($param: $word),*) -> usize {
            stub!($name, other_ways, [
                symbol_version!($name $version),
                ".p2align 6",
                "test [rip + {caches} + {cache}], rdi",
                "jz 8f",
                "mov rax, [rdi]",
                first_ways!(),
                "8: movq xmm0, [rsp]",
                "jmp qword ptr [rip + {entries} + {entry}]"
            ] entries = sym ENTRIES, entry = const F::$name as usize * 8)
        }

        #[unsafe(naked)]
        pub unsafe extern "C-unwind" fn inner($($param: $word),*) -> usize {
            stub!($name, other_ways, [
                ".p2align 5",
                "cmp rdi, {lowest}",
                "jb 8f",
                "mov rax, [rdi]",
                first_ways!(),
                "8: jmp {route}"
            ] lowest = const LOWEST_ADDRESS, route = sym thunks::$name::route)
        }

        #[unsafe(naked)]
        pub unsafe extern "C-unwind" fn by_data($($param: $word),*) -> usize {
            stub!($name, other_ways, ["mov rax, [rdi + 8]", try_ways!(0 1 2 3)])
        }

        #[unsafe(naked)]
        unsafe extern "C-unwind" fn other_ways() {
            stub!($name, thunks::$name::route, [try_ways!(4 5 6 7 8 9 10 11 12 13 14 15)])
        }
    };
}

/// Starts the function that it stands in on a cache line. It adds no padding of its own.
macro_rules! align_function {
    () => {
        ".p2align 6, , 1"
    };
}

/// Ends a hand-routed call with a jump through the way that has `$key`, or else to `$miss`. It is unsafe.
macro_rules! jump_by_key {
    ($key:expr => $name:ident($($param:ident: $word:ty),*), or $miss:path) => {{
        use crate::dispatch::cache::{self, CACHES, Cache};
        #[unsafe(naked)]
        unsafe extern "C-unwind" fn other_ways($($param: $word,)* key: f64) -> usize {
            stub!($name, $miss, [".p2align 5", "movq rax, xmm0", compare!(1), "jne 2f", leave!(1), "2:", try_ways!(2 3 4 5 6 7 8 9 10 11 12 13 14 15)])
        }
        let key: usize = $key;
        match cache::of(F::$name).first(key) {
            Some(target) => crate::dispatch::thunks::$name::call(target, $($param),*),
            None => other_ways($($param,)* f64::from_bits(key as u64)),
        }
    }};
}

const _: () = assert!(super::cache::WAYS == 16);
