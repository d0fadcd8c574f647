//! The statements that a target's next run would send, and why anything is left to downflow.

use serde::Serialize;

use super::mode;
use super::planner::FlowPlan;
use super::route::Route;
use super::target::TargetPlan;
use crate::error::Result;
use crate::place::relay::{Filling, Relay};
use crate::place::{self, ENGINE, Executor, Fragment, How, LeftOver};
use crate::plan::catalog::Table;
use crate::project::datastores::Datastores;
use crate::project::{Mode, Pushdown};
use crate::sql::{self, statement};
use crate::store::Store;
use crate::value::Value;

#[derive(Serialize)]
pub struct Statement {
    pub datastore: String,
    pub sql: String,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub note: String,
}

#[derive(Serialize)]
pub struct Explanation {
    pub table: String,
    pub mode: String,
    pub key: Vec<String>,
    pub delta: String,
    pub pushdown: Pushdown,
    pub statements: Vec<Statement>,
    pub local: Vec<LeftOver>,
}

struct Script<'a> {
    executor: Executor<'a>,
    statements: Vec<Statement>,
}

impl Script<'_> {
    fn add(&mut self, datastore: &str, sql: String, note: &str) {
        self.statements.push(Statement { datastore: datastore.into(), sql, note: note.into() });
    }

    fn read(&mut self, from: &Fragment, note: &str) -> Result<()> {
        match (from.datastore != ENGINE).then(|| self.executor.store(&from.datastore)).transpose()? {
            Some(Store::Database(database)) => {
                self.add(&from.datastore, sql::query(database.dialect(), &from.plan)?, note)
            }
            Some(Store::Service(service)) => self.add(&from.datastore, service.request(&from.plan)?, note),
            _ => {}
        }
        Ok(())
    }

    fn create(&mut self, from: &Fragment, table: &Table, note: &str) -> Result<()> {
        let opened = self.executor.datastores.get(&table.datastore)?;
        let database = opened.database()?;
        if self.executor.is_in(from, database)? {
            statement::create_from(database.dialect(), table, &from.plan)?
                .into_iter()
                .for_each(|sql| self.add(&table.datastore, sql, ""));
            return Ok(());
        }
        self.read(from, note)?;
        self.add(&table.datastore, statement::create(database.dialect(), table, false), "downflow fills this in bulk");
        Ok(())
    }

    fn moves(&mut self, placement: &place::Placement) -> Result<()> {
        if let Some(Relay { engine, filling: Some(Filling { table, insert, .. }), .. }) = placement.relay.as_deref() {
            let opened = self.executor.datastores.get(&table.datastore)?;
            let create = statement::create(opened.database()?.dialect(), table, false);
            self.add(&table.datastore, create, "dropped after the load");
            self.add(engine, insert.clone(), "");
        }
        for step in &placement.moves {
            match &step.how {
                _ if step.into.datastore != ENGINE => {
                    self.create(&step.from, &step.into, &format!("staged in {}", step.into.datastore))?
                }
                How::Copy => self.read(&step.from, "read by downflow's engine")?,
                How::Matching { most, .. } => self.read(
                    &step.from,
                    &format!("filtered by the keys of the join's other side, if there are at most {most}"),
                )?,
                How::Calling { datastore, results } => {
                    let plan = place::calls(&step.from, &[vec![Value::Null; step.from.plan.fields.len()]], results);
                    self.read(&Fragment { datastore: datastore.clone(), plan }, "once for each batch of arguments")?;
                }
            }
        }
        Ok(())
    }

    fn checksums(&mut self, route: &Route) -> Result<()> {
        let Some(checksums) = &route.plan.method.checksums else { return Ok(()) };
        let (signatures, entries) = (checksums.signatures(), checksums.entries());
        let note = match &signatures {
            Some(_) => "for the keys whose signature has changed; compared with the saved checksums",
            None => "compared with the saved checksums",
        };
        let mut signatures_note = "compared with the saved signatures";
        if let (Some(roster), Some(state)) = (&checksums.roster, &route.plan.layout.state) {
            let source = self.executor.datastores.get(&route.plan.placement.root.datastore)?;
            if let (_, Some(roll_call)) = roster.plan(source.database()?, state.position.horizon.as_ref())? {
                self.add(
                    &source.name,
                    roll_call.sql,
                    "a bit for each key, and for each row written since the last load",
                );
                signatures_note = "instead, if the keys lie too far apart; compared with the saved signatures";
            }
        }
        signatures.iter().try_for_each(|query| self.read(query, signatures_note))?;
        entries.iter().try_for_each(|query| self.read(query, note))
    }

    fn create_filled(&mut self, route: &Route) -> Result<()> {
        let (there, dialect, table) = (&route.plan.opened.name, route.database.dialect(), &route.plan.layout.table);
        if let Some(old) = route.rebuilt() {
            self.add(there, format!("DROP TABLE {}", dialect.table(old)), "nothing is attached to it");
        }
        self.add(there, route.create_filled()?, "unlike INSERT, this can run in parallel");
        let key = route.has_late_key().then(|| statement::add_key(dialect, table));
        key.into_iter().chain(route.after_rebuilding()).for_each(|sql| self.add(there, sql, ""));
        Ok(())
    }

    fn load(&mut self, route: &Route) -> Result<()> {
        let (plan, dialect) = (route.plan, route.database.dialect());
        let (layout, root, there) = (&plan.layout, &plan.placement.root, &plan.opened.name);
        if layout.state.is_some() && layout.existing.is_some() {
            self.checksums(route)?;
        }
        if route.creates_filled {
            return self.create_filled(route);
        }
        let by_key = plan.method.remembers() && layout.state.is_some() && layout.existing.is_some();
        let (staged, is_direct) = (route.staged(by_key), route.is_direct(layout.existing.is_none()));
        if !is_direct {
            let unconverted = route.unconverted();
            if let Some(result) = &unconverted {
                self.create(root, result, "")?;
            }
            let rows = route.converted(&unconverted.map_or(root.clone(), |result| route.scan(&result)));
            self.create(&rows, &staged.rows, if by_key { "for the changed keys only" } else { "" })?;
            staged.keys.iter().for_each(|keys| {
                self.add(there, statement::create(dialect, keys, false), "downflow fills this with the changed keys")
            });
        }
        layout
            .widened
            .iter()
            .filter_map(|column| dialect.retype(&layout.table, column))
            .chain(layout.statements(dialect, route.has_late_key()))
            .for_each(|sql| self.add(there, sql, ""));
        if plan.target.mode == Mode::Replace && layout.existing.is_some() {
            self.add(there, dialect.empty(&layout.table), "");
        }
        match is_direct {
            true if route.is_in_place => self.add(
                there,
                statement::load(dialect, &layout.table, &layout.columns, &route.converted(root).plan)?,
                "",
            ),
            true => self.read(root, &format!("loaded in bulk into {}", plan.target.table.value))?,
            false => {
                let (late, early): (Vec<_>, Vec<_>) =
                    mode::statements(route, &staged, chrono::Utc::now().timestamp_micros())?
                        .into_iter()
                        .partition(|statement| statement.is_late);
                early.into_iter().chain(late).for_each(|statement| self.add(there, statement.sql, ""));
            }
        }
        if route.has_late_key() {
            self.add(there, statement::add_key(dialect, &layout.table), "");
        }
        Ok(())
    }
}

