//! A rule of `CLMUX_FAIL`: which calls fail on purpose, and with which error.

use crate::api::{Function, status_named};
use crate::pattern;

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// As the user wrote it.
    pub text: String,
    /// A glob for the driver's name.
    pub driver: Option<String>,
    /// By function, whether its glob matches.
    pub functions: Vec<bool>,
    /// Which of the matching calls fails, from 1; `None` for all.
    pub nth: Option<u64>,
    pub status: i32,
}

impl Rule {
    /// Reads `[driver:]function[@count]=error`, or says what is wrong with it.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (calls, error) = text.split_once('=').ok_or("it has no =error")?;
        let (calls, nth) =
            calls.rsplit_once('@').map_or((calls, None), |(calls, nth)| (calls, Some(nth.trim())));
        let (driver, glob) =
            calls.rsplit_once(':').map_or((None, calls), |(driver, glob)| (Some(driver), glob));
        let (glob, error) = (glob.trim(), error.trim());

        let functions: Vec<bool> =
            Function::ALL.iter().map(|function| pattern::matches(glob, function.name())).collect();
        if !functions.contains(&true) {
            return Err(format!("no function matches \"{glob}\""));
        }
        let count = |nth: &str| {
            nth.parse().ok().filter(|nth| *nth > 0).ok_or(format!("\"{nth}\" is not a count from 1 on"))
        };
        let status = error
            .parse()
            .ok()
            .or_else(|| status_named(error))
            .or_else(|| status_named(&format!("CL_{error}")));
        Ok(Self {
            text: text.into(),
            driver: driver.map(|driver| driver.trim().into()),
            functions,
            nth: nth.map(count).transpose()?,
            status: status
                .filter(|status| *status < 0)
                .ok_or(format!("\"{error}\" is not an OpenCL error"))?,
        })
    }
}
