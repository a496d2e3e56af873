//! A scratch folder that stands for a machine: its drivers, manifests and variables.

use super::*;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

/// The library under test: the one that the command carries, unless `CLMUX_TEST_LIBRARY` names another.
pub fn library() -> PathBuf {
    std::env::var_os("CLMUX_TEST_LIBRARY").map_or(env!("CLMUX_LIBRARY").into(), PathBuf::from)
}

pub fn client_source(name: &str) -> PathBuf {
    project_file("tests/clients").join(name)
}

#[derive(Clone)]
pub struct Machine {
    root: Rc<tempfile::TempDir>,
    pub(super) variables: BTreeMap<String, OsString>,
    pub(super) loader: PathBuf,
}

/// Whether a variable of the developer's own could change what a test sees.
pub(super) fn is_loader_variable(name: &OsStr) -> bool {
    ["CLMUX_", "OCL_ICD_", "OPENCL_", "NO_COLOR"]
        .iter()
        .any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
}

impl Machine {
    /// A machine with no driver. Its folders are `system`, `config/OpenCL/vendors` and `layers`.
    pub fn new() -> Self {
        let root = Rc::new(tempfile::Builder::new().prefix("clmux-test-").tempdir().unwrap());
        let mut machine = Self { root, variables: BTreeMap::new(), loader: library() };
        let folders = [
            ("OPENCL_VENDOR_PATH", "system"),
            ("XDG_CONFIG_HOME", "config"),
            ("XDG_CACHE_HOME", "cache"),
            ("OPENCL_LAYER_PATH", "layers"),
        ];
        for (variable, folder) in folders {
            fs::create_dir(machine.path(folder)).unwrap();
            machine = machine.with(variable, machine.path(folder));
        }
        machine
    }

    /// A machine with a plain mock under each of these names.
    pub fn of(names: &[&str]) -> Self {
        let machine = Self::new();
        names.iter().for_each(|name| _ = machine.driver(name, Mock::new()));
        machine
    }

    /// A machine with one mock, called `a`.
    pub fn one(mock: Mock) -> Self {
        let machine = Self::new();
        machine.driver("a", mock);
        machine
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(relative)
    }

