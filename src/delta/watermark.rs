//! The watermark delta: the keys of rows whose stamp is at or past the saved mark, or NULL.
//!
//! A row's stamp is given before it commits, so a row may turn up behind the mark. For a timestamp, the hour before the
//! mark is read again. For a number or a text, the mark waits for the transactions that were open.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::keys::{self, Collector};
use super::method::Request;
use crate::error::{Error, Fault, Result};
use crate::place::{Executor, Fragment};
use crate::plan::{Comparison, Direction, Expr, Plan, rules};
use crate::project::Placed;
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mark {
    /// In PostgreSQL's spelling, at full precision. Without it, every row is read.
    pub value: Option<String>,
    /// How far the source's time zone was ahead of UTC, in microseconds.
    offset: i64,
    /// Until this time, a commit may still bring a row that is behind the mark.
    #[serde(skip_serializing_if = "Option::is_none")]
    open_until: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<NextMark>,
    #[serde(skip_serializing_if = "Option::is_none")]
    witness: Option<Witness>,
}

/// Becomes the mark once these transactions have ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct NextMark {
    value: String,
    waits_for: Vec<String>,
}

/// The row that had the highest stamp. If it is gone or older, the source may have been put back to a backup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Witness {
    /// A hash of its key.
    key: u64,
    stamp: String,
    /// A hash of what tells the server's present life from others.
    era: u64,
}

/// What the source shows just before its rows are read.
pub struct Survey {
    clock: Clock,
    latest: Option<Witness>,
    /// The transactions that may yet commit a stamp below the latest.
    open_writers: Vec<String>,
}

pub struct Watermark {
    /// The key's columns, and then the stamp.
    rows: Fragment,
    key: Vec<Column>,
    position: usize,
    ty: Type,
    /// An interval, or a decimal.
    lookback: Option<Owned>,
    era: u64,
}

fn is_moment(ty: &Type) -> bool {
    *ty == Type::Date || ty.is_timestamp()
}

impl Watermark {
    pub fn new(request: &Request, position: usize, lookback: Option<&Placed<String>>) -> Result<Watermark> {
        let root = &request.placement.root;
        let stamp = &root.plan.fields[position].column;
        if !is_moment(&stamp.ty) && !stamp.ty.is_number() && !stamp.ty.is_text()
            || request.load_times.contains(&position)
        {
            return Err(Error::project(format!("`{}` cannot be a watermark", stamp.name))
                .hint("name a timestamp, a date or a number that the source raises when a row changes"));
        }
        let amount = |written: &Placed<String>| {
            let (ty, hint) = if is_moment(&stamp.ty) {
                (Type::Interval, "write a time, such as `10 minutes`")
            } else {
                (Type::DECIMAL, "write a number, and cast a text column in the flow")
            };
            let is_fit = !stamp.ty.is_text()
                && !written.value.contains('-')
                && is_moment(&stamp.ty) != written.value.parse::<f64>().is_ok();
            let amount = text::parse(&written.value, &ty).ok().filter(|_| is_fit).map(|amount| amount.into_owned());
            amount.ok_or_else(|| {
                Error::project(format!("this is no `lookback` for a column of type {}", stamp.ty))
                    .at(&written.span)
                    .hint(hint)
            })
        };
        let plan = request
            .unpicked
            .clone()
            .filter(|_| request.placement.moves.is_empty())
            .unwrap_or_else(|| root.plan.clone());
        let columns = request
            .key
            .iter()
            .chain([&position])
            .map(|position| (plan.fields[*position].renewed(), plan.fields[*position].expr()))
            .collect::<Vec<_>>();
        let rows = root.with(|_| rules::simplify(plan.unordered().project(columns)));
        let eras = request.inputs().into_iter().filter_map(|table| Some(table.row_version.as_ref()?.era.as_str()));
        let era = xxh3_64(eras.collect::<String>().as_bytes());
        let key = rows.plan.columns()[..request.key.len()].to_vec();
        Ok(Watermark {
            rows,
            key,
            position,
            ty: stamp.ty.unbounded(),
            lookback: lookback.map(amount).transpose()?,
            era,
        })
    }

    pub fn fingerprint(&self) -> String {
        format!("watermark {}", self.position)
    }

    fn stamp(&self) -> Expr {
        let stamp = self.rows.plan.fields[self.rows.plan.fields.len() - 1].expr();
        if stamp.ty.is_text() { stamp.cast(Type::TEXT) } else { stamp }
    }

    fn compared(&self, comparison: Comparison, value: Owned) -> Expr {
        self.stamp().compare(comparison, Expr::literal(value, self.ty.clone()))
    }

