//! The drivers that clmux knows of: their manifests from `vendors.d`, and what each needs.

use crate::libraries::{self, stem};

pub struct Known {
    pub name: &'static str,
    /// The manifests' texts: the library's bare name first, then where distributions put it.
    manifests: &'static [&'static str],
    /// The device nodes that it opens, as globs under `/dev`, and the PCI vendor of the render nodes among them.
    pub nodes: &'static [&'static str],
    pub pci_vendor: Option<&'static str>,
    /// Variables that may make it show a device, in the order to try them.
    pub switches: &'static [(&'static str, &'static str)],
    /// Variables with which a user hides its devices.
    pub filters: &'static [&'static str],
    pub cache: Option<Cache>,
}

/// A folder without which a driver does not work.
pub struct Cache {
    pub variable: &'static str,
    /// Where it is in the user's cache folder, if the variable is not set.
    pub subfolder: &'static str,
}

macro_rules! manifests {
    ($($name:literal),*) => { &[$(include_str!(concat!("../../../vendors.d/", $name, ".icd"))),*] };
}

const PLAIN: Known = Known {
    name: "",
    manifests: &[],
    nodes: &[],
    pci_vendor: None,
    switches: &[],
    filters: &[],
    cache: None,
};
const RENDER: &str = "dri/renderD*";
const AMD: Known = Known { nodes: &["kfd", RENDER], pci_vendor: Some("0x1002"), ..PLAIN };
const INTEL: Known = Known { nodes: &[RENDER], pci_vendor: Some("0x8086"), ..PLAIN };

pub const KNOWN: [Known; 10] = [
    Known {
        name: "nvidia",
        manifests: manifests!("nvidia"),
        nodes: &["nvidiactl", "nvidia?", "nvidia-uvm"],
        filters: &["CUDA_VISIBLE_DEVICES"],
        ..PLAIN
    },
    Known {
        name: "amdocl64",
        manifests: manifests!("amdocl64"),
        switches: &[("ROC_ENABLE_PRE_VEGA", "1")],
        filters: &["ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"],
        ..AMD
    },
    Known { name: "amdocl-orca64", manifests: manifests!("amdocl-orca64"), ..AMD },
    Known { name: "intel-gpu", manifests: manifests!("intel-gpu", "intel-gpu-debian"), ..INTEL },
    Known { name: "beignet", manifests: manifests!("beignet", "beignet-debian"), ..INTEL },
    Known { name: "intel-cpu", manifests: manifests!("intel-cpu"), ..PLAIN },
    Known {
        name: "pocl",
        manifests: manifests!("pocl"),
        filters: &["POCL_DEVICES"],
        cache: Some(Cache { variable: "POCL_CACHE_DIR", subfolder: "pocl/kcache" }),
        ..PLAIN
    },
    Known { name: "oclgrind", manifests: manifests!("oclgrind", "oclgrind-debian"), ..PLAIN },
    Known {
        name: "mesa",
        manifests: manifests!("mesa"),
        nodes: &[RENDER],
        switches: &[("LP_CL", "1")],
        ..PLAIN
    },
    Known {
        name: "rusticl",
        manifests: manifests!("rusticl"),
        nodes: &[RENDER],
        switches: &[
            ("RUSTICL_ENABLE", "radeonsi,iris,nouveau,panfrost,asahi,freedreno"),
            ("RUSTICL_ENABLE", "llvmpipe"),
        ],
        ..PLAIN
    },
];

/// Where vendors' installers and container runtimes put drivers without telling the dynamic linker.
const FOLDERS: [&str; 7] = [
    "/usr/local/nvidia/lib64",
    "/usr/local/nvidia/lib",
    "/usr/lib/wsl/lib",
    "/opt/rocm/lib",
    "/opt/rocm/opencl/lib",
    "/opt/amdgpu-pro/$LIB",
    "/opt/intel/oneapi/compiler/latest/lib",
];

impl Known {
    /// What to write into a manifest for it, if it is installed.
    pub fn installed(&self) -> Option<String> {
        let named = self.manifests.iter().map(|text| text.trim().to_string());
        let elsewhere = FOLDERS.iter().map(|folder| format!("{folder}/{}", self.manifests[0].trim()));
        named.chain(elsewhere).find(|library| libraries::find(library).is_some())
    }

    /// The known driver that a library is, by the part of its name before `.so`.
    pub fn of_library(library: &str) -> Option<&'static Self> {
        KNOWN.iter().find(|known| stem(known.manifests[0].trim()) == stem(library))
    }
}
