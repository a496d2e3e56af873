//! The files of an installation.

use crate::{carried, files, manual};
use anyhow::{Context, Result};
use clap_complete::Shell;
use std::borrow::Cow;
use std::path::{Path, PathBuf};

/// The last two numbers are the OpenCL version. `ldconfig` links the soname to the highest such name.
const FILE_NAME: &str = "libOpenCL.so.1.3.1";
const OPENCL_VERSION: &str = "3.1";

#[derive(PartialEq)]
pub enum Content {
    File(Cow<'static, [u8]>, u32),
    Link(PathBuf),
}

impl Content {
    pub fn read(path: &Path) -> Option<Self> {
        let file = || {
            path.is_file()
                .then(|| std::fs::read(path).ok())
                .flatten()
                .map(|bytes| Self::File(bytes.into(), 0))
        };
        path.read_link().ok().map(Self::Link).or_else(file)
    }

    pub fn fingerprint(&self) -> String {
        match self {
            Self::File(bytes, _) => files::fingerprint(bytes),
            Self::Link(target) => format!("-> {}", target.display()),
        }
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        match self {
            Self::File(bytes, mode) => files::replace(path, bytes, *mode),
            Self::Link(target) => files::link(path, target),
        }
    }
}

/// `OpenCL.pc` and `clmux.pc`.
///
/// A linker takes the shared library where a folder has both. So `--static` adds a folder that has only the archive, and
/// the usual folder comes from a second file, since pkg-config puts what is required last.
fn pkg_config(prefix: &Path, libdir: &Path) -> Result<[String; 2]> {
    let escaped = |path: &Path| {
        let text = path
            .to_str()
            .filter(|text| !text.contains(['\n', '$']))
            .context("pkg-config cannot take a path that is not UTF-8 or has a newline or a dollar sign")?;
        anyhow::Ok(
            text.chars()
                .flat_map(|c| " \t\\\"'#".contains(c).then_some('\\').into_iter().chain([c]))
                .collect::<String>(),
        )
    };
    let (prefix, libdir) = (
        escaped(prefix)?,
        if libdir.is_absolute() { escaped(libdir)? } else { format!("${{prefix}}/{}", escaped(libdir)?) },
    );
    let file = |name: &str, what: &str, rest: &str| {
        format!(
            "prefix={prefix}\nlibdir={libdir}\n\nName: {name}\nDescription: {what}\nVersion: {OPENCL_VERSION}\n{rest}\n"
        )
    };
    let flags = [
        "Requires: clmux",
        "Libs: -lOpenCL",
        "Libs.private: -L${libdir}/clmux -Wl,-z,nodelete",
        "Cflags: -I${prefix}/include",
    ];
    Ok([
        file("OpenCL", "The clmux OpenCL ICD loader", &flags.join("\n")),
        file("clmux", "The folder of the clmux OpenCL ICD loader", "Libs: -L${libdir}"),
    ])
}

/// Each path, under the prefix unless `libdir` is absolute. A link comes after what it points to.
pub fn all(prefix: &Path, libdir: &Path) -> Result<Vec<(PathBuf, Content)>> {
    let data = |bytes: Vec<u8>| Content::File(bytes.into(), 0o644);
    let [opencl_pc, clmux_pc] = pkg_config(prefix, libdir)?;
    let mut all = vec![
        (libdir.join(FILE_NAME), Content::File(carried::LIBRARY.into(), 0o644)),
        (libdir.join(carried::SONAME), Content::Link(FILE_NAME.into())),
        (libdir.join(carried::LINK_NAME), Content::Link(carried::SONAME.into())),
        (libdir.join("pkgconfig/OpenCL.pc"), data(opencl_pc.into())),
        (libdir.join("pkgconfig/clmux.pc"), data(clmux_pc.into())),
        ("bin/clmux".into(), Content::File(std::fs::read(std::env::current_exe()?)?.into(), 0o755)),
        ("share/bash-completion/completions/clmux".into(), data(manual::completions(Shell::Bash))),
        ("share/zsh/site-functions/_clmux".into(), data(manual::completions(Shell::Zsh))),
        ("share/fish/vendor_completions.d/clmux.fish".into(), data(manual::completions(Shell::Fish))),
    ];
    if !carried::ARCHIVE.is_empty() {
        all.push((libdir.join("libOpenCL.a"), Content::File(carried::ARCHIVE.into(), 0o644)));
        all.push((libdir.join("clmux/libOpenCL.a"), Content::Link("../libOpenCL.a".into())));
    }
    for package in ["OpenCL", "OpenCLICDLoader"] {
        let folder = libdir.join("cmake").join(package);
        all.push((folder.join(format!("{package}Config.cmake")), data(include_str!("config.cmake").into())));
        all.push((
            folder.join(format!("{package}ConfigVersion.cmake")),
            data(include_str!("version.cmake").replace("@VERSION@", OPENCL_VERSION).into()),
        ));
    }
    all.extend(
        manual::pages()?.into_iter().map(|(name, text)| (Path::new("share/man/man1").join(name), data(text))),
    );
    Ok(all)
}
