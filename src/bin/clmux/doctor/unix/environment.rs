//! Under `clmux doctor -- PROGRAM`, the doctor takes on that program's variables and working folder.

use super::findings::Finding;
use crate::run::FirstCall;
use anyhow::{Context, Result};

/// The variables that the program, or a script on the way to it, sets or changes.
pub fn own_variables(program: &FirstCall) -> Vec<String> {
    let changed =
        program.variables.iter().filter(|(name, value)| std::env::var_os(name).as_ref() != Some(value));
    changed.filter_map(|(name, _)| Some(name.to_str()?.into())).collect()
}

/// From here on, whatever reads a setting or a relative path reads the program's.
///
/// # Safety
/// No other thread is running.
pub unsafe fn adopt(program: &FirstCall) -> Result<()> {
    // `std` panics on a name that libc would refuse.
    let is_valid = |name: &std::ffi::OsStr| !name.is_empty() && !name.as_encoded_bytes().contains(&b'=');
    // SAFETY: the caller's promise.
    unsafe {
        std::env::vars_os().filter(|it| is_valid(&it.0)).for_each(|(name, _)| std::env::remove_var(name));
        program
            .variables
            .iter()
            .filter(|it| is_valid(&it.0))
            .for_each(|(name, value)| std::env::set_var(name, value));
    }
    std::env::set_current_dir(&program.folder).context("cannot enter the program's working folder")
}

/// A fix in the shell cannot change a variable that the program sets afterwards, so it has to say so.
pub fn qualify(finding: &mut Finding, own_variables: &[String]) {
    let Some(fix) = &mut finding.fix else { return };
    let is_changed =
        |name: &&String| fix.contains(&format!("export {name}=")) || *fix == format!("unset {name}");
    if let Some(name) = own_variables.iter().find(is_changed) {
        *fix += &format!("   # the program sets {name} itself, so change it there");
    }
}
