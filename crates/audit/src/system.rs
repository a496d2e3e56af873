//! The calls that the module makes to the kernel, under the names and contracts that they have in libc.
//!
//! Where it can, the module does without libc. Its namespace would get a second copy, and Valgrind, which watches
//! only the first that it sees, would be blind to the program's heap.
#![allow(dead_code, reason = "only the module has a heap of its own")]

use core::ffi::{c_char, c_int, c_long};

macro_rules! calls {
    ($($name:ident($($param:ident: $type:ty),*) -> $result:ty = $x86_64:literal, $aarch64:literal $($at:ident)?;)*) => {
        #[cfg(not(all(module, target_pointer_width = "64", any(target_arch = "x86_64", target_arch = "aarch64"))))]
        #[link(name = "c")]
        unsafe extern "C" {
            $(pub fn $name($($param: $type),*) -> $result;)*
        }

        $(#[cfg(all(module, target_pointer_width = "64", any(target_arch = "x86_64", target_arch = "aarch64")))]
        pub unsafe fn $name($($param: $type),*) -> $result {
            let number = if cfg!(target_arch = "x86_64") { $x86_64 } else { $aarch64 };
            // SAFETY: the caller's promise.
            unsafe { bare::call(number, &[$(bare::$at,)? $($param as usize),*]) as $result }
        })*
    };
}

// Each has its number on x86-64 and on aarch64. `HERE` marks the form that takes a folder first.
calls! {
    open(path: *const c_char, flags: c_int) -> c_int = 257, 56 HERE;
    readlink(path: *const c_char, buffer: *mut u8, size: usize) -> isize = 267, 78 HERE;
    pread(fd: c_int, buffer: *mut u8, size: usize, offset: c_long) -> isize = 17, 67;
    write(fd: c_int, bytes: *const u8, size: usize) -> isize = 1, 64;
    close(fd: c_int) -> c_int = 3, 57;
    mmap(address: usize, size: usize, rights: c_int, flags: c_int, fd: c_int, offset: c_long) -> isize = 9, 222;
    munmap(address: *mut u8, size: usize) -> c_int = 11, 215;
    execve(path: *const c_char, arguments: *const *const c_char, variables: *const *const c_char) -> c_int = 59, 221;
    gettid() -> c_int = 186, 178;
    _exit(status: c_int) -> c_int = 231, 94;
}

#[cfg(all(module, target_pointer_width = "64", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod bare {
    use core::arch::asm;

    /// `AT_FDCWD`.
    pub const HERE: usize = -100isize as usize;

    /// An error is a small negative number.
    pub unsafe fn call(number: usize, given: &[usize]) -> isize {
        let [a, b, c, d, e, f] = core::array::from_fn(|at| given.get(at).copied().unwrap_or(0));
        let result;
        // SAFETY: this is the kernel's convention, and the caller answers for the arguments.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("syscall", inout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
                in("r8") e, in("r9") f, out("rcx") _, out("r11") _, options(nostack));
            #[cfg(target_arch = "aarch64")]
            asm!("svc 0", in("x8") number, inout("x0") a => result, in("x1") b, in("x2") c, in("x3") d, in("x4") e,
                in("x5") f, options(nostack));
        }
        result
    }

    // The compiler calls these. The accesses are volatile, or it would turn each loop into a call to itself.

    #[unsafe(no_mangle)]
    unsafe extern "C" fn memmove(to: *mut u8, from: *const u8, size: usize) -> *mut u8 {
        for step in 0..size {
            let at = if to.cast_const() < from { step } else { size - 1 - step };
            // SAFETY: the caller's promise.
            unsafe { to.add(at).write_volatile(from.add(at).read_volatile()) };
        }
        to
    }

    #[unsafe(no_mangle)]
    unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        (0..size).for_each(|at| unsafe { to.add(at).write_volatile(from.add(at).read_volatile()) });
        to
    }

    #[unsafe(no_mangle)]
    unsafe extern "C" fn memset(to: *mut u8, byte: i32, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        (0..size).for_each(|at| unsafe { to.add(at).write_volatile(byte as u8) });
        to
    }

    #[unsafe(no_mangle)]
    unsafe extern "C" fn memcmp(a: *const u8, b: *const u8, size: usize) -> i32 {
        // SAFETY: the caller's promise.
        let difference =
            |at| unsafe { i32::from(a.add(at).read_volatile()) - i32::from(b.add(at).read_volatile()) };
        (0..size).map(difference).find(|difference| *difference != 0).unwrap_or(0)
    }

    #[unsafe(no_mangle)]
    unsafe extern "C" fn bcmp(a: *const u8, b: *const u8, size: usize) -> i32 {
        // SAFETY: the caller's promise.
        (0..size).any(|at| unsafe { a.add(at).read_volatile() != b.add(at).read_volatile() }).into()
    }

    #[unsafe(no_mangle)]
    unsafe extern "C" fn strlen(text: *const u8) -> usize {
        // SAFETY: the caller's promise.
        (0..).take_while(|at| unsafe { text.add(*at).read_volatile() } != 0).count()
    }
}

/// What `std` would have supplied.
#[cfg(module)]
mod runtime {
    use core::alloc::{GlobalAlloc, Layout};

    /// A mapping for each allocation. There are few, and this needs no lock that a `fork` could leave held.
    struct Heap;

    #[global_allocator]
    static HEAP: Heap = Heap;

    // SAFETY: a fresh mapping has the size that is asked for, and more alignment than any type here needs.
    unsafe impl GlobalAlloc for Heap {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            const READ_AND_WRITE: i32 = 3;
            const PRIVATE_AND_ANONYMOUS: i32 = 0x22;
            // SAFETY: the kernel chooses the address.
            match unsafe { super::mmap(0, layout.size(), READ_AND_WRITE, PRIVATE_AND_ANONYMOUS, -1, 0) } {
                -4095..0 => core::ptr::null_mut(),
                address => address as *mut u8,
            }
        }

        unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
            // SAFETY: the mapping came from `alloc`.
            unsafe { super::munmap(memory, layout.size()) };
        }
    }

    /// Only a lack of memory leads here. The status is the dynamic linker's own for that.
    #[panic_handler]
    fn panic(_: &core::panic::PanicInfo) -> ! {
        loop {
            // SAFETY: only a number is passed.
            unsafe { super::_exit(127) };
        }
    }

    /// `alloc` comes compiled for unwinding, and names these two. Nothing calls them.
    #[unsafe(no_mangle)]
    extern "C" fn rust_eh_personality() {}
    #[unsafe(no_mangle)]
    extern "C" fn _Unwind_Resume() {}
}
