//! ORDER BY, LIMIT and OFFSET.

use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion_physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion_physical_plan::ExecutionPlanProperties;
use datafusion_physical_plan::sorts::sort::SortExec;
use datafusion_physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::Resources;
use super::resources::{Stage, column};
use super::rows::{Batches, Columns, Rows};
use crate::error::{Error, Result};
use crate::plan::{Direction, Expr};
use crate::store::engine::expr::orderable;

pub fn options(direction: Direction) -> SortOptions {
    SortOptions { descending: direction.descending, nulls_first: direction.nulls_first }
}

/// Sorts each part by the columns at these positions. With `merges`, the parts then become one.
pub fn sorted(stage: Stage, keys: &[(usize, Direction)], first: Option<usize>, merges: bool) -> Result<Stage> {
    let key = |(position, direction): &(usize, Direction)| {
        PhysicalSortExpr::new(column(&stage.schema(), *position), options(*direction))
    };
    let order = LexOrdering::new(keys.iter().map(key)).ok_or_else(|| Error::internal("a sort has no key"))?;
    let has_parts = stage.output_partitioning().partition_count() > 1;
    let parts = Arc::new(SortExec::new(order.clone(), stage).with_preserve_partitioning(true).with_fetch(first));
    Ok(if merges && has_parts { Arc::new(SortPreservingMergeExec::new(order, parts)) } else { parts })
}

pub fn open(
    resources: &Resources,
    mut rows: Rows,
    keys: &[(Expr, Direction)],
    limit: Option<u64>,
    offset: u64,
    wanted: &Columns,
) -> Result<Rows> {
    if !keys.is_empty() {
        let exprs: Vec<Expr> = keys.iter().map(|(key, _)| rows.layout.key(key, orderable)).try_collect()?;
        let (keyed, positions) = rows.extend(wanted, &exprs)?;
        let keys = positions.into_iter().zip(keys.iter().map(|(_, direction)| *direction)).collect_vec();
        // Keeping only the first rows is quick, but cannot spill.
        let first = limit.and_then(|limit| usize::try_from(limit.checked_add(offset)?).ok());
        let first = first.filter(|first| (1..=resources.batch_rows).contains(first));
        let layout = keyed.layout.clone();
        let stage = resources.input_of_sort(keyed)?;
        rows = resources.rows_of(sorted(stage, &keys, first, true)?, layout);
    }
    if limit.is_none() && offset == 0 {
        return Ok(rows);
    }
    let layout = rows.layout.clone();
    Ok(Rows { layout, parts: vec![limited(resources.merge(rows)?, offset, limit.unwrap_or(u64::MAX))] })
}

/// Asks for no further batch once it has its rows.
fn limited(batches: Batches, offset: u64, limit: u64) -> Batches {
    let next = |(mut batches, to_skip, to_give): (Batches, u64, u64)| async move {
        let Some(batch) = (if to_give > 0 { batches.try_next().await? } else { None }) else { return Ok(None) };
        let skipped = to_skip.min(batch.num_rows() as u64);
        let given = to_give.min(batch.num_rows() as u64 - skipped);
        Ok(Some((batch.slice(skipped as usize, given as usize), (batches, to_skip - skipped, to_give - given))))
    };
    futures::stream::try_unfold((batches, offset, limit), next).boxed()
}
