//! One target's plan: its result, key, table, placement and delta.

use std::rc::Rc;

use itertools::Itertools;

use super::alter::{self, StoredValues, Wanted};
use super::layout::{self, FoundTarget, Layout};
use super::{Planner, conversion};
use crate::delta::{self, ChosenDelta};
use crate::error::{Error, Result};
use crate::mode::{self, CurrentRows, Shape, apply};
use crate::place::{self, LeftOver, Placement, PlacementRules, cluster::ClusterRequest};
use crate::plan::catalog::{Name, Table, TableName};
use crate::plan::{Plan, facts, rules, validation};
use crate::project::datastores::{Datastores, Opened};
use crate::project::{Delta, Mode, Placed, TargetConfig, each};
use crate::sql::Dialect;
use crate::sql::dialect::Feature;
use crate::sql::statement::{self, RowsOf};
use crate::state::{self, State, StateStore};
use crate::value::{Column, Type};

pub struct TargetPlan<'a> {
    pub target: &'a TargetConfig,
    pub opened: Rc<Opened>,
    pub placement: Placement,
    pub shape: Shape,
    pub layout: Layout,
    /// The key's positions in the result.
    pub key: Vec<usize>,
    /// Set if the sources guarantee that the key is never repeated or NULL.
    pub key_is_sure: bool,
    /// The columns that are just the time of the run.
    pub load_times: Vec<usize>,
    /// How many of the result's columns are loaded. Any others only steer the mode.
    pub loaded: usize,
    pub track: Option<Vec<usize>>,
    pub effective: Option<usize>,
    /// The time at which the current versions of a `history` table end, if that is not NULL.
    open_end: Option<i64>,
    /// Set if the result is made of the rows that a validation has rejected.
    pub holds_rejects: bool,
    /// The result before it was placed.
    pub result: Plan,
    pub delta: ChosenDelta,
}

/// Returns the given key, or else a source's that the result keeps, or else the table's; and whether it is sure.
fn key_of(target: &TargetConfig, result: &Plan, loaded: usize, found: &FoundTarget) -> Result<(Vec<usize>, bool)> {
    let existing = found.existing.as_deref();
    let sets_key = existing.is_none_or(|table| alter::owns_key(table, found.state.as_ref()));
    let columns = result.columns()[..loaded].to_vec();
    let kept = facts::keys(result);
    let given = each(&target.key, |name| name.position_in(&columns))?.into_iter().unique().collect_vec();
    let of_table = |table: &Table| {
        let in_result = |part: &usize| columns.iter().position(|column| table.column_for(&column.name) == Some(*part));
        table.key.iter().map(in_result).collect::<Option<Vec<_>>>()
    };
    let key = match kept.first() {
        _ if target.mode == Mode::Append && !target.needs_key() => vec![],
        _ if !given.is_empty() => given,
        Some(kept) if target.needs_key() || sets_key => {
            kept.columns.iter().copied().filter(|part| *part < loaded).collect()
        }
        _ => existing.filter(|_| target.needs_key()).and_then(of_table).unwrap_or_default(),
    };
    if key.is_empty() && target.needs_key() {
        let message =
            format!("mode `{}` needs a key, and the result does not keep a source's primary key", target.mode);
        let hint = "name the columns that tell its rows apart in `key: [...]`, or use `mode: replace`";
        return Err(Error::project(message).hint(hint));
    }
    let is_sure = kept.iter().any(|kept| {
        kept.is_sure && kept.columns.iter().all(|part| key.contains(part)) && kept.columns.len() == key.len()
    });
    Ok((key, is_sure))
}

fn find(datastores: &Datastores, opened: &Rc<Opened>, name: TableName, mode: Mode) -> Result<FoundTarget> {
    let existing = match opened.store.file_writer() {
        Some(files) if !files.has_target(&name)? => None,
        // A file that is about to be replaced need not be readable.
        Some(_) if mode == Mode::Replace => datastores.describe(&opened.name, &name).unwrap_or(None),
        _ => datastores.describe(&opened.name, &name)?,
    };
    let state = StateStore::of(datastores, opened, &name).map(|store| store.read()).transpose()?.flatten();
    Ok(FoundTarget { datastore: opened.name.clone(), name, existing, state, renaming: None })
}

