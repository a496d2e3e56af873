//! What has come of running the test kernel on one driver's devices.

use super::findings::Finding;
use crate::probe::{Death, Device, Platform, Survey};

/// A finding for each device. `switch_off` is the command that drops the driver.
pub fn outcomes(survey: &Survey, switch_off: &str) -> Vec<Finding> {
    let printed = survey.printed_by_drivers();
    let outcome = |(platform, device): (&Platform, &Device)| {
        let name = format!("\"{}\" on \"{}\"", device.name, platform.name);
        Some(match &device.kernel {
            Some(Ok(())) => Finding::ok("kernel", format!("{name} runs a kernel correctly")),
            Some(Err((cause, log))) => {
                Finding::problem("kernel", format!("{name} fails a test kernel: {cause}"))
                    .with_details(if log.trim().is_empty() { &printed } else { log })
                    .fixed_by(switch_off)
            }
            None if device.can_build => return None,
            None => Finding::remark(
                "not-tested",
                format!("{name} is unavailable or has no compiler, so no kernel was tried"),
            ),
        })
    };
    let devices = survey.platforms.iter().flat_map(|it| it.devices.iter().map(move |device| (it, device)));
    devices.filter_map(outcome).collect()
}

pub fn death(death: &Death, printed: &str) -> Finding {
    Finding::death(death, format!("the driver {}, which stops the whole program", death.text))
        .with_details(printed)
}
