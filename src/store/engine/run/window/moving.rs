//! An aggregate over a frame that moves forwards: each row is added once, and taken out at most once.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::cursor::Cursor;
use crate::error::Result;
use crate::function::sum::Sum;
use crate::plan::Aggregate;
use crate::store::engine::expr::compare_values;
use crate::store::engine::run::folds::FloatSum;
use crate::store::engine::spool::Spool;
use crate::value::{Form, Owned, Type, Value, cast};

enum State {
    Count,
    IntegerSum(i128),
    /// Where rows leave the frame, emulation has made decimals of the floats.
    FloatSum(FloatSum),
    ExactSum {
        sum: Sum,
        is_interval: bool,
    },
    /// `candidates` are the rows that no later one beats, so the first of them is the result.
    Extreme {
        candidates: VecDeque<usize>,
        wins_if: Ordering,
        only_grows: bool,
        ours: Cursor,
        theirs: Cursor,
    },
    /// Its result is as long as its frame, so it is made anew for each.
    Joined {
        separators: Cursor,
    },
}

pub struct Moving {
    state: State,
    rows: Range<usize>,
    /// How many of the rows have a value.
    count: usize,
    entering: Cursor,
    leaving: Cursor,
    result: Option<Owned>,
}

impl Moving {
    pub fn new(function: Aggregate, ty: &Type, inputs: &[Arc<Spool>], only_grows: bool) -> Option<Moving> {
        let second = || Cursor::new(&inputs[1]);
        let state = match (function, ty.form()) {
            (Aggregate::Count, _) => State::Count,
            (Aggregate::Sum, Form::Int) => State::IntegerSum(0),
            (Aggregate::Sum, Form::Float) if only_grows => State::FloatSum(FloatSum::default()),
            (Aggregate::Sum, Form::Text) => State::ExactSum { sum: Sum::default(), is_interval: *ty == Type::Interval },
            (Aggregate::Min | Aggregate::Max | Aggregate::Any, _) => {
                let wins_if = if function == Aggregate::Max { Ordering::Greater } else { Ordering::Less };
                State::Extreme { candidates: VecDeque::new(), wins_if, only_grows, ours: second(), theirs: second() }
            }
            (Aggregate::StringAgg, _) => State::Joined { separators: second() },
            _ => return None,
        };
        let values = || Cursor::new(&inputs[0]);
        Some(Moving { state, rows: 0..0, count: 0, entering: values(), leaving: values(), result: None })
    }

    pub fn over(&mut self, frame: Range<usize>) -> Result<Value<'_>> {
        if frame != self.rows {
            self.result = None;
            if frame.start >= self.rows.end {
                self.clear();
                self.rows = frame.start..frame.start;
            }
            (self.rows.start..frame.start).try_for_each(|row| self.remove(row))?;
            (self.rows.end..frame.end).try_for_each(|row| self.add(row))?;
            self.rows = frame;
        }
        let result = self.result.take().map_or_else(|| self.compute(), Ok)?;
        Ok(match &*self.result.insert(result) {
            Value::Text(text) => Value::Text(text.as_ref().into()),
            other => other.clone(),
        })
    }

    fn clear(&mut self) {
        self.count = 0;
        match &mut self.state {
            State::Count | State::Joined { .. } => {}
            State::IntegerSum(total) => *total = 0,
            State::FloatSum(total) => *total = FloatSum::default(),
            State::ExactSum { sum, .. } => *sum = Sum::default(),
            State::Extreme { candidates, .. } => candidates.clear(),
        }
    }

    fn add(&mut self, row: usize) -> Result<()> {
        let value = self.entering.get(row)?;
        if value.is_null() {
            return Ok(());
        }
        self.count += 1;
        match &mut self.state {
            State::Count | State::Joined { .. } => {}
            State::IntegerSum(total) => *total += i128::from(value.int()?),
            State::FloatSum(total) => total.add_one(value.float()?)?,
            State::ExactSum { sum, is_interval } => sum.add(&value, *is_interval)?,
            State::Extreme { candidates, wins_if, only_grows, ours, theirs } => {
                let key = ours.get(row)?;
                while let Some(last) = candidates.back()
                    && compare_values(&theirs.get(*last)?, &key, &Type::TEXT) != Some(*wins_if)
                {
                    candidates.pop_back();
                }
                if candidates.is_empty() || !*only_grows {
                    candidates.push_back(row);
                }
            }
        }
        Ok(())
    }

    fn remove(&mut self, row: usize) -> Result<()> {
        let value = self.leaving.get(row)?;
        if value.is_null() {
            return Ok(());
        }
        self.count -= 1;
        match &mut self.state {
            State::Count | State::Joined { .. } | State::FloatSum(_) => {}
            State::IntegerSum(total) => *total -= i128::from(value.int()?),
            State::ExactSum { sum, is_interval } => sum.remove(&value, *is_interval)?,
            State::Extreme { candidates, .. } => _ = candidates.pop_front_if(|first| *first == row),
        }
        Ok(())
    }

    fn compute(&mut self) -> Result<Owned> {
        Ok(match &mut self.state {
            State::Count => Value::Int(self.count as i64),
            _ if self.count == 0 => Value::Null,
            State::IntegerSum(total) => cast::integer(*total, &Type::BigInt)?,
            State::FloatSum(total) => total.0.into(),
            State::ExactSum { sum, .. } => sum.total(),
            State::Extreme { candidates, .. } => self.leaving.get(candidates[0])?.into_owned(),
            State::Joined { separators } => {
                let mut joined: Option<String> = None;
                for row in self.rows.clone() {
                    let Value::Text(text) = self.leaving.get(row)? else { continue };
                    if let (Some(joined), Value::Text(separator)) = (&mut joined, separators.get(row)?) {
                        joined.push_str(&separator);
                    }
                    joined.get_or_insert_default().push_str(&text);
                }
                joined.into()
            }
        })
    }
}