    /// Where reading starts. When clocks have been put back, stamps without a zone have gone back with them.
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
            let start = lookback
                .plus(Interval { micros: put_back, ..Interval::default() })?
                .negated()?
                .after(cast::cast(&value, &self.ty, &Type::Timestamp)?.int()?)?;
            return cast::cast(&start.into(), &Type::Timestamp, &self.ty);
        }
        let Some(lookback) = &self.lookback else { return Ok(value) };
        let subtract = crate::function::resolve("subtract", &[Type::DECIMAL, Type::DECIMAL])
            .ok_or_else(|| Error::internal("no subtraction"))?;
        cast::cast(
            &subtract.call(&[cast::cast(&value, &self.ty, &Type::DECIMAL)?, lookback.clone()])?,
            &Type::DECIMAL,
            &self.ty,
        )
    }

    /// The latest that an honest stamp can be. One without a zone may be in UTC or in the server's own time.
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
    pub fn survey(&self, saved: Option<&Mark>, executor: &Executor) -> Result<Survey> {
        let source = executor.datastores.get(&self.rows.datastore)?;
        let clock = source.database()?.clock()?;
        let start = self.start(saved, &clock)?;
        let mut latest = self.latest(start.clone(), &clock, executor)?;
        if latest.is_none() && start.is_some() {
            latest = self.latest(None, &clock, executor)?;
        }
        let waits = !is_moment(&self.ty) && self.lookback.is_none();
        let open_writers = if waits { lasting_writers(source.database()?)? } else { vec![] };
        Ok(Survey { clock, latest, open_writers })
    }

    /// The row with the highest stamp that is not in the future.
    fn latest(&self, start: Option<Owned>, clock: &Clock, executor: &Executor) -> Result<Option<Witness>> {
        let conditions = [
            Some(self.stamp().present()),
            start.map(|start| self.compared(Comparison::GreaterOrEqual, start)),
            self.present(clock).map(|present| self.compared(Comparison::LessOrEqual, present)),
        ];
        let highest_first = vec![(self.stamp(), Direction { descending: true, nulls_first: true })];
        let search =
            self.rows.with(|plan| plan.filter(conditions.into_iter().flatten()).sort(highest_first, Some(1), 0));
        let Some(row) = executor.collect(&search)?.pop() else { return Ok(None) };
        let stamp = text::format(&row[row.len() - 1], &self.ty)?.into();
        Ok(Some(Witness { key: self.hash_of_key(row.iter().cloned(), &mut Vec::new())?, stamp, era: self.era }))
    }

    fn hash_of_key<'a>(&self, row: impl Iterator<Item = Value<'a>>, bytes: &mut Vec<u8>) -> Result<u64> {
        keys::encode_values(row, &self.key, bytes)?;
        Ok(xxh3_64(bytes))
    }

    /// Names the keys from the saved mark on, and gives the new mark.
    pub fn read(
        &self,
        saved: Option<&Mark>,
        survey: Survey,
        named: &mut Collector,
        executor: &Executor,
    ) -> Result<Option<Mark>> {
        let Some(start) = self.start(saved, &survey.clock)? else {
            named.anything(saved.map(|_| "the watermark was waiting for a transaction that was open".into()));
            return Ok(self.advanced(saved, survey));
        };
        let witness = saved.and_then(|saved| saved.witness.as_ref());
        let is_recent = Expr::or([self.compared(Comparison::GreaterOrEqual, start), self.stamp().missing()]);
        let recent = self.rows.with(|plan: Plan| plan.filter([is_recent]));
        let mut is_witnessed = witness.is_none();
        let mut bytes = Vec::new();
        executor.store(&recent.datastore)?.read(&recent.plan, &mut |batch| {
            let cells = Cells::of(&batch)?;
            for row in 0..batch.num_rows() {
                if let Some(witness) = witness.filter(|_| !is_witnessed)
                    && self.hash_of_key(cells.iter().map(|cells| cells.get(row)), &mut bytes)? == witness.key
                {
                    is_witnessed = self.follows(witness, &cells[self.key.len()].get(row))?;
                }
            }
            named.add_rows(&batch)
        })?;
        if !is_witnessed {
            named.anything(Some("the source's latest row is gone or older, as after a restore".into()));
        }
        Ok(self.advanced(saved.filter(|_| is_witnessed), survey))
    }

    /// After a restart, a higher stamp may have been given to a row from a backup, so only the same one will do.
    fn follows(&self, witness: &Witness, stamp: &Value) -> Result<bool> {
        let order = match (stamp, &text::parse(&witness.stamp, &self.ty)?) {
            (Value::Null, _) => return Ok(false),
            (Value::Float(now), Value::Float(then)) => now.total_cmp(then),
            (now, then) if self.ty.is_text() => now.text()?.cmp(then.text()?),
            (now, then) => order::sort_key(now, &self.ty)?.cmp(&order::sort_key(then, &self.ty)?),
        };
        Ok(order.is_eq() || order.is_gt() && witness.era == self.era)
    }

    fn advanced(&self, saved: Option<&Mark>, survey: Survey) -> Option<Mark> {
        let Survey { clock, latest, open_writers } = survey;
        let latest = latest?;
        let saved = saved.cloned().unwrap_or_default();
        let is_open = |next: &NextMark| next.waits_for.iter().any(|writer| open_writers.contains(writer));
        let waiting = Some(NextMark { value: latest.stamp.clone(), waits_for: open_writers.clone() });
        let (value, next) = match saved.next {
            _ if open_writers.is_empty() => (Some(latest.stamp.clone()), None),
            Some(next) if is_open(&next) => (saved.value.clone(), Some(next)),
            Some(next) => (Some(next.value), waiting),
            None => (saved.value.clone(), waiting),
        };
        let open_until = match value == saved.value {
            true => saved.open_until.filter(|until| clock.utc <= *until),
            false => is_moment(&self.ty).then_some(clock.utc + LATEST_COMMIT),
        };
        let offset = if self.ty == Type::Timestamp { clock.offset } else { 0 };
        Some(Mark { value, offset, open_until, next, witness: Some(latest) })
    }
}

/// The transactions that are open now, and still are a moment later.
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
