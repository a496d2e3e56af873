//! A machine whose programs run under Wine. `ci/checks/windows` builds for it, and prepares the prefix.

use super::*;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

pub const VENDORS: &str = r"HKLM\SOFTWARE\Khronos\OpenCL\Vendors";
pub const LAYERS: &str = r"HKLM\SOFTWARE\Khronos\OpenCL\Layers";

/// A file of the build for Windows.
pub fn built_for_windows(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("CLMUX_TEST_WINDOWS").expect("ci/slow windows runs this test")).join(name)
}

/// Empties the registry's keys. All tests share those, so they take turns.
pub fn take_registry(machine: &Machine) -> (Machine, MutexGuard<'static, ()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    machine.wine(&["reg", "delete", r"HKLM\SOFTWARE\Khronos", "/f"]);
    (machine.with("OPENCL_VENDOR_PATH", ""), turn)
}

impl Machine {
    /// What a Windows program calls this file.
    pub fn windows_path(&self, relative: &str) -> String {
        format!("Z:{}", self.path(relative).display()).replace('/', r"\")
    }

    /// A copy of the mock, which nothing names yet. Gives its Windows path.
    pub fn dll(&self, relative: &str, mock: Mock) -> String {
        self.write(format!("{relative}.conf"), mock.text);
        self.write(relative, std::fs::read(built_for_windows("clmux_mock.dll")).unwrap());
        self.windows_path(relative)
    }

    /// The same with a manifest, which keeps the registry out of a test.
    pub fn with_dll(self, name: &str, mock: Mock) -> Self {
        self.write(format!("system/{name}.icd"), self.dll(&format!("lib/{name}.dll"), mock));
        self
    }

    pub fn register(&self, key: &str, library: &str, kind: &str, value: &str) {
        self.wine(&["reg", "add", key, "/v", library, "/t", kind, "/d", value, "/f"]).ok();
    }

    /// Runs a Windows program. `clmux` is the command, and any other `.exe` is one of the built clients.
    pub fn wine(&self, words: &[&str]) -> Outcome {
        let locate = |word: &&str| match *word {
            "clmux" => built_for_windows("clmux.exe"),
            name if name.ends_with(".exe") && !name.contains('/') => built_for_windows("clients").join(name),
            other => other.into(),
        };
        // The server and its services would inherit a pipe, and keep it open.
        let [stdout, stderr] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let mut command = self.plain_command("timeout");
        let others = self.variables.get("WINEPATH").cloned().unwrap_or_default();
        command
            .env("WINEPATH", format!("Z:{};{}", built_for_windows("installed").display(), others.display()));
        command.args(["120", "wine"]).args(words.iter().map(locate));
        let status =
            command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).status().unwrap();
        let text = |file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).replace("\r\n", "\n");
        Outcome::new(status, text(stdout.path()), text(stderr.path()))
    }
}
