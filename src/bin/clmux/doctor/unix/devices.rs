//! Why a driver that loads has no device that works.

use super::findings::Finding;
use super::trial::Entry;
use super::{Doctor, access, fixes};
use crate::known::{Cache, Known};
use crate::pattern;
use crate::probe::{Depth, Survey, Verdict};
use crate::style::quoted;
use anyhow::Result;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The devices' names, for a sentence.
pub fn names(survey: &Survey) -> Option<String> {
    let names: Vec<_> = survey.devices().map(|device| format!("\"{}\"", device.name)).collect();
    (!names.is_empty() && survey.death.is_none()).then(|| names.join(", "))
}

/// The device nodes of a known driver's hardware that this user cannot open.
pub fn closed_nodes(known: &Known) -> Vec<PathBuf> {
    let matching = |glob: &&str| {
        let glob = Path::new("/dev").join(glob);
        let name = glob.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let entries =
            glob.parent().and_then(|folder| std::fs::read_dir(folder).ok()).into_iter().flatten().flatten();
        entries
            .filter(move |entry| pattern::matches(&name, &entry.file_name().to_string_lossy()))
            .map(|entry| entry.path())
    };
    let is_its_hardware = |node: &PathBuf| {
        let vendor = std::fs::read_to_string(
            Path::new("/sys/class/drm").join(node.file_name().unwrap_or_default()).join("device/vendor"),
        );
        known.pci_vendor.zip(vendor.ok()).is_none_or(|(wanted, vendor)| vendor.trim() == wanted)
    };
    let is_closed = |node: &PathBuf| !access::may(node, libc::R_OK | libc::W_OK);
    known.nodes.iter().flat_map(matching).filter(is_its_hardware).filter(is_closed).collect()
}

fn closed_node(node: &Path) -> Finding {
    let is_open_to_group = node.metadata().is_ok_and(|node| node.mode() & 0o060 == 0o060 && node.gid() != 0);
    let node_word = quoted(node);
    let fix = if is_open_to_group {
        format!("sudo usermod -aG \"$(stat -c %G {node_word})\" \"$USER\"   # then log in again")
    } else {
        format!("sudo setfacl -m \"u:$USER:rw\" {node_word}")
    };
    let message = format!("the driver shows no device, and you may not open {}", node.display());
    Finding::problem("device-node", message).fixed_by(fix)
}

/// What is wrong with the cache of a driver that works with another.
fn cache_fault(cache: &Cache) -> String {
    let set = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let home = || set("XDG_CACHE_HOME").or(set("HOME").map(|home| home.join(".cache")));
    let folder = std::env::var_os(cache.variable).map(PathBuf::from);
    let folder = folder.unwrap_or_else(|| home().unwrap_or("/tmp".into()).join(cache.subfolder));
    if folder.as_os_str().is_empty() {
        return format!("the driver cannot use an empty {}", cache.variable);
    }
    let verb = if tempfile::tempfile_in(&folder).is_ok() { "use" } else { "write" };
    format!("the driver cannot {verb} its cache folder {}", folder.display())
}

fn known(verdict: &Verdict) -> Option<(&'static Known, Entry)> {
    let library = verdict.library.as_deref()?;
    Some((Known::of_library(library)?, Entry::library(&verdict.name, library)))
}

impl Doctor<'_> {
    /// Whether a driver that fails does so only because of its cache.
    pub(super) fn bad_cache(&self, verdict: &Verdict) -> Result<Option<Finding>> {
        let Some((Known { cache: Some(cache), .. }, entry)) = known(verdict) else { return Ok(None) };
        let Ok(folder) = tempfile::tempdir() else { return Ok(None) };
        let survey = self.try_out(Depth::Kernels, &[entry], vec![(cache.variable, folder.path().into())])?;
        let is_cured = survey.devices().all(|device| device.works() || !device.can_build);
        Ok(names(&survey).filter(|_| is_cured).map(|devices| {
            let message =
                format!("{}; with another in {}, {devices} works", cache_fault(cache), cache.variable);
            let fix =
                format!("export {}=\"$(mktemp -d)\"   # or any folder that you can write", cache.variable);
            Finding::problem("cache", message).fixed_by(fix)
        }))
    }

    /// Why a driver that works shows no device. `printed` is what it printed.
    pub(super) fn without_device(&self, verdict: &Verdict, printed: &str) -> Result<Finding> {
        if let Some((known, entry)) = known(verdict) {
            if let Some(node) = closed_nodes(known).first() {
                return Ok(closed_node(node).with_details(printed));
            }
            for (variable, value) in
                known.filters.iter().filter_map(|name| Some((*name, std::env::var_os(name)?)))
            {
                let survey =
                    self.try_out(Depth::List, std::slice::from_ref(&entry), vec![(variable, "".into())])?;
                if let Some(devices) = names(&survey) {
                    let message = format!("{variable}={} hides {devices}", quoted(value));
                    return Ok(Finding::remark("hidden", message).fixed_by(format!("unset {variable}")));
                }
            }
            for (variable, value) in known.switches {
                let survey =
                    self.try_out(Depth::List, std::slice::from_ref(&entry), vec![(variable, value.into())])?;
                if let Some(devices) = names(&survey) {
                    let message = format!(
                        "the driver shows a device only if {variable} is set; with it, there is {devices}"
                    );
                    return Ok(
                        Finding::remark("needs-variable", message).fixed_by(fixes::export(variable, value))
                    );
                }
            }
        }
        let detail = verdict.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        let message = match printed.trim() {
            "" => format!("the driver loads, but finds none of its hardware here{detail}"),
            _ => format!("the driver loads, but shows no device{detail}; it printed:"),
        };
        Ok(Finding::remark("no-hardware", message).with_details(printed))
    }
}
