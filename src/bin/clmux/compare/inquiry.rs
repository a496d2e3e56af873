//! Runs the passes that find the differences, and then those that tell what kind each is.

use super::passes::picture_name;
use crate::replay::job::{FILLS, LaunchDifference, Stop, Task};
use crate::replay::side::Side;
use crate::replay::stage::{Outcome, Pass, Stage};
use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// The reference's result changes with the fill of new memory.
    UnwrittenMemory,
    /// One device's result changes from run to run.
    Varies,
    WorkGroupSize,
    /// Each device keeps to its own result.
    Differs,
}

/// A kernel's first launch that differs on one device.
#[derive(Serialize)]
pub struct Finding {
    pub kind: Kind,
    /// The side's label. It is the reference's if that disagrees with itself.
    pub on: String,
    #[serde(flatten)]
    pub first: LaunchDifference,
    /// How many of the kernel's launches differ.
    pub launches: usize,
    /// Where the program gives no work-group size, and the two sides choose different ones.
    pub work_groups: Option<WorkGroups>,
    #[serde(skip)]
    pub picture: PathBuf,
}

/// The sizes that the two sides choose, and what came of giving each the other's. `None` is for a size that it does not take.
#[derive(Serialize)]
pub struct WorkGroups {
    pub reference: Vec<u64>,
    pub own: Vec<u64>,
    pub is_cured: Option<bool>,
    pub changes_reference: Option<bool>,
}

/// Anything else that sets a device apart: a crash, a hang, a failed call, or a read that no launch accounts for.
#[derive(Serialize)]
pub struct Incident {
    pub on: String,
    #[serde(flatten)]
    pub stop: Stop,
}

pub struct Inquiry<'a> {
    stage: &'a Stage,
    reference: &'a Side,
    pub lead: Outcome,
    pub findings: Vec<Finding>,
    pub incidents: Vec<Incident>,
    pub notes: Vec<String>,
}

fn findings(side: &Side, outcome: &Outcome, kind: Kind) -> Vec<Finding> {
    let launches =
        || outcome.launches.iter().unique_by(|difference| (difference.launch, difference.kernel_key()));
    let counts = launches().counts_by(|difference| difference.kernel_key());
    let finding = |first: &LaunchDifference| Finding {
        kind,
        on: side.label.clone(),
        first: first.clone(),
        launches: counts[&first.kernel_key()],
        work_groups: None,
        picture: outcome.folder.join(picture_name(first.launch)),
    };
    launches().unique_by(|difference| difference.kernel_key()).map(finding).collect()
}

impl Outcome {
    /// How the same launch and argument have differed in this pass.
    fn counterpart(&self, of: &LaunchDifference) -> Option<&LaunchDifference> {
        self.launches.iter().find(|own| (own.launch, own.argument) == (of.launch, of.argument))
    }

    fn repeats(&self, difference: &LaunchDifference) -> bool {
        self.counterpart(difference).is_some_and(|own| own.hash == difference.hash)
    }

    /// Whether a launch has given the reference's result with the size that was tried, if it has run with that.
    fn agrees_in_trial(&self, launch: u64) -> Option<bool> {
        let has_run = self.has_passed(launch) && !self.refused_sizes.contains(&launch);
        has_run.then(|| self.launches.iter().all(|difference| difference.launch != launch))
    }

    fn has_passed(&self, launch: u64) -> bool {
        self.totals.is_some() || self.reached > launch
    }
}

impl<'a> Inquiry<'a> {
    pub fn lead(stage: &'a Stage, reference: &'a Side) -> Result<Self> {
        let lead =
            stage.run(Pass { side: reference, task: Task::Lead, fill: Some(FILLS[0]), until: None })?;
        let lead = lead.unless_refused()?;
        let incidents = lead
            .stop
            .iter()
            .map(|stop| Incident { on: reference.label.clone(), stop: stop.clone() })
            .collect();
        Ok(Self { stage, reference, notes: lead.notes.clone(), lead, findings: Vec::new(), incidents })
    }

    /// If the reference has stopped, the last launch that it is sure to have come through.
    pub fn limit(&self) -> Option<u64> {
        self.lead.stop.as_ref().map(|_| self.lead.reached.saturating_sub(1))
    }

    fn follow(
        &self,
        side: &Side,
        fill: u8,
        sizes: BTreeMap<u64, Vec<u64>>,
        until: Option<u64>,
    ) -> Result<Outcome> {
        self.stage.run(Pass {
            side,
            task: Task::Follow(sizes),
            fill: Some(fill),
            until: until.or(self.limit()),
        })
    }

