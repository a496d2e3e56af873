//! The loader that programs get, and what it obeys.

use super::findings::Finding;
pub use crate::doctor::kinds::{Loader, Rules};
use crate::probe::{Report, Survey, Verdict};
use crate::run::Variables;
use crate::settings::{self, Setting};
use crate::style::own_name;
use crate::{carried, libraries};
use std::path::Path;

/// The ocl-icd in PyOpenCL's wheel also reads a folder under this variable's.
pub const PYOPENCL_HOME: &str = "PYOPENCL_HOME";

/// The per-user folder is under this variable's folder, and nothing is under this path.
const NO_USER_FOLDER: (&str, &str) = ("XDG_CONFIG_HOME", "/dev/null");

impl Loader {
    /// The one that a program gets if it brings none, then those that it shadows.
    pub fn installed() -> Vec<Self> {
        let preloads = std::env::var("LD_PRELOAD").unwrap_or_default();
        let preloaded = preloads.split([':', ' ']).filter(|entry| entry.contains("libOpenCL"));
        let mut seen = std::collections::HashSet::new();
        let paths = preloaded.chain([carried::SONAME]).flat_map(libraries::usable);
        paths.filter(|path| seen.insert(path.canonicalize().ok())).map(Self::at).collect()
    }
}

impl Rules {
    /// What to call such a loader in a sentence.
    pub fn name(self) -> &'static str {
        match self {
            Self::Clmux => "clmux",
            Self::OclIcd => "ocl-icd",
            Self::Khronos => "the Khronos loader",
            Self::Unknown => "the programs' loader",
        }
    }

    /// The variables under which clmux ignores what such a loader ignores.
    pub fn imitation(self) -> Variables {
        let ignored = match self {
            Self::Clmux | Self::Unknown => return Variables::new(),
            Self::OclIcd => &settings::OCL_ICD_FILENAMES,
            Self::Khronos => &settings::OPENCL_VENDOR_PATH,
        };
        let unset = [ignored, &settings::CLMUX_DRIVERS, &settings::CLMUX_ISOLATE].map(|it| (it.name, ""));
        unset.into_iter().chain([NO_USER_FOLDER]).map(|(name, value)| (name, value.into())).collect()
    }

    /// Whether a folder in the report of an imitation is only the stand-in for the per-user one.
    pub fn is_stand_in(folder: &str) -> bool {
        Path::new(folder).starts_with(NO_USER_FOLDER.1)
    }

    /// The variable that takes the place of the loader's own folder, if one is set.
    pub fn overriding_variable(self) -> Option<&'static Setting> {
        let vendors = &settings::OCL_ICD_VENDORS;
        match self {
            Self::Khronos => std::env::var_os(vendors.name).map(|_| vendors),
            _ => [vendors, &settings::OPENCL_VENDOR_PATH].into_iter().find(|it| it.raw().is_some()),
        }
    }

    /// That variable, if the loader makes nothing of a value that clmux understands, and why.
    pub fn misread_variable(self) -> Option<(&'static Setting, &'static str)> {
        let setting = self.overriding_variable()?;
        let value = std::env::var_os(setting.name)?;
        let is_list = setting.paths().is_some_and(|entries| entries != [value.clone()]);
        let why = match self {
            Self::OclIcd if is_list => "takes the whole value for one name, with every colon and blank",
            Self::Khronos if value.is_empty() => "takes even an empty value for a folder's name",
            Self::Khronos if is_list || Path::new(&value).is_file() || !Path::new(&value).has_root() => {
                "takes only the name of one folder there"
            }
            _ => return None,
        };
        (!Path::new(&value).is_dir()).then_some((setting, why))
    }
}

/// The command that gives clmux to a program.
pub fn use_clmux() -> String {
    let own = own_name();
    format!(
        "{own} run -- PROGRAM   # or, for all programs: sudo {own} install --prefix /usr/local && sudo ldconfig"
    )
}

/// What programs get from a loader under which no fix can be tried.
pub fn untried(seen: &Survey, census: &Report) -> Finding {
    let rest = "so the drivers were examined, and their fixes chosen, for `clmux run`";
    let message = match &seen.death {
        None if census.drivers.iter().any(Verdict::is_programs_own) => {
            return Finding::remark(
                "unknown-loader",
                "the library that programs get is itself a driver, and reads no manifest",
            );
        }
        None => {
            return Finding::remark(
                "unknown-loader",
                format!("the doctor does not know where this loader looks for drivers, {rest}"),
            );
        }
        Some(_) if !seen.has_opened_loader => format!("the loader that programs get cannot be used, {rest}"),
        Some(death) => {
            format!("a program {} under a loader that the doctor does not know, {rest}", death.text)
        }
    };
    Finding::problem("unknown-loader", message).with_details(&seen.output).fixed_by(use_clmux())
}

/// What it means for programs that they do not get clmux.
pub fn about(loader: Option<&Loader>) -> Option<Finding> {
    let finding = match loader {
        Some(loader) if loader.rules == Rules::Clmux => return None,
        Some(Loader { kind, .. }) => Finding::remark(
            "other-loader",
            format!(
                "programs get another loader ({kind}), which ignores CLMUX_ variables and the per-user folder"
            ),
        ),
        None => Finding::problem(
            "other-loader",
            format!(
                "no {} is installed, so an OpenCL program starts only if it brings its own",
                carried::SONAME
            ),
        ),
    };
    Some(finding.fixed_by(use_clmux()))
}
