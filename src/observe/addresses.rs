//! Tables of our own functions' addresses, stored as distances.
//!
//! A plain pointer takes 32 bytes of the file, with its relocation, and work at every start. A distance takes 4.

/// Declares `fn $name(position) -> usize` over these functions. It gives zero past the end.
macro_rules! addresses {
    ($visibility:vis fn $name:ident = [$($function:path),* $(,)?]) => {
        // The label is hidden from other libraries. Within this one, each table needs a name of its own.
        std::arch::global_asm!(
            ".pushsection .rodata.clmux_addresses, \"a\"",
            ".balign 4",
            concat!(".globl clmux_", stringify!($name), "\n.hidden clmux_", stringify!($name)),
            concat!("clmux_", stringify!($name), ":"),
            $(addresses!(@distance $function),)*
            ".popsection",
            $(sym $function,)*
        );

        #[inline]
        $visibility fn $name(position: usize) -> usize {
            unsafe extern "C" {
                #[link_name = concat!("clmux_", stringify!($name))]
                safe static DISTANCES: [i32; [$(stringify!($function)),*].len()];
            }
            let end = |distance: &i32| (std::ptr::from_ref(distance) as usize).wrapping_add_signed(*distance as isize);
            DISTANCES.get(position).map_or(0, end)
        }
    };
    (@distance $function:path) => { ".long {} - ." };
}
