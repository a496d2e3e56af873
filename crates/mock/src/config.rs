//! Reads the mock's description: a word and its values on each line.
//!
//! | Line | Meaning |
//! |---|---|
//! | `work pretend` | Every call succeeds. The default |
//! | `work refuse` | What cannot really be done fails and says so: a simulated machine |
//! | `work idle` | As `pretend`, with the short cuts in `idle` |
//! | `work inert` | Only the queries of start-up are answered; all else returns at once, and any name that ends in `MOCK` is an extension |
//! | `icd2`, `tag SLOT` | Use loader-managed dispatch; put the ICD2 tag into one slot |
//! | `extension NAME`, `hide NAME` | Hand this function out by address; do not |
//! | `on FUNCTION ACTION [VALUE]` | See `faults`. The function may also be `start` |
//! | `platform`, `device` | Begin one |
//! | `answer NUMBER HEX`, `error NUMBER STATUS` | What the latest platform or device says to a query |
//! | `more HEX` | The latest answer goes on |
//! | `slot FUNCTION empty\|data\|global\|OTHER` | Spoil a slot of the latest platform's table |
//! | `slots COUNT` | That table ends after so many slots, at an unreadable page |
//! | `refuses-custom-type`, `refuses-empty-buffer`, `refuses-default` | It fails `CL_DEVICE_TYPE_CUSTOM`, a query with a buffer of size 0, or properties that do not name it |
//! | `one-device-contexts` | Its contexts have one device each, as clvk's do |
//! | `tables each` | Each of its objects has a table of its own |
//! | `loud` | As a layer, print what happens and follow the `on` lines |
//!
//! With no file, the mock is one platform with one device, named after the library.

use crate::system::own_path;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::LazyLock;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Work {
    #[default]
    Pretend,
    Refuse,
    Idle,
    Inert,
}

type Answer = Result<Vec<u8>, i32>;

/// Answers by query. For a device with few of them, a map would take ten times the memory.
#[derive(Default)]
pub struct Answers(Vec<(u32, Answer)>);

impl Answers {
    pub fn get(&self, name: &u32) -> Option<&Answer> {
        Some(&self.0[self.0.binary_search_by_key(name, |answer| answer.0).ok()?].1)
    }

    /// Makes the list ready for `get`. Of two answers to one query, the later counts.
    fn finish(&mut self) {
        self.0.reverse();
        self.0.sort_by_key(|answer| answer.0);
        self.0.dedup_by_key(|answer| answer.0);
        self.0.shrink_to_fit();
    }
}

fn from_hex(hex: &str) -> Option<Vec<u8>> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok()).collect()
}

#[derive(Default)]
pub struct Platform {
    pub answers: Answers,
    pub devices: Vec<Answers>,
    pub spoilt: BTreeMap<String, String>,
    pub slots: Option<usize>,
    pub has_table_each: bool,
    pub refuses_custom: bool,
    pub refuses_empty: bool,
    pub refuses_default: bool,
    pub has_one_device_contexts: bool,
}

#[derive(Default)]
pub struct Config {
    pub name: String,
    pub work: Work,
    pub is_icd2: bool,
    pub is_loud: bool,
    pub tags: Vec<usize>,
    pub extensions: Vec<String>,
    pub hidden: Vec<String>,
    pub faults: Vec<Vec<String>>,
    pub platforms: Vec<Platform>,
}

impl Config {
    fn answers(&mut self) -> Option<&mut Answers> {
        let platform = self.platforms.last_mut()?;
        Some(platform.devices.last_mut().unwrap_or(&mut platform.answers))
    }

    fn read_line(&mut self, words: &[&str]) -> Option<()> {
        if let (["platform" | "device"], Some(answers)) = (words, self.answers()) {
            answers.finish();
        }
        match *words {
            [] => {}
            ["work", "pretend"] => self.work = Work::Pretend,
            ["work", "refuse"] => self.work = Work::Refuse,
            ["work", "idle"] => self.work = Work::Idle,
            ["work", "inert"] => self.work = Work::Inert,
            ["icd2"] => (self.is_icd2, self.tags) = (true, vec![0, crate::Function::clUnloadCompiler.slot()]),
            ["tag", slot] => self.tags.push(slot.parse().ok()?),
            ["loud"] => self.is_loud = true,
            ["extension", name] => self.extensions.push(name.into()),
            ["hide", name] => self.hidden.push(name.into()),
            ["on", ref rest @ ..] => self.faults.push(rest.iter().map(|word| word.to_string()).collect()),
            ["platform"] => self.platforms.push(Platform::default()),
            ["device"] => self.platforms.last_mut()?.devices.push(Answers::default()),
            ["slot", function, how] => {
                _ = self.platforms.last_mut()?.spoilt.insert(function.into(), how.into())
            }
            ["slots", count] => self.platforms.last_mut()?.slots = Some(count.parse().ok()?),
            ["refuses-custom-type"] => self.platforms.last_mut()?.refuses_custom = true,
            ["refuses-empty-buffer"] => self.platforms.last_mut()?.refuses_empty = true,
            ["refuses-default"] => self.platforms.last_mut()?.refuses_default = true,
            ["one-device-contexts"] => self.platforms.last_mut()?.has_one_device_contexts = true,
            ["tables", "each"] => self.platforms.last_mut()?.has_table_each = true,
            ["error", name, status] => {
                self.answers()?.0.push((name.parse().ok()?, Err(status.parse().ok()?)))
            }
            ["answer", name, ref hex @ ..] => {
                self.answers()?.0.push((name.parse().ok()?, Ok(from_hex(&hex.concat())?)))
            }
            ["more", hex] => self.answers()?.0.last_mut()?.1.as_mut().ok()?.extend(from_hex(hex)?),
            _ => return None,
        }
        Some(())
    }

    fn read(library: &Path) -> Self {
        let name = library.file_stem().unwrap_or_default().to_string_lossy();
        let mut config = Self { name: name.trim_start_matches("lib").into(), ..Self::default() };
        let mut path = library.as_os_str().to_owned();
        path.push(".conf");
        let text: Box<dyn BufRead> = match std::fs::File::open(&path) {
            Ok(file) => Box::new(BufReader::new(file)),
            Err(_) => Box::new(&b"platform\ndevice"[..]),
        };
        for line in text.lines() {
            let words = line.as_ref().map(|line| line.split_whitespace().collect::<Vec<_>>());
            if words.ok().and_then(|words| config.read_line(&words)).is_none() {
                let line = line.unwrap_or_else(|error| error.to_string());
                eprintln!("clmux mock: {path:?} has a bad line, so there is no platform: {line:?}");
                return Self::default();
            }
        }
        config.answers().into_iter().for_each(Answers::finish);
        config
    }
}

pub fn config() -> &'static Config {
    static CONFIG: LazyLock<Config> = LazyLock::new(|| Config::read(&own_path()));
    &CONFIG
}
