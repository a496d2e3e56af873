//! `clmux install`: lays the loader and the command out under a prefix, and takes them away again.
//!
//! A receipt in the prefix lists what was written. It is how a later run tells our files from others'.

mod aside;
mod contents;

use crate::text::shown;
use crate::{carried, files, output};
use anyhow::{Context, Result, ensure};
use clap::Args;
use contents::Content;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Install the loader, this command, its manual and the files for linking under a prefix
///
/// Files are replaced atomically, so running programs are safe. Headers are not included: use your distribution's.
#[derive(Args)]
#[command(after_help = "Examples:
  clmux install --prefix ~/.local
  sudo clmux install --prefix /usr/local && sudo ldconfig
  clmux install --prefix /usr --libdir lib/x86_64-linux-gnu --destdir stage
  clmux install --prefix ~/.local --uninstall")]
pub struct Options {
    #[arg(long, value_name = "DIR", help = "Where to install")]
    prefix: PathBuf,
    /// The folder for libraries, absolute or under the prefix
    #[arg(long, value_name = "DIR", default_value = "lib")]
    libdir: PathBuf,
    /// Write everything under this folder, for packaging
    #[arg(long, value_name = "DIR")]
    destdir: Option<PathBuf>,
    /// Replace another loader's files; --uninstall brings them back
    #[arg(long)]
    force: bool,
    /// Undo an installation
    #[arg(long, conflicts_with = "force")]
    uninstall: bool,
}

/// Paths are relative to the prefix where they are under it, so that a prefix can be moved.
#[derive(Default, Serialize, Deserialize)]
struct Receipt {
    /// Each file, with the fingerprints that it may have: two while it is being upgraded.
    files: BTreeMap<PathBuf, Vec<String>>,
    /// Others' files, which `aside` keeps.
    displaced: BTreeSet<PathBuf>,
    folders: BTreeSet<PathBuf>,
}

const RECEIPT: &str = "share/clmux/receipt.json";

struct Tree {
    prefix: PathBuf,
    destdir: Option<PathBuf>,
    receipt: Receipt,
}

impl Tree {
    fn real(&self, path: &Path) -> PathBuf {
        let path = self.prefix.join(path);
        self.destdir
            .as_ref()
            .map_or(path.clone(), |destdir| destdir.join(path.strip_prefix("/").unwrap_or(&path)))
    }

    fn is_ours(&self, path: &Path) -> bool {
        Content::read(&self.real(path)).is_some_and(|content| {
            self.receipt.files.get(path).is_some_and(|known| known.contains(&content.fingerprint()))
        })
    }

    fn save(&self) -> Result<()> {
        files::replace(
            &self.real(RECEIPT.as_ref()),
            (serde_json::to_string_pretty(&self.receipt)? + "\n").as_bytes(),
            0o644,
        )
    }

    fn make_folder_of(&mut self, path: &Path) -> Result<()> {
        let real = self.real(path);
        let missing: Vec<&Path> = real
            .ancestors()
            .skip(1)
            .take_while(|folder| !folder.as_os_str().is_empty() && !folder.exists())
            .collect();
        self.receipt.folders.extend(path.ancestors().skip(1).take(missing.len()).map(PathBuf::from));
        // Whatever the umask, other users have to reach an installed library.
        let make = |folder: &Path| {
            fs::create_dir(folder)
                .and_then(|()| fs::set_permissions(folder, fs::Permissions::from_mode(0o755)))
        };
        missing
            .into_iter()
            .rev()
            .try_for_each(|folder| make(folder).with_context(|| format!("cannot make {}", folder.display())))
    }

    /// Deletes one of our files, or puts back the one that it displaced. A file that has changed since stays.
    fn withdraw(&mut self, path: &Path) -> Result<()> {
        let real = self.real(path);
        let waiting = aside::waiting(&real);
        let has_displaced = self.receipt.displaced.remove(path) && files::exists(&waiting);
        if has_displaced && (self.is_ours(path) || !files::exists(&real)) {
            fs::rename(&waiting, &real).with_context(|| format!("cannot put {} back", real.display()))?;
        } else if has_displaced && aside::is_redundant(&real) {
            files::remove(&waiting)?;
        } else if self.is_ours(path) {
            files::remove(&real)?;
        } else if files::exists(&real) {
            output::note(format_args!(
                "leaving {}, which has changed since it was installed",
                real.display()
            ));
        }
        self.receipt.files.remove(path);
        aside::report(&real);
        Ok(())
    }

    /// The name that the receipt has for a folder of libraries, which may have several, as `lib` and `lib64`.
    fn known_name(&self, libdir: &Path) -> PathBuf {
        let place = |folder: &Path| self.real(folder).canonicalize().ok();
        let libraries = self.receipt.files.keys().filter(|path| path.ends_with(carried::SONAME));
        let mut known = libraries.filter_map(|path| path.parent());
        known.find(|known| place(known).is_some() && place(known) == place(libdir)).unwrap_or(libdir).into()
    }

