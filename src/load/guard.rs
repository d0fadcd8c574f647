//! What a load must not do: repeat or omit a key, or gut a table because its source was half loaded.

use std::sync::Arc;

use itertools::Itertools;

use crate::delta::{missing_key, repeated_key};
use crate::error::{Error, Result};
use crate::plan::catalog::Table;
use crate::plan::{Comparison, Expr, Field, Plan, SetOperator};
use crate::project::Target;
use crate::store::Database;
use crate::value::{Type, text};

/// Fewer deletes than this are never suspect by default.
const FEW_DELETES: u64 = 1000;
/// The same for a table that downflow has never loaded, where the target's name may be a slip.
const FEW_FIRST_DELETES: u64 = 10;

/// Checks the rows of a table against its `key`.
pub fn check_key(database: &dyn Database, table: &Table) -> Result<()> {
    let scan = Plan::scan(Arc::new(table.clone()), Default::default());
    let key = table.key.iter().map(|position| scan.fields[*position].clone()).collect_vec();
    if key.is_empty() {
        return Ok(());
    }
    let count = Field::new("row_count", Type::BigInt);
    let groups = scan.aggregate(
        key.iter().map(|field| (field.renewed(), field.expr())).collect(),
        vec![(count.clone(), Expr::count_rows())],
    );
    let grouped = groups.fields[..key.len()].to_vec();
    let is_bad = Expr::or(
        grouped
            .iter()
            .map(|field| field.expr().missing())
            .chain([count.expr().compare(Comparison::Greater, Expr::bigint(1))]),
    );
    let search = groups.filter([is_bad]).select(&grouped).limit(1);
    match database.rows_of(&search)?.pop() {
        None => Ok(()),
        Some(values) if values.iter().any(|value| value.is_null()) => Err(missing_key(&search.columns(), &values)),
        Some(values) => Err(repeated_key(&search.columns(), &values)),
    }
}

/// What a load takes away. The counts are asked for only when they could matter.
pub struct Loss<'a> {
    pub rows: u64,
    pub leaves_nothing: &'a dyn Fn() -> Result<bool>,
    pub rows_before: &'a dyn Fn() -> Result<u64>,
}

pub fn check_loss(target: &Target, loss: Loss) -> Result<()> {
    if loss.rows == 0 {
        return Ok(());
    }
    let refusal = |what: String, setting: &str| {
        Error::run(format!("the run would {what}, so nothing was changed"))
            .hint(format!("check the source; if it is right, run once with --allow-deletes, or {setting}"))
    };
    if !target.allow_empty && (loss.leaves_nothing)()? {
        return Err(refusal(format!("remove all {} rows", loss.rows), "set `allow_empty: true` on the target"));
    }
    let is_too_much = match target.max_deletes {
        Some(limit) => limit.is_exceeded(loss.rows, loss.rows_before)?,
        None => !target.allow_empty && loss.rows > FEW_DELETES && loss.rows * 2 > (loss.rows_before)()?,
    };
    if is_too_much {
        let setting = if target.max_deletes.is_some() {
            "raise the target's `max_deletes`"
        } else {
            "set `max_deletes` or `allow_empty: true` on the target"
        };
        return Err(refusal(format!("remove {} of {} rows", loss.rows, (loss.rows_before)()?), setting));
    }
    Ok(())
}

/// Fails if the first `sync` of a table would delete most of what someone else has put there.
pub fn check_takeover(
    target: &Target,
    deleted: u64,
    rows_before: &dyn Fn() -> Result<u64>,
    was_ever_loaded: &dyn Fn() -> Result<bool>,
) -> Result<()> {
    let has_own_limit = target.allow_empty || target.max_deletes.is_some();
    if has_own_limit || deleted <= FEW_FIRST_DELETES || deleted * 2 <= rows_before()? || was_ever_loaded()? {
        return Ok(());
    }
    Err(Error::run(format!(
        "downflow has never loaded this table, and the run would remove {deleted} of its {} rows, so nothing was changed",
        rows_before()?
    ))
    .hint("check the target's name; if it is right, run once with --allow-deletes"))
}

/// Fails if a cascade has deleted or changed one of the `rows` that were loaded into the table.
pub fn check_cascades(database: &dyn Database, table: &Table, rows: &Table) -> Result<()> {
    let key = rows.key.iter().map(|position| &rows.columns[*position].name);
    let names = key.chain(&table.cascading).unique().filter(|name| rows.column_for(name).is_some()).collect_vec();
    let side = |table: &Table| {
        let scan = Plan::scan(Arc::new(table.clone()), Default::default());
        let fields =
            names.iter().filter_map(|name| table.column_for(name)).map(|position| scan.fields[position].clone());
        let fields = fields.collect_vec();
        scan.select(&fields)
    };
    let sides = vec![side(rows), side(table)];
    let fields = sides[0].fields.iter().map(Field::renewed).collect_vec();
    if fields.is_empty() {
        return Ok(());
    }
    let search = Plan::set(SetOperator::Except, false, sides, fields).limit(1);
    let Some(lost) = database.rows_of(&search)?.pop() else { return Ok(()) };
    let row = text::show_key(&search.columns(), &lost);
    Err(Error::run(format!(
        "a foreign key's cascade would delete or change the row with {row}, so nothing was changed"
    ))
    .hint("the result has this row, but not the one that it points to: filter both alike"))
}
