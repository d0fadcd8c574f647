//! The watermark delta: the keys of rows whose stamp is at or past the saved mark, or NULL.
//!
//! A row's stamp is given before it commits, so a row may turn up behind the mark. For a timestamp, the hour before the
//! mark is read again. For a number or a text, the mark waits for the transactions that were open.

use std::cmp::Ordering;
use std::fmt;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::detector::{ChangeDetector, DeltaContext, Memory, Saved};
use super::keys::{self, Changed, KeyCollector, Keys};
use super::request::DeltaRequest;
use crate::error::{Error, Fault, Result};
use crate::place::{Executor, Fragment, Statement};
use crate::plan::{Aggregate, Comparison, Expr, Field, Plan, rules};
use crate::project::Placed;
use crate::sql::dialect::Feature;
use crate::state::Position;
use crate::state::position::{Mark, NextMark, Witness};
use crate::store::Database;
use crate::store::changes::Clock;
use crate::value::batch::Cells;
use crate::value::interval::Interval;
use crate::value::{Column, Owned, Type, Value, cast, order, text, time};

/// How late a commit may be, where no `lookback` is given.
const LATEST_COMMIT: i64 = time::HOUR;
/// Most transactions end within these waits, and then the mark need not stay behind for them.
const WAITS_FOR_WRITERS: [Duration; 3] =
    [Duration::from_millis(10), Duration::from_millis(110), Duration::from_millis(130)];

/// What the source shows just before its rows are read.
struct StampSurvey {
    clock: Clock,
    /// The highest stamp that is not in the future.
    latest: Option<Owned>,
    /// The transactions that may yet commit a stamp below the latest.
    open_writers: Vec<String>,
}

pub struct Watermark {
    /// This query gives the key's columns, and then the stamp.
    rows: Fragment,
    key: Vec<Column>,
    position: usize,
    ty: Type,
    /// The lookback is an interval for a date or a timestamp, and a decimal for a number.
    lookback: Option<Owned>,
    era: u64,
    /// Whether the source can compare a text stamp in the order of its index.
    has_own_order: bool,
    /// This field and the next two hold what the present run has found.
    survey: Option<StampSurvey>,
    named_keys: u64,
    mark: Option<Mark>,
}

fn is_moment(ty: &Type) -> bool {
    *ty == Type::Date || ty.is_timestamp()
}

impl Watermark {
    pub fn new(request: &DeltaRequest, position: usize, lookback: Option<&Placed<String>>) -> Result<Watermark> {
        let root = &request.placement.root;
        let stamp = &root.plan.fields[position].column;
        let can_be_stamp = is_moment(&stamp.ty) || stamp.ty.is_number() || stamp.ty.is_text();
        if !can_be_stamp || request.load_times.contains(&position) {
            return Err(Error::project(format!("`{}` cannot be a watermark", stamp.name))
                .hint("name a timestamp, a date or a number that the source raises when a row changes"));
        }
        let amount = |written: &Placed<String>| {
            let (ty, hint) = if is_moment(&stamp.ty) {
                (Type::Interval, "write a length of time, such as `10 minutes`")
            } else {
                (Type::DECIMAL, "write a number; if the column is text, cast it to a date or a number in the flow")
            };
            let is_fit = !stamp.ty.is_text()
                && !written.value.contains('-')
                && is_moment(&stamp.ty) != written.value.parse::<f64>().is_ok();
            let amount = text::parse(&written.value, &ty).ok().filter(|_| is_fit).map(|amount| amount.into_owned());
            let message =
                format!("`lookback: {}` does not suit the watermark, whose type is {}", written.value, stamp.ty);
            amount.ok_or_else(|| Error::project(message).at(&written.span).hint(hint))
        };
        let unpicked = request.unpicked.clone().filter(|_| request.placement.moves.is_empty());
        let plan = unpicked.unwrap_or_else(|| root.plan.clone());
        let fields = request.key.iter().chain([&position]).map(|position| &plan.fields[*position]);
        let columns: Vec<_> = fields.map(|field| (field.renewed(), field.expr())).collect();
        let rows = root.with(|_| rules::simplify(plan.unordered().project(columns)));
        let eras = request.inputs().into_iter().filter_map(|table| Some(table.row_version.as_ref()?.era.as_str()));
        let era = xxh3_64(eras.collect::<String>().as_bytes());
        let key = rows.plan.columns()[..request.key.len()].to_vec();
        let lookback = lookback.map(amount).transpose()?;
        let ty = stamp.ty.unbounded();
        let source = rows.host.datastore().map(|name| request.datastores.get(name)).transpose()?;
        let has_own_order = ty.is_text()
            && source.is_some_and(|source| {
                source.store.database().is_some_and(|database| database.dialect().has(Feature::OwnCollation))
            });
        Ok(Watermark { rows, key, position, ty, lookback, era, has_own_order, survey: None, named_keys: 0, mark: None })
    }

