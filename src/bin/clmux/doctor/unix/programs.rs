//! What programs really get, compared with what each driver did under clmux.

use super::findings::{Driver, Finding, Level};
use super::loader::{self, Rules};
use super::trial;
use super::{Doctor, access, fixes};
use crate::folders;
use crate::probe::{Depth, Device, Platform, Survey};
use crate::run::Variables;
use crate::settings;
use anyhow::Result;
use std::path::Path;

/// What a manifest has besides its library's name and one line feed.
fn blemish(driver: &Driver) -> Option<&'static str> {
    let (text, (_, library)) = (std::fs::read(driver.verdict.manifest.as_ref()?).ok()?, driver.named());
    let library = library.as_encoded_bytes();
    let text = text.strip_suffix(b"\n").unwrap_or(&text);
    Some(match text.strip_prefix(library) {
        Some([]) => return None,
        _ if text.starts_with(b"\xef\xbb\xbf") => "a byte order mark",
        Some([b'\r', ..]) => "a Windows line end (CRLF)",
        Some([b'\n', ..]) => "more than one line",
        Some(rest) if rest.trim_ascii().is_empty() => "a trailing blank",
        _ if text.trim_ascii_start().starts_with(library) && !text.starts_with(library) => "a leading blank",
        _ => "a comment",
    })
}

