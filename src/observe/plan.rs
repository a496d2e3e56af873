//! What follows from a function's row for the observers, worked out once.

use super::model::memory::Effect;
use crate::api::{Function, Kind, Layout, Object, Param, Type};
use clmux_views::names::Noun;

pub struct Plan {
    /// The positions of the inputs and of the outputs that may hold handles.
    pub handles_in: Vec<usize>,
    pub handles_out: Vec<usize>,
    pub reference_change: i32,
    /// The type of its first argument, if that is a handle.
    pub subject: Option<Object>,
    /// What the object that it returns is called.
    pub makes: Option<Noun>,
    pub returns_status: bool,
    /// The version that introduced a core function, as 12 for 1.2, and otherwise zero.
    pub since: u8,
    pub errcode: Option<usize>,
    /// The position of the size of an answer, or of the length of a list that is found.
    pub length: Option<usize>,
    /// The position of a command's event, and of the flag that makes it block.
    pub event: Option<usize>,
    pub blocking: Option<usize>,
    /// The position of a callback that gets the object, and may use it after the program has let go.
    pub callback: Option<usize>,
    /// Whether it is a command that reads, writes, copies, fills or maps.
    pub moves_data: bool,
    /// What it does to allocations or mappings.
    pub effect: Option<Effect>,
}

impl Plan {
    pub fn new(function: Function) -> Self {
        use {Kind::*, Type::*};
        let row = function.row();
        let all = |wanted: &dyn Fn(Kind) -> bool| {
            (0..row.params.len()).filter(|at| wanted(row.params[*at].kind)).collect::<Vec<_>>()
        };
        let first = |wanted: &dyn Fn(Kind) -> bool| all(wanted).first().copied();
        let name = function.name().to_ascii_lowercase();
        Self {
            handles_in: all(&|kind| match kind {
                Bytes => function == Function::clSetKernelArg,
                _ => matches!(
                    kind,
                    Value(Handle(_)) | List(Handle(_), _) | Ref(Struct(Layout::ImageDesc)) | Properties(_)
                ),
            }),
            handles_out: all(&|kind| {
                matches!(kind, Out(Handle(_)) | OutList(Handle(_), _) | Found(Handle(_)) | Answer(_))
            }),
            reference_change: function.reference_change(),
            subject: function.subject(),
            makes: match row.result {
                Handle(Object::Mem) => Some(Noun::of_memory(function)),
                Handle(object) => Some(Noun::of(object)),
                _ => None,
            },
            returns_status: row.result == Status,
            since: row.export.as_ref().filter(|export| export.is_core).map_or(0, |export| export.version),
            errcode: function.errcode(),
            length: first(&|kind| matches!(kind, Answer(_) | Found(_))).map(|at| at + 1),
            event: first(&|kind| kind == Out(Handle(Object::Event))),
            blocking: row.params.iter().position(|param| param.name.text().starts_with("blocking")),
            callback: first(&|kind| kind == Callback)
                .filter(|_| !name.contains("destructor") && function.position(Param::user_func).is_none()),
            effect: Effect::of(function),
            moves_data: name.starts_with("clenqueue")
                && ["read", "write", "copy", "cpy", "fill", "memset", "map"]
                    .iter()
                    .any(|verb| name.contains(verb)),
        }
    }
}