    fn stamp(&self) -> Expr {
        let stamp = self.rows.plan.fields[self.rows.plan.fields.len() - 1].expr();
        if stamp.ty.is_text() { stamp.cast(Type::TEXT) } else { stamp }
    }

    fn compared(&self, comparison: Comparison, value: Owned) -> Expr {
        self.stamp().compare(comparison, Expr::literal(value, self.ty.clone()))
    }

    /// Tests for a stamp from `start` on, or NULL, in a way that a usual index on a text can answer. Every collation
    /// orders dates and numbers of one length as their bytes do.
    fn indexed_test(&self, start: &Value) -> Option<Expr> {
        let start = start.text().ok().filter(|_| self.has_own_order)?;
        let is_plain = start.starts_with(|first: char| first.is_ascii_digit())
            && start.chars().all(|character| character.is_ascii_digit() || "-:. T/".contains(character));
        let stamp = self.rows.plan.fields.last()?.expr();
        let start = Expr::literal(start.to_owned(), stamp.ty.clone());
        Expr::call("stamp_from", vec![stamp, start]).ok().filter(|_| is_plain)
    }

    /// Returns the stamp at which reading starts. If clocks were put back, stamps without a zone went back with them.
    fn start(&self, mark: Option<&Mark>, clock: &Clock) -> Result<Option<Owned>> {
        let Some((mark, value)) = mark.and_then(|mark| Some((mark, mark.value.as_ref()?))) else { return Ok(None) };
        self.looked_back(value, mark, clock).map(Some).map_err(|error| error.blame(Fault::Run))
    }

    fn looked_back(&self, value: &str, mark: &Mark, clock: &Clock) -> Result<Owned> {
        let value = text::parse(value, &self.ty)?.into_owned();
        if is_moment(&self.ty) {
            let put_back = if self.ty == Type::Timestamp { (mark.offset - clock.offset).max(0) } else { 0 };
            let lookback = match &self.lookback {
                Some(lookback) => Interval::parse(lookback.text()?)?,
                None => Interval { micros: mark.open_until.map_or(0, |_| LATEST_COMMIT), ..Interval::default() },
            };
            let lookback = lookback.plus(Interval { micros: put_back, ..Interval::default() })?;
            let start = lookback.negated()?.after(cast::cast(&value, &self.ty, &Type::Timestamp)?.int()?)?;
            return cast::cast(&start.into(), &Type::Timestamp, &self.ty);
        }
        let Some(lookback) = &self.lookback else { return Ok(value) };
        let subtract = crate::function::resolve("subtract", &[Type::DECIMAL, Type::DECIMAL])
            .ok_or_else(|| Error::internal("no subtraction"))?;
        let start = subtract.call(&[cast::cast(&value, &self.ty, &Type::DECIMAL)?, lookback.clone()])?;
        cast::cast(&start, &Type::DECIMAL, &self.ty)
    }

    /// Returns the latest stamp that is surely not in the future. One without a zone may be in UTC or in local time.
    fn present(&self, clock: &Clock) -> Option<Owned> {
        let earlier = clock.utc + clock.offset.min(0);
        match self.ty {
            Type::TimestampTz => Some(clock.utc.into()),
            Type::Timestamp => Some(earlier.into()),
            Type::Date => Some(time::day_of(earlier).into()),
            _ => None,
        }
    }

    /// The latest stamp is taken before the open transactions are, and those before the snapshot. So a row with a lower
    /// stamp is either in the snapshot, or belongs to one of those transactions.
    fn survey(&self, saved: Option<&Mark>, executor: &Executor) -> Result<StampSurvey> {
        let source = executor.datastores.get(self.rows.datastore()?)?;
        let clock = source.database()?.clock()?;
        let start = self.start(saved, &clock)?;
        let mut latest = self.latest(start.clone(), &clock, executor)?;
        if latest.is_none() && start.is_some() {
            latest = self.latest(None, &clock, executor)?;
        }
        let waits = !is_moment(&self.ty) && self.lookback.is_none();
        let open_writers = if waits { lasting_writers(source.database()?)? } else { vec![] };
        Ok(StampSurvey { clock, latest, open_writers })
    }

