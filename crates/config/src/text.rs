//! Keeps bytes from a program or a driver as text, in a terminal and in JSON.

use std::ffi::OsStr;
use std::fmt::{self, Write};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Context {
    /// In a sentence.
    Bare,
    /// Between double quotes, for a person to read.
    Quoted,
    /// Between the quotes of a JSON string.
    Json,
}

/// Whether a character could move the cursor, break the line or turn the text around.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// How many of the first bytes stand for themselves in every context: printable ASCII, less `"` and `\`.
#[inline]
pub fn plain_length(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\')).count()
}

/// Writes `bytes`, with a call to `out` for each character or escape. Bytes that are not UTF-8 become `\xNN`.
pub fn escape(bytes: &[u8], context: Context, out: &mut impl Write) -> fmt::Result {
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '"' if context != Context::Bare => out.write_str("\\\""),
                '\\' if context != Context::Bare => out.write_str("\\\\"),
                '\n' => out.write_str("\\n"),
                '\r' => out.write_str("\\r"),
                '\t' => out.write_str("\\t"),
                c if c.is_ascii_control() && context != Context::Json => {
                    out.write_str(&format!("\\x{:02x}", c as u32))
                }
                c if is_unsafe(c) => out.write_str(&format!("\\u{:04x}", c as u32)),
                c => out.write_char(c),
            }?;
        }
        let backslash = if context == Context::Json { "\\\\" } else { "\\" };
        chunk.invalid().iter().try_for_each(|byte| out.write_str(&format!("{backslash}x{byte:02x}")))?;
    }
    Ok(())
}

/// Shows bytes in a sentence.
pub struct Shown<'a>(pub &'a [u8]);

pub fn shown(path: &(impl AsRef<OsStr> + ?Sized)) -> Shown<'_> {
    Shown(path.as_ref().as_encoded_bytes())
}

impl fmt::Display for Shown<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        escape(self.0, Context::Bare, out)
    }
}

/// Shows bytes as a JSON string, quotes included.
pub struct Json<'a>(pub &'a [u8]);

impl fmt::Display for Json<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_char('"')?;
        escape(self.0, Context::Json, out)?;
        out.write_char('"')
    }
}

/// Shows a time as `12.3 ms`.
pub struct Milliseconds(pub std::time::Duration);

impl fmt::Display for Milliseconds {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{} ms", self.0.as_millis(), self.0.subsec_micros() / 100 % 10)
    }
}

/// Joins items with commas.
pub fn list<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plain_part_ends_at_the_first_byte_that_needs_care() {
        for (byte, at) in (0..=255).flat_map(|byte| (0..8).map(move |at| (byte, at))) {
            let mut bytes = *b"! ~#[]a ";
            bytes[at] = byte;
            let is_plain = byte.is_ascii() && Json(&[byte]).to_string().len() == 3;
            let expected = if is_plain { bytes.len() } else { at };
            assert_eq!(plain_length(&bytes), expected, "{byte} at {at}");
        }
    }

    #[test]
    fn hostile_bytes_stay_text() {
        let bytes = b"a\x1b[2J\"\\\n\xff\xc2\x9b\xe2\x80\xae\xc3\xa9";
        assert_eq!(Shown(bytes).to_string(), r#"a\x1b[2J"\\n\xff\u009b\u202eé"#);
        assert_eq!(Json(bytes).to_string(), r#""a\u001b[2J\"\\\n\\xff\u009b\u202eé""#);
    }
}
