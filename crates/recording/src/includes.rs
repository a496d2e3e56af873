//! Finds the `#include` lines of a source, and puts the recorded headers in their places.

use crate::format::Role;
use crate::{Call, Error, Result};
use foldhash::HashMap;
use std::ops::Range;

const MAX_FLAT: usize = 256 << 20;
const MAX_NESTING: usize = 200;

/// What follows a directive's name, if `line` is that directive.
fn directive<'a>(line: &'a [u8], name: &str) -> Option<&'a [u8]> {
    line.trim_ascii_start()
        .strip_prefix(b"#")?
        .trim_ascii_start()
        .strip_prefix(name.as_bytes())
        .map(<[u8]>::trim_ascii)
}

/// Each `#include` outside of a comment, whether or not an `#if` leaves it out: where it stands, and its operand. That is
/// a name with its quotes or brackets, or a macro.
pub fn find(text: &[u8]) -> impl Iterator<Item = (Range<usize>, &[u8])> {
    let (mut next, mut is_in_comment) = (0, false);
    text.split_inclusive(|byte| *byte == b'\n').filter_map(move |line| {
        let (start, was_in_comment) = (next, is_in_comment);
        next += line.len();
        is_in_comment = ends_in_comment(line, is_in_comment);
        let rest = directive(line, "include").filter(|_| !was_in_comment)?;
        let length = match rest.first()? {
            b'"' => rest[1..].iter().position(|byte| *byte == b'"')? + 2,
            b'<' => rest.iter().position(|byte| *byte == b'>')? + 1,
            _ => rest.windows(2).position(|pair| matches!(pair, b"//" | b"/*")).unwrap_or(rest.len()),
        };
        let end = start + line.trim_ascii_end().len() - rest.len() + length;
        Some((start..end, rest[..length].trim_ascii_end()))
    })
}

fn ends_in_comment(mut line: &[u8], mut is_in_comment: bool) -> bool {
    let mut is_in_string = false;
    loop {
        line = match (line, is_in_comment, is_in_string) {
            ([], ..) | ([b'/', b'/', ..], false, false) => return is_in_comment,
            ([b'*', b'/', rest @ ..], true, _) | ([b'/', b'*', rest @ ..], false, false) => {
                is_in_comment = !is_in_comment;
                rest
            }
            ([b'"', rest @ ..], false, _) => {
                is_in_string = !is_in_string;
                rest
            }
            ([b'\\', _, rest @ ..], false, true) | ([_, rest @ ..], ..) => rest,
        };
    }
}

struct Headers {
    texts: HashMap<u64, Vec<u8>>,
    /// By the including header and the operand.
    targets: HashMap<(u64, Vec<u8>), u64>,
    /// How many more bytes may be gone through.
    budget: std::cell::Cell<usize>,
}

impl Headers {
    /// `within` has the numbers of the headers that are being included, after a 0 for the source.
    fn expand(&self, text: &[u8], within: &mut Vec<u64>, flat: &mut Vec<u8>) -> Result<()> {
        let left = self.budget.get().checked_sub(text.len() + 64).filter(|_| within.len() < MAX_NESTING);
        self.budget.set(left.ok_or(Error::TooMuch("included text"))?);
        let (own, mut done) = (within[within.len() - 1], 0);
        for (place, operand) in find(text) {
            let Some(number) = self.targets.get(&(own, operand.into())) else { continue };
            let header = self.texts.get(number).ok_or(Error::Missing)?;
            flat.extend(&text[done..place.start]);
            done = place.end;
            // A header that includes itself has a guard, or else the build would have failed.
            if within.contains(number) {
                continue;
            }
            let mut lines = header.split(|byte| *byte == b'\n');
            let is_once =
                lines.any(|line| directive(line, "pragma").is_some_and(|rest| rest.starts_with(b"once")));
            if is_once {
                flat.extend(format!("#ifndef CLMUX_ONCE_{number}\n#define CLMUX_ONCE_{number}\n").bytes());
            }
            within.push(*number);
            self.expand(header, within, flat)?;
            within.pop();
            flat.extend(if is_once { &b"\n#endif\n"[..] } else { b"\n" });
        }
        flat.extend(&text[done..]);
        Ok(())
    }
}

/// `source` with the headers that `build` found for it in the places of their `#include` lines. `build` is the call to
/// `clBuildProgram` or `clCompileProgram`. A line for which no file was found stays.
pub fn flatten(source: &[u8], build: &Call) -> Result<Vec<u8>> {
    let parts = || build.parts(Role::HEADER).chain(build.parts(Role::INCLUDE));
    if parts().fold(0, |sum, (.., data)| data.length.saturating_add(sum)) > MAX_FLAT as u64 {
        return Err(Error::TooMuch("included text"));
    }
    let texts = build.parts(Role::HEADER).map(|(number, _, text)| Ok((number, text.read()?)));
    let targets = build.parts(Role::INCLUDE).map(|(from, to, operand)| Ok(((from, operand.read()?), to)));
    let (texts, targets) = (texts.collect::<Result<_>>()?, targets.collect::<Result<_>>()?);
    let mut flat = Vec::new();
    Headers { texts, targets, budget: MAX_FLAT.into() }.expand(source, &mut vec![0], &mut flat)?;
    Ok(flat)
}
