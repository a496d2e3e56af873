//! The two variables that are lists of words: `CLMUX_TRACE` and `CLMUX_CHECK`.

use crate::{pattern, settings};

/// A view that has a record for each call that it shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Calls,
    Errors,
    Json,
    Timeline,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Views {
    pub records: Option<View>,
    pub has_summary: bool,
}

impl Views {
    /// `None` for an unknown word, and for two views that both have records.
    pub fn parse(list: &str) -> Option<Self> {
        let mut views = Self::default();
        for word in pattern::items(&list.to_ascii_lowercase()) {
            let view = match word {
                "summary" => {
                    views.has_summary = true;
                    continue;
                }
                "calls" => View::Calls,
                "errors" => View::Errors,
                "json" => View::Json,
                "timeline" => View::Timeline,
                _ if settings::switch(word)? => View::Calls,
                _ => continue,
            };
            if *views.records.get_or_insert(view) != view {
                return None;
            }
        }
        Some(views)
    }

    pub fn is_on(self) -> bool {
        self != Self::default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checks {
    pub is_on: bool,
    pub is_strict: bool,
    pub is_deep: bool,
    pub ignores_leaks: bool,
}

impl Checks {
    /// `None` for an unknown word.
    pub fn parse(list: &str) -> Option<Self> {
        let mut checks = Self::default();
        for word in pattern::items(&list.to_ascii_lowercase()) {
            match word.replace(' ', "").as_str() {
                "strict" => checks.is_strict = true,
                "deep" => checks.is_deep = true,
                "!leaks" => checks.ignores_leaks = true,
                _ if settings::switch(word)? => {}
                _ => continue,
            }
            checks.is_on = true;
        }
        Some(checks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_read_as_people_type_them() {
        assert_eq!(
            Views::parse(" Summary , 1,"),
            Some(Views { records: Some(View::Calls), has_summary: true })
        );
        assert_eq!(["off", "json,calls", "jsn"].map(Views::parse), [Some(Views::default()), None, None]);
        let lenient = Checks { is_on: true, is_strict: true, is_deep: true, ignores_leaks: true };
        assert_eq!(
            ["STRICT, ! leaks,Deep", "0", "strickt"].map(Checks::parse),
            [Some(lenient), Some(Checks::default()), None]
        );
    }
}
