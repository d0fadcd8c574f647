//! The hash delta within one database: signatures are kept in a plain table there, and only changed keys leave it.

use itertools::Itertools;

use super::Changed;
use super::keys::Collector;
use crate::error::Result;
use crate::place::{Executor, Fragment, scratch_name};
use crate::plan::catalog::{Table, TableName};
use crate::plan::{Aggregate, Comparison, Expr, Field, Plan, SetOperator, facts};
use crate::sql::statement::{self, Merge};
use crate::store::Database;
use crate::value::{Column, Type};

pub fn signatures_name(target: &TableName) -> TableName {
    let name = format!("_downflow_signatures_{:016x}", xxhash_rust::xxh3::xxh3_64(target.name.as_bytes()));
    TableName { name, ..target.clone() }
}

/// One target's saved signatures. They are written before its rows, and commit with them.
pub struct Signatures<'a> {
    database: &'a dyn Database,
    executor: &'a Executor<'a>,
    /// Gives each key, and then its signature.
    now: Fragment,
    table: Table,
}

fn scan(table: &Table) -> Plan {
    Plan::scan(table.clone().into(), Default::default())
}

impl<'a> Signatures<'a> {
    pub fn new(now: Fragment, (database, target): (&'a dyn Database, &TableName), executor: &'a Executor<'a>) -> Self {
        let width = now.plan.fields.len() - 1;
        let column = |(position, field): (usize, &Field)| {
            let name = if position < width { format!("key_{}", position + 1) } else { "signature".into() };
            database.dialect().declare(&Column::new(name, field.column.ty.unbounded()), 0)
        };
        let columns = now.plan.fields.iter().enumerate().map(column).collect();
        let table = Table { name: signatures_name(target), columns, key: (0..width).collect(), ..Table::default() };
        Signatures { database, executor, now, table }
    }

    /// Also saves the present signatures, and sets `present` to the number of changed keys that have a row.
    pub fn changed(&self, key: &[Column], is_trusted: bool, present: &mut u64) -> Result<Changed> {
        let (dialect, table) = (self.database.dialect(), &self.table);
        let name = dialect.table(table);
        let exists =
            self.executor.datastores.has_table(&*self.executor.datastores.get(&self.now.datastore)?, &table.name)?;
        if !(is_trusted && exists && self.database.number(&format!("SELECT 1 FROM {name} LIMIT 1"))? > 0) {
            self.database.execute(&format!("DROP TABLE IF EXISTS {name}"))?;
            self.database.execute(&statement::create(dialect, table, false))?;
            self.database.execute(&statement::insert(dialect, table, &table.columns, &self.now.plan)?)?;
            return Ok(Changed::Everything);
        }
        let differing = Table::scratch(&self.now.datastore, scratch_name("signatures"), table.columns.clone());
        let count =
            self.executor.create(&self.now.with(|_| self.differing()), self.database, &differing, &mut |_| Ok(()))?;
        if count > 0 {
            self.save(&differing)?;
        }
        let total = facts::estimated_rows(&self.now.plan).unwrap_or(u64::MAX);
        if !super::keys::is_worth_reading(count, total, &self.now.plan) {
            return Ok(Changed::Everything);
        }
        let mut named = Collector::new(key.to_vec());
        self.database.read_plan(&scan(&differing), &mut |batch| {
            *present += (batch.num_rows() - batch.column(key.len()).null_count()) as u64;
            named.add_rows(&batch)
        })?;
        Ok(named.finish()?.0.map_or(Changed::Everything, Changed::Keys))
    }

    /// The keys that are not on both sides just once and alike, each with its present signature, if it has one.
    fn differing(&self) -> Plan {
        let side = |plan: Plan, is_now: i64| plan.extend([(Field::new("is_now", Type::BigInt), Expr::bigint(is_now))]);
        let sides = vec![side(self.now.plan.clone(), 1), side(scan(&self.table), 0)];
        let fields = sides[0].fields.iter().map(Field::renewed).collect_vec();
        let (key, signature, is_now) =
            (&fields[..fields.len() - 2], &fields[fields.len() - 2], &fields[fields.len() - 1]);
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
        grouped.filter([differs]).select(&kept)
    }

    fn save(&self, differing: &Table) -> Result<()> {
        let (dialect, table) = (self.database.dialect(), &self.table);
        let (key, signature) = table.columns.split_at(table.key.len());
        let merge = Merge { dialect, target: table, rows: differing, key };
        let is_present = merge.column(statement::NEW, &signature[0]).test("IS NOT NULL");
        let statements = [
            dialect.after_filling(differing),
            Some(merge.delete(&merge.is_among(differing, &[]))),
            Some(merge.insert(&table.columns, statement::Rows::New, &[is_present])),
        ];
        statements.iter().flatten().try_for_each(|sql| self.database.execute(sql).map(drop))
    }
}
