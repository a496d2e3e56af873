//! `clmux drivers list`: the manifests that the loader reads. No driver is loaded.

use super::slot::Entry;
use crate::text::shown;
use crate::{output, style};
use anyhow::Result;
use clmux_config::discovery::{self, Candidate, Origin, Source};
use clmux_config::verdict::Skip;
use serde::Serialize;

#[derive(Serialize)]
struct Row {
    name: String,
    state: &'static str,
    /// The manifest, or the variable that names the library.
    source: String,
    library: Option<String>,
    reason: Option<String>,
}

fn row(candidate: Candidate) -> Row {
    let (source, switched_off) = match &candidate.source {
        Source::Manifest(path) => (shown(path).to_string(), Entry::read(path).into_library()),
        Source::Variable(place) | Source::Registered(place) => (place.to_string(), None),
        Source::Program => ("the program".into(), None),
    };
    let (state, reason) = match &candidate.skip {
        None => ("enabled", None),
        Some(Skip::Manifest(crate::manifest::Problem::Empty)) => ("disabled", None),
        Some(skip @ Skip::Replaced(_)) => ("replaced", Some(skip.to_string())),
        Some(skip) => ("unusable", Some(skip.to_string())),
    };
    let library = candidate.library.or(switched_off).map(|library| shown(&library).to_string());
    Row { name: candidate.name, state, source, library, reason }
}

pub fn print(as_json: bool) -> Result<()> {
    // `clmux install` puts the command in the `bin` of the library's prefix.
    let prefix = std::env::current_exe().ok().and_then(|own| Some(own.parent()?.parent()?.into()));
    let rows: Vec<Row> = discovery::drivers(&Origin::Installed { prefix }, crate::system::user_id())
        .candidates
        .into_iter()
        .map(row)
        .collect();
    if as_json {
        return output::print(style::json(&rows)?);
    }
    if rows.is_empty() {
        output::note("no driver is registered");
    }
    let width = rows.iter().map(|row| row.name.chars().count()).max().unwrap_or(0);
    rows.iter().try_for_each(|Row { name, state, source, library, reason }| {
        let library = library.as_ref().map(|library| format!(" -> {library}")).unwrap_or_default();
        let reason = reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        output::print(format_args!("{name:width$}  {state:8}  {source}{library}{reason}"))
    })
}
