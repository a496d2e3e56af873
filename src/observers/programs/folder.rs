//! The files of `CLMUX_PROGRAMS`. Each is named after a hash of what the program passed, so one that holds anything else
//! has been edited.

use crate::driver::Platform;
use crate::observe::{Event, publish};
use crate::sys::{lock::Lock, private};
use crate::{log, text::shown};
use clmux_views::events::Note;
use std::collections::BTreeSet;
use std::path::PathBuf;

/// The same in every release, since people keep their edits.
pub fn hash(bytes: &[u8]) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(bytes))
}

/// The title of the note which says that the driver gets an edited file.
pub const EDITED: &str = "edited program";

pub struct Folder {
    path: PathBuf,
    said: Lock<BTreeSet<String>>,
}

impl Folder {
    /// The program may change its working folder later.
    pub fn new(path: PathBuf) -> Self {
        Self { path: std::path::absolute(&path).unwrap_or(path), said: Lock::default() }
    }

    fn say_once(&self, platform: Option<&'static Platform>, title: &str, text: String) {
        if self.said.with(|said| said.insert(text.clone())) == Some(true) {
            log::say(format_args!("programs: {text}"));
            publish(platform, &Event::Said(Note::new(title, text.as_bytes())));
        }
    }

    fn written(&self, result: std::io::Result<()>) -> Option<()> {
        result
            .map_err(|error| {
                self.say_once(None, "programs", format!("cannot write in {}: {error}", shown(&self.path)))
            })
            .ok()
    }

    pub fn create(&self, name: &str, bytes: &[u8]) -> Option<()> {
        self.written(private::create(&self.path.join(name), bytes))
    }

    pub fn replace(&self, name: &str, bytes: &[u8]) -> Option<()> {
        self.written(private::replace(&self.path.join(name), bytes))
    }

    /// Writes `original` unless the file exists. Gives what the file holds, as `tidy` leaves it, if that is something else.
    pub fn edited(
        &self,
        platform: Option<&'static Platform>,
        name: &str,
        original: &[u8],
        tidy: fn(&[u8]) -> Vec<u8>,
    ) -> Option<Vec<u8>> {
        self.create(name, original)?;
        let path = self.path.join(name);
        let found = private::read(&path).map_err(|error| {
            self.say_once(platform, "programs", format!("ignoring {}: {error}", shown(&path)))
        });
        let edited = Some(tidy(&found.ok()?)).filter(|found| *found != tidy(original))?;
        self.say_once(platform, EDITED, format!("using the edited {}", shown(&path)));
        Some(edited)
    }
}
