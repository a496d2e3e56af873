//! Lays the findings out for a person.

use super::inquiry::{Finding, Incident, Kind};
use crate::replay::counted;
use crate::replay::job::LaunchDifference;
use crate::style;
use crate::text::shown;
use itertools::Itertools;

fn size(numbers: &[u64]) -> String {
    numbers.iter().join("x")
}

fn sizes(first: &LaunchDifference) -> Option<String> {
    let sizes = &first.sizes;
    let local = if sizes.local.is_empty() { "left to the driver".into() } else { size(&sizes.local) };
    let has_offset = sizes.offset.iter().any(|offset| *offset != 0);
    let offset =
        if has_offset { format!(", offset {}", sizes.offset.iter().join(",")) } else { String::new() };
    (!sizes.global.is_empty())
        .then(|| format!("global size {}, local size {local}{offset}", size(&sizes.global)))
}

fn argument(first: &LaunchDifference) -> String {
    let declared = format!("{} {}", first.parameter.type_name, first.parameter.name);
    match (first.argument, declared.trim()) {
        (None, _) => "memory that is no argument".into(),
        (Some(index), "") => format!("argument {index}"),
        (Some(index), declared) => format!("argument {index} ({declared})"),
    }
}

fn place(first: &LaunchDifference, index: usize) -> String {
    let Some(image) = &first.image else { return format!("at {index}") };
    let (channels, [width, height, depth]) = (image.channels.max(1), image.size);
    let pixel = index as u64 / channels;
    let z = if depth > 1 { format!(",{}", pixel / width / height) } else { String::new() };
    format!("at pixel {},{}{z}, channel {}", pixel % width, pixel / width % height, index as u64 % channels)
}

impl Finding {
    fn headline(&self) -> String {
        let (launch, kernel, on) = (self.first.launch, &self.first.kernel, &self.on);
        let what = match self.kind {
            Kind::UnwrittenMemory => "depends on memory that nothing has written".into(),
            Kind::Varies => format!("changes from run to run on {on}"),
            Kind::WorkGroupSize => format!("depends on the work-group size, and differs on {on}"),
            Kind::Differs => format!("differs on {on}"),
        };
        format!("launch {launch}, kernel {kernel}, {what}")
    }

    fn cause(&self, reference: &str) -> Vec<String> {
        let on = &self.on;
        let verdict = match self.kind {
            Kind::UnwrittenMemory => "The program is at fault: the result changes with what new memory holds.".into(),
            Kind::Varies if on == reference => "The program is at fault: it has a race, or relies on the order of atomics.".into(),
            Kind::Varies => format!("It has a race that {reference} hides, or else the driver of {on} is at fault."),
            Kind::WorkGroupSize => match self.work_groups.as_ref().and_then(|sizes| sizes.changes_reference) {
                Some(true) => "The program is at fault: the reference's result changes with the size too, so it has to give one.".into(),
                Some(false) => format!("The size matters only on {on}: the kernel may lack a barrier, or else that driver is at fault."),
                None => "The program has to give a work-group size, unless that driver is at fault.".into(),
            },
            Kind::Differs => "Each device repeats its result: a driver is wrong, or the kernel relies on what OpenCL leaves open.".into(),
        };
        let trial = self.work_groups.as_ref().map(|sizes| {
            let outcome = match sizes.is_cured {
                Some(true) => "cures it",
                Some(false) => "does not cure it",
                None => "does not run there",
            };
            format!(
                "{on} chooses work-groups of {}. The reference's size, {}, {outcome}.",
                size(&sizes.own),
                size(&sizes.reference)
            )
        });
        trial.into_iter().chain([verdict]).collect()
    }

    pub fn in_full(&self, reference: &str) -> Vec<String> {
        let first = &self.first;
        let sides = match self.kind {
            Kind::UnwrittenMemory => ["with zeros in new memory".into(), "with another fill".into()],
            _ if self.on == reference => ["in one run".into(), "in another".into()],
            _ => [reference, &self.on].map(|side| format!("on {side}")),
        };
        let [count, earliest, worst] =
            first.difference.lines([&sides[0], &sides[1]], |index| place(first, index));
        let picture = first.image.iter().flat_map(|image| &image.picture).map(|line| format!("  {line}"));
        let launches =
            (self.launches > 1).then(|| format!("{} launches of this kernel differ.", self.launches));
        let details =
            sizes(first).into_iter().chain([format!("{}: {count}", argument(first)), earliest, worst]);
        let details = details.chain(picture).chain(self.cause(reference)).chain(launches);
        [style::bad(shown(&self.headline()))]
            .into_iter()
            .chain(details.map(|line| format!("  {}", shown(&line))))
            .collect()
    }

    pub fn in_short(&self) -> String {
        let launches = counted(self.launches as u64, "launch", "launches");
        format!("  {}", shown(&format!("{} ({launches})", self.headline())))
    }
}

impl Incident {
    pub fn lines(&self) -> Vec<String> {
        [vec![style::bad(shown(&format!("{} {}", self.on, self.stop.reason)))], self.stop.lines()].concat()
    }
}
