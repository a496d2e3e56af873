//! Decides whether a library is a driver. The loader tries it in a probe, so none of its code runs here.

use crate::probe::{Depth, Limit, Prober, Through};
use crate::{output, settings};
use anyhow::{Context, Result, bail};
use object::{Object, ObjectSymbol};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Whether a file defines the function by which a loader enters a driver.
fn has_entry_point(file: &Path) -> bool {
    let Ok(file) = std::fs::File::open(file).map(object::ReadCache::new) else { return false };
    object::File::parse(&file).is_ok_and(|library| {
        let mut defined = library.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
        defined.any(|symbol| symbol.name() == Ok("clGetExtensionFunctionAddress"))
    })
}

/// Refuses `library`, which stands for `file`, if it is no driver or would bring programs down. A driver that
/// lacks only its hardware or another library passes, with a note.
pub fn ensure_driver(library: &OsStr, file: &Path, limit: Limit) -> Result<()> {
    let prober = Prober::new(limit)?;
    // A variable could not name a library that has a colon in its path.
    let folder = prober.scratch_folder()?;
    let manifest = folder.path().join("new.icd");
    crate::files::create(&manifest, &[library.as_bytes(), b"\n"].concat(), 0o644)?;
    let variables = [
        (&settings::OCL_ICD_VENDORS, manifest.into()),
        (&settings::OCL_ICD_FILENAMES, "".into()),
        (&settings::CLMUX_DRIVERS, "".into()),
        (&settings::OPENCL_LAYERS, "".into()),
        (&settings::OPENCL_LAYER_PATH, "/dev/null".into()),
    ];
    let survey = prober.look(
        Through::Clmux,
        Depth::List,
        &variables.map(|(setting, value)| (setting.name, value)).into(),
    )?;
    let library = library.display();
    if let Some(death) = survey.death {
        bail!("{library} is not added: on a trial it {}", death.text);
    }
    let verdict = survey.report.drivers.first().context("the loader did not try it")?;
    let reason = verdict.reason.as_deref().unwrap_or_default();
    match verdict.outcome.as_str() {
        "loaded" => {}
        "cannot-open" if !has_entry_point(file) => bail!("{library} is not an OpenCL driver ({reason})"),
        "not-a-driver" | "loader" => bail!("{library} is not an OpenCL driver ({reason})"),
        _ => output::note(format_args!("{library} gives no platform at present ({reason})")),
    }
    Ok(())
}