    pub fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        String::from_utf8(fs::read(self.path(relative)).unwrap()).unwrap()
    }

    pub fn manifest(&self, relative: &str, library: &Path) -> PathBuf {
        self.write(relative, [library.as_os_str().as_bytes(), b"\n"].concat())
    }

    /// A copy of the mock at this path, with no manifest.
    pub fn mock_at(&self, relative: impl AsRef<Path>, mock: Mock) -> PathBuf {
        let mut bytes = fs::read(env!("CLMUX_MOCK")).unwrap();
        for symbol in &mock.missing {
            // Spoiling the name in the dynamic string table, which comes first in the file, hides the symbol.
            let name = format!("\0{symbol}\0");
            let at = bytes.windows(name.len()).position(|window| window == name.as_bytes()).unwrap();
            bytes[at + 1] = b'_';
        }
        let mut description = relative.as_ref().as_os_str().to_owned();
        description.push(".conf");
        self.write(description, mock.text);
        self.write(relative, bytes)
    }

    pub fn mock(&self, name: &str, mock: Mock) -> PathBuf {
        self.mock_at(format!("lib/lib{name}.so"), mock)
    }

    /// A mock with a manifest in the system's folder.
    pub fn driver(&self, name: &str, mock: Mock) -> PathBuf {
        let library = self.mock(name, mock);
        self.manifest(&format!("system/{name}.icd"), &library);
        library
    }

    /// The same machine with one more variable.
    pub fn with(&self, variable: &str, value: impl AsRef<OsStr>) -> Self {
        let mut machine = self.clone();
        machine.variables.insert(variable.into(), value.as_ref().into());
        machine
    }

    /// The same machine under another loader.
    pub fn under(&self, loader: impl Into<PathBuf>) -> Self {
        Self { loader: loader.into(), ..self.clone() }
    }

    /// A folder that has the loader under both of its names.
    pub fn loader_folder(&self) -> PathBuf {
        let folder = self.path(format!("loader{}", self.loader.to_string_lossy().replace('/', "-")));
        if fs::create_dir(&folder).is_ok() {
            for name in ["libOpenCL.so", "libOpenCL.so.1"] {
                std::os::unix::fs::symlink(&self.loader, folder.join(name)).unwrap();
            }
        }
        folder
    }

    /// A program on this machine, which has to find a loader by itself.
    pub fn plain_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        std::env::vars_os()
            .filter(|(name, _)| is_loader_variable(name))
            .for_each(|(name, _)| _ = command.env_remove(name));
        command.env_remove("LD_LIBRARY_PATH").envs(&self.variables).current_dir(self.path(""));
        command
    }

    /// A program on this machine, with the loader first on its library path.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.plain_command(program);
        let others = self.variables.get("LD_LIBRARY_PATH").map(PathBuf::from);
        command.env(
            "LD_LIBRARY_PATH",
            std::env::join_paths([self.loader_folder()].into_iter().chain(others)).unwrap(),
        );
        command
    }

    /// The command, with these arguments.
    pub fn clmux(&self, args: &[&str]) -> Command {
        let mut command = self.plain_command(env!("CARGO_BIN_EXE_clmux"));
        command.args(args);
        command
    }

    /// Runs a line of `bash`, in which `clmux` is the command.
    pub fn shell(&self, line: &str) -> Outcome {
        let own = Path::new(env!("CARGO_BIN_EXE_clmux")).parent().unwrap().to_path_buf();
        let path = std::env::join_paths(
            [own].into_iter().chain(std::env::split_paths(&std::env::var_os("PATH").unwrap())),
        )
        .unwrap();
        outcome(self.plain_command("bash").args(["-euo", "pipefail", "-c", line]).env("PATH", path))
    }

    /// Compiles one of `tests/clients` against the loader.
    pub fn compile(&self, client: &str, output: &str, flags: &[&str]) -> PathBuf {
        let mut cc = self.plain_command("cc");
        cc.args(["-Wall", "-Wextra", "-Werror", "-g", "-o", output])
            .arg(client_source(client))
            .args(flags)
            .arg("-L")
            .arg(self.loader_folder());
        assert_eq!(outcome(cc.args(["-lOpenCL", "-pthread"])).ok().stderr, "");
        self.path(output)
    }

    /// Compiles one of `tests/clients` as `FOLDER/libOpenCL.so.1`, with a loader's soname and symbol version.
    pub fn compile_as_loader(&self, source: &str, folder: &str, flags: &[&str]) -> PathBuf {
        let versions = self.write(format!("{folder}/versions"), "OPENCL_1.0 { global: cl*; local: *; };");
        let library = versions.with_file_name("libOpenCL.so.1");
        let mut cc = self.plain_command("cc");
        cc.args(["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-Wl,-Bsymbolic,-soname,libOpenCL.so.1"]);
        cc.arg(format!("-Wl,--version-script={}", versions.display())).arg(client_source(source));
        outcome(cc.args(flags).arg("-o").arg(&library)).ok();
        library
    }

    /// A driver whose platform is called `vendor`. With the ICD extension it is like clvk, and without like a phone's.
    pub fn driver_named_as_a_loader(&self, folder: &str, has_icd: bool) -> PathBuf {
        self.compile_as_loader("vendor-driver.c", folder, &[if has_icd { "-DICD" } else { "-UICD" }])
    }

    /// The names of the platforms that a program sees, and what it printed on stderr.
    pub fn look(&self) -> (Vec<String>, String) {
        let outcome =
            self.run(|| platforms().iter().for_each(|platform| say!("{}", platform_name(*platform)))).ok();
        (outcome.stdout.lines().map(String::from).collect(), outcome.stderr)
    }

    /// The same, where nothing may be printed.
    pub fn platform_names(&self) -> Vec<String> {
        let (names, stderr) = self.look();
        assert_eq!(stderr, "");
        names
    }
}

/// A file of the repository.
pub fn project_file(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}
