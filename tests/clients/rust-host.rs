//! A Rust program, or with `--crate-type=staticlib` the `main` of a C program, that has a panic hook of its own.
#![no_main]

#[link(name = "OpenCL", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {
    fn clGetPlatformIDs(room: u32, list: usize, count: &mut u32) -> i32;
}

#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    std::panic::set_hook(Box::new(|_| println!("the host's hook")));
    let mut count = 0;
    // SAFETY: the count is writable.
    let status = unsafe { clGetPlatformIDs(0, 0, &mut count) };
    println!("{count} platforms");
    assert!(std::panic::catch_unwind(|| panic!()).is_err());
    status
}
