//! What a program needs besides its arguments: the headers that it includes, the hashes of its binaries and
//! its kernels' parameters.

use super::writer::{Content, Part};
use super::{Recorder, gaps};
use crate::api::{Arguments, Function, Param, constants::*, query};
use crate::observe::host::Rows;
use crate::observe::{Call, model};
use crate::sys;
use clmux_recording::format::Role;
use clmux_recording::{hash, includes, parameters};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

const MAX_HEADERS: usize = 4096;
const MAX_TEXT: u64 = 128 << 20;
const MAX_BINARY: usize = 1 << 30;

/// Goes with a program: the operands of its source's `#include` lines.
#[derive(Clone)]
struct Includes(Vec<String>);

fn operands(text: &[u8]) -> Vec<String> {
    includes::find(text).filter_map(|(_, operand)| String::from_utf8(operand.into()).ok()).unique().collect()
}

/// What a build's options say about finding headers.
#[derive(Default)]
struct Search {
    folders: Vec<PathBuf>,
    macros: BTreeMap<String, String>,
}

/// Splits options at the blanks that are not in quotes.
fn words(options: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let is_between = move |character: char| {
        is_quoted ^= character == '"';
        character.is_whitespace() && !is_quoted
    };
    options.split(is_between).filter(|word| !word.is_empty())
}

impl Search {
    fn new(options: &str) -> Self {
        let (mut search, mut words) = (Self::default(), words(options));
        while let Some(word) = words.next() {
            let Some((flag @ ("-I" | "-D"), rest)) = word.split_at_checked(2) else { continue };
            let value = if rest.is_empty() { words.next().unwrap_or_default() } else { rest };
            match value.split_once('=') {
                _ if flag == "-I" => search.folders.push(value.replace('"', "").into()),
                Some((name, value)) => _ = search.macros.insert(name.into(), value.into()),
                None => {}
            }
        }
        search
    }

    /// The file's name in an operand. A macro may give it, or another may turn it into a string: `STRING(FOLDER/a.h)`.
    fn name(&self, operand: &str) -> String {
        let inner = operand
            .strip_suffix(')')
            .and_then(|operand| operand.split_once('('))
            .map_or(operand, |(_, inner)| inner);
        let is_word = |character: &char| character.is_alphanumeric() || *character == '_';
        let runs = inner.trim().chars().chunk_by(is_word);
        let runs = runs.into_iter().map(|(_, run)| run.collect::<String>());
        let expanded: String = runs.map(|run| self.macros.get(&run).cloned().unwrap_or(run)).collect();
        let name = if operand.starts_with(['"', '<']) { operand } else { &expanded };
        name.trim_matches(['"', '\\', '<', '>']).into()
    }

    fn find(&self, operand: &str, includer: Option<&Path>) -> Option<PathBuf> {
        let (name, beside) =
            (self.name(operand), includer.and_then(Path::parent).filter(|_| !operand.starts_with('<')));
        let folders =
            beside.into_iter().chain(self.folders.iter().map(PathBuf::as_path)).chain([Path::new("")]);
        folders.map(|folder| folder.join(&name)).find(|path| path.is_file())
    }
}

fn includes_of(call: &Call, program: u64) -> Vec<String> {
    let attached =
        |entry: &mut model::Entry| entry.attachment::<Includes>().map(|includes| includes.0.clone());
    model::find(call.thread, program as usize).and_then(|program| program.with(attached)?).unwrap_or_default()
}

/// Adds the headers that a build is about to read.
pub fn add_headers(recorder: &Recorder, call: &Call, parts: &mut Vec<Part>) -> Option<()> {
    let given = call.list(Param::input_headers).unwrap_or_default();
    let own = [call.get(Param::program)?]
        .into_iter()
        .chain(given.clone())
        .flat_map(|program| includes_of(call, program));
    let name_of = |index| call.item(call.function().position(Param::header_include_names)?, index, 4096);
    let given: Vec<&[u8]> = (0..given.len()).filter_map(name_of).collect();
    let search = Search::new(&String::from_utf8_lossy(call.behind(Param::options).unwrap_or_default()));

    let _cancel = sys::Uncancellable::new();
    let mut files: Vec<(Option<PathBuf>, Vec<String>)> = vec![(None, own.unique().collect())];
    let (mut numbers, mut left, mut next) = (BTreeMap::new(), MAX_TEXT, 0);
    while let Some((includer, wanted)) = files.get(next).cloned() {
        for operand in wanted.into_iter().filter(|operand| !given.contains(&search.name(operand).as_bytes()))
        {
            let Some(path) = search.find(&operand, includer.as_deref()) else { continue };
            let Ok(real) = path.canonicalize() else { continue };
            if !numbers.contains_key(&real) {
                let mut text = Vec::new();
                let read = std::fs::File::open(&path).and_then(|file| file.take(left).read_to_end(&mut text));
                left -= text.len() as u64;
                if read.is_err() || left == 0 || files.len() > MAX_HEADERS {
                    recorder.output.mark_gap(gaps::HEADER);
                    return None;
                }
                numbers.insert(real.clone(), files.len() as u64);
                files.push((Some(path), operands(&text)));
                parts.push(Part::new(Role::HEADER, files.len() as u64 - 1, Content::Bytes(text)));
            }
            let place = (Role::INCLUDE, next as u64, numbers[&real]);
            parts.push(Part { place, content: Content::Bytes(operand.into()), stored: None });
        }
        next += 1;
    }
    Some(())
}

/// Adds the parameters of the kernels that a call has made, where they are known.
pub fn add_parameters(call: &Call, parts: &mut Vec<Part>) {
    let made = call.list(Param::kernels).unwrap_or_else(|| vec![call.result()]);
    parts.extend(made.into_iter().filter_map(|kernel| {
        let text = parameters::encode(model::find(call.thread, kernel as usize)?.parameters?);
        Some(Part::new(Role::PARAMETERS, kernel, Content::Bytes(text.into())))
    }));
}

pub fn after(call: &Call, parts: &mut Vec<Part>) -> Option<()> {
    if call.function() == Function::clCreateProgramWithSource {
        let (count, at) = (call.get(Param::count)? as usize, call.function().position(Param::strings)?);
        let source = (0..count).filter_map(|index| call.item(at, index, usize::MAX)).collect_vec().concat();
        let includes = Includes(operands(&source));
        return model::find(call.thread, call.result() as usize)?.with(|entry| entry.attach(includes));
    }
    let addresses = call
        .behind(Param::param_value)
        .filter(|_| call.get(Param::param_name) == Some(CL_PROGRAM_BINARIES.into()))?;
    let sizes = call.live(Param::program)?.ask(CL_PROGRAM_BINARY_SIZES).ok()?;
    for (index, (address, size)) in query::words(addresses).zip(query::words(&sizes)).enumerate() {
        let mut binary = vec![0; if size <= MAX_BINARY { size } else { 0 }];
        if !binary.is_empty() && Rows::plain(address as u64, size as u64).copy(0, &mut binary).is_some() {
            let content = Content::Bytes(hash(&binary).to_le_bytes().into());
            parts.push(Part { place: (Role::BINARY_HASH, 0, index as u64), content, stored: None });
        }
    }
    Some(())
}
