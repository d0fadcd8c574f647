//! The delta that a target really gets: the one that it asks for, or else the quickest that is proved right.

use std::cell::RefCell;
use std::fmt;

use itertools::Itertools;

use super::cdc::{Cdc, KeyFinder};
use super::checksum::Checksums;
use super::compare::Compare;
use super::detector::ChangeDetector;
use super::extraction::Extraction;
use super::files::NewFiles;
use super::hash::Hash;
use super::in_place::InPlace;
use super::log_table::LogTable;
use super::proof::{self, Shortcut};
use super::request::DeltaRequest;
use super::trace::{VersionTrace, Versions};
use super::watermark::Watermark;
use crate::error::Result;
use crate::project::Delta;

pub struct ChosenDelta {
    /// A plan is run at most once, and that run borrows the detector.
    pub detector: RefCell<Box<dyn ChangeDetector>>,
    /// Why the detector is not simply the one that was asked for.
    reason: Option<String>,
    /// Describes all that the detector's memory depends on in the flow and its sources.
    pub fingerprint: String,
}

impl ChosenDelta {
    /// The list of loaded files holds whatever becomes of the flow, so it has no fingerprint.
    pub fn of_files(files: NewFiles) -> ChosenDelta {
        ChosenDelta { detector: RefCell::new(Box::new(files)), reason: None, fingerprint: String::new() }
    }

    pub fn is_as_asked(&self) -> bool {
        self.reason.is_none()
    }
}

impl fmt::Display for ChosenDelta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.detector.borrow())?;
        self.reason.iter().try_for_each(|reason| write!(f, ", since {reason}"))
    }
}

struct Choice {
    detector: Box<dyn ChangeDetector>,
    reason: Option<String>,
}

impl Choice {
    fn of(detector: impl ChangeDetector + 'static) -> Choice {
        Choice { detector: Box::new(detector), reason: None }
    }

    fn compare(reason: String) -> Choice {
        Choice::of(Compare { has_key: true }).because(Some(reason))
    }

    fn because(self, reason: Option<String>) -> Choice {
        Choice { reason, ..self }
    }
}

pub fn choose(request: &DeltaRequest) -> Result<ChosenDelta> {
    let Choice { detector, reason } = choice(request)?;
    let types = request.placement.root.plan.fields.iter().map(|field| &field.column.ty).join(", ");
    let fingerprint = format!("{types}\n{}", detector.fingerprint(request)?);
    Ok(ChosenDelta { detector: detector.into(), reason, fingerprint })
}

fn choice(request: &DeltaRequest) -> Result<Choice> {
    let target = request.target;
    if target.needs_key() && !request.datastores.get(&target.table.value.datastore)?.holds_tables() {
        return Ok(Choice::compare("the target is a file, which keeps no position in its source".into()));
    }
    if matches!(target.delta, Delta::Cdc)
        && let Some(extraction) = Extraction::of(request)?
    {
        return Ok(Choice::of(extraction));
    }
    if !target.needs_key() {
        return Ok(Choice::of(Compare { has_key: false }));
    }
    let (asked_for, obstacle) = match &target.delta {
        Delta::Compare => return Ok(Choice::of(Compare { has_key: true })),
        Delta::Hash | Delta::Files(_) => (None, None),
        Delta::Watermark { column, lookback, .. } => {
            let stamp = column.position_in(&request.placement.root.plan.columns())?;
            let watermark = Watermark::new(request, stamp, lookback.as_ref())?;
            // Only a scan of all keys and stamps finds the rows that are gone.
            let choice = if target.mode.owns_table() { hash(request, Some(stamp))? } else { Choice::of(watermark) };
            (Some(choice), proof::obstacle(request, Shortcut::Watermark)?)
        }
        Delta::LogTable { sequence, columns, .. } => {
            let log = LogTable::new(request, sequence, columns)?;
            let obstacle = proof::obstacle(request, Shortcut::LogTable(log.captured.as_ref()))?;
            (Some(Choice::of(log)), obstacle)
        }
        Delta::Cdc => match proof::obstacle(request, Shortcut::ChangeLog)? {
            None => (Some(cdc(request)?), None),
            obstacle => (None, obstacle),
        },
    };
    if let Some(reason) = proof::obstacle(request, Shortcut::SavedState)? {
        return Ok(Choice::compare(reason));
    }
    // A change log may still say that nothing at all has changed.
    let needs_keys = asked_for.is_none() || !matches!(target.delta, Delta::Cdc);
    if needs_keys && let Some(reason) = proof::obstacle(request, Shortcut::ReadingByKey)? {
        return Ok(Choice::compare(reason));
    }
    match asked_for.filter(|_| obstacle.is_none()) {
        Some(choice) => Ok(choice),
        None => hash(request, None).map(|choice| if obstacle.is_some() { choice.because(obstacle) } else { choice }),
    }
}

/// Chooses `cdc`. If the log's keys are not the result's, any entry in the log starts the next quickest delta.
fn cdc(request: &DeltaRequest) -> Result<Choice> {
    let obstacle = match KeyFinder::new(request)? {
        Ok(finder) => return Cdc::new(request, finder).map(Choice::of),
        Err(obstacle) => obstacle,
    };
    // A follower does not run at all while the log is quiet, so it must not depend on a horizon.
    let Choice { detector, reason } = checksums(request, None, None)?;
    Ok(Choice::of(Cdc::new(request, KeyFinder::Follower(detector, obstacle))?).because(reason))
}

/// Chooses `hash`, or `compare` if that cannot work. With `stamp`, the checksums are of that column alone.
fn hash(request: &DeltaRequest, stamp: Option<usize>) -> Result<Choice> {
    let can_trace = stamp.is_none() && proof::obstacle(request, Shortcut::ReadingByKey)?.is_none();
    match if can_trace { VersionTrace::new(request)? } else { None } {
        Some(Ok(trace)) => checksums(request, None, Some(trace)),
        Some(Err(obstacle)) => {
            let choice = checksums(request, None, None)?;
            let reason =
                choice.reason.clone().unwrap_or(format!("changed rows cannot be followed to their keys: {obstacle}"));
            Ok(choice.because(Some(reason)))
        }
        None => checksums(request, stamp, None),
    }
}

fn checksums(request: &DeltaRequest, stamp: Option<usize>, trace: Option<VersionTrace>) -> Result<Choice> {
    if let Some(reason) = proof::obstacle(request, Shortcut::ReadingByKey)? {
        return Ok(Choice::compare(reason));
    }
    let source = request.datastores.get(request.placement.root.datastore()?)?;
    let database = source.database()?;
    let is_beside_target = source.place == request.datastores.get(&request.target.table.value.datastore)?.place;
    let chosen = match is_beside_target {
        true if stamp.is_some() => {
            Err("source and target share a database, where comparing costs no more than a scan of the watermark column"
                .into())
        }
        true => Checksums::in_place(request, database)?,
        false => Checksums::across(request, stamp, database.dialect())?,
    };
    let (choice, trace) = match chosen {
        Err(reason) => (Choice::compare(reason), trace.filter(|_| is_beside_target)),
        Ok(checksums) if is_beside_target => {
            let reason = checksums.why_unsigned.clone();
            (Choice::of(InPlace::new(checksums)).because(reason), trace)
        }
        Ok(checksums) => {
            let reason = checksums.why_unsigned.clone().filter(|_| trace.is_none());
            (Choice::of(Hash::new(checksums, trace, request, database.dialect())).because(reason), None)
        }
    };
    Ok(match trace {
        Some(trace) => Choice::of(Versions { trace, otherwise: choice.detector }),
        None => choice,
    })
}
