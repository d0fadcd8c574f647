//! Makes a view, and moves downflow's own views out of the way of other DDL.

use crate::error::Result;
use crate::plan::catalog::TableName;
use crate::sql::dialect::Feature;
use crate::sql::statement;
use crate::store::Database;

/// Drops those views above `below` that are among `own`, does `work`, and makes them again as they were.
/// A view whose old query no longer fits stays away, until its own flow makes it anew.
pub fn without_views(
    database: &dyn Database,
    below: &TableName,
    own: &[TableName],
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let Some(reshaping) = database.reshaping().filter(|_| !own.is_empty()) else { return work() };
    let mut dropped = Vec::new();
    for view in reshaping.blocking_views(below, None)?.into_iter().filter(|view| own.contains(&view.table)) {
        let attachments = reshaping.view_attachments(&view.table)?;
        database.execute(&view.drop)?;
        dropped.push((view, attachments));
    }
    work()?;
    for (view, attachments) in dropped.iter().rev() {
        match database.attempt(&view.create)? {
            Ok(_) => attachments.iter().try_for_each(|sql| database.execute(sql).map(drop))?,
            Err(_) => tracing::warn!("the view {} no longer fits {below}, and is gone until its flow runs", view.name),
        }
    }
    Ok(())
}

/// The statements that give a view its new definition.
pub struct ViewCreation {
    pub name: TableName,
    pub create: String,
    /// Set if a view of this name is there.
    pub replaces: bool,
    /// The statement that replaces it in one go, if the database has one.
    pub replace: Option<String>,
    pub views_above: Vec<TableName>,
}

impl ViewCreation {
    /// Returns the statements that are tried first.
    pub fn statements(&self, database: &dyn Database) -> Vec<String> {
        match &self.replace {
            _ if !self.replaces => vec![self.create.clone()],
            Some(replace) => vec![replace.clone()],
            None => vec![statement::drop_view(database.dialect(), &self.name), self.create.clone()],
        }
    }

    pub fn run(&self, database: &dyn Database) -> Result<()> {
        let execute = |statements: &[String]| statements.iter().try_for_each(|sql| database.execute(sql).map(drop));
        let can_undo = database.dialect().has(Feature::TransactionalDdl);
        let Some(replace) = self.replace.as_ref().filter(|_| self.replaces && can_undo) else {
            return execute(&self.statements(database));
        };
        // PostgreSQL replaces a view only by one with the same columns.
        if database.attempt(replace)?.is_ok() {
            return Ok(());
        }
        let attachments =
            database.reshaping().map_or(Ok(vec![]), |reshaping| reshaping.view_attachments(&self.name))?;
        let anew = [statement::drop_view(database.dialect(), &self.name), self.create.clone()];
        without_views(database, &self.name, &self.views_above, || execute(&anew).and_then(|()| execute(&attachments)))
    }
}
