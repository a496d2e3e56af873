//! The OpenCL API, declared once: a row per function, and the names of the constants.
//!
//! The exports, the thunks, the tracer, the checker and the mock all expand the same rows. This module
//! depends on nothing else, so that the mock and the command can include it too.
//!
//! No OpenCL function takes a float or a struct by value. A row therefore passes each parameter as a
//! machine word (`usize`) or as `u64`, and each result as a word. The upper half of a word that holds
//! a 32-bit value is undefined, and `Type::narrow` drops it.

#[rustfmt::skip]
pub mod constants;
#[macro_use]
#[rustfmt::skip]
mod rows;
mod names;
pub mod query;
mod types;

pub use names::*;
pub use rows::SLOTS;
pub use types::*;

/// The most parameters that any function has.
pub const MAX_PARAMS: usize = 16;

/// What an ICD2 driver puts in two slots of its own table.
pub const ICD2_TAG: usize = 0x4F50_454E_434C_3331_u64 as usize;

/// Not in the specification: the loader query with which the `clmux` command gets the verdicts.
pub const REPORT_QUERY: u32 = 0x636c_6d78;

/// A call's arguments, each widened to 64 bits.
pub type Args = [u64];

/// One of these words, by its position. They are stored as one text, since a pointer to each would take more room than the word.
macro_rules! word_at {
    ($position:expr, $($word:ident)*) => {{
        const WORDS: &[&str] = &[$(stringify!($word)),*];
        static STARTS: [u16; WORDS.len() + 1] = {
            let (mut starts, mut at) = ([0; WORDS.len() + 1], 0);
            while at < WORDS.len() {
                starts[at + 1] = starts[at] + WORDS[at].len() as u16;
                at += 1;
            }
            starts
        };
        let (start, end) = (STARTS[$position as usize], STARTS[$position as usize + 1]);
        concat!($(stringify!($word)),*).split_at(end as usize).0.split_at(start as usize).1
    }};
}

macro_rules! declare_parameters {
    ($($name:ident)*) => {
        /// The name of a parameter.
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum P { $($name),* }

        impl P {
            pub fn text(self) -> &'static str {
                word_at!(self, $($name)*)
            }
        }
    };
}

parameters!(declare_parameters);

#[derive(Debug)]
pub struct Param {
    pub name: P,
    pub kind: Kind,
}

/// The facts about a function that has a slot in the dispatch table.
#[derive(Debug)]
pub struct Export {
    pub slot: u8,
    /// Its symbol version, as 12 for `OPENCL_1.2`; for a core function, also the version that introduced it.
    pub version: u8,
    pub is_core: bool,
    /// Whether it is routed by something other than its first argument.
    pub by_hand: bool,
}

#[derive(Debug)]
pub struct Function {
    pub export: Option<Export>,
    pub params: &'static [Param],
    pub result: Type,
}

#[rustfmt::skip]
macro_rules! export_facts {
    () => { None };
    ($slot:literal $version:literal $origin:ident $route:ident) => {
        Some(Export {
            slot: $slot,
            version: ($version.as_bytes()[0] - b'0') * 10 + ($version.as_bytes()[2] - b'0'),
            is_core: matches!(stringify!($origin).as_bytes(), b"core"),
            by_hand: matches!(stringify!($route).as_bytes(), b"hand"),
        })
    };
}

macro_rules! declare_functions {
    ($($name:ident [$($facts:tt)*] ($($param:ident: $word:ty = $kind:expr),*) -> $result:expr;)*) => {
        /// Every function: first the exported ones, then those that programs get by address.
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum F { $($name),* }

        impl F {
            pub const ALL: &[F] = &[$(F::$name),*];

            pub const fn name(self) -> &'static str {
                word_at!(self, $($name)*)
            }
        }

        static FUNCTIONS: [Function; F::ALL.len()] = {
            use {Count::*, Kind::*, Layout::*, Object::*, Type::*, constants::Group::*};
            [$(Function {
                export: export_facts!($($facts)*),
                params: &[$(Param { name: P::$param, kind: $kind }),*],
                result: $result,
            }),*]
        };
    };
}

/// Hands all rows to the macro `$with`, as `exported!` and `by_address!` do for theirs.
macro_rules! all_functions {
    ($with:ident) => {
        exported!(by_address $with);
    };
}

macro_rules! count_rows {
    ($($name:ident $facts:tt $params:tt -> $result:expr;)*) => { [$(F::$name),*].len() };
}

all_functions!(declare_functions);

mod invoke;

/// How many functions the library exports.
pub const EXPORTS: usize = exported!(count_rows);

impl F {
    pub const fn row(self) -> &'static Function {
        &FUNCTIONS[self as usize]
    }

    pub fn exported() -> impl Iterator<Item = F> {
        F::ALL[..EXPORTS].iter().copied()
    }

    pub fn named(name: &[u8]) -> Option<F> {
        F::ALL.iter().copied().find(|function| function.name().as_bytes() == name)
    }

    /// Its position in a dispatch table; `SLOTS` for a function that has none.
    pub const fn slot(self) -> usize {
        match &self.row().export {
            Some(export) => export.slot as usize,
            None => SLOTS,
        }
    }

    pub const fn is_by_hand(self) -> bool {
        matches!(self.row().export, Some(Export { by_hand: true, .. }))
    }

    /// The type of object in its first argument, if that is a handle.
    pub const fn subject(self) -> Option<Object> {
        match self.row().params {
            [Param { kind: Kind::Value(Type::Handle(object)), .. }, ..] => Some(*object),
            _ => None,
        }
    }

    /// The position of `errcode_ret`, which is always the last parameter.
    pub const fn errcode(self) -> Option<usize> {
        match self.row().params {
            [before @ .., Param { kind: Kind::Errcode, .. }] => Some(before.len()),
            _ => None,
        }
    }

    /// 1 for a function that retains its argument, -1 for one that releases it, and otherwise 0.
    pub const fn reference_change(self) -> i32 {
        match self.name().as_bytes() {
            [b'c', b'l', b'R', b'e', b't', b'a', b'i', b'n', ..] => 1,
            [b'c', b'l', b'R', b'e', b'l', b'e', b'a', b's', b'e', ..] => -1,
            _ => 0,
        }
    }

    pub fn position(self, param: P) -> Option<usize> {
        self.row().params.iter().position(|candidate| candidate.name == param)
    }

    /// Fails a call as a driver would, and gives the word to return.
    ///
    /// # Safety
    /// `args` are the arguments of a call to this function, so `errcode_ret` is NULL or writable.
    pub unsafe fn fail(self, args: &Args, status: i32) -> usize {
        if let Some(errcode) =
            self.errcode().map(|at| args[at] as *mut i32).filter(|errcode| !errcode.is_null())
        {
            // SAFETY: the caller's promise.
            unsafe { errcode.write_unaligned(status) };
        }
        if self.row().result == Type::Status { status as usize } else { 0 }
    }
}
