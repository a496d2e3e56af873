//! Puts a child under clmux, however it finds its loader. `crates/audit` does the work.

use crate::run::Variables;
use crate::{carried, system};
use anyhow::Result;
use clmux_audit::protocol::{MODULE, is_loader_name};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub const LD_AUDIT: &str = "LD_AUDIT";

/// `LD_AUDIT` with `module` last, and no other module of clmux's.
fn audited_by(module: Option<PathBuf>) -> Variables {
    let present = std::env::var_os(LD_AUDIT).unwrap_or_default();
    let others =
        std::env::split_paths(&present).filter(|path| *path != Path::new("") && !path.ends_with(MODULE));
    let modules: Vec<_> = others.chain(module).map(PathBuf::into_os_string).collect();
    vec![(LD_AUDIT, modules.join(OsStr::new(":")))]
}

/// The variables under which a child gets clmux in place of whichever loader it opens, and sees that loader's drivers.
pub fn under_clmux() -> Result<Variables> {
    Ok(audited_by(Some(carried::loader_folder()?.join(MODULE))))
}

/// The variables under which a child gets the loader that it opens, even if this command itself runs under `clmux run`.
pub fn past_clmux() -> Variables {
    audited_by(None)
}

/// Valgrind has glibc free all its memory at exit, and in an audited process some of that is not from `malloc`.
pub fn for_valgrind() -> Result<Variables> {
    const OPTIONS: &str = "VALGRIND_OPTS";
    let path = carried::loader_folder()?.join("valgrind.supp");
    carried::unpack(&path, b"{\nglibc-under-LD_AUDIT\nMemcheck:Free\nfun:free\n...\nfun:_vgnU_freeres\n}\n")?;
    let mut options = std::env::var_os(OPTIONS).unwrap_or_default();
    if !options.to_string_lossy().contains(&*path.to_string_lossy()) {
        options.extend([" --suppressions=".as_ref(), path.as_os_str()]);
    }
    Ok(vec![(OPTIONS, options)])
}

/// The file that `exec` would run.
pub fn locate(program: &OsStr) -> Option<PathBuf> {
    let is_runnable =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
    if program.as_bytes().contains(&b'/') {
        return Some(program.into());
    }
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(program)).find(is_runnable)
}

/// Why a program that calls a loader cannot be given clmux: the dynamic linker ignores `LD_AUDIT` for it.
pub fn obstacle(program: &OsStr) -> Option<&'static str> {
    let examine = || {
        let path = locate(program)?;
        let about = path.metadata().ok()?;
        // SAFETY: neither call has preconditions.
        let (group, has_no_new_rights) =
            unsafe { (libc::getgid(), libc::prctl(libc::PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1) };
        let changes_id = (about.mode() & libc::S_ISUID != 0 && about.uid() != system::user_id())
            || (about.mode() & libc::S_ISGID != 0 && about.gid() != group);
        if !changes_id || has_no_new_rights || system::is_mounted(&path, libc::ST_NOSUID) {
            return None;
        }
        crate::binary::needs(&path).iter().any(|library| is_loader_name(library)).then_some(())
    };
    examine().map(|()| "is set-id")
}
