//! Follows a route in the source. Each query asks for listed values, so that an index can answer it.

use std::collections::HashMap;

use itertools::Itertools;

use super::route::{Pair, Route, Side};
use super::rows::{self, RowCollector, RowSet};
use crate::delta::keys;
use crate::error::Result;
use crate::place::{Executor, Fragment};
use crate::plan::Plan;
use crate::value::{Column, Owned, batch};

/// Takes one row of values at a time.
pub type RowConsumer<'a> = &'a mut dyn FnMut(&[Owned]) -> Result<()>;

pub struct Follower<'a> {
    pub executor: &'a Executor<'a>,
    pub datastore: &'a str,
    /// The old and the new values of each input's changed rows.
    pub changed: Vec<RowSet>,
    /// With more changed rows than this at any step, reading the whole result is quicker.
    pub most_rows: u64,
    /// Set once the keys that are found can no longer be relied on.
    pub has_given_up: bool,
}

impl Follower<'_> {
    pub fn follow(&mut self, route: &Route, take: RowConsumer) -> Result<()> {
        match route {
            _ if self.has_given_up => Ok(()),
            Route::Input(number) => {
                self.changed[*number].for_each_chunk(&mut |chunk| chunk.iter().try_for_each(|row| take(row)))
            }
            Route::Union(routes) => routes.iter().try_for_each(|route| self.follow(route, take)),
            Route::Lookup(side) => {
                let mut changed = self.collect(side, &[])?;
                changed.for_each_chunk(&mut |chunk| self.joined(side, &chunk, &mut |row| take(&row[side.width..])))
            }
            Route::Pair(pair) => self.pair(pair, take),
        }
    }

    /// Collects a side's changed rows, which have `values` after those that they are joined by.
    fn collect(&mut self, side: &Side, values: &[Column]) -> Result<RowSet> {
        let columns = [&side.others.columns()[..side.width], values].concat();
        let mut changed = RowCollector::new(columns.clone());
        self.follow(&side.changed, &mut |row| changed.add(row.iter().cloned()))?;
        let changed = changed.finish()?;
        self.has_given_up |= changed.len() > self.most_rows;
        if self.has_given_up { RowCollector::new(columns).finish() } else { Ok(changed) }
    }

    fn read(&self, query: &Fragment, take: RowConsumer) -> Result<()> {
        self.executor.read(query, &mut |batch| {
            self.executor.report(batch.num_rows() as u64);
            batch::rows(&batch)?.iter().try_for_each(|row| take(row))
        })
    }

    /// Reads the other side's present rows that are joined to one of the `changed` rows.
    fn joined(&mut self, side: &Side, changed: &[Vec<Owned>], take: RowConsumer) -> Result<()> {
        let links = changed.iter().map(|row| &row[..side.width]).filter(|link| !link.iter().any(Owned::is_null));
        let links = links.dedup().map(<[Owned]>::to_vec).collect_vec();
        let columns = side.others.columns();
        self.has_given_up |= links.iter().any(|link| keys::has_unspellable_date(link, &columns));
        if self.has_given_up {
            return Ok(());
        }
        let others = Fragment::in_datastore(self.datastore, side.others.clone());
        let parts = self.executor.by_keys(&others, &side.others.columns_as_exprs()[..side.width], links)?;
        parts.iter().try_for_each(|part| self.read(part, take))
    }

    fn padding(&self, query: Option<&Plan>) -> Result<Option<Vec<Owned>>> {
        match query {
            Some(query) if query.fields.is_empty() => Ok(Some(vec![])),
            Some(query) => Ok(self.executor.collect(&Fragment::in_datastore(self.datastore, query.clone()))?.pop()),
            None => Ok(None),
        }
    }

    /// Joins each side's changed rows to the other's present rows, and to the other's changed rows. Any of those rows
    /// may also have been padded, before or now.
    fn pair(&mut self, pair: &Pair, take: RowConsumer) -> Result<()> {
        let width = pair.sides[0].width;
        let [of_right, of_left] = pair.sides.each_ref().map(|side| side.others.columns().split_off(width));
        let mut left = self.collect(&pair.sides[0], &of_left)?;
        let mut right = self.collect(&pair.sides[1], &of_right)?;
        if left.len() + right.len() == 0 {
            return Ok(());
        }
        let paddings = [self.padding(pair.paddings[0].as_ref())?, self.padding(pair.paddings[1].as_ref())?];
        let mut give = |side: usize, own: &[Owned], other: &[Owned]| {
            let values = if side == 0 { [own, other].concat() } else { [other, own].concat() };
            take(&pair.order.iter().map(|position| values[*position].clone()).collect_vec())
        };
        let links = &pair.sides[0].others.columns()[..width];
        let mut join = |side: usize, chunk: Vec<Vec<Owned>>, also: Option<&mut RowSet>| {
            let mut by_link = HashMap::<_, Vec<_>>::new();
            for row in &chunk {
                by_link.entry(link_of(row, links)?).or_default().push(&row[width..]);
                paddings[1 - side].iter().try_for_each(|padding| give(side, &row[width..], padding))?;
            }
            let mut meet = |other: &[Owned]| {
                let is_joined = !other[..width].iter().any(Owned::is_null);
                let matches = by_link.get(&link_of(other, links)?).filter(|_| is_joined).into_iter().flatten();
                let mut owns = matches.copied().chain(paddings[side].as_deref());
                owns.try_for_each(|own| give(side, own, &other[width..]))
            };
            self.joined(&pair.sides[side], &chunk, &mut meet)?;
            also.map_or(Ok(()), |also| also.for_each_chunk(&mut |rows| rows.iter().try_for_each(|row| meet(row))))
        };
        left.for_each_chunk(&mut |chunk| join(0, chunk, Some(&mut right)))?;
        right.for_each_chunk(&mut |chunk| join(1, chunk, None))
    }
}

/// Returns bytes that are equal just when the values that the rows are joined by are.
fn link_of(row: &[Owned], links: &[Column]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    rows::encode(row.iter().cloned(), links, &mut bytes).map(|()| bytes)
}
