//! Where in the program a call comes from.
//!
//! Unwinding takes microseconds, and the checks ask for every object that is made. A thread therefore remembers where
//! on its stack it found each return address. While they all still lie there, the callers are the same.

use super::thread::Thread;
use crate::supervisor;
use crate::sys::lock::Lock;
use crate::sys::memory::first_word;
use crate::sys::published::keep;
use crate::sys::{self, image};
use crate::text::Shown;
use itertools::Itertools;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::ControlFlow;

/// How many frames are kept, and how many callers are shown.
const DEPTH: usize = 10;
const SHOWN: usize = 6;

/// A call's place in a file, as `addr2line` takes it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Frame {
    pub file: Vec<u8>,
    pub offset: usize,
}

impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}{:#x}", Shown(&self.file), if self.file.is_empty() { "" } else { "+" }, self.offset)
    }
}

impl Frame {
    fn is_in(&self, library: &str) -> bool {
        self.file.rsplit(|byte| *byte == b'/').next().is_some_and(|name| name.starts_with(library.as_bytes()))
    }
}

/// One function on a stack. A frame has several where some were inlined.
struct Caller<'a> {
    frame: &'a Frame,
    /// Its name and its `file:line`, each empty if it is not known.
    function: &'a str,
    line: &'a str,
}

impl Caller<'_> {
    /// Whether it only passes a call on: the C++ bindings, the standard containers that destroy their objects, an installed
    /// library of headers such as Boost.Compute, or libffi.
    fn is_wrapper(&self) -> bool {
        ["/opencl.hpp:", "/cl2.hpp:", "/cl.hpp:"].iter().any(|header| self.line.contains(header))
            || ["cl::", "std::"].iter().any(|namespace| self.function.starts_with(namespace))
            || self.line.starts_with("/usr/include/")
            || self.frame.is_in("libffi")
    }
}

impl fmt::Display for Caller<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.line.is_empty() {
            self.frame.fmt(out)?
        } else {
            Shown(self.line.as_bytes()).fmt(out)?
        }
        if self.function.is_empty() { Ok(()) } else { write!(out, " in {}", Shown(self.function.as_bytes())) }
    }
}

/// The callers of one call, the innermost first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Stack {
    pub frames: Vec<Frame>,
}

impl Stack {
    /// The few callers that are worth showing, with their functions and lines under `clmux run`. The first use may wait
    /// for the command, so it must not be under a lock.
    pub fn callers(&'static self) -> &'static [String] {
        static NAMED: Lock<BTreeMap<&'static Stack, &'static [String]>> = Lock::new(BTreeMap::new());
        NAMED.with(|named| named.get(self).copied()).flatten().unwrap_or_else(|| {
            let callers = keep(self.name_callers());
            NAMED.with(|named| named.insert(self, callers));
            callers
        })
    }

    fn name_callers(&self) -> Vec<String> {
        // The C library is where a program or a thread starts.
        let frames = || self.frames.iter().take_while(|frame| !frame.is_in("libc.so"));
        let ask = |frame: &Frame| [format!("{:x}\t", frame.offset).as_bytes(), &frame.file, b"\n"].concat();
        let question: Vec<u8> = frames().flat_map(ask).collect();
        let answer = supervisor::ask_for_symbols(&question).unwrap_or_default();
        let named = answer.lines().filter_map(|line| {
            let (index, function, line) = line.split('\t').collect_tuple()?;
            Some(Caller { frame: self.frames.get(index.parse::<usize>().ok()?)?, function, line })
        });
        let mut callers: Vec<Caller> = named.collect();
        if callers.is_empty() {
            callers.extend(frames().map(|frame| Caller { frame, function: "", line: "" }));
        }
        let first = callers.iter().position(|caller| !caller.is_wrapper()).unwrap_or(0);
        callers.iter().skip(first).take(SHOWN).map(Caller::to_string).collect()
    }

    /// The innermost caller.
    pub fn place(&'static self) -> &'static str {
        self.callers().first().map_or("an unknown place", String::as_str)
    }

    /// The others, to follow a message that names the place: each begins a line.
    pub fn outer_callers(&'static self) -> String {
        self.callers().iter().skip(1).map(|caller| format!("\n    called from {caller}")).join("")
    }
}

/// A stack, with the place and the value of each of its return addresses.
struct Sighting {
    returns: Vec<(usize, usize)>,
    stack: &'static Stack,
}

/// By where this thread's stack stood.
#[derive(Default)]
pub(super) struct Cache(RefCell<BTreeMap<usize, Vec<Sighting>>>);

/// Each stack is described when it is first seen, while its libraries are still loaded.
fn describe(addresses: Vec<usize>) -> &'static Stack {
    static STACKS: Lock<BTreeMap<Vec<usize>, &'static Stack>> = Lock::new(BTreeMap::new());
    STACKS.with(|stacks| stacks.get(&addresses).copied()).flatten().unwrap_or_else(|| {
        let code = sys::stack::code();
        let frame = |address: &usize| match code.iter().find(|code| code.range.contains(address)) {
            Some(code) => Frame { file: code.file.clone(), offset: address - 1 - code.shift() },
            None => Frame { file: Vec::new(), offset: address - 1 },
        };
        let stack = keep(Stack { frames: addresses.iter().map(frame).collect() });
        STACKS.with(|stacks| *stacks.entry(addresses).or_insert(stack)).unwrap_or(stack)
    })
}

impl Thread {
    /// The callers of the call that this thread is in.
    #[inline(never)]
    pub fn stack(&self) -> &'static Stack {
        const WORD: usize = size_of::<usize>();
        let here = std::ptr::from_ref(std::hint::black_box(&self)).addr();
        let holds = |&(place, address): &(usize, usize)| {
            // SAFETY: the word is readable.
            self.can_read(place, WORD) && unsafe { first_word(place) } == address
        };
        let remembered = self.stacks.0.try_borrow().ok().and_then(|cache| {
            cache
                .get(&here)?
                .iter()
                .find(|sighting| sighting.returns.iter().all(holds))
                .map(|sighting| sighting.stack)
        });
        remembered.unwrap_or_else(|| {
            let (mut returns, mut addresses) = (Vec::new(), Vec::new());
            sys::stack::walk(&mut |address, top| {
                if address != 0 {
                    // Our own frames count too: they tie the program's to this depth of the stack.
                    returns.push((top.wrapping_sub(WORD), address));
                    addresses.extend(Some(address).filter(|address| !image::is_ours(*address)));
                }
                // Code that has switched stacks may have no frame above it, whatever its tables say.
                // The kernel is asked about the return address, which valgrind knows to have been written.
                if addresses.len() < DEPTH && self.can_read(top.wrapping_sub(WORD), 2 * WORD) {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            });
            returns.retain(|(place, _)| *place > here);
            let stack = describe(addresses);
            // Only a processor that pushes its return addresses has them in these places.
            if let Ok(mut cache) = self.stacks.0.try_borrow_mut()
                && returns.iter().all(holds)
            {
                if cache.len() > 1024 {
                    cache.clear();
                }
                let sightings = cache.entry(here).or_default();
                sightings.truncate(15);
                sightings.insert(0, Sighting { returns, stack });
            }
            stack
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_installed_header_is_not_the_caller() {
        let frame = &Frame { file: b"/bin/app".into(), offset: 1 };
        let is_wrapper = |line| Caller { frame, function: "copy", line }.is_wrapper();
        assert!(
            is_wrapper("/usr/include/boost/compute/copy.hpp:860")
                && !is_wrapper("/home/me/include/copy.hpp:1")
        );
    }
}
