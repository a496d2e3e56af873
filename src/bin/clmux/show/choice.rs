//! The flags that pick some of a recording's calls.

use crate::api::{Arguments, Function, Object};
use crate::{output, pattern, run::values};
use clap::Args;
use clmux_config::pattern::Selection;
use clmux_recording::Call;
use clmux_views::filter::Filter;
use std::ops::RangeInclusive;

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "Which calls", about = None, long_about = None)]
pub struct Options {
    /// Only these function globs and drivers, with ! to exclude
    #[arg(long, value_name = "LIST", value_parser = values::functions_and_drivers)]
    only: Vec<String>,
    /// Only the calls about these kernels: globs, with ! to exclude
    #[arg(long, value_name = "LIST")]
    kernel: Vec<String>,
    /// Only the calls with these numbers, from 1: N, N..M, N.. or ..M
    #[arg(long, value_name = "RANGE", value_parser = range)]
    calls: Option<RangeInclusive<u64>>,
}

fn range(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    let number = |text: &str, otherwise| if text.is_empty() { Ok(otherwise) } else { text.trim().parse() };
    match (number(first, 1), number(last, u64::MAX)) {
        (Ok(first @ 1..), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("write N, N..M, N.. or ..M, with numbers from 1"),
    }
}

pub struct Choice {
    filter: Filter,
    kernels: Selection,
    pub calls: RangeInclusive<u64>,
    /// The drivers that have been asked about, each with the answer.
    drivers: Vec<(String, bool)>,
}

impl Choice {
    pub fn new(options: &Options) -> Self {
        Self {
            filter: Filter::parse(&options.only.join(",")),
            kernels: Selection::parse(&options.kernel.join(",")),
            calls: options.calls.clone().unwrap_or(1..=u64::MAX),
            drivers: Vec::new(),
        }
    }

    pub fn has_driver(&mut self, name: &str) -> bool {
        const REMEMBERED: usize = 64;
        self.drivers.iter().find(|(known, _)| known == name).map(|(_, has)| *has).unwrap_or_else(|| {
            let has = self.filter.has_driver(name);
            self.drivers.truncate(REMEMBERED);
            self.drivers.push((name.into(), has));
            has
        })
    }

    /// What is about no kernel is left out only if some kernels are asked for.
    fn has_kernel(&self, name: Option<&[u8]>) -> bool {
        let name = name.map(|name| [String::from_utf8_lossy(name).into(), clmux_views::kernel_name(name)]);
        self.kernels.rank(|glob| name.iter().flatten().any(|name| pattern::matches(glob, name))).is_some()
    }

    pub fn has(&mut self, driver: &str, function: Function, kernel: Option<&[u8]>) -> bool {
        self.filter.has_function(function)
            && self.has_driver(driver)
            && (self.kernels.is_empty() || self.has_kernel(kernel))
    }

    pub fn has_call(&mut self, driver: &str, call: &Call) -> bool {
        let kernel =
            call.objects().find(|name| name.id.noun().object() == Object::Kernel).and_then(|name| name.title);
        self.has(driver, call.function(), kernel) && self.calls.contains(&call.number)
    }

    pub fn report_unknown(&self) {
        for term in self.filter.unknown_drivers(self.drivers.iter().map(|(name, _)| name.as_str())) {
            output::note(format_args!("--only: no function or driver matches \"{term}\""));
        }
    }
}
