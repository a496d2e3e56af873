//! A recorded call's arguments, each checked to be as long as the driver will take it to be.

use crate::api::{Arguments, Kind, Layout, Param};
use anyhow::{Context, Result, ensure};
use clmux_recording::format::Role;
use clmux_recording::{Call, Data};

pub trait Recorded {
    /// Zero if the function has no such parameter.
    fn number(&self, param: Param) -> u64;

    /// The numbers or handles behind a pointer. There are none behind NULL.
    fn numbers(&self, param: Param) -> Result<Vec<u64>>;

    fn member(&self, param: Param, layout: Layout, name: &str) -> Result<u64>;

    /// A string, or a value whose size is the argument before. It is empty for NULL.
    fn value(&self, param: Param) -> Result<&[u8]>;

    fn data(&self, role: Role, param: Param) -> Option<Data>;

    /// The host's data that the driver reads.
    fn input(&self, param: Param, size: u64) -> Result<Vec<u8>> {
        read(self.data(Role::INPUT, param), size)
    }
}

pub fn read(data: Option<Data>, size: u64) -> Result<Vec<u8>> {
    let data = data.ok_or(clmux_recording::Error::Missing)?;
    ensure!(data.length == size, "it has {} bytes of data in the place of {size}", data.length);
    Ok(data.read()?)
}

fn lacks(param: Param) -> String {
    format!("its {} is not whole in the recording", param.text())
}

impl Recorded for Call {
    fn number(&self, param: Param) -> u64 {
        self.get(param).unwrap_or(0)
    }

    fn numbers(&self, param: Param) -> Result<Vec<u64>> {
        let Some(at) = self.function().position(param).filter(|at| self.words()[*at] != 0) else {
            return Ok(Vec::new());
        };
        let mut list = self.list(param).unwrap_or_default();
        if let Kind::List(_, count) = self.kind(at) {
            list.truncate(
                count.of(self.words()).filter(|count| *count <= list.len()).with_context(|| lacks(param))?,
            );
        }
        Ok(list)
    }

    fn member(&self, param: Param, layout: Layout, name: &str) -> Result<u64> {
        self.behind(param).and_then(|bytes| layout.member(bytes, name)).with_context(|| lacks(param))
    }

    fn value(&self, param: Param) -> Result<&[u8]> {
        if self.number(param) == 0 { Ok(&[]) } else { self.behind(param).with_context(|| lacks(param)) }
    }

    fn data(&self, role: Role, param: Param) -> Option<Data> {
        self.part(role, self.function().position(param)? as u64)
    }
}
