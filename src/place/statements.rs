//! The statements that an [`Executor`] would send, for `explain`. Each function here mirrors one that does the work.

use std::sync::Arc;

use serde::Serialize;

use super::execute::calls;
use super::relay::{Filling, Relay};
use super::{Executor, Fragment, Host, Move, MoveKind, Placement};
use crate::error::Result;
use crate::plan::catalog::{Table, TableKind};
use crate::sql::statement;
use crate::store::transfer::SourceRows;
use crate::store::{Database, Destination};
use crate::value::{Column, Value};

#[derive(Serialize)]
pub struct Statement {
    pub datastore: String,
    pub sql: String,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub note: String,
}

impl Statement {
    pub fn new(datastore: &str, sql: impl Into<String>, note: &str) -> Statement {
        Statement { datastore: datastore.into(), sql: sql.into(), note: note.into() }
    }
}

impl Executor<'_> {
    /// Returns the query for the rows of some keys, in which one key of NULLs stands for those of a real run.
    pub fn by_any_key(&self, rows: &Fragment, key: &[usize]) -> Result<Fragment> {
        let is_in_database = rows.host != Host::Engine && self.reader(rows)?.database().is_some();
        let columns = key.iter().map(|position| rows.plan.fields[*position].expr()).collect::<Vec<_>>();
        if is_in_database {
            self.having_keys(rows, &columns, vec![vec![Value::Null; key.len()]])
        } else {
            Ok(rows.clone())
        }
    }

    /// Returns the statements that read a fragment. Files and the engine get none.
    pub fn statements_to_read(&self, from: &Fragment, note: &str) -> Result<Vec<Statement>> {
        let Some(name) = from.host.datastore() else { return Ok(vec![]) };
        let text = self.datastores.get(name)?.store.request(name, &from.plan)?;
        Ok(text.into_iter().map(|text| Statement::new(name, text, note)).collect())
    }

    /// Between two databases of one kind, a source may be spared the columns that follow the destination's.
    fn statements_to_transfer(
        &self,
        from: &Fragment,
        target: &dyn Database,
        columns: &[Column],
        note: &str,
    ) -> Result<Vec<Statement>> {
        let exists = |table: &&Arc<Table>| table.kind != TableKind::Planned && !table.is_temporary();
        if from.plan.fields.len() > columns.len() && from.plan.tables().iter().all(exists) {
            let rows = SourceRows { reader: &*self.reader(from)?, plan: &from.plan, progress: &|_| () };
            if target.raw_copy().is_some()
                && let Some(raw) = rows.raw(columns)?
            {
                return Ok(vec![Statement::new(from.datastore()?, raw.query(), note)]);
            }
        }
        self.statements_to_read(from, note)
    }

    /// Mirrors `insert`. The `note` is shown only for rows that come from another place.
    pub fn statements_to_insert(
        &self,
        from: &Fragment,
        database: &dyn Database,
        to: Destination,
        note: &str,
    ) -> Result<Vec<Statement>> {
        if !self.is_in(from, database)? {
            return self.statements_to_transfer(from, database, to.columns, note);
        }
        let insert = statement::load(database.dialect(), to.table, to.columns, &from.plan)?;
        Ok(vec![Statement::new(&to.table.datastore, insert, "")])
    }

    pub fn statements_to_create(
        &self,
        from: &Fragment,
        database: &dyn Database,
        table: &Table,
        note: &str,
    ) -> Result<Vec<Statement>> {
        if self.is_in(from, database)? {
            let statements = statement::create_from(database.dialect(), table, &from.plan)?;
            return Ok(statements.into_iter().map(|sql| Statement::new(&table.datastore, sql, note)).collect());
        }
        let create = statement::create(database.dialect(), table, false);
        let create = Statement::new(&table.datastore, create, "downflow fills this in bulk");
        Ok([create].into_iter().chain(self.statements_to_transfer(from, database, &table.columns, note)?).collect())
    }

    pub fn statements_to_prepare(&self, placement: &Placement) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        if let Some(Relay { engine, filling: Some(Filling { table, insert, .. }), .. }) = placement.relay.as_deref() {
            let opened = self.datastores.get(&table.datastore)?;
            let dialect = opened.database()?.dialect();
            let create = statement::create(dialect, table, false);
            statements.push(Statement::new(&opened.name, create, "dropped after the load"));
            statements.push(Statement::new(engine, insert, ""));
            statements.extend(dialect.after_filling(table).map(|sql| Statement::new(&opened.name, sql, "")));
        }
        for step in &placement.moves {
            statements.extend(self.statements_to_carry_out(step)?);
        }
        Ok(statements)
    }

    fn statements_to_carry_out(&self, Move { from, into, how }: &Move) -> Result<Vec<Statement>> {
        if into.kind != TableKind::Held {
            let opened = self.datastores.get(&into.datastore)?;
            let database = opened.database()?;
            let mut statements =
                self.statements_to_create(from, database, into, &format!("staged in {}", opened.name))?;
            statements.extend(database.dialect().after_filling(into).map(|sql| Statement::new(&opened.name, sql, "")));
            return Ok(statements);
        }
        match how {
            MoveKind::Copy => self.statements_to_read(from, "read by downflow's engine"),
            MoveKind::Matching { most, .. } => {
                let note = format!("filtered by the keys of the join's other side, if there are at most {most}");
                self.statements_to_read(from, &note)
            }
            MoveKind::Calling { datastore, results } => {
                let plan = calls(from, &[vec![Value::Null; from.plan.fields.len()]], results);
                self.statements_to_read(&Fragment::in_datastore(datastore, plan), "once for each batch of arguments")
            }
        }
    }
}
