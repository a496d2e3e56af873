//! The parameters of a process's kernels, which a recording has only with the calls that make them.

use super::texts::Texts;
use crate::api::Arguments;
use anyhow::Result;
use clmux_recording::{Call, parameters};
use clmux_views::names::{Id, Name, Names};
use clmux_views::parameter::Parameter;
use std::collections::{BTreeMap, btree_map::Entry};

#[derive(Default)]
pub struct Parameters {
    /// By the process and the handle: which kernel that is, and the text of its parameters.
    kernels: BTreeMap<(usize, u64), (Id, usize)>,
    /// By the address of that text.
    lists: BTreeMap<usize, Vec<Parameter<'static>>>,
}

/// A call's names, with the parameters of the kernel that it is about.
pub struct Named<'a>(&'a Call, &'a [Parameter<'static>]);

impl Names for Named<'_> {
    fn name(&self, handle: u64) -> Option<Name<'_>> {
        self.0.name(handle)
    }

    fn parameter(&self, _: u64, index: u32) -> Option<&Parameter<'_>> {
        self.1.get(index as usize)
    }
}

impl Parameters {
    /// It has to see every call.
    pub fn names<'a>(&'a mut self, process: usize, call: &'a Call, texts: &mut Texts) -> Result<Named<'a>> {
        let handle = call.words().first().copied().unwrap_or(0);
        let kernel = call.name(handle).filter(|name| name.title.is_some()).map(|name| name.id);
        for (made, text) in call.parameters() {
            let text = texts.keep(text)?;
            if let Entry::Vacant(list) = self.lists.entry(text.as_ptr().addr()) {
                list.insert(parameters::decode(text).unwrap_or_default());
            }
            self.kernels
                .extend(call.name(made).map(|name| ((process, made), (name.id, text.as_ptr().addr()))));
        }
        let known =
            kernel.and_then(|kernel| self.kernels.get(&(process, handle)).filter(|(id, _)| *id == kernel));
        Ok(Named(call, known.and_then(|(_, text)| self.lists.get(text)).map_or(&[], Vec::as_slice)))
    }
}
