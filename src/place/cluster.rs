//! Placement under `--engine`: each database gets its largest parts as ever, and a cluster does the rest.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;

use super::carried::computed_columns;
use super::relay::{CatalogCheck, Filling, Relay, staging_name};
use super::{Fragment, Host, LeftOver, Placement, PlacementRules, Placer};
use super::{hosts_of, numbered_columns, scratch_name, with_a_column};
use crate::error::{Error, Result};
use crate::plan::catalog::{Table, TableKind};
use crate::plan::{Field, Node, Plan, rules};
use crate::project::Pushdown;
use crate::project::datastores::{Datastores, Opened};
use crate::sql::{self, Declined, Rendered};
use crate::store::cluster::{Cluster, RelayedDatabase};
use crate::value::{Column, Type};

/// The rows that a cluster is asked for, and where they go.
pub struct ClusterRequest<'a> {
    pub engine: &'a str,
    pub result: &'a Plan,
    pub target: &'a Table,
    /// The target's columns that the result is loaded into.
    pub columns: &'a [Column],
}

/// Whether a database can run `plan` when the cluster asks it to.
pub(super) fn can_relay(cluster: &dyn Cluster, source: &Opened, plan: &Plan) -> bool {
    let catalog = source.store.database().and_then(|database| cluster.catalog(&source.name, database.dialect()));
    catalog.is_some_and(|catalog| catalog.can_run(plan))
}

/// Places the result on a cluster. `ordinary` is the placement without one, and stays if the cluster is no better.
pub fn place(
    request: ClusterRequest,
    ordinary: Placement,
    datastores: &Datastores,
    rules: PlacementRules,
) -> Result<Placement> {
    if ordinary.pushdown == Pushdown::Full {
        return Ok(ordinary);
    }
    let engine = datastores.get(request.engine)?;
    let planner = ClusterPlanner { engine: &engine, cluster: engine.cluster()?, datastores, request };
    let computes = ordinary.pushdown == Pushdown::Partial;
    let declined = match planner.place(rules) {
        Ok(Ok(placement)) if computes || placement.pushdown == Pushdown::Full => return Ok(placement),
        Ok(Err(declined)) if computes => declined,
        Err(error) if computes || !error.is_mistake() => return Err(error),
        // Rows that are only moved can take their usual way.
        _ => return Ok(ordinary),
    };
    let reason = format!("`{}` cannot compute it: {}", engine.name, declined.reason);
    let step = planner.request.result.origin.step.to_string();
    let note = LeftOver { step, operation: "result", reason: reason.clone(), hint: declined.hint };
    let left_over = [note].into_iter().chain(ordinary.left_over).collect();
    Ok(Placement { left_over, notes: vec![format!("computed in downflow, since {reason}")], ..ordinary })
}

type Relayed<'a> = Box<dyn RelayedDatabase + 'a>;

struct ClusterPlanner<'a> {
    request: ClusterRequest<'a>,
    engine: &'a Opened,
    cluster: &'a dyn Cluster,
    datastores: &'a Datastores<'a>,
}

