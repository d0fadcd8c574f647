//! What every run sees to, whether or not a row has changed: the schema, the unknown member, indexes and grants.

use itertools::Itertools;

use super::action::SqlAction;
use super::checks;
use super::table::LoadedTable;
use crate::error::Result;
use crate::sql::merge::{self, Merge, OLD};
use crate::sql::{Sql, statement};
use crate::value::{Column, Owned};

pub struct Upkeep<'a>(pub &'a LoadedTable<'a>);

impl Upkeep<'_> {
    /// Creates a missing schema, and lets the roles of `grants` into it.
    pub fn schema(&self) -> Result<Vec<SqlAction>> {
        let LoadedTable { plan, database, .. } = *self.0;
        let may_be_missing = plan.layout.existing.is_none() && plan.layout.state.is_none();
        let mut actions = Vec::new();
        if let Some(name) = plan.layout.table.name.schema.clone().filter(|_| may_be_missing)
            && !database.schemas()?.contains(&name)
        {
            actions.extend(self.0.dialect().create_schema(&name).map(|sql| SqlAction::CreateSchema { name, sql }));
        }
        let grants = plan.attachments.schema_grants.iter();
        actions.extend(grants.map(|grant| SqlAction::GrantSchema { role: grant.role.clone(), sql: grant.sql.clone() }));
        Ok(actions)
    }

    pub fn grants(&self) -> Vec<SqlAction> {
        self.0.plan.attachments.grants.iter().map(|grant| SqlAction::execute(grant.sql.clone())).collect()
    }

    /// Looks for rows that a new unique index would refuse, since that may be created only after the commit.
    pub fn unique_checks(&self) -> Vec<SqlAction> {
        let unique = self.0.plan.attachments.indexes.iter().filter(|index| index.is_unique);
        unique.map(|index| SqlAction::Check(checks::repeated_values(self.0.table(), &index.columns))).collect()
    }

    pub fn indexes(&self) -> Vec<SqlAction> {
        self.0.plan.attachments.indexes.iter().map(|index| SqlAction::execute(index.sql.clone())).collect()
    }

    /// Inserts the unknown member if it is missing, and otherwise corrects its values.
    pub fn unknown_member(&self) -> Result<Option<SqlAction>> {
        let LoadedTable { plan, .. } = *self.0;
        let (Some(member), Some(is_member)) = (&plan.managed.member, &plan.managed.is_member) else { return Ok(None) };
        let dialect = self.0.dialect();
        let table = self.0.table();
        let assignment = |(position, value): &(usize, Owned)| {
            let column = &plan.layout.columns[*position];
            Ok((column, dialect.storing(dialect.literal(value, &column.ty.unbounded())?, column)))
        };
        let values: Vec<(&Column, Sql)> = member.values.iter().map(assignment).collect::<Result<_>>()?;
        let merge = Merge { dialect, target: table, rows: table, key: &[] };
        let is_same =
            |(column, value): &(&Column, Sql)| dialect.same_value(merge.column(OLD, column), value.clone(), column);
        let is_right: Vec<Sql> = values.iter().map(is_same).try_collect()?;
        Ok(Some(SqlAction::KeepRow {
            count: statement::count(&statement::rows_where(dialect, table, is_member)),
            insert: statement::insert_row(dialect, table, &values),
            update: merge.update_old(&values, &[is_member.clone(), merge::not(&Sql::all(&is_right))]),
        }))
    }
}
