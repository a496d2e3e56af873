//! Reads any text as the value of each kind of variable. Blanks around a list, and its letter case, make no difference.
#![no_main]

use clmux_config::modes::{Checks, Views};
use clmux_config::pattern::{self, Selection};
use clmux_config::{fail::Rule, settings};
use std::path::Path;

/// The same as `pattern::matches`, by a table: which beginnings of the name the glob's beginning matches.
fn matches(glob: &str, name: &str) -> bool {
    let name: Vec<char> = name.chars().collect();
    let mut row: Vec<bool> = (0..=name.len()).map(|length| length == 0).collect();
    for wanted in glob.chars() {
        let fits = |at: usize| wanted == '?' || wanted.eq_ignore_ascii_case(&name[at]);
        let next = |length: usize| match wanted {
            '*' => row[..=length].contains(&true),
            _ => length > 0 && row[length - 1] && fits(length - 1),
        };
        row = (0..=name.len()).map(next).collect();
    }
    row[name.len()]
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let sloppy = format!(" {} \r", text.to_ascii_uppercase());
    assert_eq!(Views::parse(text), Views::parse(&sloppy));
    assert_eq!(Checks::parse(text), Checks::parse(&sloppy));
    let rule = |text| Rule::parse(text).ok().map(|rule| (rule.functions, rule.nth, rule.status));
    assert_eq!(rule(text), rule(&sloppy));

    let (list, name) = text.split_once('\n').unwrap_or((text, "pocl"));
    let selection = Selection::parse(list);
    assert_eq!(
        selection.rank(|term| pattern::matches(term, name)),
        selection.rank(|term| matches(term, name))
    );

    let path = Path::new(text);
    assert_eq!(settings::expand_pattern(&settings::literal_pattern(path), 1).as_os_str(), text);
});
