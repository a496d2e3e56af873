//! Reads one `.icd` or `.lay` file: the name of a library.

use crate::text::shown;
use clmux_os::{open_at_once, os_string};
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::Path;
use std::{fmt, fs};

/// The largest manifest that is read. A path is at most 4 KiB.
pub const MAX_SIZE: u64 = 64 << 10;

/// Why a manifest names no library.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    /// It has only blanks and comments, which is how a driver is switched off.
    Empty,
    NotAFile,
    TooLarge,
    Utf16,
    Binary,
    Unreadable(String),
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Empty => write!(out, "switched off: the file names no library"),
            Self::NotAFile => write!(out, "not a regular file"),
            Self::TooLarge => write!(out, "larger than {} KiB, so not a manifest", MAX_SIZE >> 10),
            Self::Utf16 => write!(out, "saved as UTF-16; save it as UTF-8"),
            Self::Binary => write!(out, "binary data, not a library's name"),
            Self::Unreadable(error) => write!(out, "cannot be read: {}", shown(error)),
        }
    }
}

/// A text file's bytes after its byte order mark, unless that mark says UTF-16.
pub fn without_bom(bytes: &[u8]) -> Result<&[u8], Problem> {
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        return Err(Problem::Utf16);
    }
    Ok(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes))
}

/// The first line that is not blank or a comment. `exists` settles whether ` #` starts a comment or is
/// part of a path.
pub fn parse(bytes: &[u8], exists: impl Fn(&OsStr) -> bool) -> Result<OsString, Problem> {
    let text = without_bom(bytes)?;
    let mut lines = text.split(|byte| matches!(byte, b'\n' | b'\r')).map(<[u8]>::trim_ascii);
    let line = lines.find(|line| !line.is_empty() && !line.starts_with(b"#")).ok_or(Problem::Empty)?;
    // Some installers write the C string's own NUL after the name.
    let line = line.strip_suffix(b"\0").unwrap_or(line);
    if line.is_empty() || line.contains(&0) {
        return Err(Problem::Binary);
    }
    let comment = line.windows(2).position(|pair| pair[0].is_ascii_whitespace() && pair[1] == b'#');
    let end = comment.filter(|_| !exists(&os_string(line))).unwrap_or(line.len());
    Ok(os_string(line[..end].trim_ascii_end()))
}

/// The name of a driver that has no manifest: its library's file name less `lib` and `.so*`, or less `.dll`.
pub fn name_of_library(library: &OsStr) -> String {
    let file = shown(Path::new(library).file_name().unwrap_or(library)).to_string();
    if let Some((stem, _)) =
        file.rsplit_once('.').filter(|(stem, end)| end.eq_ignore_ascii_case("dll") && !stem.is_empty())
    {
        return stem.into();
    }
    let suffix =
        file.rmatch_indices(".so").find(|(at, _)| matches!(file.as_bytes().get(at + 3), None | Some(b'.')));
    let stem = &file[..suffix.map_or(file.len(), |(at, _)| at)];
    Some(stem.strip_prefix("lib").unwrap_or(stem)).filter(|name| !name.is_empty()).unwrap_or(&file).into()
}

pub fn read(path: &Path) -> Result<OsString, Problem> {
    let unreadable = |error: std::io::Error| Problem::Unreadable(error.to_string());
    let file = fs::metadata(path).map_err(unreadable)?;
    if !file.is_file() {
        // A link to /dev/null is the usual way to mask a file.
        let is_masked = fs::canonicalize(path).is_ok_and(|target| target == Path::new("/dev/null"));
        return Err(if is_masked { Problem::Empty } else { Problem::NotAFile });
    }
    let mut bytes = Vec::with_capacity(256);
    let opened = open_at_once(path).map_err(unreadable)?;
    opened.take(MAX_SIZE + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > MAX_SIZE {
        return Err(Problem::TooLarge);
    }
    parse(&bytes, |line| Path::new(line).exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_survives_the_ways_people_save_it() {
        let forms: [&[u8]; 7] = [
            b"a b.so",
            b"a b.so\r\n",
            b"\xef\xbb\xbfa b.so\n",
            b"\n \t a b.so \t\n\n",
            b"# note\r  # more\ra b.so\rother.so",
            b"a b.so  # note\n",
            b"a b.so\0",
        ];
        for form in forms {
            assert_eq!(parse(form, |_| false), Ok("a b.so".into()), "{form:?}");
        }
        assert_eq!(parse(b"/x #1/a#.so", |_| true), Ok("/x #1/a#.so".into()));
    }

    #[test]
    fn what_names_nothing_says_why() {
        assert_eq!(parse(b" \n# off\n", |_| false), Err(Problem::Empty));
        assert_eq!(parse(b"\xff\xfea\0", |_| false), Err(Problem::Utf16));
        assert_eq!(parse(b"\x7fELF\x02\0\0\x01", |_| false), Err(Problem::Binary));
    }
}