pub fn explain(flow: &FlowPlan, datastores: &Datastores) -> Result<Vec<Explanation>> {
    let explain = |plan: &TargetPlan| {
        let mut script = Script { executor: Executor::new(datastores, 0, Box::new(|_| ())), statements: vec![] };
        for check in flow.checks.iter().filter(|_| std::ptr::eq(plan, &flow.targets[0])) {
            script.moves(&check.placement)?;
            script.read(&check.placement.root, &format!("checks the rows of step {}", check.step))?;
        }
        script.moves(&plan.placement)?;
        match plan.opened.store.database() {
            Some(_) => script.load(&Route::new(plan, &script.executor, flow.reads_own_target)?)?,
            None => script.read(&plan.placement.root, &format!("written to {}", plan.target.table.value))?,
        }
        Ok(Explanation {
            table: plan.target.table.value.to_string(),
            mode: plan.target.mode.to_string(),
            key: plan.key_columns().into_iter().map(|column| column.name).collect(),
            delta: plan.method.to_string(),
            pushdown: plan.placement.pushdown,
            statements: script.statements,
            local: plan.placement.left_over.clone(),
        })
    };
    flow.targets
        .iter()
        .map(|plan| explain(plan).map_err(|error: crate::error::Error| error.at(&plan.target.table.span)))
        .collect()
}