    /// Others' files that are in the way: at one of our paths, or another loader that `ldconfig` might prefer.
    fn obstacles(&self, wanted: &[(PathBuf, Content)], libdir: &Path) -> BTreeSet<PathBuf> {
        let names =
            fs::read_dir(self.real(libdir)).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let loaders = names
            .filter(|name| name.as_encoded_bytes().starts_with(carried::LINK_NAME.as_bytes()))
            .map(|name| libdir.join(name));
        // `cargo install` may have put this very command there.
        let differing = wanted.iter().filter(|(path, content)| {
            Content::read(&self.real(path))
                .is_none_or(|present| present.fingerprint() != content.fingerprint())
        });
        let loaders = loaders.filter(|path| !wanted.iter().any(|(own, _)| own == path));
        differing
            .map(|(path, _)| path.clone())
            .chain(loaders)
            .filter(|path| files::exists(&self.real(path)) && !self.is_ours(path))
            .collect()
    }

    fn install(&mut self, libdir: &Path, force: bool) -> Result<()> {
        let libdir = &self.known_name(libdir);
        let mut wanted = contents::all(&self.prefix, libdir)?;
        let obstacles = self.obstacles(&wanted, libdir);
        let names = crate::text::list(obstacles.iter().map(|path| self.real(path).display().to_string()));
        ensure!(
            force || obstacles.is_empty(),
            "files that clmux did not install are in the way: {names}. With --force they are set aside, and --uninstall brings them back"
        );
        // What is there already, the same as ours but not from us, is neither written nor ever removed.
        wanted.retain(|(path, _)| {
            !files::exists(&self.real(path)) || self.is_ours(path) || obstacles.contains(path)
        });

        // At a path of ours, a changed file may be an edit of ours, so the original keeps its turn. Any other
        // is an update of the other loader.
        let is_edit = |path: &&PathBuf| {
            self.receipt.files.contains_key(*path) && self.receipt.displaced.contains(*path)
        };
        let edits: Vec<&PathBuf> = obstacles.iter().filter(is_edit).collect();

        // The receipt goes first, so that an installation that stops halfway can be undone or run again.
        for path in wanted.iter().map(|(path, _)| path.as_path()).chain([RECEIPT.as_ref()]) {
            self.make_folder_of(path)?;
        }
        wanted.iter().for_each(|(path, content)| {
            self.receipt.files.entry(path.clone()).or_default().push(content.fingerprint())
        });
        self.receipt.displaced.extend(obstacles.iter().cloned());
        self.save()?;
        obstacles.iter().try_for_each(|path| aside::put(&self.real(path), !edits.contains(&path)))?;
        for (path, content) in &wanted {
            content.write(&self.real(path))?;
            self.receipt.files.insert(path.clone(), vec![content.fingerprint()]);
        }
        let is_wanted = |path: &PathBuf| wanted.iter().any(|(own, _)| own == path);
        obstacles
            .iter()
            .filter(|path| !is_wanted(path))
            .try_for_each(|path| files::remove(&self.real(path)))?;
        // A loader that was set aside in an earlier `libdir` is no longer in the way.
        let is_outdated =
            |path: &PathBuf, is_ours| !is_wanted(path) && (is_ours || path.parent() != Some(libdir));
        self.withdraw_all(is_outdated)?;
        self.save()
    }

    /// Withdraws each path that `is_chosen` accepts. It is also told whether we have a file there.
    fn withdraw_all(&mut self, is_chosen: impl Fn(&PathBuf, bool) -> bool) -> Result<()> {
        // What was only displaced comes back first, so that the links to it never dangle.
        let Receipt { files, displaced, .. } = &self.receipt;
        let only_displaced = displaced.iter().filter(|path| !files.contains_key(*path));
        let all = only_displaced.chain(files.keys());
        let paths: Vec<PathBuf> =
            all.filter(|path| is_chosen(path, files.contains_key(*path))).cloned().collect();
        paths.iter().try_for_each(|path| self.withdraw(path))
    }

    fn uninstall(&mut self) -> Result<()> {
        self.withdraw_all(|_, _| true)?;
        files::remove(&self.real(RECEIPT.as_ref()))?;
        // A folder that has since got other files stays.
        self.receipt.folders.iter().rev().for_each(|folder| _ = fs::remove_dir(self.real(folder)));
        Ok(())
    }
}

pub fn main(options: Options) -> Result<()> {
    let prefix = std::path::absolute(&options.prefix)?;
    let libdir = options.libdir.strip_prefix(&prefix).unwrap_or(&options.libdir);
    let mut tree = Tree { prefix, destdir: options.destdir, receipt: Receipt::default() };
    let (receipt, root) = (tree.real(RECEIPT.as_ref()), tree.real("".as_ref()));
    if files::exists(&receipt) {
        tree.receipt = serde_json::from_slice(
            &fs::read(&receipt).with_context(|| format!("cannot read {}", receipt.display()))?,
        )
        .with_context(|| format!("{} is damaged", receipt.display()))?;
    }
    if options.uninstall {
        ensure!(receipt.exists(), "clmux is not installed in {}", root.display());
        tree.uninstall()?;
        output::print(format_args!("Removed clmux from {}", shown(&root)))
    } else {
        tree.install(libdir, options.force)?;
        output::print(format_args!("Installed clmux in {}", shown(&root)))?;
        if carried::ARCHIVE.is_empty() {
            output::print(format_args!(
                "There is no libOpenCL.a, since this command was built without GNU binutils."
            ))?;
        }
        let folder = crate::style::quoted(tree.prefix.join(libdir));
        output::print(format_args!(
            "Programs get it with LD_LIBRARY_PATH={folder}, or after `sudo ldconfig` if the system searches that folder."
        ))
    }
}