    /// Finds the launches whose results depend on more than their inputs.
    pub fn doubt_the_reference(&mut self) -> Result<()> {
        let again = |fill, until| self.follow(self.reference, fill, BTreeMap::new(), until)?.unless_refused();
        let refilled = again(FILLS[1], None)?;
        let mut found = findings(self.reference, &refilled, Kind::UnwrittenMemory);
        let last = found.iter().map(|finding| finding.first.launch).max();
        if last.is_none() && refilled.stop.is_none() {
            return Ok(());
        }
        let until = last.filter(|_| refilled.stop.is_none());
        let same = again(FILLS[0], until)?;
        let varying: HashSet<_> = same.launches.iter().map(|difference| difference.kernel_key()).collect();
        let is_open = found.iter().any(|finding| !varying.contains(&finding.first.kernel_key()));
        let confirming = if is_open { again(FILLS[1], last)? } else { Outcome::default() };
        for finding in &mut found {
            if varying.contains(&finding.first.kernel_key()) || !confirming.repeats(&finding.first) {
                finding.kind = Kind::Varies;
            }
        }
        self.findings.extend(found);
        if let Some(stop) = refilled.stop {
            let when =
                if same.stop.is_none() { "with another fill in new memory" } else { "when it ran again" };
            let stop = Stop { reason: format!("{}, {when}", stop.reason), ..stop };
            self.incidents.push(Incident { on: self.reference.label.clone(), stop });
        }
        Ok(())
    }

    /// Runs each side with the work-group size that the other chooses. If that explains nothing, it runs this side again.
    fn classify(
        &self,
        side: &Side,
        own_sizes: &BTreeMap<u64, Vec<u64>>,
        found: &mut [Finding],
    ) -> Result<()> {
        let swapped = self.try_sizes(self.reference, own_sizes)?;
        let mut to_try = swapped.chosen_sizes.clone();
        to_try.retain(|launch, size| own_sizes.get(launch).is_some_and(|own| own != size));
        let tried = self.try_sizes(side, &to_try)?;
        for finding in found.iter_mut() {
            let launch = finding.first.launch;
            let Some((theirs, own)) = to_try.get(&launch).zip(own_sizes.get(&launch)) else { continue };
            let (is_cured, changes_reference) =
                (tried.agrees_in_trial(launch), swapped.agrees_in_trial(launch).map(|agrees| !agrees));
            if is_cured == Some(true) || changes_reference == Some(true) {
                finding.kind = Kind::WorkGroupSize;
            }
            finding.work_groups =
                Some(WorkGroups { reference: theirs.clone(), own: own.clone(), is_cured, changes_reference });
        }
        let open: Vec<_> = found.iter_mut().filter(|finding| finding.kind == Kind::Differs).collect();
        let Some(last) = open.iter().map(|finding| finding.first.launch).max() else { return Ok(()) };
        let again = self.follow(side, FILLS[0], BTreeMap::new(), Some(last))?;
        for finding in open {
            if again.has_passed(finding.first.launch) && !again.repeats(&finding.first) {
                finding.kind = Kind::Varies;
            }
        }
        Ok(())
    }

    fn try_sizes(&self, side: &Side, sizes: &BTreeMap<u64, Vec<u64>>) -> Result<Outcome> {
        let run = |last: &u64| self.follow(side, FILLS[0], sizes.clone(), Some(*last));
        sizes.keys().max().map_or(Ok(Outcome::default()), run)
    }

    /// Gives the reason if the recording cannot run on this side.
    pub fn compare(&mut self, side: &Side) -> Result<Option<String>> {
        let mut outcome = self.follow(side, FILLS[0], BTreeMap::new(), None)?;
        // A kernel on which the reference disagrees with itself says nothing about another device.
        let varying = self
            .findings
            .iter()
            .filter(|finding| finding.kind == Kind::Varies && finding.on == self.reference.label);
        let varying: HashSet<_> = varying.map(|finding| finding.first.kernel_key()).collect();
        let mut found = findings(side, &outcome, Kind::Differs);
        found.retain(|finding| !varying.contains(&finding.first.kernel_key()));
        outcome.chosen_sizes.retain(|launch, _| found.iter().any(|finding| finding.first.launch == *launch));
        if !found.is_empty() {
            self.classify(side, &outcome.chosen_sizes, &mut found)?;
        }
        self.findings.extend(found);

        let is_other =
            |(call, own): &(&u64, _)| self.lead.data.get(call).is_some_and(|theirs| theirs != *own);
        let stray = outcome.data.iter().find(is_other).filter(|_| outcome.launches.is_empty()).map(
            |(call, (function, _))| Stop {
                reason: format!("read other data at call {call} ({function}), although the launches agree"),
                output: String::new(),
            },
        );
        let incidents =
            stray.into_iter().chain(outcome.stop).map(|stop| Incident { on: side.label.clone(), stop });
        self.incidents.extend(incidents);
        Ok(outcome.refusal)
    }
}
