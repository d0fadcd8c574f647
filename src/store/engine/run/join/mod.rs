//! Joins of every kind, by a hash table. A join without keys is one in which all rows have the same key.

mod probe;
mod spilled;
mod table;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::Execution;
use super::key_filter::KeyFilter;
use super::rows::{Batches, Columns, Rows, Selection, batches, with_columns_of};
use crate::error::{Error, Result};
use crate::plan::Expr;
use crate::store::engine::Input;
use crate::store::engine::expr::{Layout, Predicate, equatable};
use crate::store::engine::input::or_failure;
use crate::store::engine::operator::{Join, JoinKey, JoinOutput, Operator, Singles};
use crate::value::Type;
use probe::Matcher;
use table::{Table, marks};

/// Some columns of each side, which are taken for each pair.
struct PairColumns {
    probe: Selection,
    build: Selection,
    layout: Layout,
}

impl PairColumns {
    fn new(probe: &Layout, build: &Layout, of_probe: &Columns, of_build: &Columns) -> PairColumns {
        let probe = Selection::new(probe, of_probe);
        let build = Selection::new(build, of_build);
        PairColumns { layout: Layout::new(probe.layout.columns().chain(build.layout.columns())), probe, build }
    }
}

/// What is the same for all of a join's batches.
struct Matching {
    probe_keys: Vec<usize>,
    tested: PairColumns,
    predicate: Predicate,
    given: PairColumns,
    output: JoinOutput,
    batch_rows: usize,
}

/// Returns a form of the key whose bytes are equal on both sides, whatever their scales.
fn comparable(key: &Expr) -> Result<Expr> {
    equatable(if key.ty.is_decimal() { key.clone().cast(Type::DECIMAL) } else { key.clone() })
}

pub fn open(execution: &Execution, join: &Join, wanted: &Columns, key_filters: &[KeyFilter]) -> Result<Rows> {
    let resources = &execution.resources;
    let output = join.output;
    let tested = with_columns_of(&Columns::new(), &join.conditions);
    // A side's rows may be dropped early only if that would not turn the other side's into unmatched ones.
    let open_side =
        |operator: &Operator, keys: Vec<Expr>, own: Singles, other: Singles, mut filters: Vec<KeyFilter>| {
            let given = if output.pairs || own != Singles::None { wanted & &operator.columns } else { Columns::new() };
            if other == Singles::None {
                filters.extend(key_filters.iter().filter(|filter| given.contains(&filter.column)).cloned());
            }
            let kept = &given | &(&tested & &operator.columns);
            let (rows, positions) =
                execution.open(operator, &with_columns_of(&kept, &keys), &filters)?.extend(&kept, &keys)?;
            Ok::<_, Error>((rows, positions, given))
        };
    let build_keys = join.keys.iter().map(|key| comparable(&key.build)).try_collect()?;
    let probe_keys = join.keys.iter().map(|key| comparable(&key.probe)).try_collect()?;
    let matches_nulls = join.keys.iter().map(|key| key.matches_nulls).collect_vec();

    let (build, build_keys, of_build) = open_side(&join.build, build_keys, output.build, output.probe, vec![])?;
    let build_layout = build.layout.clone();
    let mut spool = resources.hold(build)?;
    let keys = table::Keys { positions: build_keys, matches_nulls };
    let overhead = spool.rows() * table::BYTES_A_ROW;
    let fits = spool.bytes() + overhead <= table::MOST_BYTES && spool.stays_in_memory_with(overhead);
    let built = if fits { Ok(Arc::new(Table::of_spool(spool, &keys)?)) } else { Err(spool) };

    let filters = built.as_ref().map_or(vec![], |table| own_key_filters(join, table));
    let (probe, probe_keys, of_probe) = open_side(&join.probe, probe_keys, output.probe, output.build, filters)?;
    let tested = PairColumns::new(&probe.layout, &build_layout, &tested, &tested);
    let matching = Arc::new(Matching {
        probe_keys,
        predicate: Predicate::new(&join.conditions, &tested.layout)?,
        tested,
        given: PairColumns::new(&probe.layout, &build_layout, &of_probe, &of_build),
        output,
        batch_rows: resources.batch_rows,
    });
    let layout = matching.given.layout.clone();
    let parts = match built {
        Ok(table) => in_memory(matching, table, probe.parts),
        Err(spool) => spilled::join(resources, matching, spool, keys, probe)?,
    };
    Ok(Rows { layout, parts })
}

fn own_key_filters(join: &Join, table: &Table) -> Vec<KeyFilter> {
    let filter = |(key, values): (&JoinKey, &ArrayRef)| {
        let is_strict = !key.matches_nulls || values.null_count() == 0;
        let values = values.as_primitive_opt::<Int64Type>().filter(|_| is_strict)?;
        Some(KeyFilter::new(key.probe.column()?, values))
    };
    let may_drop_rows = join.output.probe != Singles::Unmatched;
    join.keys.iter().zip(&table.keys).filter(|_| may_drop_rows).filter_map(filter).collect()
}

fn in_memory(matching: Arc<Matching>, table: Arc<Table>, parts: Vec<Batches>) -> Vec<Batches> {
    let unfinished = Arc::new(AtomicUsize::new(parts.len()));
    let matcher = Matcher { matching, table };
    let joined = |part: Batches| {
        let of_batch = {
            let matcher = matcher.clone();
            move |batch: RecordBatch| batches(or_failure(matcher.probe(marks(batch.num_rows()), batch, true)))
        };
        let matcher = matcher.clone();
        let unfinished = unfinished.clone();
        // Only the part that finishes last knows which of the table's rows have found a partner.
        let singles = async move {
            let is_last = unfinished.fetch_sub(1, Ordering::AcqRel) == 1;
            batches(is_last.then(|| matcher.build_singles()).into_iter().flatten())
        };
        part.map_ok(of_batch).try_flatten().chain(stream::once(singles).flatten()).boxed()
    };
    parts.into_iter().map(joined).collect()
}