impl Doctor<'_> {
    /// Why the loader drops a driver that clmux loads.
    fn why_dropped(&self, driver: &Driver, seen: &Survey) -> Result<Finding> {
        let (loader, (_, library)) = (self.rules.name(), driver.named());
        let effect = match seen.status {
            Some(status) if seen.platforms.is_empty() => format!("programs get no platform ({status})"),
            _ => "programs do not get this driver".into(),
        };
        let works = |more| -> Result<bool> {
            let survey = self.try_out(Depth::Kernels, &[driver.clean_entry()], more)?;
            Ok(trial::shortfall(&[driver], &survey).is_none())
        };
        if let Some(blemish) = blemish(driver)
            && works(Variables::new())?
        {
            let message = format!(
                "{effect}: the manifest has {blemish}, which {loader} takes for part of the library's name"
            );
            let fix = self.point_to(&driver.verdict, &library);
            return Ok(Finding { fix, ..Finding::problem("manifest-text", message) });
        }
        let assume = settings::OCL_ICD_ASSUME_ICD_EXTENSION.name;
        if self.rules == Rules::OclIcd && works(vec![(assume, "1".into())])? {
            let message = format!(
                "{effect}: {loader} drops it, because it cannot confirm that the driver has cl_khr_icd"
            );
            return Ok(Finding::problem("dropped", message).fixed_by(fixes::export(assume, "1")));
        }
        let log = [&settings::OCL_ICD_DEBUG, &settings::OCL_ICD_ENABLE_TRACE].map(|it| (it.name, "1".into()));
        let survey = self.try_out(Depth::List, &[driver.entry()], log.into())?;
        let message = if survey.platforms.is_empty() {
            format!("{effect}: it works under clmux, but {loader} drops it")
        } else {
            format!(
                "the driver works under clmux, but under {loader} a device is missing or fails its kernel"
            )
        };
        Ok(Finding::problem("dropped", message).with_details(&survey.output).fixed_by(loader::use_clmux()))
    }

    /// Puts what the loader makes of this driver alone in place of what clmux made of it, if they differ.
    fn try_under_loader(&self, driver: &mut Driver, seen: &Survey) -> Result<()> {
        let loader = self.rules.name();
        super::progress(&format!("Trying {} under {loader}...", driver.verdict.name));
        let survey = self.try_out(Depth::Kernels, &[driver.entry()], Variables::new())?;
        let fault = if let Some(death) = &survey.death {
            let message = format!("under {loader}, a program that loads it {}", death.text);
            Finding::death(death, message)
                .with_details(&survey.output)
                .fixed_by(self.switch_off(&driver.verdict))
        } else if !trial::missing(&[driver], &survey).is_empty() {
            self.why_dropped(driver, seen)?
        } else {
            if driver.has_problem()
                && survey.devices().next().is_some()
                && survey.devices().all(Device::works)
            {
                for finding in driver.findings.iter_mut().filter(|finding| finding.level == Level::Problem) {
                    let message =
                        format!("it works under {loader}, but under `clmux run`, {}", finding.message);
                    *finding =
                        Finding { details: finding.details.take(), ..Finding::remark(finding.kind, message) };
                }
                (driver.platforms, driver.is_fatal) = (survey.platforms, false);
            }
            return Ok(());
        };
        (driver.is_fatal, driver.is_lost) = (survey.death.is_some(), true);
        driver.findings.retain(|finding| finding.level != Level::Ok);
        driver.findings.insert(0, fault);
        Ok(())
    }

    /// Finds the drivers that fare otherwise under the programs' loader than they did under clmux.
    pub(super) fn compare(&self, drivers: &mut [Driver], seen: &Survey) -> Result<()> {
        let (usable, is_clmux) = (super::usable(drivers), self.rules == Rules::Clmux);
        let missing = trial::missing(&usable, seen);
        let expected = usable.iter().flat_map(|driver| &driver.platforms).map(Platform::working_devices);
        let has_more = seen.devices().filter(|device| device.works()).count() > expected.sum();
        let is_suspect = |driver: &Driver| match seen.death {
            // Even a manifest that clmux skips, such as a pipe, can stop another loader.
            Some(_) => !driver.is_fatal && (!is_clmux || driver.is_usable()),
            None if missing.iter().any(|other| std::ptr::eq(*other, driver)) => true,
            None if is_clmux => false,
            // A second manifest for the same library would hide that this one does not work.
            None => has_more && driver.has_problem() || driver.is_usable() && blemish(driver).is_some(),
        };
        let suspects: Vec<bool> = drivers.iter().map(is_suspect).collect();
        let suspects = drivers.iter_mut().zip(suspects).filter(|pair| pair.1).map(|pair| pair.0);
        super::in_parallel(suspects.collect(), |driver| self.try_under_loader(driver, seen)).map(drop)
    }

    /// Whether programs that name no platform are given none.
    pub(super) fn default_platform(&self, seen: &Survey) -> Option<Finding> {
        let (setting, count) = (&settings::OCL_ICD_DEFAULT_PLATFORM, seen.platforms.len());
        let value =
            setting.text().filter(|_| self.rules != Rules::Khronos && seen.death.is_none() && count > 0)?;
        let message = format!(
            "{}={value} is no platform's position, so calls that name no platform fail",
            setting.name
        );
        let is_valid = value.parse().is_ok_and(|position: usize| position < count);
        (!is_valid).then(|| Finding::problem("variable", message).fixed_by(format!("unset {}", setting.name)))
    }

    /// Says that programs do not get a driver that `clmux run` has, and how they could.
    pub(super) fn not_read(&self, driver: &Driver, kept: &[&Driver]) -> Result<Finding> {
        let (verdict, loader) = (&driver.verdict, self.rules.name());
        let folder = verdict.manifest.as_deref().and_then(|manifest| Path::new(manifest).parent());
        let source = match folder {
            Some(folder) if Some(folder) == folders::user_vendors().as_deref() => {
                "the per-user folder".into()
            }
            Some(folder) => format!("this manifest in {}", folder.display()),
            None => verdict.variable.clone().unwrap_or_default(),
        };
        let message =
            format!("only `clmux run` gives programs this driver, because {loader} does not read {source}");
        let joins = !driver.platforms.is_empty() && self.joins(kept, &[driver.clean_entry()])?;
        let fix = joins.then(|| self.register(&[driver.named()], kept)).flatten();
        Ok(Finding { fix, ..Finding::remark("not-read", message) })
    }

    /// The command that gives programs a folder with only these drivers, if they work that way.
    fn gathered(&self, drivers: &[&Driver]) -> Result<Option<String>> {
        let entries: Vec<_> = drivers.iter().map(|driver| driver.clean_entry()).collect();
        let survey = self.try_out(Depth::Kernels, &entries, Variables::new())?;
        Ok(fixes::gather(drivers, &[]).filter(|_| trial::shortfall(drivers, &survey).is_none()))
    }

    /// What a user can do who may not mend the manifests that break programs.
    pub(super) fn without_root(&self, drivers: &[Driver]) -> Result<Option<Finding>> {
        let needs_root = |driver: &Driver| {
            let is_closed = |path: &String| !access::sudo_for(path.as_ref()).is_empty();
            (driver.is_fatal || driver.is_lost) && driver.verdict.manifest.as_ref().is_some_and(is_closed)
        };
        let is_mended =
            |driver: &Driver| driver.findings.iter().any(|finding| finding.kind == "manifest-text");
        let kept: Vec<_> = drivers.iter().filter(|driver| driver.is_usable() || is_mended(driver)).collect();
        if self.rules == Rules::Clmux || kept.is_empty() || !drivers.iter().any(needs_root) {
            return Ok(None);
        }
        let message =
            "if you cannot become root, give programs a folder of your own with the drivers that work";
        Ok(self.gathered(&kept)?.map(|fix| Finding::remark("without-root", message).fixed_by(fix)))
    }

    /// A variable whose value only clmux understands. `named` are the drivers in it, and `kept` those that programs have.
    pub(super) fn misread_variable(&self, named: &[&Driver], kept: &[&Driver]) -> Result<Option<Finding>> {
        let Some((setting, why)) = self.rules.misread_variable() else { return Ok(None) };
        let message =
            format!("programs get nothing from {}, because {} {why}", setting.name, self.rules.name());
        let fix = if setting.raw().is_none() || named.is_empty() {
            self.works_without(setting)?.then(|| format!("unset {}", setting.name))
        } else {
            self.gathered(&[named, kept].concat())?
        };
        Ok(Some(Finding::problem("variable", message).fixed_by(fix.unwrap_or_else(loader::use_clmux))))
    }
}
