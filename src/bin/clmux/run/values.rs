//! Checks the values of flags. The library only warns about a bad one and goes on, so a test would pass untried.

use crate::api::Function;
use crate::{pattern, settings, text::shown};
use clmux_config::fail::Rule;
use std::path::{Path, PathBuf};

pub const VIEWS: &[&str] = &["calls", "errors", "summary", "json", "timeline"];
pub const CHECKS: &[&str] = &["1", "deep", "strict", "!leaks"];
pub const LEVELS: &[&str] = &["error", "warn", "info", "debug"];

type Checked = Result<String, String>;

fn each_item(list: &str, check: impl Fn(&str) -> Result<(), String>) -> Checked {
    pattern::items(list).next().ok_or("it is empty")?;
    pattern::items(list).try_for_each(check).map_err(|reason| shown(&reason).to_string())?;
    Ok(list.into())
}

fn one_of(words: &[&str], item: &str) -> Result<(), String> {
    let is_known = words.iter().any(|word| word.eq_ignore_ascii_case(item));
    if is_known { Ok(()) } else { Err(format!("\"{item}\" is not one of {}", words.join(", "))) }
}

pub fn has(list: &str, word: &str) -> bool {
    pattern::items(list).any(|item| item.eq_ignore_ascii_case(word))
}

pub fn views(list: &str) -> Checked {
    if VIEWS.iter().filter(|view| **view != "summary" && has(list, view)).count() > 1 {
        return Err("only summary can go with another view".into());
    }
    each_item(list, |item| one_of(VIEWS, item))
}

pub fn checks(list: &str) -> Checked {
    each_item(list, |item| {
        settings::switch(&item.to_ascii_lowercase()).map_or(one_of(CHECKS, item), |_| Ok(()))
    })
}

pub fn rules(list: &str) -> Checked {
    each_item(list, |item| Rule::parse(item).map(drop))
}

pub fn isolations(list: &str) -> Checked {
    each_item(list, |item| {
        item.rsplit_once(':').map_or(Ok(()), |(_, mode)| one_of(&["namespace", "deep"], mode.trim()))
    })
}

/// Which drivers there are is not known yet, but a term such as `clFinnish` is plainly meant for a function.
pub fn functions_and_drivers(list: &str) -> Checked {
    each_item(list, |item| {
        let glob = item.trim_start_matches('!').trim();
        let is_function = glob.strip_prefix("cl").is_some_and(|rest| rest.starts_with(char::is_uppercase));
        let is_known = Function::ALL.iter().any(|function| pattern::matches(glob, function.name()));
        if is_function && !is_known { Err(format!("no function matches \"{glob}\"")) } else { Ok(()) }
    })
}

/// A script may change folder between the programs that it starts, so the path is made absolute.
pub fn output(path: PathBuf) -> Result<PathBuf, String> {
    if path == Path::new("-") {
        return Ok("/dev/stdout".into());
    }
    let is_fixed = |folder: &&Path| *folder != Path::new("") && !folder.to_string_lossy().contains('%');
    match path.parent().filter(is_fixed) {
        Some(folder) if !folder.is_dir() => Err(format!("there is no folder {}", shown(folder))),
        _ if path.is_dir() => Err("it is a folder".into()),
        _ => Ok(settings::absolute_pattern(path)),
    }
}

pub fn folder(path: PathBuf) -> Result<PathBuf, String> {
    if path.exists() && !path.is_dir() {
        return Err("it is not a folder".into());
    }
    std::path::absolute(path).map_err(|error| error.to_string())
}
