//! What follows from a function's row for the observers, worked out at compile time.

use super::record::memory_noun;
use crate::api::{Args, Function, Kind, Layout, MAX_PARAMS, Object, Param, Type};

/// The masks have a bit per parameter.
#[derive(Clone, Copy)]
pub struct Plan {
    /// The inputs that may hold handles.
    pub handles: u16,
    /// The outputs that may hold handles.
    pub new_handles: u16,
    pub reference_change: i8,
    /// The type of its first argument, and of its result, if that is a handle.
    pub subject: Option<Object>,
    pub result: Option<Object>,
    pub returns_status: bool,
    /// The version that introduced a core function, as 12 for 1.2, and otherwise zero.
    pub since: u8,
    /// What a memory object that it makes is called.
    pub memory_noun: u8,
    /// The positions of some parameters, or zero: none of them is ever the first.
    errcode: u8,
    /// The size of an answer, or the length of a list that is found.
    length: u8,
    /// A callback that gets the subject, and may use it after the program has let go.
    pub callback: u8,
    /// The size of a memory object.
    pub size: u8,
    /// The event of a command, and a list of handles that are found.
    pub event: u8,
    pub found: u8,
    /// The answer of a query, and its name.
    pub answer: u8,
    pub name: u8,
}

static PLANS: [Plan; Function::ALL.len()] = {
    let (mut plans, mut at) = ([Plan::new(Function::clFinish); Function::ALL.len()], 0);
    while at < plans.len() {
        plans[at] = Plan::new(Function::ALL[at]);
        at += 1;
    }
    plans
};

impl Plan {
    #[inline(always)]
    pub fn of(function: Function) -> &'static Self {
        &PLANS[function as usize]
    }

    pub const fn new(function: Function) -> Self {
        use {Kind::*, Type::*};
        let row = function.row();
        let mut plan = Self {
            handles: 0,
            new_handles: 0,
            reference_change: function.reference_change() as i8,
            subject: function.subject(),
            result: if let Handle(object) = row.result { Some(object) } else { None },
            returns_status: matches!(row.result, Status),
            since: match &row.export {
                Some(export) if export.is_core => export.version,
                _ => 0,
            },
            memory_noun: memory_noun(function),
            errcode: 0,
            length: 0,
            callback: match function {
                Function::clSetEventCallback => 2,
                Function::clEnqueueSVMFree | Function::clEnqueueSVMFreeARM => 3,
                Function::clBuildProgram | Function::clCompileProgram => row.params.len() as u8 - 2,
                _ => 0,
            },
            size: 0,
            event: 0,
            found: 0,
            answer: 0,
            name: 0,
        };
        let mut at = 0;
        while at < row.params.len() {
            let (kind, bit) = (row.params[at].kind, 1 << at);
            match kind {
                Value(Handle(_)) | List(Handle(_), _) | Ref(Struct(Layout::ImageDesc)) | Properties(_) => {
                    plan.handles |= bit
                }
                Bytes if matches!(function, Function::clSetKernelArg) => plan.handles |= bit,
                Out(Handle(Object::Event)) => plan.event = at as u8,
                Found(Handle(_)) => plan.found = at as u8,
                Answer(name) => (plan.answer, plan.name) = (at as u8, name),
                Errcode => plan.errcode = at as u8,
                _ if matches!(row.params[at].name, Param::size) => plan.size = at as u8,
                _ => {}
            }
            if matches!(kind, Out(Handle(_)) | OutList(Handle(_), _) | Found(Handle(_)) | Answer(_)) {
                plan.new_handles |= bit;
            }
            if matches!(kind, Answer(_) | Found(_)) {
                plan.length = at as u8 + 1;
            }
            at += 1;
        }
        plan
    }

    /// The position of `errcode_ret` or of the length of a result, or zero. No function has both.
    #[inline(always)]
    pub fn spare_position(&self) -> usize {
        usize::from(self.errcode | self.length)
    }

    /// Whether we need that output, and the program has passed NULL for it.
    #[inline(always)]
    pub fn needs_spare(&self, args: &Args) -> bool {
        let at = self.spare_position();
        at != 0 && args[at] == 0 && (self.errcode != 0 || args[at - 1] != 0)
    }

    /// The status of a call that has returned `result`, if the function has one.
    ///
    /// # Safety
    /// `passed` gives the arguments that the driver got.
    #[inline(always)]
    pub unsafe fn status(&self, result: usize, passed: impl Fn(usize) -> u64) -> Option<i32> {
        if self.returns_status {
            return Some(result as i32);
        }
        // A handle says nothing: a failed link gives a program, and PoCL a context for no device.
        let errcode = if self.errcode == 0 { 0 } else { passed(self.errcode.into()) };
        // SAFETY: the caller's promise.
        (errcode != 0).then(|| unsafe { (errcode as *const i32).read_unaligned() })
    }
}

/// The positions of a mask's bits.
#[inline(always)]
pub fn positions(mut mask: u16) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let at = (mask != 0).then(|| mask.trailing_zeros() as usize % MAX_PARAMS)?;
        mask &= mask - 1;
        Some(at)
    })
}
