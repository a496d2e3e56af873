//! Text for a terminal. `anstream` takes the colours out wherever they are not wanted.

pub use crate::system::quoted;
use std::fmt::Display;

fn styled(code: &str, text: impl Display) -> String {
    format!("\x1b[{code}m{text}\x1b[0m")
}

pub fn strong(text: impl Display) -> String {
    styled("1", text)
}

pub fn faint(text: impl Display) -> String {
    styled("2", text)
}

pub fn good(text: impl Display) -> String {
    styled("32", text)
}

pub fn notable(text: impl Display) -> String {
    styled("33", text)
}

pub fn bad(text: impl Display) -> String {
    styled("1;31", text)
}

/// A driver's name as a term of a selection: any character with a meaning there stands for itself by `?`.
pub fn term(name: &str) -> String {
    name.replace([',', '*', '(', ')', '!', ' ', ':'], "?")
}

/// This command, as the user typed it.
pub fn own_name() -> String {
    quoted(std::env::args_os().next().unwrap_or("clmux".into()))
}

/// JSON for stdout. `serde_json` leaves DEL and the C1 controls as they are, which a terminal would obey.
pub fn json(value: &impl serde::Serialize) -> anyhow::Result<String> {
    let escape =
        |c: char| if c > '~' && c.is_control() { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    Ok(serde_json::to_string_pretty(value)?.chars().map(escape).collect())
}
