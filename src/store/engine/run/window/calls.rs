//! Gives a window call's value for one row after another.

use std::sync::Arc;

use super::cursor::Cursor;
use super::frame::{Frames, Numbers, Place};
use super::moving::Moving;
use crate::error::{Error, Result};
use crate::plan::{Aggregate, Expr, Frame, Op, Window, WindowFunction};
use crate::store::engine::expr::orderable;
use crate::store::engine::spool::Spool;
use crate::value::Value;

fn window_of(call: &Expr) -> Result<&Window> {
    if let Op::Window(window) = &call.op { Ok(window) } else { Err(unknown()) }
}

fn unknown() -> Error {
    Error::internal("the engine was given a window function that it cannot compute")
}

fn needs_key(window: &Window) -> bool {
    window.frame.as_ref().is_some_and(Frame::has_range_offset)
}

/// Lists what the call reads of each row: its arguments, what `min` or `max` compares, and a RANGE frame's key.
pub fn inputs(call: &Expr) -> Result<Vec<Expr>> {
    let window = window_of(call)?;
    let (own, _, order) = window.split(&call.args);
    let compares =
        matches!(window.function, WindowFunction::Aggregate(Aggregate::Min | Aggregate::Max | Aggregate::Any));
    let compared = own.first().filter(|_| compares).into_iter().chain(order.first().filter(|_| needs_key(window)));
    own.iter().cloned().map(Ok).chain(compared.cloned().map(orderable)).collect()
}

pub enum Call {
    RowNumber,
    Rank,
    DenseRank,
    Tile {
        tiles: Cursor,
    },
    /// `lag` or `lead`.
    Shifted {
        values: Cursor,
        distances: Option<Cursor>,
        sign: i64,
    },
    /// `nth_value`, or `first_value` if it has no positions.
    Nth {
        values: Cursor,
        positions: Option<Cursor>,
        frames: Frames,
    },
    Last {
        values: Cursor,
        frames: Frames,
    },
    CountOfRows {
        frames: Frames,
    },
    Aggregate {
        moving: Box<Moving>,
        frames: Frames,
    },
}

impl Call {
    pub fn new(call: &Expr, inputs: &[Arc<Spool>], numbers: &Numbers) -> Result<Call> {
        let window = window_of(call)?;
        let (own, ..) = window.split(&call.args);
        let frames = Frames::new(window, inputs.last().filter(|_| needs_key(window)), numbers)?;
        let first = || Cursor::new(&inputs[0]);
        let second = (own.len() > 1).then(|| Cursor::new(&inputs[1]));
        Ok(match window.function {
            WindowFunction::Named("row_number") => Call::RowNumber,
            WindowFunction::Named("rank") => Call::Rank,
            WindowFunction::Named("dense_rank") => Call::DenseRank,
            WindowFunction::Named("ntile") => Call::Tile { tiles: first() },
            WindowFunction::Named("lag") => Call::Shifted { values: first(), distances: second, sign: -1 },
            WindowFunction::Named("lead") => Call::Shifted { values: first(), distances: second, sign: 1 },
            WindowFunction::Named("first_value" | "nth_value") => {
                Call::Nth { values: first(), positions: second, frames }
            }
            WindowFunction::Named("last_value") => Call::Last { values: first(), frames },
            WindowFunction::Named(_) => return Err(unknown()),
            WindowFunction::Aggregate(_) if own.is_empty() => Call::CountOfRows { frames },
            WindowFunction::Aggregate(function) => {
                let moving = Moving::new(function, &own[0].ty, inputs, frames.only_grow()).ok_or_else(unknown)?;
                Call::Aggregate { moving: Box::new(moving), frames }
            }
        })
    }

    pub fn value_at(&mut self, place: &Place) -> Result<Value<'_>> {
        let before = place.row - place.partition.start;
        let count = |count: usize| Ok(Value::Int(count as i64));
        let integer =
            |cursor: &mut Option<Cursor>| match cursor.as_mut().map(|cursor| cursor.get(place.row)).transpose()? {
                None => Ok(Some(1)),
                Some(Value::Null) => Ok(None),
                Some(value) => value.int().map(Some),
            };
        let (values, row) = match self {
            Call::RowNumber => return count(before + 1),
            Call::Rank => return count(place.peers.start - place.partition.start + 1),
            Call::DenseRank => return count(place.dense_rank),
            Call::CountOfRows { frames } => return count(frames.of(place)?.len()),
            Call::Aggregate { moving, frames } => return moving.over(frames.of(place)?),
            Call::Tile { tiles } => {
                return match tiles.get(place.partition.start)? {
                    Value::Null => Ok(Value::Null),
                    tiles => count(tile(before, place.partition.len(), positive(tiles.int()?, "ntile")?)),
                };
            }
            Call::Shifted { values, distances, sign } => {
                let row =
                    integer(distances)?.and_then(|distance| place.row.checked_add_signed((distance * *sign) as isize));
                (values, row.filter(|row| place.partition.contains(row)))
            }
            Call::Nth { values, positions, frames } => {
                let position = integer(positions)?.map(|position| positive(position, "nth_value")).transpose()?;
                let mut frame = frames.of(place)?;
                (values, position.and_then(|position| frame.nth(position - 1)))
            }
            Call::Last { values, frames } => (values, frames.of(place)?.next_back()),
        };
        row.map_or(Ok(Value::Null), |row| values.get(row))
    }
}

fn positive(argument: i64, function: &str) -> Result<usize> {
    let positive = usize::try_from(argument).ok().filter(|argument| *argument > 0);
    positive.ok_or_else(|| Error::run(format!("argument of {function} must be greater than zero")))
}

/// Returns the tile of the row that has `before` others before it. The first tiles get the rows that are left over.
fn tile(before: usize, rows: usize, tiles: usize) -> usize {
    let size = rows / tiles;
    let larger_tiles = rows % tiles;
    match before.checked_sub(larger_tiles * (size + 1)) {
        None => before / (size + 1) + 1,
        Some(rest) => larger_tiles + rest / size + 1,
    }
}
