//! What a delta is told of its target and its flow when it is chosen.

use itertools::Itertools;

use crate::error::Result;
use crate::place::{Fragment, Placement};
use crate::plan::catalog::Table;
use crate::plan::{Expr, Node, Op, Plan, rules};
use crate::project::TargetConfig;
use crate::project::datastores::Datastores;
use crate::sql::dialect::local::Local;
use crate::sql::{self, Dialect};
use crate::store::Identity;
use crate::store::definitions::Definitions;

pub struct DeltaRequest<'a> {
    pub target: &'a TargetConfig,
    /// The result before it was placed.
    pub result: &'a Plan,
    pub placement: &'a Placement,
    /// The result's rows before `apply` picks each key's last, if the target has a `sequence`.
    pub unpicked: Option<Plan>,
    /// The plan that reads the log table, if the delta names one.
    pub log: Option<Plan>,
    pub key: &'a [usize],
    /// The target's table, as the load will leave it.
    pub table: &'a Table,
    pub load_times: &'a [usize],
    pub datastores: &'a Datastores<'a>,
}

impl DeltaRequest<'_> {
    /// Returns the result without the columns that hold the time of the run.
    pub(super) fn timeless(&self) -> Plan {
        self.without_load_times(&self.placement.root.plan)
    }

    fn without_load_times(&self, plan: &Plan) -> Plan {
        let kept = plan.fields.iter().enumerate().filter(|(position, _)| !self.load_times.contains(position));
        rules::simplify(plan.clone().project(kept.map(|(_, field)| (field.renewed(), field.expr()))))
    }

    /// Whether any expression passes `test`, wherever it runs. The columns that hold the time of the run are left out.
    pub(super) fn any_expr(&self, test: impl Fn(&Expr) -> bool) -> bool {
        self.without_load_times(self.result).any_expr(test)
    }

    /// Lists each table that is read, once.
    pub(super) fn inputs(&self) -> Vec<&Table> {
        let tables = self.placement.tables().into_iter().map(|table| &**table);
        tables.unique_by(|table| (&table.datastore, &table.name, &table.kind)).collect()
    }

    /// Describes what could change a row while its inputs stay: the flow's SQL, its functions and its tables' columns.
    pub(super) fn definitions(&self) -> Result<String> {
        let fragments = self.placement.fragments();
        let queries: Vec<String> = fragments.map(|fragment| self.definition_of(fragment)).try_collect()?;
        Ok(queries.into_iter().chain(self.inputs().into_iter().map(version_of)).join("\n"))
    }

    fn definition_of(&self, fragment: &Fragment) -> Result<String> {
        let mut plan = fragment.plan.clone();
        let mut routines = String::new();
        rules::for_each_step(&mut plan, &mut |step| {
            step.walk_mut(&mut |plan| {
                // A scratch table's number depends on what else the run has planned.
                if let Node::Scan { table, alias, .. } = &mut plan.node
                    && table.is_temporary()
                {
                    std::sync::Arc::make_mut(table).name.name.clear();
                    *alias = "scratch".into();
                }
                for expr in plan.exprs_mut() {
                    expr.walk_mut(&mut |expr| match &mut expr.op {
                        Op::Now(now) => *now = 0,
                        Op::Routine(routine) => routines += &routine.version,
                        _ => {}
                    });
                }
            });
        });
        let opened = fragment.host.datastore().map(|name| self.datastores.get(name)).transpose()?;
        let database = opened.as_ref().and_then(|opened| opened.store.database());
        let query = sql::query(database.map_or(&Local as &dyn Dialect, |database| database.dialect()), &plan)?;
        Ok(format!("{query} {routines}"))
    }

    /// Describes the definitions, and each input's database, user, settings and views. A position in a source means
    /// nothing once this text has changed.
    pub(super) fn sources(&self) -> Result<String> {
        let describe = |table: &Table| {
            let opened = self.datastores.get(&table.datastore)?;
            let Identity { database, user, settings } = &opened.place;
            let Some(source) = opened.store.connection() else { return Ok(format!("{database} {user} {settings}")) };
            let definitions = Definitions::of_table(source, table)?.map(|definitions| definitions.fingerprint());
            Ok(format!("{} {user} {settings} {definitions:?}", source.lasting_name()?))
        };
        let sources = self.inputs().into_iter().map(describe);
        [self.definitions()].into_iter().chain(sources).process_results(|mut parts| parts.join("\n"))
    }
}

pub(super) fn version_of(table: &Table) -> String {
    let columns = table.columns.iter().map(|column| {
        let enumeration = column.native.as_ref().and_then(|native| native.enumeration.as_ref());
        format!("{} {} {enumeration:?}", column.name, column.ty)
    });
    format!("{} {} {} {} {}", table.datastore, table.name, table.identity, table.version, columns.format(", "))
}
