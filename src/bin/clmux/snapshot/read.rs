//! Reads a snapshot, and describes its platforms in the mock's lines, one answer at a time.

use super::json::{Json, brief};
use super::{codec, identifiers};
use crate::api::constants::*;
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeSet;
use std::io::Write;

pub const FORMAT: &str = "clmux-snapshot";
pub const VERSION: u64 = 1;

/// How a platform can differ besides in its answers. Each is also a line of the mock's description.
pub const QUIRKS: [&str; 2] = ["refuses-custom-type", "refuses-empty-buffer"];

pub const MAX_SIZE: u64 = 64 << 20;
const MAX_PLATFORMS: usize = 64;

pub struct Platform<'a> {
    pub driver: String,
    quirks: Option<Json<'a>>,
    info: Json<'a>,
    devices: Json<'a>,
}

/// Writes the mock's lines.
pub struct Describer<'a> {
    out: &'a mut dyn Write,
    /// How many devices the machine has so far.
    devices: &'a mut u32,
}

impl<'a> Describer<'a> {
    pub fn new(out: &'a mut dyn Write, devices: &'a mut u32) -> Self {
        Self { out, devices }
    }

    /// A long answer takes several lines, so that the mock never holds much of it as text.
    fn answer(&mut self, name: u32, bytes: &[u8]) -> Result<()> {
        let mut pieces = bytes.chunks(4096).map(codec::hex);
        writeln!(self.out, "answer {name} {}", pieces.next().unwrap_or_default())?;
        Ok(pieces.try_for_each(|piece| writeln!(self.out, "more {piece}"))?)
    }

    /// A platform's or a device's answers. Each of `required` must be among them, or have a default.
    fn answers(&mut self, info: Json, required: &[(u32, Option<&[u8]>)]) -> Result<()> {
        let (mut given, mut stand_ins) = (BTreeSet::new(), Default::default());
        info.each_member(|key, value| {
            let (name, answer) = codec::read(key, value).with_context(|| brief(key))?;
            ensure!(given.insert(name), "{} is given twice", brief(key));
            if let (CL_DEVICE_EXTENSIONS, Ok(extensions)) = (name, &answer) {
                stand_ins = identifiers::stand_ins(extensions, *self.devices);
            }
            match answer {
                Ok(bytes) => self.answer(name, &bytes),
                Err(status) => Ok(writeln!(self.out, "error {name} {status}")?),
            }
        })?;
        let stand_ins = stand_ins.iter().map(|(name, bytes)| (*name, Some(&bytes[..])));
        for (name, default) in required.iter().copied().chain(stand_ins) {
            if !given.contains(&name) {
                let missing = || format!("{} is missing", codec::write(name, &Err(0)).0);
                self.answer(name, default.with_context(missing)?)?;
            }
        }
        Ok(())
    }

    fn quirk(&mut self, quirk: Json) -> Result<()> {
        let known = quirk.to::<String>().filter(|quirk| QUIRKS.contains(&quirk.as_str()));
        let known = known.with_context(|| format!("{quirk} is not one of {}", QUIRKS.join(", ")))?;
        Ok(writeln!(self.out, "{known}")?)
    }

    pub fn platform(&mut self, platform: &Platform) -> Result<()> {
        let required: [(u32, Option<&[u8]>); 3] = [
            (CL_PLATFORM_NAME, None),
            (CL_PLATFORM_EXTENSIONS, Some(b"cl_khr_icd\0")),
            (CL_PLATFORM_ICD_SUFFIX_KHR, Some(b"\0")),
        ];
        writeln!(self.out, "platform")?;
        self.answers(platform.info, &required).context("info")?;
        if let Some(quirks) = platform.quirks {
            quirks.each_item(|_, quirk| self.quirk(quirk)).context("quirks")?;
        }
        ensure!(platform.devices.is_list(), "\"devices\" is not a list");
        platform.devices.each_item(|index, device| {
            *self.devices += 1;
            writeln!(self.out, "device")?;
            self.answers(device, &[(CL_DEVICE_TYPE, None), (CL_DEVICE_NAME, None)])
                .with_context(|| format!("devices[{index}]"))
        })
    }
}

fn platform(value: Json) -> Result<Platform> {
    let [driver, _, quirks, info, devices] = value.only(["driver", "note", "quirks", "info", "devices"])?;
    let is_file_name = |name: &String| {
        (1..200).contains(&name.len()) && !name.contains(['/', ':', '$', '\0']) && !name.starts_with('.')
    };
    let platform = Platform {
        driver: driver
            .and_then(Json::to)
            .filter(is_file_name)
            .context("\"driver\" must be a name that a file could have")?,
        quirks,
        info: info.context("\"info\" is missing")?,
        devices: devices.context("\"devices\" is missing")?,
    };
    Describer::new(&mut std::io::sink(), &mut 0).platform(&platform)?;
    Ok(platform)
}

/// The platforms of a snapshot, with every answer checked.
pub fn platforms(bytes: &[u8]) -> Result<Vec<Platform<'_>>> {
    ensure!(bytes.len() as u64 <= MAX_SIZE, "it is larger than {} MiB", MAX_SIZE >> 20);
    let text = clmux_config::discovery::manifest::without_bom(bytes)
        .map_err(|problem| anyhow::anyhow!("{problem}"))?;
    let snapshot = Json::parse(text).context("it is not valid JSON")?;
    let format = snapshot.get("format")?.unwrap_or(Json::NULL);
    ensure!(
        format.to::<String>().is_some_and(|format| format == FORMAT),
        "it is not a snapshot: \"format\" is {format}, not \"{FORMAT}\""
    );
    let version = snapshot.get("version")?.unwrap_or(Json::NULL);
    let [.., list] = match version.to() {
        Some(VERSION) => snapshot.only(["format", "version", "source", "platforms"])?,
        Some(newer) if newer > VERSION => {
            bail!("\"version\" is {newer}, and this clmux reads up to {VERSION}; use a newer clmux")
        }
        _ => bail!("\"version\" is {version}, not the number of a format"),
    };
    let mut platforms = Vec::new();
    list.filter(|list| list.is_list()).context("\"platforms\" is not a list")?.each_item(
        |index, value| {
            ensure!(index < MAX_PLATFORMS, "it has more than {MAX_PLATFORMS} platforms");
            platforms.push(platform(value).with_context(|| format!("platforms[{index}]"))?);
            Ok(())
        },
    )?;
    Ok(platforms)
}
