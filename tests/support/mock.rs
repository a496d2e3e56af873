//! Describes one mock driver or layer. `src/mock/config.rs` has the lines.

use super::*;

#[derive(Clone, Default)]
pub struct Mock {
    pub(super) text: String,
    pub(super) missing: Vec<&'static str>,
}

impl Mock {
    /// A driver with no platform yet.
    pub fn bare() -> Self {
        Self::default()
    }

    /// One platform, named after the driver, with one CPU.
    pub fn new() -> Self {
        Self::bare().line("platform").line("device")
    }

    pub fn line(mut self, line: &str) -> Self {
        self.text += &format!("{line}\n");
        self
    }

    /// What the latest platform or device answers.
    pub fn answer(self, query: u32, bytes: &[u8]) -> Self {
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        self.line(&format!("answer {query} {hex}"))
    }

    pub fn says(self, query: u32, text: impl AsRef<[u8]>) -> Self {
        self.answer(query, &[text.as_ref(), b"\0"].concat())
    }

    pub fn platform(self, name: &str) -> Self {
        self.line("platform").says(CL_PLATFORM_NAME, name)
    }

    pub fn device(self, device_type: u64, name: &str) -> Self {
        self.line("device").answer(CL_DEVICE_TYPE, &device_type.to_ne_bytes()).says(CL_DEVICE_NAME, name)
    }

    pub fn gpu(self, name: &str) -> Self {
        self.device(CL_DEVICE_TYPE_GPU, name)
    }

    pub fn cpu(self, name: &str) -> Self {
        self.device(CL_DEVICE_TYPE_CPU, name)
    }

    /// The library does not export this symbol.
    pub fn without(mut self, symbol: &'static str) -> Self {
        self.missing.push(symbol);
        self
    }
}
