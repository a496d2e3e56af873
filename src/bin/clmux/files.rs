//! Puts files in place atomically: a reader, or a running program, has the old one or the new one.

use anyhow::{Context, Result};
use std::fs;
use std::io::{BufWriter, Write};
use std::path::Path;
use tempfile::{Builder, NamedTempFile};

fn beside(path: &Path) -> (Builder<'static, 'static>, &Path) {
    let mut builder = Builder::new();
    builder.prefix(".clmux-");
    (builder, path.parent().unwrap_or(Path::new(".")))
}

#[cfg(unix)]
pub fn set_mode(file: &fs::File, mode: u32) -> std::io::Result<()> {
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))
}

/// A file on Windows keeps the rights that it was made with.
#[cfg(windows)]
pub fn set_mode(_: &fs::File, _: u32) -> std::io::Result<()> {
    Ok(())
}

fn prepare(
    path: &Path,
    mode: u32,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<NamedTempFile> {
    let (builder, folder) = beside(path);
    let file = builder.make_in(folder, |name| {
        // Windows cannot open a private file up afterwards.
        if cfg!(unix) || mode & 0o077 == 0 {
            clmux_os::create_private(name)
        } else {
            fs::File::create_new(name)
        }
    })?;
    let mut out = BufWriter::new(file.as_file());
    write(&mut out)?;
    out.flush()?;
    drop(out);
    set_mode(file.as_file(), mode)?;
    file.as_file().sync_all()?;
    Ok(file)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

pub fn replace(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    replace_with(path, mode, |out| Ok(out.write_all(bytes)?))
}

/// The same for content that is made piece by piece.
pub fn replace_with(path: &Path, mode: u32, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    prepare(path, mode, write)
        .and_then(|file| Ok(file.persist(path).map(drop).map_err(|failure| failure.error)?))
        .with_context(|| cannot_write(path))
}

/// Fails if something is there already.
pub fn create(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    prepare(path, mode, |out| Ok(out.write_all(bytes)?))
        .and_then(|file| Ok(file.persist_noclobber(path).map(drop).map_err(|failure| failure.error)?))
        .with_context(|| cannot_write(path))
}

#[cfg(unix)]
pub fn link(path: &Path, target: &Path) -> Result<()> {
    let (builder, folder) = beside(path);
    let made = builder.make_in(folder, |temporary| std::os::unix::fs::symlink(target, temporary));
    made.and_then(|link| Ok(link.persist(path)?)).with_context(|| cannot_write(path))
}

/// Makes a folder, and those above it, in which only this user can write.
pub fn make_folders(path: &Path) -> Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o755);
    builder.recursive(true).create(path).with_context(|| format!("cannot make {}", path.display()))
}

pub fn remove(path: &Path) -> Result<()> {
    fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))
}

/// Whether anything has this name, even a dangling link.
pub fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// A short name for some content. It is no defence against someone who can write the file.
pub fn fingerprint(bytes: &[u8]) -> String {
    // FNV-1a, which unlike `std`'s hasher is the same in every release.
    format!(
        "{:016x}",
        bytes.iter().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(*byte))
            .wrapping_mul(0x100_0000_01b3))
    )
}
