//! Opens the library of a driver or a layer, once, and writes the verdict.

use crate::discovery::{Candidate, Source};
use crate::sys::library::{Isolation, Library};
use crate::text::{Shown, shown};
use crate::verdict::{Skip, Verdict};
use clmux_os::{Identity, about_path};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// The names of the libraries opened so far, by device and inode: how the dynamic linker tells them apart.
#[derive(Default)]
pub struct Opener(HashMap<Identity, String>);

impl Opener {
    fn open(&mut self, isolation: Isolation, verdict: &mut Verdict) -> Result<Library, Skip> {
        let Candidate { name, library, skip, .. } = &verdict.candidate;
        skip.clone().map_or(Ok(()), Err)?;
        let library = library.as_deref().unwrap_or_default();
        let _step = tracing::debug_span!("opening", library = %shown(library)).entered();
        let (library, unresolved) = Library::open(library, isolation).map_err(Skip::CannotOpen)?;
        verdict
            .remarks
            .extend(unresolved.map(|message| format!("bound lazily, because {}", Shown(&message))));
        let file = about_path(verdict.path.insert(library.path().into()).as_ref());
        let identity = file.map_or((u64::MAX, library.address() as u64), |file| file.identity);
        match self.0.entry(identity).or_insert_with(|| name.clone()) {
            first if first == name => Ok(library),
            first => Err(Skip::Duplicate(first.clone())),
        }
    }

    /// Runs `start` on the candidate's library, unless there is a reason not to, and logs the outcome.
    pub fn load(
        &mut self,
        candidate: Candidate,
        isolation: Isolation,
        start: impl FnOnce(Library, &mut Verdict) -> Result<Vec<Vec<u8>>, Skip>,
    ) -> Verdict {
        let _manifest = match &candidate.source {
            Source::Manifest(path) => Some(tracing::debug_span!("manifest", path = %shown(path)).entered()),
            _ => None,
        };
        let (began, named) = (Instant::now(), tracing::info_span!("library", name = %candidate.name));
        let mut verdict = Verdict {
            candidate,
            path: None,
            time: Duration::ZERO,
            outcome: Ok(Vec::new()),
            remarks: Vec::new(),
        };
        verdict.outcome = named.in_scope(|| {
            let library = self.open(isolation, &mut verdict)?;
            tracing::debug_span!("probing").in_scope(|| start(library, &mut verdict))
        });
        verdict.time = began.elapsed();
        if verdict.outcome.as_ref().is_err_and(Skip::is_fault) {
            tracing::warn!("{verdict}");
        } else {
            tracing::info!("{verdict}");
        }
        verdict
    }
}