pub fn shape_of(target: &TargetConfig, key: &[usize], loaded: usize) -> Shape {
    mode::shape(target.mode, key, loaded, target.surrogate_key.as_ref().map(|name| name.value.folded()))
}

impl<'a> TargetPlan<'a> {
    /// Plans one target. `log` reads the table or step that its `log_table` names.
    pub fn new(target: &'a TargetConfig, result: Plan, log: Option<Plan>, planner: &Planner) -> Result<TargetPlan<'a>> {
        let datastores = planner.datastores;
        let path = &target.table.value;
        let opened = datastores.get(&path.datastore)?;
        opened.check_writable(&format!("load {path}"))?;
        let mut found = find(datastores, &opened, datastores.resolve(path)?, target.mode)?;
        alter::find_renamed(&mut found, target, &result.columns(), datastores)?;
        check_table(target, &opened, &found)?;
        let width = result.fields.len();
        let holds_rejects = validation::gives_rejects(&result);
        let asked_for = asked_for(target, &result);
        let result = rules::simplify(validation::protect(result, &asked_for));
        let (mut result, loaded) =
            if target.mode == Mode::Apply { apply::arrange(target, result)? } else { (result, width) };
        if let (Some(table), Some(_)) = (&found.existing, opened.store.database()) {
            read_files_as(&mut result, table, found.state.as_ref(), datastores);
        }
        let (key, key_is_sure) = key_of(target, &result, loaded, &found)?;
        let wanted = result.columns()[..loaded].to_vec();
        let shape = shape_of(target, &key, loaded);
        let mut layout = match opened.store.database() {
            Some(database) => Layout::of_table(database, found, &wanted, &shape)?,
            None => Layout::of_file(found, &wanted, &shape)?,
        };
        alter::check_mode(target, &layout, loaded)?;
        let mut open_end = None;
        if let Some(database) = opened.store.connection() {
            let wanted =
                Wanted { target, datastores, opened: &opened, result: &result, key: &key, loaded, shape: &shape };
            alter::follow(&mut layout, &wanted)?;
            if target.mode == Mode::History && datastores.project.dialect_override.is_none() {
                open_end = alter::open_end(&layout, loaded, database)?;
            }
        }
        conversion::check_types(&wanted, &layout.columns)?;
        let key_is_sure = key_is_sure && key.iter().all(|part| layout.columns[*part].ty.holds(&wanted[*part].ty));
        let is_load_time = |position: &usize| !key.contains(position) && facts::is_load_time(&result, *position);
        let load_times = (0..loaded).filter(is_load_time).collect_vec();
        let track = target.track.as_ref().map(|track| each(track, |name| name.position_in(&wanted))).transpose()?;
        let effective = target.effective.as_ref().map(|name| moment_column(name, &wanted)).transpose()?;
        let unpicked = target.sequence.as_ref().map(|_| result.clone());
        if unpicked.is_some() {
            result = apply::pick_last(result, &key);
        }
        let rules = PlacementRules { pushes_down: planner.options.pushes_down, may_stage: true };
        let mut placement = place::place(result.clone(), Some(&opened.name), datastores, rules)?;
        // A delta that names its keys moves fewer rows than a cluster would.
        let is_incremental = placement.left_over.is_empty() && !matches!(target.delta, Delta::Hash | Delta::Compare);
        if let Some(engine) = datastores.project.engine.as_deref().filter(|_| !is_incremental) {
            let columns = &layout.columns[..loaded];
            let request = ClusterRequest { engine, result: &result, target: &layout.table, columns };
            placement = place::cluster::place(request, placement, datastores, rules)?;
        }
        check_pushdown(target, &placement)?;
        let delta = delta::choose(&delta::DeltaRequest {
            target,
            result: &result,
            placement: &placement,
            unpicked,
            log,
            key: &key,
            table: &layout.table,
            load_times: &load_times,
            datastores,
        })?;
        Ok(TargetPlan {
            target,
            opened,
            placement,
            shape,
            layout,
            key,
            key_is_sure,
            load_times,
            loaded,
            track,
            effective,
            open_end,
            holds_rejects,
            result,
            delta,
        })
    }

    /// Returns the table's columns that the result is loaded into.
    pub fn columns(&self) -> &[Column] {
        &self.layout.columns[..self.loaded]
    }

    /// Returns a warning for each described column that the table lacks, which is no reason to stop a load.
    pub fn stale_descriptions(&self) -> impl Iterator<Item = Error> {
        let described = self.target.column_descriptions.iter();
        described.filter_map(|(name, _)| name.position_in(&self.layout.table.columns).err())
    }

    /// Whether the column is in the target's key, or in the primary key that the table has had so far.
    pub fn is_in_a_key(&self, column: &Column) -> bool {
        let old = self.layout.existing.iter().flat_map(|table| table.key_names());
        old.chain(self.layout.names(&self.key)).contains(&column.name)
    }

    /// Whether the table gets its final key or types only after the load has committed.
    pub fn finishes_after_commit(&self) -> bool {
        let has_interim =
            |change: &alter::Retyping| matches!(change.values, StoredValues::AreCleared { interim: Some(_) });
        let commits_ddl =
            self.opened.store.database().is_some_and(|database| !database.dialect().has(Feature::TransactionalDdl));
        self.layout.retyped.iter().any(has_interim)
            || commits_ddl && self.layout.key_change.as_ref().is_some_and(|change| change.is_late)
    }

    /// Whether stored rows are deleted and inserted again because their key is not what it was.
    pub fn changes_keys(&self) -> bool {
        let mut cleared =
            self.layout.retyped.iter().filter(|change| matches!(change.values, StoredValues::AreCleared { .. }));
        self.layout.key_change.is_some() || cleared.any(|change| self.is_in_a_key(&change.old))
    }

    /// Returns the key's columns, as the table has them.
    pub fn key_columns(&self) -> Vec<Column> {
        self.key.iter().map(|position| self.layout.columns[*position].clone()).collect()
    }

    /// Returns the key's columns, as the result has them.
    pub fn result_key(&self) -> Vec<Column> {
        self.key.iter().map(|position| self.placement.root.plan.fields[*position].column.clone()).collect()
    }

    /// Returns the table that holds the current rows.
    pub fn current_table(&self) -> Table {
        if self.shape.current_rows != CurrentRows::Apart {
            return self.layout.table.clone();
        }
        Table {
            datastore: self.opened.name.clone(),
            name: state::current_rows_name(&self.layout.table.name),
            columns: self.columns().to_vec(),
            key: self.key.clone(),
            key_is_enforced: true,
            ..Table::default()
        }
    }

    pub fn current_rows(&self, dialect: &dyn Dialect) -> RowsOf {
        let table = self.current_table();
        let flag = if let CurrentRows::Flagged(name) = self.shape.current_rows { table.column_for(name) } else { None };
        statement::all_rows(dialect, &table, flag.map(|position| &table.columns[position]))
    }

    /// Returns what the mode is told of a load, as far as that is known before any row is read.
    pub fn load(&self) -> mode::Load {
        let layout = &self.layout;
        let current = self.current_table();
        let is_in_key =
            |part: &usize| self.key.iter().any(|own| layout.columns[*own].name == current.columns[*part].name);
        let keeps_key_unique = current.key_is_enforced && !current.key.is_empty() && current.key.iter().all(is_in_key);
        let is_unfilled = |column: &Column| {
            layout.added.contains(column)
                || layout.state.as_ref().is_some_and(|state| !state.columns.contains(&column.name))
        };
        mode::Load {
            columns: self.columns().to_vec(),
            own_columns: layout.columns[self.loaded..].to_vec(),
            key: self.key.clone(),
            load_times: self.load_times.clone(),
            unfilled: self.columns().iter().positions(is_unfilled).collect(),
            track: self.track.clone(),
            effective: self.effective,
            is_new_table: layout.existing.is_none(),
            open_end: self.open_end,
            may_repeat_keys: !keeps_key_unique || layout.key_change.as_ref().is_some_and(|change| change.is_late),
            is_referenced: !current.referenced_by.is_empty(),
            ..mode::Load::default()
        }
    }
}

fn moment_column(name: &Placed<Name>, columns: &[Column]) -> Result<usize> {
    let position = name.position_in(columns)?;
    let ty = &columns[position].ty;
    if ty.is_timestamp() || *ty == Type::Date {
        return Ok(position);
    }
    Err(Error::project(format!("`effective` must name a date or a timestamp, not {ty}")).at(&name.span))
}

fn check_table(target: &TargetConfig, opened: &Opened, found: &FoundTarget) -> Result<()> {
    let path = &target.table.value;
    let pointing = found.existing.as_ref().map_or(&[][..], |table| &table.referenced_by);
    let (message, hint) = match opened.store.database() {
        None if target.mode == Mode::Append && target.needs_key() => {
            (format!("{path} is a file, which cannot keep a `delta`"), "remove `delta`, or load a table")
        }
        None if target.needs_key() => (
            format!("{path} is a file, which cannot take mode `{}`", target.mode),
            "set `mode: replace` or `mode: append`",
        ),
        Some(_) if found.name.name.starts_with("_downflow_") || found.name.name.contains('*') => {
            (format!("a target cannot be named `{}`", found.name.name), "name one table of your own")
        }
        Some(database)
            if database.dialect().create_schema("").is_none()
                && !database.schemas()?.iter().any(|schema| Some(schema) == found.name.schema.as_ref()) =>
        {
            match database.schemas()?.len() {
                ..=1 => (format!("`{}` has no schemas", opened.name), "write DATASTORE.TABLE"),
                _ => (format!("the schema of {path} does not exist"), "create it: downflow cannot do that there"),
            }
        }
        Some(_) if target.mode == Mode::Replace && !pointing.is_empty() => (
            format!("mode `replace` would empty {path}, but a foreign key of {} points to it", pointing.join(" and ")),
            "use `mode: sync`",
        ),
        _ => return Ok(()),
    };
    Err(Error::project(message).hint(hint))
}

/// Returns the positions of the result's columns by which a delta may filter it.
fn asked_for(target: &TargetConfig, result: &Plan) -> Vec<usize> {
    let stamp = if let Delta::Watermark { column, .. } = &target.delta { Some(column) } else { None };
    let columns = result.columns();
    target.key.iter().chain(stamp).filter_map(|name| name.position_in(&columns).ok()).collect()
}

/// A file's column that goes straight into an existing one is read as that column's type, unless that will change.
fn read_files_as(result: &mut Plan, table: &Table, state: Option<&State>, datastores: &Datastores) {
    for (position, given) in result.columns().into_iter().enumerate() {
        let Some(column) = table.column_for(&given.name).map(|position| &table.columns[position]) else { continue };
        if column.ty.unbounded() == given.ty.unbounded() {
            continue;
        }
        let widens = !given.ty.is_text() && given.ty.holds(&column.ty) && !column.ty.holds(&given.ty);
        let will_change = layout::is_ours(column, table, state)
            && (widens || !alter::has_unsettled_type(result, position, datastores));
        if !will_change {
            conversion::read_as(result, position, &column.ty.unbounded());
        }
    }
}

fn check_pushdown(target: &TargetConfig, placement: &Placement) -> Result<()> {
    let Some(required) = target.pushdown.as_ref().filter(|required| required.value > placement.pushdown) else {
        return Ok(());
    };
    let (why, hint) = match placement.left_over.first() {
        Some(LeftOver { operation, step, reason, hint }) => {
            (format!("the {operation} in `{step}` would run in downflow: {reason}"), hint.as_str())
        }
        None => (
            "rows would pass through downflow, since they come from another place".into(),
            "`pushdown: source` allows that",
        ),
    };
    let message = format!("{} says `pushdown: {}`, but {why}", target.table.value, required.value);
    Err(Error::project(message).at(&required.span).hint(hint))
}
