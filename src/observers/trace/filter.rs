//! `CLMUX_TRACE_ONLY`: which functions and which drivers are traced.

use crate::api::Function;
use crate::driver::Platform;
use crate::pattern::{self, Selection};
use crate::verdict::Verdict;
use crate::{log, settings};

/// What stands in a driver's place for the calls that the loader answers itself.
const LOADER: &str = "loader";

pub fn driver_name(platform: Option<&Platform>) -> &'static str {
    platform.map_or(LOADER, |platform| &platform.driver.name)
}

pub struct Filter {
    functions: Vec<bool>,
    drivers: Selection,
}

impl Filter {
    /// A term that matches some function is about functions, and any other is about drivers.
    pub fn new() -> Self {
        let terms = Selection::parse(&settings::CLMUX_TRACE_ONLY.text().unwrap_or_default());
        let split = |terms: Vec<String>| {
            terms.into_iter().partition(|term| {
                Function::ALL.iter().any(|function| pattern::matches(term, function.name()))
            })
        };
        let ((keep, keep_drivers), (drop, drop_drivers)) = (split(terms.keep), split(terms.drop));
        let selection = Selection { keep, drop };
        let functions = Function::ALL
            .iter()
            .map(|function| selection.rank(|term| pattern::matches(term, function.name())).is_some());
        Self { functions: functions.collect(), drivers: Selection { keep: keep_drivers, drop: drop_drivers } }
    }

    pub fn has_function(&self, function: Function) -> bool {
        self.functions[function as usize]
    }

    pub fn has_driver(&self, platform: Option<&Platform>) -> bool {
        self.drivers.rank(|term| pattern::matches(term, driver_name(platform))).is_some()
    }

    pub fn report_unknown(&self, drivers: &[Verdict]) {
        let names = || drivers.iter().map(|verdict| verdict.candidate.name.as_str()).chain([LOADER]);
        let unknown = self.drivers.terms().filter(|term| !names().any(|name| pattern::matches(term, name)));
        let unknown = crate::text::list(unknown.map(|term| format!("\"{}\"", crate::text::shown(term))));
        if !unknown.is_empty() {
            let setting = &settings::CLMUX_TRACE_ONLY;
            log::say(format_args!(
                "{}: nothing matches {unknown}; valid: {} ({})",
                setting.name,
                setting.values,
                crate::text::list(names())
            ));
        }
    }
}
