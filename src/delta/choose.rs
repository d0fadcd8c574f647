//! The delta that a target really gets: the one that it asks for, or else the quickest that is proved right.

use std::cell::RefCell;
use std::fmt;

use itertools::Itertools;

use super::cdc::Cdc;
use super::checksum::Checksums;
use super::compare::Compare;
use super::detector::ChangeDetector;
use super::extraction::Extraction;
use super::hash::Hash;
use super::in_place::InPlace;
use super::log_table::LogTable;
use super::proof::{self, Shortcut};
use super::request::DeltaRequest;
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
        Delta::Hash => (None, None),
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
    let cdc = Cdc::new(request)?;
    if cdc.names_keys() {
        return Ok(Choice::of(cdc));
    }
    let Choice { detector, reason } = hash(request, None)?;
    Ok(Choice::of(cdc.followed_by(detector)).because(reason))
}

/// Chooses `hash`, or `compare` if that cannot work. With `stamp`, the checksums are of that column alone.
fn hash(request: &DeltaRequest, stamp: Option<usize>) -> Result<Choice> {
    if let Some(reason) = proof::obstacle(request, Shortcut::ReadingByKey)? {
        return Ok(Choice::compare(reason));
    }
    let source = request.datastores.get(request.placement.root.datastore()?)?;
    let database = source.database()?;
    let is_beside_target = source.place == request.datastores.get(&request.target.table.value.datastore)?.place;
    let chosen = match is_beside_target {
        true if stamp.is_some() => Err("in the target's own database, that costs no more than a scan of stamps".into()),
        true => Checksums::in_place(request, database)?,
        false => Checksums::across(request, stamp, database.dialect())?,
    };
    let checksums = match chosen {
        Ok(checksums) => checksums,
        Err(reason) => return Ok(Choice::compare(reason)),
    };
    let reason = checksums.why_unsigned.clone();
    let choice = match is_beside_target {
        true => Choice::of(InPlace::new(checksums)),
        false => Choice::of(Hash::new(checksums, request, database.dialect())),
    };
    Ok(choice.because(reason))
}
