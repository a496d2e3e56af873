//! The plain forms of the macros that `x86_64` tunes for the hand-routed calls.

macro_rules! align_function {
    () => {
        ""
    };
}

macro_rules! jump_by_key {
    ($key:expr => $name:ident($($param:ident: $word:ty),*), or $miss:path) => {{
        let target = crate::dispatch::cache::of(F::$name).find($key).unwrap_or($miss as *const () as usize);
        crate::dispatch::thunks::$name::call(target, $($param),*)
    }};
}
