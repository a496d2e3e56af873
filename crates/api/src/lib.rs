//! The OpenCL API, declared once: a row per function, and the names of the constants.
//!
//! The exports, the router, the observers, the mock and the tests all expand the same rows.
//!
//! No OpenCL function takes a float or a struct by value. A row therefore passes each parameter as a
//! machine word (`usize`) or as `u64`, and each result as a word. The upper half of a word that holds
//! a 32-bit value is undefined, and `Type::narrow` drops it.

#[rustfmt::skip]
pub mod constants;
#[macro_use]
#[allow(clippy::deprecated_cfg_attr, reason = "under the plain attribute, its macros could not name each other")]
#[cfg_attr(rustfmt, rustfmt::skip)]
mod rows;
mod arguments;
mod names;
pub mod query;
mod types;

pub use arguments::*;
pub use names::*;
pub use rows::{OLDER, SLOTS};
pub use types::*;

/// The most parameters that any function has.
pub const MAX_PARAMS: usize = 16;

/// What an ICD2 driver puts in two slots of its own table.
pub const ICD2_TAG: usize = 0x4F50_454E_434C_3331_u64 as usize;

/// Not in the specification: the loader query with which the `clmux` command gets the verdicts.
pub const REPORT_QUERY: u32 = 0x636c_6d78;
/// Nor is this one: each device's handle with its index in `CLMUX_DEVICES`, as a JSON object.
pub const INDEXES_QUERY: u32 = REPORT_QUERY + 1;

/// A call's arguments, each widened to 64 bits.
pub type Args = [u64];

macro_rules! declare_parameters {
    ($($name:ident)*) => {
        /// The name of a parameter.
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Param { $($name),* }

        impl Param {
            pub fn text(self) -> &'static str {
                static NAMES: &[&str] = &[$(stringify!($name)),*];
                NAMES[self as usize]
            }
        }
    };
}

parameters!(declare_parameters);

#[derive(Debug)]
pub struct Parameter {
    pub name: Param,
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
pub struct Row {
    pub export: Option<Export>,
    pub params: &'static [Parameter],
    pub result: Type,
}

/// A signature that an extension's function had before some version of that extension.
pub struct Older {
    pub current: Function,
    pub older: Function,
    pub extension: &'static str,
    /// The first version with the current signature, packed as a `cl_version`.
    pub until: u32,
}

impl Older {
    /// Whether a device with this answer to `CL_DEVICE_EXTENSIONS_WITH_VERSION` has it. `None` if the answer does not say.
    pub fn applies_to(&self, extensions: &[u8]) -> Option<bool> {
        let is_named =
            |entry: &&[u8]| query::until_nul(&entry[size_of::<u32>()..]) == self.extension.as_bytes();
        let entry = extensions.chunks_exact(Layout::NameVersion.size()).find(is_named)?;
        Some(Layout::NameVersion.member(entry, "version")? < self.until.into())
    }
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
        pub enum Function { $($name),* }

        impl Function {
            pub const ALL: &[Function] = &[$(Function::$name),*];

            /// Its name in the specification, which an older signature shares with the current one.
            pub fn name(self) -> &'static str {
                static NAMES: &[&str] = &[$(stringify!($name)),*];
                NAMES[self as usize].strip_suffix("_older").unwrap_or(NAMES[self as usize])
            }

            const fn identifier(self) -> &'static str {
                [$(stringify!($name)),*][self as usize]
            }
        }

        static FUNCTIONS: [Row; Function::ALL.len()] = {
            use {Count::*, Extent::*, Kind::*, Layout::*, Object::*, Type::*, constants::Group::*};
            [$(Row {
                export: export_facts!($($facts)*),
                params: &[$(Parameter { name: Param::$param, kind: $kind }),*],
                result: $result,
            }),*]
        };
    };
}

/// Hands all rows to the macro `$with`, as `exported!` and `by_address!` do for theirs.
#[macro_export]
macro_rules! all_functions {
    ($with:ident) => {
        exported!(by_address $with);
    };
}

macro_rules! count_rows {
    ($($name:ident $facts:tt $params:tt -> $result:expr;)*) => { [$(Function::$name),*].len() };
}

all_functions!(declare_functions);

mod invoke;

/// How many functions the library exports.
pub const EXPORTS: usize = exported!(count_rows);

impl Function {
    pub const fn row(self) -> &'static Row {
        &FUNCTIONS[self as usize]
    }

    pub fn exported() -> impl Iterator<Item = Function> {
        Function::ALL[..EXPORTS].iter().copied()
    }

    pub fn named(name: &[u8]) -> Option<Function> {
        Function::ALL.iter().copied().find(|function| function.name().as_bytes() == name)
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
            [Parameter { kind: Kind::Value(Type::Handle(object)), .. }, ..] => Some(*object),
            _ => None,
        }
    }

    /// The position of `errcode_ret`, which is always the last parameter.
    pub const fn errcode(self) -> Option<usize> {
        match self.row().params {
            [before @ .., Parameter { kind: Kind::Errcode, .. }] => Some(before.len()),
            _ => None,
        }
    }

    /// 1 for a function that retains its argument, -1 for one that releases it, and otherwise 0.
    pub const fn reference_change(self) -> i32 {
        match self.identifier().as_bytes() {
            [b'c', b'l', b'R', b'e', b't', b'a', b'i', b'n', ..] => 1,
            [b'c', b'l', b'R', b'e', b'l', b'e', b'a', b's', b'e', ..] => -1,
            _ => 0,
        }
    }

    pub fn position(self, param: Param) -> Option<usize> {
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
