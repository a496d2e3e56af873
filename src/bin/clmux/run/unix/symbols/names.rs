//! From places in files to functions and lines of source, as `protocol::SYMBOLS` describes it.

use crate::text::shown;
use addr2line::Loader;
use object::{Object, ReadCache};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// By each file's device, inode and time of change, since a run may build a program anew.
#[derive(Default)]
pub struct Files(HashMap<(u64, u64, i64, i64), Option<Loader>>);

/// Where a distribution's package of debug information has this file's.
fn debug_file(path: &Path) -> Option<PathBuf> {
    let content = ReadCache::new(File::open(path).ok()?);
    let id = object::File::parse(&content).ok()?.build_id().ok()??;
    let id: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(format!("/usr/lib/debug/.build-id/{}/{}.debug", id.get(..2)?, &id[2..]).into())
}

/// A C++ function's name without the types, which may fill a screen.
fn plain_name(symbol: &str) -> String {
    let name = addr2line::demangle_auto(symbol.into(), None).replace("(anonymous namespace)::", "");
    if !symbol.starts_with("_Z") || name.starts_with('<') {
        return name;
    }
    let (mut plain, mut depth) = (String::new(), 0u32);
    for c in name.chars() {
        match c {
            '<' | '(' | '>'
                if depth == 0 && plain.trim_end_matches(['<', '>', '-']).ends_with("operator") =>
            {
                plain.push(c)
            }
            '<' | '(' => depth += 1,
            '>' | ')' if depth > 0 => depth -= 1,
            _ if depth == 0 => plain.push(c),
            _ => {}
        }
    }
    // The name of a template begins with its result's type.
    let words: Vec<&str> = plain.split(' ').collect();
    let named = words.iter().rfind(|word| word.contains("::"));
    named.or(words.iter().rfind(|word| **word != "const")).copied().unwrap_or_default().into()
}

/// The functions at an address, inlined ones first, each with its `file:line`.
fn functions(file: &Loader, address: u64) -> Vec<[String; 2]> {
    let symbol = || file.find_symbol(address).map(plain_name).unwrap_or_default();
    let mut found = Vec::new();
    if let Ok(mut frames) = file.find_frames(address) {
        while let Ok(Some(frame)) = frames.next() {
            let function = frame.function.and_then(|function| Some(plain_name(&function.raw_name().ok()?)));
            let line = frame.location.and_then(|place| Some(format!("{}:{}", place.file?, place.line?)));
            found.push([function.unwrap_or_else(symbol), line.unwrap_or_default()]);
        }
    }
    if found.is_empty() { vec![[symbol(), String::new()]] } else { found }
}

impl Files {
    fn look_up(&mut self, place: &[u8]) -> Option<Vec<[String; 2]>> {
        let (offset, path) = place.split_at(place.iter().position(|byte| *byte == b'\t')?);
        let (offset, path) = (str::from_utf8(offset).ok()?, Path::new(OsStr::from_bytes(&path[1..])));
        let about = path.metadata().ok().filter(|about| about.is_file())?;
        let load =
            || debug_file(path).and_then(|debug| Loader::new(debug).ok()).or_else(|| Loader::new(path).ok());
        let file =
            self.0.entry((about.dev(), about.ino(), about.ctime(), about.ctime_nsec())).or_insert_with(load);
        Some(functions(file.as_ref()?, u64::from_str_radix(offset, 16).ok()?))
    }

    pub fn answer(&mut self, question: &[u8]) -> String {
        let mut answer = String::new();
        for (index, place) in question.trim_ascii_end().split(|byte| *byte == b'\n').enumerate() {
            for [function, line] in self.look_up(place).unwrap_or_else(|| vec![Default::default()]) {
                answer += &format!("{index}\t{}\t{}\n", shown(&function), shown(&line));
            }
        }
        answer
    }
}
