//! The fast path on aarch64. It touches only scratch registers that carry no argument.

/// Points `x9` at the function's cache.
macro_rules! find_cache {
    () => {
        "adrp x9, {caches} + {cache}\n add x9, x9, :lo12:{caches} + {cache}\n"
    };
}

/// Tries ways in turn for the key in `x10`.
///
/// The cell's address is made to depend on the key just read, which orders the two loads.
macro_rules! try_ways {
    ($($way:literal)*) => {
        concat!(
            $(
                "ldr x11, [x9, #8 + 16 * ", $way, "]\n",
                "eor x11, x11, x10\n",
                "cbnz x11, 7f\n",
                "add x9, x9, x11\n",
                "ldr x16, [x9, #16 + 16 * ", $way, "]\n",
                "ldr x16, [x16]\n",
                "br x16\n",
                "7:\n",
            )*

        )
    };
}

macro_rules! stub {
    ($function:ident, [$($code:expr),*] $($operands:tt)*) => {
        std::arch::naked_asm!(
            find_cache!(),
            $($code),*,
            caches = sym CACHES,
            cache = const F::$function as usize * size_of::<Cache>(),
            next = sym other_ways,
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
            stub!($name, [
                symbol_version!($name $version),
                "ldr x11, [x9]",
                "tst x0, x11",
                "b.eq 8f",
                "ldr x10, [x0]",
                try_ways!(0 1),
                "b {next}",

                "8: fmov d0, x30",
                "adrp x16, {entries} + {entry}",
                "ldr x16, [x16, :lo12:{entries} + {entry}]",
                "br x16"
            ] entries = sym ENTRIES, entry = const F::$name as usize * 8)
        }

        #[unsafe(naked)]
        pub unsafe extern "C-unwind" fn inner($($param: $word),*) -> usize {
            stub!($name, [
                "cmp x0, #{lowest}",
                "b.lo 8f",
                "ldr x10, [x0]",
                try_ways!(0 1),
                "b {next}",

                "8: b {route}"
            ] lowest = const LOWEST_ADDRESS, route = sym thunks::$name::route)
        }

        #[unsafe(naked)]
        pub unsafe extern "C-unwind" fn by_data($($param: $word),*) -> usize {
            stub!($name, ["ldr x10, [x0, #8]", try_ways!(0 1), "b {next}"])
        }

        #[unsafe(naked)]
        unsafe extern "C-unwind" fn other_ways() {
            std::arch::naked_asm!(
                try_ways!(2 3),
                "adr x13, 2f",
                "b {search}",
                "2: b {route}",
                search = sym super::super::fast::search,
                route = sym thunks::$name::route,
            )
        }
    };
}

/// Tries the ways after the fourth, with one jump for them all, and goes to `x13` after a miss.
#[unsafe(naked)]
pub unsafe extern "C" fn search() {
    std::arch::naked_asm!(
        "add x12, x9, #16 * {ways}",
        "add x9, x9, #16 * 4",
        "2:",
        try_ways!(0),
        "add x9, x9, #16",
        "cmp x9, x12",
        "b.ne 2b",
        "br x13",
        ways = const super::cache::WAYS,
    )
}
