//! The hash delta within one database: signatures are kept in a plain table there, and only changed keys leave it.
//!
//! The signatures are written before the target's rows, and commit with them.

use std::fmt;

use itertools::Itertools;

use super::checksum::Checksums;
use super::detector::{ChangeDetector, DeltaContext, Memory, Saved};
use super::keys::{self, Changed, KeyCollector, Keys};
use super::request::DeltaRequest;
use crate::error::{Error, Result};
use crate::place::{Fragment, Statement, scratch_name};
use crate::plan::catalog::Table;
use crate::plan::{Aggregate, Comparison, Expr, Field, Plan, SetOperator, facts};
use crate::sql::merge::{InsertedRows, Merge, NEW};
use crate::sql::statement;
use crate::state::Position;
use crate::store::Database;
use crate::value::{Column, Type};

pub struct InPlace {
    checksums: Checksums,
    /// How many of the named keys have a row.
    present: u64,
}

/// The query and the tables from which one run's statements are made.
struct Signatures<'a> {
    database: &'a dyn Database,
    /// This query gives each key, and then its present signature.
    now: Fragment,
    saved: Table,
    differing: Table,
}

impl InPlace {
    pub fn new(checksums: Checksums) -> InPlace {
        InPlace { checksums, present: 0 }
    }

    fn signatures<'a>(&self, context: &DeltaContext<'a>) -> Result<Signatures<'a>> {
        let state = context.state()?;
        let now = self.checksums.signatures().ok_or_else(|| Error::internal("no signatures"))?;
        let width = context.key.len();
        let column = |(position, field): (usize, &Field)| {
            let name = if position < width { format!("key_{}", position + 1) } else { "signature".into() };
            state.database.dialect().declare(&Column::new(name, field.column.ty.unbounded()), 0)
        };
        let columns = now.plan.fields.iter().enumerate().map(column).collect_vec();
        let differing = Table::scratch(now.datastore()?, scratch_name("signatures"), columns.clone());
        let saved = Table {
            name: crate::state::signatures_name(state.target),
            columns,
            key: (0..width).collect(),
            ..Table::default()
        };
        Ok(Signatures { database: state.database, now, saved, differing })
    }
}

impl ChangeDetector for InPlace {
    fn memory(&self) -> Memory {
        Memory::Signatures
    }

    fn fingerprint(&self, _request: &DeltaRequest) -> Result<String> {
        Ok("signatures in a cache".into())
    }

    fn statements(&self, saved: Option<&Position>, context: &DeltaContext) -> Result<[Vec<Statement>; 2]> {
        let signatures = self.signatures(context)?;
        let here = |sql: String| Statement::new(&signatures.differing.datastore, sql, "");
        if saved.is_none() {
            return Ok([vec![], signatures.saving_all()?.into_iter().map(here).collect()]);
        }
        let executor = context.executor;
        let Signatures { database, now, differing, .. } = &signatures;
        let note = "the keys whose signature has changed";
        let mut statements = executor.statements_to_create(&signatures.differences(), *database, differing, note)?;
        statements.extend(signatures.saving_differences().into_iter().map(here));
        statements.extend(executor.statements_to_read(&now.with(|_| differing.scan()), "")?);
        Ok([vec![], statements])
    }

    fn changed(&mut self, saved: Option<Saved>, context: &DeltaContext) -> Result<Changed> {
        let signatures = self.signatures(context)?;
        let database = signatures.database;
        let execute = |statements: Vec<String>| statements.iter().try_for_each(|sql| database.execute(sql).map(drop));
        let is_intact = saved.map_or(Ok(false), |saved| saved.rows.is_intact(database))?;
        context.executor.prepare(context.placement)?;
        if !is_intact || !signatures.are_saved(context)? {
            return execute(signatures.saving_all()?).map(|()| Changed::EVERYTHING);
        }
        let count =
            context.executor.create(&signatures.differences(), database, &signatures.differing, &mut |_| Ok(()))?;
        if count > 0 {
            execute(signatures.saving_differences())?;
        }
        if count > keys::most_worth_reading(facts::estimated_rows(&signatures.now.plan).unwrap_or(u64::MAX)) {
            return Ok(Changed::EVERYTHING);
        }
        let mut named = KeyCollector::new(context.key.clone());
        database.read_plan(&signatures.differing.scan(), &mut |batch| {
            self.present += (batch.num_rows() - batch.column(context.key.len()).null_count()) as u64;
            named.add_rows(&batch)
        })?;
        named.finish(context.result())
    }

