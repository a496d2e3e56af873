//! The fast path on x86-64. It touches only `rax` and `r11`, which carry no argument, and leaves the stack alone.

/// The register of the first argument.
#[cfg(not(windows))]
macro_rules! handle {
    () => {
        "rdi"
    };
}

#[cfg(windows)]
macro_rules! handle {
    () => {
        "rcx"
    };
}

/// Compares `rax` with one line's key.
macro_rules! compare {
    ($line:literal) => {
        concat!("cmp rax, [rip + {caches} + {cache} + 8 + 16 * ", $line, "]\n")
    };
}

/// Jumps through one line's cell.
macro_rules! leave {
    ($line:literal) => {
        concat!("mov rax, [rip + {caches} + {cache} + 16 + 16 * ", $line, "]\n jmp qword ptr [rax]\n")
    };
}

/// Tries lines in turn, with one taken branch for a hit, and goes to `{next}` after a miss. From the middle
/// of the cache, one byte of displacement reaches every line.
macro_rules! try_lines {
    ($($line:literal)*) => {
        concat!(
            "lea r11, [rip + {caches} + {cache} + 136]\n",
            $("cmp rax, [r11 - 128 + 16 * ", $line, "]\n je 7", $line, "f\n",)*
            "jmp {next}\n",
            $("7", $line, ": mov rax, [r11 - 120 + 16 * ", $line, "]\n jmp qword ptr [rax]\n",)*
        )
    };
}

/// The first four lines, in line. A hit takes no branch on the first, one on the second, and two on the others.
#[rustfmt::skip]
macro_rules! first_lines {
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
            caches = sym crate::route::fast::cache::CACHES,
            cache = const Function::$function as usize * size_of::<crate::route::fast::cache::Cache>(),
            next = sym $next,
            $($operands)*
        )
    };
}

/// The export of a function that is routed by its first argument.
macro_rules! export_entry {
    ($name:ident $version:literal ($($param:ident: $word:ty),*)) => {
        #[unsafe(naked)]
        #[unsafe(export_name = stringify!($name))]
        pub unsafe extern "system-unwind" fn export($($param: $word),*) -> usize {
            stub!($name, crate::route::entries::$name::other_lines, [
                symbol_version!($name $version),
                ".p2align 6",
                concat!("test [rip + {caches} + {cache}], ", handle!()),
                "jz 8f",
                concat!("mov rax, [", handle!(), "]"),
                first_lines!(),
                "8: jmp qword ptr [rip + {entries} + {entry}]"
            ] entries = sym ENTRIES, entry = const Function::$name as usize * 8)
        }
    };
}

macro_rules! inner_entries {
    ($name:ident ($($param:ident: $word:ty),*)) => {
        #[unsafe(naked)]
        pub unsafe extern "system-unwind" fn inner($($param: $word),*) -> usize {
            stub!($name, other_lines, [
                ".p2align 5",
                concat!("cmp ", handle!(), ", {lowest}"),
                "jb 8f",
                concat!("mov rax, [", handle!(), "]"),
                first_lines!(),
                "8: jmp {route}"
            ] lowest = const crate::sys::memory::LOWEST_ADDRESS, route = sym route)
        }

        #[unsafe(naked)]
        pub unsafe extern "system-unwind" fn by_data($($param: $word),*) -> usize {
            stub!($name, other_lines, [concat!("mov rax, [", handle!(), " + 8]"), try_lines!(0 1 2 3)])
        }

        #[unsafe(naked)]
        pub unsafe extern "system-unwind" fn other_lines() {
            stub!($name, route, [try_lines!(4 5 6 7 8 9 10 11 12 13 14 15)])
        }
    };
}

const _: () = assert!(super::cache::LINES == 16);
