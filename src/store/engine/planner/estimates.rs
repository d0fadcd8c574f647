//! Estimates rows and distinct values, from the inputs' statistics and from small samples of them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use arrow::row::{RowConverter, SortField};
use itertools::Itertools;

use crate::plan::{ColumnId, Expr, Field};
use crate::store::engine::expr::Predicate;
use crate::store::engine::operator::{Operator, Scan};
use crate::store::engine::{Input, forms};
use crate::value::Value;

const SAMPLED_ROWS: usize = 2048;
/// One part in so many is sampled, and up to `MOST_SAMPLES`.
const PARTS_A_SAMPLE: usize = 8;
const MOST_SAMPLES: usize = 3;
/// A sample is taken to have all of a column's values if they come this often in it.
const REPEATS_OF_FEW_VALUES: usize = 16;
/// The share of rows that a condition is taken to keep where nothing is known of it.
pub const USUAL_SHARE: f64 = 0.25;

/// How many values a key could have, and how many rows its table has, before any filter.
#[derive(Clone, Copy)]
pub struct Domain {
    pub values: f64,
    pub rows: f64,
}

pub struct Estimates {
    /// Only joins use the estimates, so a plan without any is spared the samples.
    takes_samples: bool,
    /// The stored column whose values each column has.
    sources: HashMap<ColumnId, (Arc<dyn Input>, usize)>,
    domains: HashMap<ColumnId, Domain>,
}

/// A sample that cannot be read is left out. The run itself will report the reason.
fn sample(input: &dyn Input, part: usize, columns: &[usize]) -> Option<RecordBatch> {
    input.read(part, columns, SAMPLED_ROWS).ok()?.next()?.ok()
}

impl Estimates {
    pub fn new(takes_samples: bool) -> Estimates {
        Estimates { takes_samples, sources: HashMap::new(), domains: HashMap::new() }
    }

    pub fn note_scan(&mut self, scan: &Scan) {
        self.sources.extend(scan.columns.iter().map(|(field, position)| (field.id, (scan.input.clone(), *position))));
    }

    pub fn note_copies(&mut self, items: &[(Field, Expr)]) {
        for (field, expr) in items {
            let source = expr.column().and_then(|id| self.sources.get(&id)).cloned();
            self.sources.extend(source.map(|source| (field.id, source)));
        }
    }

    pub fn rows_of(&self, scan: &Scan) -> f64 {
        let parts = scan.parts_to_read();
        let rows: usize = parts.iter().map(|part| scan.input.rows_in(*part)).sum();
        rows as f64 * self.takes_samples.then(|| sampled_share(scan, &parts)).flatten().unwrap_or(USUAL_SHARE)
    }

    /// Returns the domain of some expressions over the operator's rows, taken together.
    pub fn domain<'a>(&mut self, keys: impl IntoIterator<Item = &'a Expr>, of: &Operator) -> Domain {
        let columns = keys.into_iter().flat_map(Expr::columns).unique();
        let unknown = Domain { values: of.rows, rows: of.rows };
        let domains = columns.map(|id| self.domain_of(id).unwrap_or(unknown)).collect_vec();
        let rows = domains.iter().map(|domain| domain.rows).fold(1.0, f64::max);
        Domain { values: domains.iter().map(|domain| domain.values).product::<f64>().min(rows).max(1.0), rows }
    }

    fn domain_of(&mut self, id: ColumnId) -> Option<Domain> {
        let (input, column) = self.sources.get(&id).filter(|_| self.takes_samples)?;
        let estimate = || {
            let rows = input.rows() as f64;
            let values = width_of_range(&**input, *column).or_else(|| few_values(&**input, *column));
            Domain { values: values.map_or(rows, |values| values.min(rows)), rows }
        };
        Some(*self.domains.entry(id).or_insert_with(estimate))
    }
}

fn sampled_share(scan: &Scan, parts: &[usize]) -> Option<f64> {
    let (layout, columns) = scan.columns_for(&scan.conditions.iter().flat_map(Expr::columns).collect());
    let predicate = Predicate::new(&scan.conditions, &layout).ok()?;
    let samples = parts.len().div_ceil(PARTS_A_SAMPLE).min(MOST_SAMPLES);
    let mut seen = 0;
    let mut kept = 0;
    for number in 0..samples {
        let batch = sample(&*scan.input, parts[parts.len() * (2 * number + 1) / (2 * samples)], &columns)?;
        let batch = forms::convert_batch(&batch, &layout.schema).ok()?;
        kept += predicate.narrow(batch.columns(), BooleanBuffer::new_set(batch.num_rows())).ok()?.count_set_bits();
        seen += batch.num_rows();
    }
    Some((kept as f64).max(0.5) / seen.max(1) as f64)
}

/// Counts the integers from a column's lowest value to its highest.
fn width_of_range(input: &dyn Input, column: usize) -> Option<f64> {
    let of_part = |part| match input.range(part, column)? {
        [Value::Int(lowest), Value::Int(highest)] => Some([*lowest, *highest]),
        _ => None,
    };
    let ends: Vec<[i64; 2]> = (0..input.parts()).map(of_part).collect::<Option<_>>()?;
    let (lowest, highest) = ends.into_iter().flatten().minmax().into_option()?;
    Some(highest.abs_diff(lowest) as f64 + 1.0)
}

/// Counts a column's values, if a sample shows that they are few.
fn few_values(input: &dyn Input, column: usize) -> Option<f64> {
    let batch = sample(input, input.parts().checked_sub(1)? / 2, &[column])?;
    let converter = RowConverter::new(vec![SortField::new(batch.column(0).data_type().clone())]).ok()?;
    let values = converter.convert_columns(batch.columns()).ok()?.iter().unique().count();
    (values * REPEATS_OF_FEW_VALUES <= batch.num_rows() || batch.num_rows() == input.rows()).then_some(values as f64)
}
