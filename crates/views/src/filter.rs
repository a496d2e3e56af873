//! Which functions and which drivers a view shows.

use clmux_api::Function;
use clmux_config::pattern::{self, Selection};

pub struct Filter {
    functions: Vec<bool>,
    drivers: Selection,
}

impl Filter {
    /// A term that matches some function is about functions, and any other is about drivers.
    pub fn parse(list: &str) -> Self {
        let terms = Selection::parse(list);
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

    #[inline]
    pub fn has_function(&self, function: Function) -> bool {
        self.functions[function as usize]
    }

    pub fn has_driver(&self, name: &str) -> bool {
        self.drivers.rank(|term| pattern::matches(term, name)).is_some()
    }

    /// The terms about drivers that match none of these names.
    pub fn unknown_drivers<'a>(
        &self,
        names: impl Iterator<Item = &'a str> + Clone,
    ) -> impl Iterator<Item = &str> {
        self.drivers.terms().filter(move |term| !names.clone().any(|name| pattern::matches(term, name)))
    }
}
