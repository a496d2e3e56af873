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

fn pkg_config(prefix: &Path, libdir: &Path) -> Result<String> {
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
    Ok(format!(
        "prefix={prefix}\nlibdir={libdir}\n\nName: OpenCL\nDescription: The clmux OpenCL ICD loader\nVersion: {OPENCL_VERSION}\nLibs: -L${{libdir}} -lOpenCL\nCflags: -I${{prefix}}/include\n"
    ))
}

/// Each path, under the prefix unless `libdir` is absolute. A link comes after what it points to.
pub fn all(prefix: &Path, libdir: &Path) -> Result<Vec<(PathBuf, Content)>> {
    let data = |bytes: Vec<u8>| Content::File(bytes.into(), 0o644);
    let mut all = vec![
        (libdir.join(FILE_NAME), Content::File(carried::LIBRARY.into(), 0o644)),
        (libdir.join(carried::SONAME), Content::Link(FILE_NAME.into())),
        (libdir.join(carried::LINK_NAME), Content::Link(carried::SONAME.into())),
        (libdir.join("pkgconfig/OpenCL.pc"), data(pkg_config(prefix, libdir)?.into())),
        ("bin/clmux".into(), Content::File(std::fs::read(std::env::current_exe()?)?.into(), 0o755)),
        ("share/bash-completion/completions/clmux".into(), data(manual::completions(Shell::Bash))),
        ("share/zsh/site-functions/_clmux".into(), data(manual::completions(Shell::Zsh))),
        ("share/fish/vendor_completions.d/clmux.fish".into(), data(manual::completions(Shell::Fish))),
    ];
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
