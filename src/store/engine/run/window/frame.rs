//! Finds each row's partition, peers and frame. Their ends only ever move forwards.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use super::cursor::Cursor;
use crate::error::{Error, Result};
use crate::plan::{Bound, Direction, Expr, FrameUnit, Window};
use crate::store::engine::Input;
use crate::store::engine::spool::Spool;
use crate::value::Value;

/// For each row, the number of its partition, and that of its run of peers. Both count on through all partitions.
pub struct Numbers {
    pub partitions: Arc<Spool>,
    pub peers: Arc<Spool>,
}

#[derive(Clone, Default)]
pub struct Place {
    pub row: usize,
    pub partition: Range<usize>,
    pub peers: Range<usize>,
    pub dense_rank: usize,
}

/// Goes through the rows in order.
pub struct Places {
    partitions: Cursor,
    peers: Cursor,
    rows: usize,
    next: Place,
}

impl Places {
    pub fn new(numbers: &Numbers) -> Places {
        let rows = numbers.peers.rows();
        Places {
            partitions: Cursor::new(&numbers.partitions),
            peers: Cursor::new(&numbers.peers),
            rows,
            next: Place::default(),
        }
    }

    pub fn advance(&mut self) -> Result<Place> {
        let place = &mut self.next;
        let row = place.row;
        let run = |numbers: &mut Cursor| -> Result<Range<usize>> {
            let own = numbers.get(row)?.int()?;
            let mut end = row + 1;
            while end < self.rows && numbers.get(end)?.int()? == own {
                end += 1;
            }
            Ok(row..end)
        };
        if row == place.partition.end {
            place.partition = run(&mut self.partitions)?;
            place.dense_rank = 0;
        }
        if row == place.peers.end {
            place.peers = run(&mut self.peers)?;
            place.dense_rank += 1;
        }
        place.row += 1;
        Ok(Place { row, ..place.clone() })
    }
}

pub struct Frames([Edge; 2]);

impl Frames {
    /// `key` holds the sort key, if the frame is a RANGE with an offset.
    pub fn new(window: &Window, key: Option<&Arc<Spool>>, numbers: &Numbers) -> Result<Frames> {
        let usual = [Bound::Preceding(None), Bound::Current];
        let (unit, [start, end]) =
            window.frame.as_ref().map_or((FrameUnit::Range, &usual), |frame| (frame.unit, &frame.bounds));
        let edge = |bound: &Bound, is_end| {
            let is_before = matches!(bound, Bound::Preceding(_));
            let reach = match bound {
                Bound::Preceding(None) | Bound::Following(None) => Reach::Partition { is_before },
                Bound::Current if unit == FrameUnit::Rows => Reach::Rows(0),
                Bound::Current => Reach::Peers,
                Bound::Preceding(Some(offset)) | Bound::Following(Some(offset)) => {
                    // GROUPS is a RANGE over the numbers of the runs of peers.
                    let direction = key.and(window.order.first().copied()).unwrap_or_default();
                    let keys = key.unwrap_or(&numbers.peers);
                    match Distance::new(offset, is_before != direction.descending)? {
                        Distance::Whole(rows) if unit == FrameUnit::Rows => Reach::Rows(rows),
                        distance => Reach::Keys {
                            distance,
                            direction,
                            own: Cursor::new(keys),
                            others: Cursor::new(keys),
                            row: 0,
                        },
                    }
                }
            };
            Ok::<_, Error>(Edge { reach, is_end })
        };
        Ok(Frames([edge(start, false)?, edge(end, true)?]))
    }

    /// Whether a row that has entered a frame stays in all later frames of its partition.
    pub fn only_grow(&self) -> bool {
        matches!(self.0[0].reach, Reach::Partition { is_before: true })
    }

    pub fn of(&mut self, place: &Place) -> Result<Range<usize>> {
        let start = self.0[0].row(place)?;
        Ok(start..self.0[1].row(place)?.max(start))
    }
}

/// What is added to a row's key to get the key at its frame's edge.
#[derive(Clone, Copy)]
enum Distance {
    Whole(i128),
    Float(f64),
}

impl Distance {
    fn new(offset: &Expr, is_negated: bool) -> Result<Distance> {
        match offset.constant() {
            Some(Value::Int(size @ 0..)) => Ok(Distance::Whole((if is_negated { -size } else { *size }).into())),
            Some(Value::Float(size)) if *size >= 0.0 => Ok(Distance::Float(if is_negated { -size } else { *size })),
            _ => Err(Error::run("a frame's offset must not be negative or NULL")),
        }
    }

    /// Compares another key with the one at this distance from `own`.
    fn compare(self, other: &Value, own: &Value) -> Result<Ordering> {
        Ok(match self {
            Distance::Whole(distance) => i128::from(other.int()?).cmp(&(i128::from(own.int()?) + distance)),
            Distance::Float(distance) => {
                let own = own.float()?;
                // An infinite distance reaches all numbers, even from an infinite key.
                let edge = if distance.is_infinite() && !own.is_nan() { distance } else { own + distance };
                let other = other.float()?;
                other.partial_cmp(&edge).unwrap_or(other.is_nan().cmp(&edge.is_nan()))
            }
        })
    }
}

enum Reach {
    Partition { is_before: bool },
    Peers,
    Rows(i128),
    Keys { distance: Distance, direction: Direction, own: Cursor, others: Cursor, row: usize },
}

struct Edge {
    reach: Reach,
    is_end: bool,
}

impl Edge {
    /// Returns the frame's first row, or at its end, the first row after it.
    fn row(&mut self, place: &Place) -> Result<usize> {
        let Range { start, end } = place.partition;
        let of_peers = if self.is_end { place.peers.end } else { place.peers.start };
        Ok(match &mut self.reach {
            Reach::Partition { is_before: true } => start,
            Reach::Partition { is_before: false } => end,
            Reach::Peers => of_peers,
            Reach::Rows(rows) => {
                (place.row as i128 + *rows + i128::from(self.is_end)).clamp(start as i128, end as i128) as usize
            }
            Reach::Keys { distance, direction, own, others, row } => {
                let own = own.get(place.row)?;
                if own.is_null() {
                    return Ok(of_peers);
                }
                *row = start.max(*row);
                while *row < end {
                    let order = match others.get(*row)? {
                        Value::Null if direction.nulls_first => Ordering::Less,
                        Value::Null => Ordering::Greater,
                        other if direction.descending => distance.compare(&other, &own)?.reverse(),
                        other => distance.compare(&other, &own)?,
                    };
                    if order.is_gt() || order.is_eq() && !self.is_end {
                        break;
                    }
                    *row += 1;
                }
                *row
            }
        })
    }
}