    fn highest_stamp(&self, start: Option<Owned>, clock: &Clock) -> Fragment {
        let is_recent = start
            .map(|start| self.indexed_test(&start).unwrap_or_else(|| self.compared(Comparison::GreaterOrEqual, start)));
        let is_past = self.present(clock).map(|present| self.compared(Comparison::LessOrEqual, present));
        let ty = self.stamp().ty;
        let highest = (Field::new("highest", ty.clone()), Expr::aggregate(Aggregate::Max, vec![self.stamp()], ty));
        self.rows.with(|plan| plan.filter(is_recent.into_iter().chain(is_past)).aggregate(vec![], vec![highest]))
    }

    fn rows_since(&self, start: Owned) -> Fragment {
        let is_recent = self
            .indexed_test(&start)
            .unwrap_or_else(|| Expr::or([self.compared(Comparison::GreaterOrEqual, start), self.stamp().missing()]));
        self.rows.with(|plan: Plan| plan.filter([is_recent]))
    }

    fn latest(&self, start: Option<Owned>, clock: &Clock, executor: &Executor) -> Result<Option<Owned>> {
        Ok(executor.collect(&self.highest_stamp(start, clock))?.concat().pop().filter(|highest| !highest.is_null()))
    }

    /// Names the keys from the saved mark on, and returns the new mark.
    fn read(
        &self,
        saved: Option<&Mark>,
        survey: StampSurvey,
        named: &mut KeyCollector,
        executor: &Executor,
    ) -> Result<Option<Mark>> {
        let start = self.start(saved, &survey.clock)?;
        if start.is_none() {
            named.name_every_key(saved.map(|_| "the watermark was waiting for a transaction that was open".into()));
        }
        // The next witness is among the rows with the latest stamp, also where all rows will be read anyway.
        let start = match (start, &survey.latest) {
            (Some(start), Some(latest)) if self.compare_stamps(latest, &start)?.is_lt() => latest.clone(),
            (Some(start), _) => start,
            (None, Some(latest)) => latest.clone(),
            (None, None) => return Ok(None),
        };
        let mut awaited = saved.and_then(|saved| saved.witness.as_ref());
        let mut witness = None;
        let mut bytes = Vec::new();
        let recent = self.rows_since(start);
        executor.read(&recent, &mut |batch| {
            let cells = Cells::of(&batch)?;
            for row in 0..batch.num_rows() {
                let stamp = cells[self.key.len()].get(row);
                if stamp.is_null() || awaited.is_none() && witness.is_some() {
                    continue;
                }
                keys::encode(&cells, row, &self.key, &mut bytes)?;
                let key = xxh3_64(&bytes);
                if let Some(old) = awaited
                    && old.key == key
                    && self.follows(old, &stamp)?
                {
                    awaited = None;
                }
                if witness.is_none()
                    && let Some(latest) = &survey.latest
                    && self.compare_stamps(&stamp, latest)?.is_eq()
                {
                    witness = Some(Witness { key, stamp: text::format(&stamp, &self.ty)?.into(), era: self.era });
                }
            }
            named.add_rows(&batch)
        })?;
        if awaited.is_some() {
            named.name_every_key(Some("the source's latest row is gone or older, as after a restore".into()));
        }
        let Some(latest) = &survey.latest else { return Ok(None) };
        let latest = text::format(latest, &self.ty)?.into_owned();
        Ok(Some(Mark { witness, ..self.advanced(saved.filter(|_| awaited.is_none()), latest, &survey) }))
    }

    /// Neither stamp may be NULL.
    fn compare_stamps(&self, one: &Value, other: &Value) -> Result<Ordering> {
        Ok(match (one, other) {
            (Value::Int(one), Value::Int(other)) => one.cmp(other),
            (Value::Float(one), Value::Float(other)) => one.total_cmp(other),
            _ if self.ty.is_text() => one.text()?.cmp(other.text()?),
            _ => order::sort_key(one, &self.ty)?.cmp(&order::sort_key(other, &self.ty)?),
        })
    }

