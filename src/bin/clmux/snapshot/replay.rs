//! Turns a snapshot into mock drivers that answer as it says.

use super::{FORMAT, QUIRKS, VERSION, codec};
use crate::api::constants::*;
use crate::run::Variables;
use crate::{carried, settings};
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::Read;
use std::path::Path;

const MAX_SIZE: u64 = 64 << 20;
const MAX_PLATFORMS: usize = 64;

/// The mock's lines for a platform's or a device's answers. Each of `required` must be among them, or have a default.
fn describe(info: &Value, required: &[(u32, Option<&[u8]>)]) -> Result<String> {
    let mut answers = BTreeMap::new();
    for (key, value) in info.as_object().context("it is not an object")? {
        let (name, answer) = codec::read(key, value).with_context(|| key.clone())?;
        ensure!(answers.insert(name, answer).is_none(), "{key} is given twice");
    }
    for (name, default) in required {
        if !answers.contains_key(name) {
            let default =
                default.with_context(|| format!("{} is missing", codec::write(*name, &Err(0)).0))?;
            answers.insert(*name, Ok(default.into()));
        }
    }
    let line = |(name, answer): (u32, Result<Vec<u8>, i32>)| match answer {
        Ok(bytes) => format!("answer {name} {}\n", codec::hex(&bytes)),
        Err(status) => format!("error {name} {status}\n"),
    };
    Ok(answers.into_iter().map(line).collect())
}

fn ensure_only(object: &Value, keys: &[&str]) -> Result<()> {
    let unknown =
        object.as_object().context("it is not an object")?.keys().find(|key| !keys.contains(&key.as_str()));
    unknown.map_or(Ok(()), |key| bail!("\"{key}\" is not one of {}", keys.join(", ")))
}

/// A platform's driver, and the mock's lines for it.
fn platform(platform: &Value) -> Result<(&str, String)> {
    ensure_only(platform, &["driver", "note", "quirks", "info", "devices"])?;
    let is_file_name = |name: &&str| {
        (1..200).contains(&name.len()) && !name.contains(['/', ':', '$', '\0']) && !name.starts_with('.')
    };
    let driver = platform["driver"]
        .as_str()
        .filter(is_file_name)
        .context("\"driver\" must be a name that a file could have")?;
    let required: [(u32, Option<&[u8]>); 3] = [
        (CL_PLATFORM_NAME, None),
        (CL_PLATFORM_EXTENSIONS, Some(b"cl_khr_icd\0")),
        (CL_PLATFORM_ICD_SUFFIX_KHR, Some(b"\0")),
    ];
    let mut text = "platform\n".to_string() + &describe(&platform["info"], &required).context("info")?;
    for quirk in platform
        .get("quirks")
        .map_or(Some(&Vec::new()), Value::as_array)
        .context("\"quirks\" is not a list")?
    {
        text += QUIRKS
            .iter()
            .find(|known| quirk == **known)
            .with_context(|| format!("quirks: {quirk} is not one of {}", QUIRKS.join(", ")))?;
        text += "\n";
    }
    for (index, device) in
        platform["devices"].as_array().context("\"devices\" is not a list")?.iter().enumerate()
    {
        text += "device\n";
        text += &describe(device, &[(CL_DEVICE_TYPE, None), (CL_DEVICE_NAME, None)])
            .with_context(|| format!("devices[{index}]"))?;
    }
    Ok((driver, text))
}

/// Each driver's name and description, in the order of their platforms.
fn drivers(bytes: &[u8]) -> Result<Vec<(String, String)>> {
    ensure!(bytes.len() as u64 <= MAX_SIZE, "it is larger than {} MiB", MAX_SIZE >> 20);
    let text = crate::manifest::without_bom(bytes).map_err(|problem| anyhow::anyhow!("{problem}"))?;
    let snapshot: Value = serde_json::from_slice(text).context("it is not valid JSON")?;
    ensure!(
        snapshot["format"] == FORMAT,
        "it is not a snapshot: \"format\" is {}, not \"{FORMAT}\"",
        snapshot["format"]
    );
    match snapshot["version"].as_u64() {
        Some(VERSION) => ensure_only(&snapshot, &["format", "version", "source", "platforms"])?,
        Some(newer) if newer > VERSION => {
            bail!("\"version\" is {newer}, and this clmux reads up to {VERSION}; use a newer clmux")
        }
        _ => bail!("\"version\" is {}, not the number of a format", snapshot["version"]),
    }
    let platforms = snapshot["platforms"].as_array().context("\"platforms\" is not a list")?;
    ensure!(platforms.len() <= MAX_PLATFORMS, "it has more than {MAX_PLATFORMS} platforms");
    let platforms = platforms
        .iter()
        .enumerate()
        .map(|(index, value)| platform(value).with_context(|| format!("platforms[{index}]")));
    let platforms = platforms.collect::<Result<Vec<_>>>()?;
    let driver = |run: &[(&str, String)]| {
        (
            run[0].0.to_string(),
            run.iter().fold("work refuse\n".to_string(), |text, platform| text + &platform.1),
        )
    };
    Ok(platforms.chunk_by(|a, b| a.0 == b.0).map(driver).collect())
}

/// Unpacks the drivers for a snapshot, and gives the variables that put them in place of the real ones.
pub fn replay(path: &Path) -> Result<Variables> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    let drivers = drivers(&bytes).with_context(|| path.display().to_string())?;
    let folder = carried::folder_for(&[carried::MOCK, &bytes].concat())?;
    // With no driver, the variable still has to name something: a folder that has no manifest.
    let mut entries = vec![folder.clone().into_os_string()];
    for (index, (name, description)) in drivers.iter().enumerate() {
        let library = folder.join(format!("libreplay{index}.so"));
        carried::unpack(&library, carried::MOCK)?;
        carried::unpack(&library.with_extension("so.conf"), description.as_bytes())?;
        let manifest = folder.join(index.to_string()).join(format!("{name}.icd"));
        std::fs::create_dir_all(folder.join(index.to_string()))?;
        carried::unpack(&manifest, &[library.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
        entries.push(manifest.into());
    }
    Ok(vec![
        (settings::OCL_ICD_VENDORS.name, entries.join(OsStr::new(":"))),
        (settings::OCL_ICD_FILENAMES.name, "".into()),
        (settings::OCL_ICD_PLATFORM_SORT.name, "none".into()),
    ])
}
