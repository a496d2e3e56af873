//! `CLMUX_TRACE_ONLY`: which functions and which drivers are traced.

use crate::api::Function;
use crate::driver::Platform;
use crate::verdict::Verdict;
use crate::{log, settings};

/// What stands in a driver's place for the calls that the loader answers itself.
const LOADER: &str = "loader";

pub fn driver_name(platform: Option<&Platform>) -> &'static str {
    platform.map_or(LOADER, |platform| &platform.driver.name)
}

pub struct Filter(clmux_views::filter::Filter);

impl Filter {
    pub fn new() -> Self {
        Self(clmux_views::filter::Filter::parse(&settings::CLMUX_TRACE_ONLY.text().unwrap_or_default()))
    }

    pub fn has_function(&self, function: Function) -> bool {
        self.0.has_function(function)
    }

    pub fn has_driver(&self, platform: Option<&Platform>) -> bool {
        self.0.has_driver(driver_name(platform))
    }

    pub fn report_unknown(&self, drivers: &[Verdict]) {
        let names = || drivers.iter().map(|verdict| verdict.candidate.name.as_str()).chain([LOADER]);
        let unknown = self.0.unknown_drivers(names());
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
