//! Reads the doctor's JSON, and tries its fixes on a real program.

use super::*;
use serde_json::Value;

/// A driver whose device passes the doctor's kernel.
pub fn working() -> Mock {
    Mock::new().line("on clEnqueueReadBuffer compute")
}

/// A driver's finding of this kind that mentions `text`; with no name, the whole machine's.
#[track_caller]
pub fn finding<'a>(diagnosis: &'a Value, driver: &str, kind: &str, text: &str) -> &'a Value {
    let drivers = diagnosis["drivers"].as_array().unwrap().iter().filter(|it| it["name"] == driver);
    let owners: Vec<&Value> = if driver.is_empty() { vec![diagnosis] } else { drivers.collect() };
    let mut findings = owners.into_iter().flat_map(|owner| owner["findings"].as_array().unwrap());
    findings
        .find(|finding| finding["kind"] == kind && finding["message"].as_str().unwrap().contains(text))
        .unwrap_or_else(|| panic!("no {kind} with {text:?} in {diagnosis:#}"))
}

#[track_caller]
pub fn fix(finding: &Value) -> &str {
    finding["fix"].as_str().unwrap_or_else(|| panic!("no fix in {finding:#}"))
}

impl Machine {
    /// The same machine, where programs get clmux and not the system's ocl-icd.
    pub fn with_clmux_installed(&self) -> Self {
        self.with("LD_LIBRARY_PATH", self.loader_folder())
    }

    /// The doctor tries PoCL wherever it is installed, which need compile the test kernel only once.
    pub fn for_doctor(&self) -> Self {
        let mut machine = self.clone();
        let cache = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("pocl");
        machine.variables.entry("POCL_CACHE_DIR".into()).or_insert(cache.into());
        machine
    }

    /// The JSON of a line that ends in the doctor, after checking that the exit status agrees with it.
    #[track_caller]
    pub fn diagnosis_of(&self, line: &str) -> Value {
        let outcome = self.for_doctor().shell(line);
        let diagnosis: Value =
            serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
        assert_eq!(outcome.status.code(), Some(i32::from(diagnosis["healthy"] != true)));
        diagnosis
    }

    #[track_caller]
    pub fn diagnose(&self) -> Value {
        self.diagnosis_of("clmux doctor --json")
    }

    /// The sorted names of the platforms that a program gets by itself, once these commands have run.
    #[track_caller]
    pub fn platforms_after(&self, commands: &str) -> Vec<String> {
        if !self.path("list").exists() {
            self.compile("list.c", "list", &[]);
        }
        let outcome = self.shell(&format!("{{ {commands}\n}} >&2; ./list | sort")).ok();
        outcome.stdout.lines().map(String::from).collect()
    }
}
