//! Before the transaction: what must exist, and whether the saved state can be relied on.

use super::TableLoad;
use crate::delta;
use crate::error::{Error, Result};
use crate::load::mode::changes;
use crate::load::runs::RUNS;
use crate::load::state::STATE;
use crate::project::Mode;
use crate::sql::dialect::Feature;

impl TableLoad<'_> {
    /// What must be done before the transaction: schemas, types, ledgers, logs, and all DDL where that commits.
    pub fn prepare(&mut self) -> Result<()> {
        let (plan, database) = (self.route.plan, self.route.database);
        let (layout, dialect) = (&plan.layout, database.dialect());
        if let Some(schema) =
            layout.table.name.schema.as_ref().filter(|_| layout.existing.is_none() && layout.state.is_none())
        {
            let exists = || Ok::<_, Error>(database.schemas()?.contains(schema));
            if !exists()?
                && let Err(error) = dialect.create_schema(schema).map_or(Ok(0), |sql| self.execute(&sql))
                && !exists()?
            {
                return Err(error);
            }
        }
        for (given, column) in plan.placement.root.plan.columns().iter().zip(plan.columns()) {
            if given.ty == column.ty && given.is(|native| native.enumeration.is_some()) {
                database.column_for(given, 0, true)?;
            }
        }
        let datastores = self.executor.datastores;
        let ensure = |ledger: &crate::store::ledger::Ledger| match datastores
            .has_table(&plan.opened, &ledger.beside(&layout.table.name))?
        {
            true => Ok(()),
            false => ledger.of(database, &layout.table.name).create(),
        };
        [self.keeps_state().then_some(&STATE), plan.method.keeps_digests().then_some(&delta::DIGESTS)]
            .into_iter()
            .flatten()
            .try_for_each(ensure)?;
        // A user who may only fill an existing table goes without a history of runs.
        self.keeps_runs = ensure(&RUNS).is_ok();
        if self.mode() == Mode::Changes {
            self.old_current = changes::usable(plan, database)?;
        }
        self.doubt = match (&layout.existing, &layout.state) {
            (None, _) | (_, None) => Some("there is no saved state"),
            _ if self.options.full => Some("--full was given"),
            (Some(table), Some(state)) => (layout.changes_columns() || state.fingerprint != self.fingerprint(table))
                .then_some("the flow, its sources or the table have changed"),
        };
        self.tracker.read_log(&plan.placement, &self.saved_position(), self.doubt.is_none())?;
        if dialect.has(Feature::TransactionalDdl) { Ok(()) } else { self.alter() }
    }

    pub(super) fn alter(&mut self) -> Result<()> {
        let (layout, database) = (&self.route.plan.layout, self.route.database);
        for column in &layout.widened {
            database.retype(&layout.table, column)?;
            self.notes.push(format!("widened column {} to {}", column.name, column.ty));
        }
        self.notes.extend(
            layout
                .added
                .iter()
                .filter(|_| layout.existing.is_some())
                .map(|column| format!("added column {}", column.name)),
        );
        layout
            .statements(database.dialect(), self.route.has_late_key())
            .iter()
            .try_for_each(|sql| self.execute(sql).map(drop))?;
        if self.mode() == Mode::Changes {
            changes::alter(database, &self.route.current, self.old_current.as_ref())
        } else {
            Ok(())
        }
    }
}
