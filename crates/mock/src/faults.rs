//! What a badly behaved driver does: the actions of an `on FUNCTION ACTION [VALUE]` line.
//!
//! | Action | Effect |
//! |---|---|
//! | `fail STATUS` | Returns that status |
//! | `crash`, `abort`, `kill`, `exit` | Ends the process by `SIGSEGV`, `SIGABRT`, `SIGKILL` or `exit(7)` |
//! | `clash PATH` | Crashes if that library is loaded too, in the same namespace |
//! | `catch SIGNAL` | Sets a handler for the signal of that number |
//! | `compute` | Leaves in a read's memory what the doctor's kernel would have computed |
//! | `sleep MS`, `print` | Takes its time; prints the driver's and the function's name |
//! | `reenter`, `reenter-thread` | Asks the loader for the platforms, here or in a thread that it waits for |
//! | `notify` | Sends a message to the error callback of the context in the first argument |

use crate::config::config;
use crate::system::{global, is_loaded};
use api::{Args, Function};
use std::cell::Cell;

unsafe extern "C" {
    fn raise(signal: i32) -> i32;
    fn signal(signal: i32, handler: extern "C" fn(i32)) -> usize;
}

fn crash() {
    // SAFETY: it is not safe; a fault is what the test asked for.
    unsafe { std::ptr::without_provenance_mut::<u8>(8).write_volatile(0) };
}

/// The doctor's numbers start at 1000. Any other program's are left alone.
fn compute(numbers: &mut [i32]) {
    if numbers.first() == Some(&1000) {
        (0..).zip(numbers).for_each(|(index, x)| *x = *x * 3 + index);
    }
}

extern "C" fn ignore(_signal: i32) {}

fn reenter() {
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
    if !IS_INSIDE.replace(true) {
        let mut count = 0u32;
        // SAFETY: the test has a loader in the global scope, and the count is writable.
        unsafe {
            Function::clGetPlatformIDs.invoke(global("clGetPlatformIDs"), &[0, 0, &raw mut count as u64])
        };
        println!("{} sees {count} platforms", config().name);
        IS_INSIDE.set(false);
    }
}

/// Carries out the actions for `function`, and gives the status if it is to fail.
pub fn inject(function: &str, args: &Args) -> Option<i32> {
    for fault in config().faults.iter().filter(|fault| fault[0] == function) {
        let value = fault.get(2).map_or("", String::as_str);
        match fault[1].as_str() {
            "fail" => return value.parse().ok(),
            "crash" => crash(),
            "clash" if is_loaded(value) => crash(),
            "compute" => {
                // SAFETY: the test names `clEnqueueReadBuffer`, whose memory has that size.
                compute(unsafe { std::slice::from_raw_parts_mut(args[5] as *mut i32, args[4] as usize / 4) })
            }
            "abort" => std::process::abort(),
            // SAFETY: `raise` has no preconditions.
            "kill" => _ = unsafe { raise(9) },
            // SAFETY: the handler does nothing.
            "catch" => _ = unsafe { signal(value.parse().ok()?, ignore) },
            "exit" => std::process::exit(7),
            "sleep" => std::thread::sleep(std::time::Duration::from_millis(value.parse().ok()?)),
            "print" => println!("{}: {function}", config().name),
            "reenter" => reenter(),
            "reenter-thread" => _ = std::thread::spawn(reenter).join(),
            "notify" => {
                // SAFETY: the test names a function that takes a context first.
                unsafe { crate::objects::Object::at(args[0] as usize) }.notify(c"the mock has \"news\"\n")
            }
            _ => {}
        }
    }
    None
}
