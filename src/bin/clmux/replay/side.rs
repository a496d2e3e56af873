//! The device on which a recording is replayed.

use crate::probe::{Depth, Limit, Prober, Survey, Through};
use crate::run::Variables;
use crate::settings::{CLMUX_DEVICES, CLMUX_DRIVERS};
use crate::style::term;
use crate::text::list;
use anyhow::{Result, bail};

#[derive(Clone)]
pub struct Side {
    /// Its `driver:index`, or a word for the recorded devices.
    pub label: String,
    /// The driver's name and the device's, as a replay gives them.
    pub device: String,
    pub variables: Variables,
    pub is_pinned: bool,
}

pub fn describe(driver: &str, name: &str) -> String {
    format!("{driver} \"{name}\"")
}

fn sides(survey: &Survey) -> Vec<Side> {
    let devices = survey
        .platforms
        .iter()
        .flat_map(|platform| platform.devices.iter().map(move |device| (platform, device)));
    devices
        .filter_map(|(platform, device)| {
            let label = device.selector.clone()?;
            let variables = vec![
                (CLMUX_DRIVERS.name, term(&platform.driver).into()),
                (CLMUX_DEVICES.name, (&label).into()),
            ];
            Some(Side { label, device: describe(&platform.driver, &device.name), variables, is_pinned: true })
        })
        .collect()
}

fn look(variables: Variables) -> Result<Survey> {
    Prober::new(Limit::default())?.look(Through::Clmux, Depth::List, &variables)
}

impl Side {
    /// The devices on which the recording was made.
    pub fn recorded() -> Self {
        Self {
            label: "the recorded device".into(),
            device: String::new(),
            variables: Vec::new(),
            is_pinned: false,
        }
    }

    pub fn all() -> Result<Vec<Self>> {
        let survey = look(Vec::new())?;
        if let Some(death) = &survey.death {
            bail!("a driver {}; name the devices with --on, or run clmux doctor", death.text);
        }
        Ok(sides(&survey))
    }

    /// The first device of the driver with this name, or else the first that fits it as a term of `CLMUX_DEVICES`.
    /// A driver that is named is loaded alone, so that another cannot disturb it.
    pub fn named(name: &str) -> Result<Self> {
        let (drivers, devices) = (CLMUX_DRIVERS.name, CLMUX_DEVICES.name);
        let by_driver = match name.split_once(':') {
            Some((driver, _)) => vec![(drivers, driver.into()), (devices, name.into())],
            None => vec![(drivers, name.into()), (devices, "".into())],
        };
        for variables in [by_driver, vec![(devices, name.into())]] {
            let survey = look(variables)?;
            match (sides(&survey).into_iter().next(), survey.death) {
                (Some(side), _) => return Ok(side),
                (None, Some(death)) => bail!("cannot use {name}: a driver {}", death.text),
                (None, None) => {}
            }
        }
        let here = list(Self::all()?.iter().map(|side| format!("{} ({})", side.label, side.device)));
        bail!(
            "no driver or device matches \"{name}\"; the devices here: {}",
            if here.is_empty() { "none" } else { &here }
        )
    }
}
