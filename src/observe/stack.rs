//! Where in the program a call comes from.
//!
//! Unwinding takes microseconds, and the checks ask for every object that is made. A thread therefore remembers where
//! on its stack it found each return address. While they all still lie there, the callers are the same.

use super::thread::Thread;
use crate::sys::lock::Lock;
use crate::sys::memory::first_word;
use crate::sys::published::keep;
use crate::sys::{self, image};
use crate::text::Shown;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::ControlFlow;

/// How many callers are kept.
const DEPTH: usize = 8;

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

/// The callers of one call, the innermost first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Stack {
    pub frames: Vec<Frame>,
}

impl Stack {
    /// The innermost caller.
    pub fn place(&self) -> String {
        self.frames.first().map_or("an unknown place".into(), Frame::to_string)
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
            Some(code) => Frame { file: code.file.clone(), offset: address - 1 - code.shift },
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
                if addresses.len() < DEPTH { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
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