    /// Whether the witness's row has not gone back. After a restart it may be from a backup, so its stamp must match.
    fn follows(&self, witness: &Witness, stamp: &Value) -> Result<bool> {
        let order = self.compare_stamps(stamp, &text::parse(&witness.stamp, &self.ty)?)?;
        Ok(order.is_eq() || order.is_gt() && witness.era == self.era)
    }

    fn advanced(&self, saved: Option<&Mark>, latest: String, survey: &StampSurvey) -> Mark {
        let StampSurvey { clock, open_writers, .. } = survey;
        let saved = saved.cloned().unwrap_or_default();
        let is_open = |next: &NextMark| next.waits_for.iter().any(|writer| open_writers.contains(writer));
        let waiting = Some(NextMark { value: latest.clone(), waits_for: open_writers.clone() });
        let (value, next) = match saved.next {
            _ if open_writers.is_empty() => (Some(latest), None),
            Some(next) if is_open(&next) => (saved.value.clone(), Some(next)),
            Some(next) => (Some(next.value), waiting),
            None => (saved.value.clone(), waiting),
        };
        let open_until = match value == saved.value {
            true => saved.open_until.filter(|until| clock.utc <= *until),
            false => is_moment(&self.ty).then_some(clock.utc + LATEST_COMMIT),
        };
        let offset = if self.ty == Type::Timestamp { clock.offset } else { 0 };
        Mark { value, offset, open_until, next, witness: None }
    }
}

impl ChangeDetector for Watermark {
    fn memory(&self) -> Memory {
        Memory::Position
    }

    fn fingerprint(&self, request: &DeltaRequest) -> Result<String> {
        Ok(format!("watermark {}\n{}", self.position, request.sources()?))
    }

    fn statements(&self, saved: Option<&Position>, context: &DeltaContext) -> Result<[Vec<Statement>; 2]> {
        let executor = context.executor;
        let clock = executor.datastores.get(self.rows.datastore()?)?.database()?.clock()?;
        let start = self.start(saved.and_then(|saved| saved.watermark.as_ref()), &clock)?;
        let mut statements =
            executor.statements_to_read(&self.highest_stamp(start.clone(), &clock), "the next mark")?;
        let note = match start {
            Some(_) => "the keys from the saved mark on",
            None => "with the next mark in place of NULL; a later run tells a restored source by this row",
        };
        statements.extend(executor.statements_to_read(&self.rows_since(start.unwrap_or(Value::Null)), note)?);
        Ok([vec![], statements])
    }

    /// Rows that must first be moved can only be surveyed within the snapshot.
    fn before_snapshot(&mut self, saved: &Position, is_current: bool, context: &DeltaContext) -> Result<()> {
        if context.placement.moves.is_empty() {
            self.survey = Some(self.survey(saved.watermark.as_ref().filter(|_| is_current), context.executor)?);
        }
        Ok(())
    }

    fn changed(&mut self, saved: Option<Saved>, context: &DeltaContext) -> Result<Changed> {
        let executor = context.executor;
        executor.prepare(context.placement)?;
        let saved = saved.and_then(|saved| saved.position.watermark.as_ref());
        let survey = self.survey.take().map_or_else(|| self.survey(saved, executor), Ok)?;
        let mut named = KeyCollector::new(context.key.clone());
        self.mark = self.read(saved, survey, &mut named, executor)?;
        let mut changed = named.finish(context.result())?;
        self.named_keys = changed.keys().map_or(0, |keys| keys.len());
        Ok(changed)
    }

    /// Every key that a watermark names had a row, so fewer rows mean that one was not found by its key.
    fn accept_rows(&mut self, rows_read: u64) -> bool {
        rows_read >= self.named_keys
    }

    fn save(&mut self, _read: Option<Keys>, _context: &DeltaContext) -> Result<Position> {
        Ok(Position { watermark: self.mark.take(), ..Position::default() })
    }
}

impl fmt::Display for Watermark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("watermark")
    }
}

/// Returns the transactions that are open now, and still are a moment later.
fn lasting_writers(database: &dyn Database) -> Result<Vec<String>> {
    let mut open = database.open_writers()?;
    for wait in WAITS_FOR_WRITERS {
        if open.is_empty() {
            break;
        }
        std::thread::sleep(wait);
        let still_open = database.open_writers()?;
        open.retain(|writer| still_open.contains(writer));
    }
    Ok(open)
}