    fn accept_rows(&mut self, rows_read: u64) -> bool {
        rows_read >= self.present
    }

    fn save(&mut self, _read: Option<Keys>, _context: &DeltaContext) -> Result<Position> {
        Ok(Position::default())
    }
}

impl fmt::Display for InPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.checksums.fmt(f)
    }
}

impl Signatures<'_> {
    fn are_saved(&self, context: &DeltaContext) -> Result<bool> {
        let datastores = context.executor.datastores;
        let dialect = self.database.dialect();
        let any_row = statement::any_row(dialect, &statement::all_rows(dialect, &self.saved, None))?;
        Ok(datastores.has_table(&*datastores.get(self.now.datastore()?)?, &self.saved.name)?
            && self.database.number(&any_row)? > 0)
    }

    fn saving_all(&self) -> Result<Vec<String>> {
        let dialect = self.database.dialect();
        Ok(vec![
            statement::drop_if_exists(dialect, &self.saved.name),
            statement::create_cache(dialect, &self.saved),
            statement::insert(dialect, &self.saved, &self.saved.columns, &self.now.plan)?,
        ])
    }

    /// Returns the query for the keys whose two signatures differ, or that repeat, each with any present signature.
    fn differences(&self) -> Fragment {
        let side = |plan: Plan, is_now: i64| plan.extend([(Field::new("is_now", Type::BigInt), Expr::bigint(is_now))]);
        let sides = vec![side(self.now.plan.clone(), 1), side(self.saved.scan(), 0)];
        let fields = sides[0].fields.iter().map(Field::renewed).collect_vec();
        let key = &fields[..self.saved.key.len()];
        let signature = &fields[key.len()];
        let is_now = &fields[key.len() + 1];
        let highest = |side: i64| {
            let own = signature.expr().only_if(is_now.expr().compare(Comparison::Equal, Expr::bigint(side)));
            (signature.renewed(), Expr::aggregate(Aggregate::Max, vec![own], Type::BigInt))
        };
        let calls = vec![highest(1), highest(0), (Field::new("sides", Type::BigInt), Expr::count_rows())];
        let differs = Expr::or([
            calls[0].0.expr().compare(Comparison::Same, calls[1].0.expr()).negated(),
            calls[2].0.expr().compare(Comparison::NotEqual, Expr::bigint(2)),
        ]);
        let groups = key.iter().map(|field| (field.renewed(), field.expr())).collect();
        let grouped = Plan::set(SetOperator::Union, true, sides, fields.clone()).aggregate(groups, calls);
        let kept = grouped.fields[..=key.len()].to_vec();
        self.now.with(|_| grouped.filter([differs]).select(&kept))
    }

    fn saving_differences(&self) -> Vec<String> {
        let dialect = self.database.dialect();
        let (key, signature) = self.saved.columns.split_at(self.saved.key.len());
        let merge = Merge { dialect, target: &self.saved, rows: &self.differing, key };
        let is_present = merge.is_not_null(NEW, &signature[0]);
        let delete = merge.delete(&[merge.is_among(&self.differing, &[])]);
        let insert = merge.insert(&self.saved.columns, InsertedRows::New, &[is_present]);
        dialect.after_filling(&self.differing).into_iter().chain([delete, insert]).collect()
    }
}
