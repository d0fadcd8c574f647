//! A database as a source.

use std::rc::Rc;

use super::Database;
use super::dialect_override::DialectOverride;
use crate::error::Result;
use crate::plan::Plan;
use crate::plan::catalog::{Table, TableName};
use crate::sql::{self, Rendered};
use crate::store::changes::ChangeLog;
use crate::store::{Identity, PlanReader, Source};
use crate::value::batch::Consumer;

pub struct DatabaseSource {
    connection: Rc<dyn Database>,
    /// Plans are made for this database. It is the connection itself, except under `explain --dialect`.
    planned_for: Rc<dyn Database>,
}

impl DatabaseSource {
    pub fn new(connection: Rc<dyn Database>, dialect: Option<DialectOverride>) -> Self {
        let planned_for = dialect.map_or(connection.clone(), |dialect| dialect.applied_to(connection.clone()));
        DatabaseSource { connection, planned_for }
    }
}

impl PlanReader for DatabaseSource {
    fn read(&self, plan: &Plan, consumer: Consumer) -> Result<()> {
        self.connection.read_plan(plan, consumer)
    }

    fn database(&self) -> Option<&dyn Database> {
        Some(&*self.planned_for)
    }
}

impl Source for DatabaseSource {
    fn identity(&self) -> Identity {
        self.connection.identity().clone()
    }

    fn description(&self) -> &'static str {
        "a database"
    }

    fn describe(&self, name: &TableName) -> Result<Option<Table>> {
        self.planned_for.describe(name)
    }

    fn request(&self, _datastore: &str, plan: &Plan) -> Rendered<Option<String>> {
        sql::query(self.planned_for.dialect(), plan).map(Some)
    }

    fn connection(&self) -> Option<&dyn Database> {
        Some(&*self.connection)
    }

    fn change_log(&self) -> Option<&dyn ChangeLog> {
        self.planned_for.change_log()
    }
}
