//! The capability of `--engine`: a cluster reads and fills other databases, each through one of its catalogs.

use crate::error::Result;
use crate::plan::catalog::Table;
use crate::plan::{Field, Plan};
use crate::sql::{Dialect, Rendered};
use crate::value::{Column, Type};

pub trait Cluster {
    /// Two datastores with the same address are on one cluster.
    fn address(&self) -> String;

    /// Returns the catalog that the datastore's own URL names.
    fn own_catalog(&self) -> Option<&str>;

    /// Returns the session properties that its tables must be read under.
    fn properties(&self) -> Result<&[String]>;

    /// Returns `None` if the cluster has no connector for databases of this dialect.
    fn catalog<'a>(&self, name: &'a str, dialect: &'a dyn Dialect) -> Option<Box<dyn RelayedDatabase + 'a>>;

    /// Returns the type in which a value travels between the cluster and a database.
    fn wire_type(&self, ty: &Type) -> Type;

    /// Returns the first column of a query whose answer does not change.
    fn recall(&self, sql: &str) -> Result<Vec<String>>;

    /// Runs an INSERT into a table of `catalog` that nothing else uses, and returns the number of rows.
    fn fill(&self, insert: &str, catalog: &str, properties: &[String]) -> Result<u64>;
}

/// Tests whether the cluster only passes a column on, in which case the column may stay text.
pub type IsCarried<'a> = &'a dyn Fn(&Field) -> bool;

/// A database as the cluster reaches it.
pub trait RelayedDatabase {
    fn name(&self) -> &str;

    /// Whether the plan keeps its meaning when the cluster's connection runs it.
    fn can_run(&self, plan: &Plan) -> bool;

    /// Returns the checks of the cluster's connection. `plan` is what the database will run, if it is a source.
    fn questions(&self, plan: Option<&Plan>) -> Vec<Question>;

    /// Returns the cluster's SQL for the rows that the database computes of `plan`.
    fn reading(&self, plan: &Plan, is_carried: IsCarried) -> Rendered<String>;

    /// Returns the type that a value has once it has arrived for the column `to`.
    fn arriving_type(&self, ty: &Type, to: Option<&Column>) -> Type;

    /// Returns the cluster's INSERT of the plan's rows into `table`.
    fn filling(&self, table: &Table, plan: &Plan, arriving: &[Column], is_carried: IsCarried) -> Rendered<String>;

    /// Returns the database's SQL that reads those rows back with their own types.
    fn arrived(&self, table: &Table, arriving: &[Column]) -> Rendered<String>;
}

/// A query that must give the same answer through the cluster as it gives to downflow directly.
pub struct Question {
    pub direct: &'static str,
    pub relayed: String,
    /// If the answers differ, this stands between the catalog's name and the datastore's.
    pub fault: &'static str,
    pub hint: &'static str,
}
