//! The fast path on aarch64. It touches only scratch registers that carry no argument.

/// Points `x9` at the function's cache.
macro_rules! find_cache {
    () => {
        "adrp x9, {caches} + {cache}\n add x9, x9, :lo12:{caches} + {cache}\n"
    };
}

/// Tries lines in turn for the key in `x10`.
///
/// The cell's address is made to depend on the key just read, which orders the two loads.
macro_rules! try_lines {
    ($($line:literal)*) => {
        concat!(
            $(
                "ldr x11, [x9, #8 + 16 * ", $line, "]\n",
                "eor x11, x11, x10\n",
                "cbnz x11, 7f\n",
                "add x9, x9, x11\n",
                "ldr x16, [x9, #16 + 16 * ", $line, "]\n",
                "ldr x16, [x16]\n",
                "br x16\n",
                "7:\n",
            )*

        )
    };
}

macro_rules! stub {
    ($function:ident, $next:path, [$($code:expr),*] $($operands:tt)*) => {
        std::arch::naked_asm!(
            find_cache!(),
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
                "ldr x11, [x9]",
                "tst x0, x11",
                "b.eq 8f",
                "ldr x10, [x0]",
                try_lines!(0 1),
                "b {next}",

                "8: adrp x16, {entries} + {entry}",
                "ldr x16, [x16, :lo12:{entries} + {entry}]",
                "br x16"
            ] entries = sym ENTRIES, entry = const Function::$name as usize * 8)
        }
    };
}

macro_rules! inner_entries {
    ($name:ident ($($param:ident: $word:ty),*)) => {
        #[unsafe(naked)]
        pub unsafe extern "system-unwind" fn inner($($param: $word),*) -> usize {
            stub!($name, other_lines, [
                "cmp x0, #{lowest}",
                "b.lo 8f",
                "ldr x10, [x0]",
                try_lines!(0 1),
                "b {next}",

                "8: b {route}"
            ] lowest = const crate::sys::memory::LOWEST_ADDRESS, route = sym route)
        }

        #[unsafe(naked)]
        pub unsafe extern "system-unwind" fn by_data($($param: $word),*) -> usize {
            stub!($name, other_lines, ["ldr x10, [x0, #8]", try_lines!(0 1), "b {next}"])
        }

        #[unsafe(naked)]
        pub unsafe extern "system-unwind" fn other_lines() {
            std::arch::naked_asm!(
                try_lines!(2 3),
                "adr x13, 2f",
                "b {search}",
                "2: b {route}",
                search = sym crate::route::fast::aarch64::search,
                route = sym route,
            )
        }
    };
}

/// Tries the lines after the fourth, with one jump for them all, and goes to `x13` after a miss.
#[unsafe(naked)]
pub unsafe extern "C" fn search() {
    std::arch::naked_asm!(
        "add x12, x9, #16 * {lines}",
        "add x9, x9, #16 * 4",
        "2:",
        try_lines!(0),
        "add x9, x9, #16",
        "cmp x9, x12",
        "b.ne 2b",
        "br x13",
        lines = const super::cache::LINES,
    )
}
