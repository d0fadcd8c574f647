//! `mode: view`, and downflow's own views where they stand in the way of other DDL.

use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_128;

use super::layout::Layout;
use super::schedule;
use crate::error::{Error, Result};
use crate::place::Placement;
use crate::plan::catalog::{Name, Path, Table, TableKind, TableName};
use crate::plan::{Expr, Op};
use crate::project::datastores::{Datastores, Opened};
use crate::project::{Mode, Pushdown, TargetConfig};
use crate::sql::statement;
use crate::state::{State, StateStore};
use crate::store::{BlockingView, Database};
use crate::{secret, sql};

pub struct ViewPlan {
    /// What follows `CREATE VIEW`.
    pub definition: String,
    /// The result's types, which a change of a source can alter while the SQL stays.
    types: String,
    /// Set if there is a view of this name, whatever it shows.
    pub exists: bool,
    /// downflow's own views that read this one.
    pub views_above: Vec<TableName>,
}

impl ViewPlan {
    /// Plans the view. The layout gets an existing table only if the view is there as it is wanted.
    pub fn new(
        target: &TargetConfig,
        layout: &mut Layout,
        placement: &Placement,
        datastores: &Datastores,
    ) -> Result<ViewPlan> {
        let opened = datastores.get(&target.table.value.datastore)?;
        let connection = opened.connection()?;
        let dialect = opened.database()?.dialect();
        let name = layout.table.name.clone();
        check_placement(target, placement, &opened, datastores)?;
        let rows = placement.root.plan.clone().unordered();
        if rows.tables().iter().any(|table| table.name == name) {
            return Err(Error::project(format!("the view {} cannot read itself", target.table.value)));
        }
        let query = sql::query(dialect, &rows)?;
        dialect.check_view(&query)?;
        if secret::is_in(&query) {
            let error = Error::project("a view cannot use a secret variable, since anyone could read its definition");
            return Err(error.hint("load a table"));
        }
        let stored = connection.view_definition(&name)?;
        let described = if stored.is_none() { datastores.describe(&opened.name, &name)? } else { None };
        if described.as_ref().is_some_and(|table| table.kind != TableKind::View) {
            let drop = statement::drop(dialect, &name);
            let error =
                Error::project(format!("{} is a table, and `mode: view` would lose its rows", target.table.value));
            return Err(error.hint(format!("name a new view, or drop the table yourself: {drop}")));
        }
        let mut view = ViewPlan {
            definition: statement::view(dialect, &layout.table, &query),
            types: rows.fields.iter().map(|field| &field.column.ty).join(", "),
            exists: stored.is_some() || described.is_some(),
            views_above: vec![],
        };
        layout.table.kind = TableKind::View;
        layout.table.identity = view.identity(stored.as_deref());
        if view.exists && layout.state.as_ref().is_some_and(|state| state.table == layout.table.identity) {
            layout.existing = Some(layout.table.clone().into());
            layout.added.clear();
        } else if view.exists {
            view.views_above = own_views_above(datastores, &opened, &name)?;
        }
        Ok(view)
    }

    /// Returns a text that changes with the flow's query, and with the definition that the catalog has `stored`.
    fn identity(&self, stored: Option<&str>) -> String {
        format!("{:032x}", xxh3_128(format!("{} {} {stored:?}", self.definition, self.types).as_bytes()))
    }

    /// Returns the planned `table` with the identity that the view has now.
    pub fn described(&self, table: &Table, database: &dyn Database) -> Result<Table> {
        Ok(Table { identity: self.identity(database.view_definition(&table.name)?.as_deref()), ..table.clone() })
    }
}

fn check_placement(target: &TargetConfig, placement: &Placement, home: &Opened, datastores: &Datastores) -> Result<()> {
    let is_elsewhere = |name: &&String| datastores.get(name).is_ok_and(|opened| opened.place != home.place);
    let foreign = placement.tables().into_iter().map(|table| &table.datastore).find(is_elsewhere);
    let load_a_table = "load a table in another mode";
    let (why, hint) = match (foreign, placement.left_over.first()) {
        (Some(other), _) => {
            (format!("it reads `{other}`, which `{}` cannot", home.name), "load those tables into it first")
        }
        (_, Some(left)) => {
            (format!("the {} in `{}` would run in downflow: {}", left.operation, left.step, left.reason), &*left.hint)
        }
        _ if placement.pushdown != Pushdown::Full => ("its rows would pass through downflow".into(), load_a_table),
        _ if !placement.moves.is_empty() => ("a staged step lasts only for one run".into(), "remove `stage`"),
        _ if placement.root.plan.any_expr(|expr: &Expr| matches!(expr.op, Op::Now(_))) => (
            "it reads the time of the run, which would stand still in a view".into(),
            "load a table, or read the database's own clock in a `native:` step",
        ),
        _ => return Ok(()),
    };
    Err(Error::project(format!("{} has `mode: view`, which needs full push-down, but {why}", target.table.value))
        .hint(hint))
}

/// Whether the state is that of a view which downflow has made.
pub fn is_of_view(state: Option<&State>) -> bool {
    state.is_some_and(|state| Mode::named(&state.mode) == Some(Mode::View))
}

/// Whether a flow of the project makes this view, or downflow has made it before.
pub fn is_own_view(datastores: &Datastores, datastore: &str, name: &TableName) -> Result<bool> {
    let opened = datastores.get(datastore)?;
    let path = Path {
        datastore: datastore.into(),
        schema: name.schema.clone().map(Name::exact),
        name: Name::exact(&name.name),
    };
    let is_wanted = schedule::writers(datastores, &path).into_iter().any(|(flow, written)| {
        let mut targets = flow.targets.iter().chain(flow.patterns.iter().map(|pattern| &pattern.template));
        targets.any(|target| target.table.span.range == written.span.range && target.mode == Mode::View)
    });
    // The state in another schema may be closed to this user.
    let state = || StateStore::of(datastores, &opened, name).and_then(|store| store.read().ok()?);
    Ok(is_wanted || is_of_view(state().as_ref()))
}

/// Splits the views into downflow's own and those of others.
pub fn by_owner(
    datastores: &Datastores,
    datastore: &str,
    views: Vec<BlockingView>,
) -> Result<(Vec<TableName>, Vec<BlockingView>)> {
    let mut own = Vec::new();
    let mut foreign = Vec::new();
    for view in views {
        if is_own_view(datastores, datastore, &view.table)? { own.push(view.table) } else { foreign.push(view) }
    }
    Ok((own, foreign))
}

/// Lists downflow's own views that must go before `name` can be dropped.
pub fn own_views_above(datastores: &Datastores, opened: &Opened, name: &TableName) -> Result<Vec<TableName>> {
    let Some(reshaping) = opened.database()?.reshaping() else { return Ok(vec![]) };
    Ok(by_owner(datastores, &opened.name, reshaping.blocking_views(name, None)?)?.0)
}
