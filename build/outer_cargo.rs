//! Runs cargo again, with the sources and the profile of the cargo that runs the build script.
//!
//! Cargo passes on its variables, but neither its flags nor the folder in which it looks for config files.
//! A second cargo would therefore miss vendored sources and download them. Both are read from `/proc`, where there is one.

use crate::Result;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The outer cargo's own arguments and its folder.
#[cfg(unix)]
fn outer() -> Option<(Vec<OsString>, PathBuf)> {
    use std::os::unix::ffi::OsStrExt;
    let process = PathBuf::from(format!("/proc/{}", std::os::unix::process::parent_id()));
    let line = std::fs::read(process.join("cmdline")).ok()?;
    let arguments = line.split(|byte| *byte == 0).skip(1).take_while(|argument| *argument != b"--");
    Some((
        arguments.map(|argument| OsStr::from_bytes(argument).into()).collect(),
        std::fs::read_link(process.join("cwd")).ok()?,
    ))
}

#[cfg(not(unix))]
fn outer() -> Option<(Vec<OsString>, PathBuf)> {
    None
}

fn is_config(argument: &OsStr) -> bool {
    argument == "--config" || argument.as_encoded_bytes().starts_with(b"--config=")
}

/// The flags that say where sources come from, or that may set a profile.
fn shared_flags(arguments: &[OsString]) -> Vec<&OsString> {
    let is_shared = |at: usize| {
        ["--frozen", "--locked", "--offline"].iter().any(|flag| arguments[at] == *flag)
            || is_config(&arguments[at])
            || (at > 0 && arguments[at - 1] == "--config")
    };
    (0..arguments.len()).filter(|at| is_shared(*at)).map(|at| &arguments[at]).collect()
}

/// The outer profile, which names a folder above `out`. `bench` writes to `release` too, and debug builds
/// carry what `checked` builds.
fn profile(out: &Path) -> &OsStr {
    let folder = out.ancestors().find(|folder| folder.ends_with("build")).and_then(Path::parent);
    let name = folder.and_then(Path::file_name).unwrap_or("release".as_ref());
    if name == "debug" { "checked".as_ref() } else { name }
}

/// A `cargo rustc` for the target that works under `out`, and the folder in which it leaves what it builds.
pub fn rustc(out: &Path) -> Result<(Command, PathBuf)> {
    let (target, profile, folder) = (env::var("TARGET")?, profile(out), out.join("cargo"));
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["rustc", "--quiet", "--target", &target]).arg("--profile").arg(profile);
    cargo.arg("--manifest-path").arg(env::current_dir()?.join("Cargo.toml"));
    cargo.arg("--target-dir").arg(&folder).env_remove("RUSTC_WORKSPACE_WRAPPER");
    if let Some((arguments, current)) = outer() {
        cargo.args(shared_flags(&arguments));
        // `cargo install` reads no config file in the current folder, but its `--config` is relative to that.
        let is_install = arguments.iter().any(|argument| argument == "install");
        if !is_install || arguments.iter().any(|argument| is_config(argument)) {
            cargo.current_dir(current);
        }
    }
    // A shared build folder would be locked by the outer cargo. The last `--config` wins.
    cargo.arg(format!(
        "--config=build.build-dir={:?}",
        folder.to_str().ok_or("the target folder is not UTF-8")?
    ));
    Ok((cargo, folder.join(target).join(profile)))
}