impl ClusterPlanner<'_> {
    /// Returns the catalog through which the cluster reaches a datastore, or `None` if it cannot reach it.
    fn catalog<'o>(&self, opened: &'o Opened) -> Result<Option<Relayed<'o>>> {
        let Some(database) = opened.store.database() else { return Ok(None) };
        let dialect = database.dialect();
        let other = database.cluster();
        if self.cluster.catalog(&opened.name, dialect).is_none() {
            return Ok(None);
        }
        let name = match (other, &opened.catalog) {
            (Some(other), _) => other.own_catalog().filter(|_| other.address() == self.cluster.address()),
            (None, Some(name)) => Some(name.as_str()),
            (None, None) => {
                return Err(Error::project(format!("`{}` has no `catalog`, which `--engine` needs", opened.name))
                    .hint(format!("give it `catalog: NAME`, the name under which `{}` reaches it", self.engine.name)));
            }
        };
        Ok(name.and_then(|name| self.cluster.catalog(name, dialect)))
    }

    fn place(&self, rules: PlacementRules) -> Result<Rendered<Placement>> {
        let ClusterRequest { result, target, .. } = self.request;
        let target = self.datastores.get(&target.datastore)?;
        let sources: Vec<Rc<Opened>> =
            hosts_of(result).iter().filter_map(Host::datastore).map(|name| self.datastores.get(name)).try_collect()?;
        let mut catalogs = HashMap::new();
        for source in &sources {
            let Some(catalog) = self.catalog(source)? else {
                return Ok(Err(Declined::new(format!("it cannot read `{}`", source.name))
                    .hint("load that data into PostgreSQL or MySQL first")));
            };
            catalogs.insert(source.name.as_str(), catalog);
        }
        let mut relay = Relay { engine: self.engine.name.clone(), ..Relay::default() };
        for other in sources.iter().filter_map(|source| source.store.database()?.cluster()) {
            relay.properties.extend_from_slice(other.properties()?);
        }
        let mut placer = Placer::new(self.datastores, PlacementRules { may_stage: false, ..rules }, None);
        placer.is_splitting = true;
        placer.cluster = Some(self.cluster);
        let whole = placer.stage(rules::simplify(result.clone()))?;
        let mut plan = placer.arranged(whole);
        let mut parts = HashMap::new();
        // The plan itself comes first, so that a part may take a shared step with it.
        placer.cut(&mut plan, &mut parts);
        rules::for_each_step(&mut plan, &mut |step| placer.cut(step, &mut parts));
        let destination = self.catalog(&target)?;
        Ok(self.assemble(plan, &parts, &catalogs, destination, relay))
    }

    fn assemble(
        &self,
        mut plan: Plan,
        parts: &HashMap<String, (String, Plan)>,
        catalogs: &HashMap<&str, Relayed>,
        destination: Option<Relayed>,
        mut relay: Relay,
    ) -> Rendered<Placement> {
        if let Some(table) = plan.tables().into_iter().find(|table| table.kind != TableKind::Held) {
            let reason = format!("a `native:` step of `{}` needs downflow's own connection", table.datastore);
            return Err(Declined::new(reason).hint("make a view of it, or load it into a table first"));
        }
        let computed = computed_columns(&plan);
        let is_carried =
            |field: &Field| self.cluster.wire_type(&field.column.ty) == Type::TEXT && !computed.contains(&field.id);
        let mut readings = HashMap::new();
        for (name, (datastore, plan)) in parts.iter().sorted_by_key(|(name, _)| (name.len(), *name)) {
            let catalog = &catalogs[datastore.as_str()];
            relay.checks.extend(CatalogCheck::all(datastore, &**catalog, Some(plan)));
            readings.insert(name, catalog.reading(plan, &is_carried)?);
        }
        rules::for_each_step(&mut plan, &mut |step| {
            step.walk_mut(&mut |plan| {
                if let Node::Scan { table, .. } = &mut plan.node
                    && let Some(sql) = readings.get(&table.name.name)
                {
                    let datastore = self.engine.name.clone();
                    let kind = TableKind::Native(sql.clone());
                    *table = Arc::new(Table { datastore, kind, ..(**table).clone() });
                }
            });
        });
        let (root, pushdown) = match destination {
            Some(catalog) => (self.through_table(&plan, &*catalog, &is_carried, &mut relay)?, Pushdown::Full),
            None => {
                sql::query(self.engine.database()?.dialect(), &plan)?;
                (Fragment::in_datastore(&self.engine.name, plan), Pushdown::Source)
            }
        };
        Ok(Placement { moves: vec![], root, left_over: vec![], pushdown, relay: Some(relay.into()), notes: vec![] })
    }

    /// Has the cluster fill a table beside the target, and returns the fragment that reads the result there.
    fn through_table(
        &self,
        plan: &Plan,
        catalog: &dyn RelayedDatabase,
        is_carried: &dyn Fn(&Field) -> bool,
        relay: &mut Relay,
    ) -> Rendered<Fragment> {
        let ClusterRequest { target, columns, .. } = self.request;
        let arriving = plan.fields.iter().enumerate().map(|(position, Field { column, .. })| {
            let ty = catalog.arriving_type(&column.ty, columns.get(position));
            if ty == column.ty { column.clone() } else { Column::new(&column.name, ty) }
        });
        let arriving = arriving.collect_vec();
        let numbered = |form: &dyn Fn(&Type) -> Type| {
            arriving.iter().enumerate().map(|(at, column)| Column::new(format!("c{at}"), form(&column.ty))).collect()
        };
        let datastore = target.datastore.clone();
        let name = staging_name(&target.name);
        let columns = numbered(&|ty| self.cluster.wire_type(ty));
        let table = Table { datastore: datastore.clone(), name, columns, ..Table::default() };
        let kind = TableKind::Native(catalog.arrived(&table, &arriving)?);
        let scan =
            Plan::scan(Arc::new(Table { kind, columns: numbered(&Type::clone), ..table.clone() }), plan.origin.clone());
        let insert = catalog.filling(&table, &plan.clone().unordered(), &arriving, is_carried)?;
        relay.checks.extend(CatalogCheck::all(&datastore, catalog, None));
        relay.filling = Some(Filling { table, catalog: catalog.name().into(), insert });
        Ok(Fragment::in_datastore(datastore, scan.known_as(&arriving.into_iter().map(Field::of).collect_vec())))
    }
}

impl Placer<'_> {
    /// Replaces each largest part that one database can run by a table that stands for its rows.
    fn cut(&self, plan: &mut Plan, parts: &mut HashMap<String, (String, Plan)>) {
        let Some(datastore) = self.site(plan).ok().filter(|_| !plan.tables().is_empty()) else {
            return plan.for_children_mut(&mut |child| self.cut(child, parts));
        };
        let fields = plan.fields.clone();
        let name = scratch_name("part");
        let part = if fields.is_empty() { with_a_column(plan.take()) } else { plan.take() };
        let scan = Plan::scan(Arc::new(Table::held(name.clone(), numbered_columns(&part))), part.origin.clone());
        *plan = Plan { fields: part.fields.clone(), ..scan }.select(&fields);
        parts.insert(name, (datastore, part));
    }
}
