//! One target's plan: its result, key, table, placement and delta.

use std::rc::Rc;

use itertools::Itertools;

use super::alter::{self, StoredValues, Wanted};
use super::attachments::{self, Attachments};
use super::data_tests::BoundTest;
use super::files::{ArrivalRequest, Arrivals, FedTables, FileTable};
use super::key::KeyRequest;
use super::layout::{self, Alteration, FoundTarget, Layout};
use super::managed::ManagedRows;
use super::member::UnknownMember;
use super::roles::Roles;
use super::scope::BoundScope;
use super::validity::{self, HistoryTable};
use super::view::{self, ViewPlan};
use super::{Planner, conversion};
use crate::delta::{self, ChosenDelta};
use crate::error::{Error, Result};
use crate::mode::marks::Marks;
use crate::mode::{self, CurrentRows, KeyInOtherScope, OwnColumns, Shape, apply};
use crate::place::{self, LeftOver, Placement, PlacementRules, cluster::ClusterRequest};
use crate::plan::catalog::{Table, TableName};
use crate::plan::{Plan, facts, keys, rules, validation};
use crate::project::datastores::{Datastores, Opened};
use crate::project::{Delta, Mode, TargetConfig};
use crate::sql::Dialect;
use crate::sql::dialect::Feature;
use crate::sql::statement::RowsOf;
use crate::state::{self, State, StateStore};
use crate::store::Database;
use crate::store::constraints::Constraints;
use crate::value::Column;

/// What the binder has made of a target.
#[derive(Clone)]
pub struct BoundInputs {
    pub result: Plan,
    pub scope: Option<BoundScope>,
    /// This plan reads the table or step that the target's `log_table` names.
    pub log: Option<Plan>,
}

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
    /// The columns that are never compared: those of `audit`, and those that are just the time of the run.
    pub load_times: Vec<usize>,
    /// How many of the result's columns are loaded. Any others only steer the mode.
    pub loaded: usize,
    pub roles: Roles,
    /// How a `history` table marks its current versions.
    marks: Marks,
    pub managed: ManagedRows,
    pub key_in_other_scope: KeyInOtherScope,
    /// Set if the table's own constraints keep the key unique during the load.
    keeps_key_unique: bool,
    pub attachments: Attachments,
    pub view: Option<ViewPlan>,
    /// Set if the result reads only the files that the target has not loaded.
    pub arrivals: Option<Arrivals>,
    /// Set if the result is made of the rows that a validation has rejected.
    pub holds_rejects: bool,
    /// The result before it was placed.
    pub result: Plan,
    pub delta: ChosenDelta,
    pub tests: Vec<BoundTest>,
}

pub(super) fn find(datastores: &Datastores, opened: &Rc<Opened>, name: TableName, mode: Mode) -> Result<FoundTarget> {
    let state = StateStore::of(datastores, opened, &name).map(|store| store.read()).transpose()?.flatten();
    let was_view = mode != Mode::View && view::is_of_view(state.as_ref());
    let is_own_view = was_view && opened.connection()?.view_definition(&name)?.is_some();
    let existing = match opened.store.file_writer() {
        // A view whose tables have changed may not be readable.
        _ if is_own_view || mode == Mode::View => None,
        Some(files) if !files.has_target(&name)? => None,
        // A file that is about to be replaced need not be readable.
        Some(_) if mode == Mode::Replace => datastores.describe(&opened.name, &name).unwrap_or(None),
        _ => datastores.describe(&opened.name, &name)?,
    };
    Ok(FoundTarget { datastore: opened.name.clone(), name, existing, state, renaming: None, is_own_view })
}

pub fn shape_of(target: &TargetConfig, key: &[usize], loaded: usize, existing: Option<&Table>) -> Shape {
    let surrogate_key = target.surrogate_key.as_ref().map(|name| name.value.folded());
    mode::shape(target.mode, key, loaded, OwnColumns { surrogate_key, validity: validity::columns(target, existing) })
}

impl<'a> TargetPlan<'a> {
    pub fn new(target: &'a TargetConfig, inputs: BoundInputs, planner: &Planner) -> Result<TargetPlan<'a>> {
        let keyless = target.without_key.as_deref().map(|keyless| (keyless, inputs.clone()));
        let BoundInputs { result, scope, log } = inputs;
        let datastores = planner.datastores;
        let path = &target.table.value;
        let opened = datastores.get(&path.datastore)?;
        opened.check_writable(&format!("load {path}"))?;
        let name = datastores.resolve(path)?;
        if !datastores.is_own_schema(&path.datastore, name.schema.as_deref().unwrap_or_default()) {
            return Err(Error::internal(format!("{path} is outside the schemas of `schema_prefix`")));
        }
        let mut found = find(datastores, &opened, name, target.mode)?;
        let all_columns = [result.columns(), shape_of(target, &[], 0, None).own_columns].concat();
        alter::find_renamed(&mut found, target, &all_columns, datastores)?;
        check_table(target, &opened, &found)?;
        let fed = FedTables::of(target, &result, datastores)?;
        let width = result.fields.len();
        let holds_rejects = validation::gives_rejects(&result);
        let asked_for = asked_for(target, &result);
        let result = rules::simplify(validation::protect(result, &asked_for));
        let (mut result, loaded) =
            if target.mode == Mode::Apply { apply::arrange(target, result)? } else { (result, width) };
        if let Some(table) = found.existing.as_ref().filter(|_| opened.holds_tables()) {
            read_files_as(&mut result, table, found.state.as_ref(), datastores);
        }
        let wanted = result.columns()[..loaded].to_vec();
        let roles = Roles::of(target, &wanted)?;
        let scoped = scope.iter().flat_map(BoundScope::columns).collect_vec();
        let request =
            KeyRequest { target, result: &result, loaded, found: &found, audited: &roles.audited, scoped: &scoped };
        let (key, key_is_sure) = match (request.choose(), keyless) {
            (Err(_), Some((keyless, inputs))) => return TargetPlan::new(keyless, inputs, planner),
            (chosen, _) => chosen?,
        };
        roles.check(target, &wanted, &key)?;
        let mut shape = shape_of(target, &key, loaded, found.existing.as_deref());
        shape.indexed = attachments::indexed_columns(target, &[&wanted[..], &shape.own_columns].concat());
        let readable = opened.store.connection().filter(|_| datastores.project.dialect_override.is_none());
        if let Some((table, database)) = found.existing.as_deref().zip(readable) {
            shape.indexed.extend(attachments::in_stored_indexes(table, &wanted, database)?);
        }
        let mut layout = match opened.store.database() {
            Some(database) => Layout::of_table(database, found, &wanted, &shape)?,
            None if let Some(lake) = opened.store.lake() => {
                Layout::of_lake_table(lake, target, found, &wanted, &shape)?
            }
            None => Layout::of_file(found, &wanted, &shape)?,
        };
        alter::check_mode(target, &layout, loaded)?;
        let reads_rows = datastores.project.dialect_override.is_none();
        let history = HistoryTable { target, layout: &layout, loaded, datastores: reads_rows.then_some(datastores) };
        let marks = (target.mode == Mode::History).then(|| history.marks()).transpose()?;
        let mut managed = ManagedRows::default();
        if opened.holds_tables() {
            let dialect = opened.store.database().map(|database| database.dialect());
            let marks = marks.as_ref();
            let of_flow = Wanted {
                target,
                datastores,
                opened: &opened,
                result: &result,
                key: &key,
                loaded,
                shape: &shape,
                marks,
            };
            alter::follow(&mut layout, &of_flow)?;
            if target.fails_on_schema_change {
                layout.check_unchanged(dialect)?;
            }
            if let Some(replaced) = &layout.replaced_view {
                layout.views_in_the_way = view::own_views_above(datastores, &opened, replaced)?;
            }
            let member = |written| UnknownMember::new(written, &layout, &wanted, &key, &shape, marks);
            let member = target.unknown_member.as_ref().map(member).transpose()?;
            managed = ManagedRows::new(dialect, &layout, loaded, scope.as_ref(), member, marks)?;
        }
        conversion::check_types(&wanted, &layout.columns)?;
        let request = fed.map(|fed| ArrivalRequest { planner, target, fed, layout: &layout, loaded });
        let (new_files, arrivals) = request.map(|request| request.narrow(&mut result)).transpose()?.unzip();
        let key_is_sure = key_is_sure && key.iter().all(|part| layout.columns[*part].ty.holds(&wanted[*part].ty));
        let asks_indexes = scope.is_some() || shape.numbered.is_some();
        // A Delta table has no constraints, so its loads keep to the key as a primary key would have them do.
        let keeps_key_unique =
            opened.store.lake().is_some() || keeps_key_unique(&layout, &key, readable.filter(|_| asks_indexes))?;
        let key_in_other_scope =
            scope.map(|scope| scope.key_elsewhere(&result, &key, keeps_key_unique)).unwrap_or_default();
        let is_load_time = |position: &usize| !key.contains(position) && facts::is_load_time(&result, *position);
        let is_uncompared = |position: &usize| is_load_time(position) || roles.audited.contains(position);
        let load_times = (0..loaded).filter(is_uncompared).collect_vec();
        // The delta must go on seeing its watermark, even if `audit` names it.
        let stamp = stamp_position(target, &result).filter(|position| !is_load_time(position));
        let unseen = load_times.iter().copied().filter(|position| Some(*position) != stamp).collect_vec();
        let unpicked = target.sequence.as_ref().map(|_| result.clone());
        if unpicked.is_some() {
            result = apply::pick_last(result, &key);
        }
        let is_view = target.mode == Mode::View;
        let rules = PlacementRules { pushes_down: planner.options.pushes_down || is_view, may_stage: true };
        let mut placement = place::place(result.clone(), Some(&opened.name), datastores, rules)?;
        // A delta that names its keys moves fewer rows than a cluster would.
        let is_incremental = placement.left_over.is_empty() && !matches!(target.delta, Delta::Hash | Delta::Compare);
        if let Some(engine) = datastores.project.engine.as_deref().filter(|_| !is_incremental && !is_view) {
            let columns = &layout.columns[..loaded];
            let request = ClusterRequest { engine, result: &result, target: &layout.table, columns };
            placement = place::cluster::place(request, placement, datastores, rules)?;
        }
        let view = is_view.then(|| ViewPlan::new(target, &mut layout, &placement, datastores)).transpose()?;
        check_pushdown(target, &placement)?;
        check_file_columns(&placement, datastores)?;
        let attachments = Attachments::of(target, &layout, &opened, datastores)?;
        let request = delta::DeltaRequest {
            target,
            result: &result,
            placement: &placement,
            unpicked,
            log,
            key: &key,
            table: &layout.table,
            load_times: &unseen,
            datastores,
        };
        let delta = new_files.map_or_else(|| delta::choose(&request), |files| Ok(ChosenDelta::of_files(files)))?;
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
            roles,
            marks: marks.unwrap_or_default(),
            managed,
            key_in_other_scope,
            keeps_key_unique,
            attachments,
            view,
            arrivals,
            holds_rejects,
            result,
            delta,
            tests: vec![],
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

    /// Returns the column that holds each row's file, with the files whose earlier rows the load replaces.
    pub fn resent(&self) -> Option<&(Column, Vec<String>)> {
        self.arrivals.as_ref()?.resent.as_ref()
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
        self.managed.current_rows(dialect, &self.current_table())
    }

    /// Says what the load changes beside rows.
    pub fn alterations(&self) -> Vec<Alteration> {
        let is_redefined = self.view.as_ref().is_some_and(|view| view.exists) && self.layout.existing.is_none();
        let of_view = is_redefined.then(|| Alteration("replace", "the view".into()));
        let attached = self.attachments.alterations().filter(|_| self.layout.existing.is_some());
        self.layout.alterations().into_iter().chain(of_view).chain(attached).collect()
    }

    /// Returns the number above which new surrogate keys start, where the table's highest may be lower.
    pub fn numbers_given_out(&self) -> Option<i64> {
        let layout = &self.layout;
        let state = layout.state.as_ref().filter(|state| layout.existing.iter().any(|table| state.describes(table)));
        let may_be_lower = self.managed.member.is_some() || !self.target.mode.keeps_the_past();
        may_be_lower.then(|| state.and_then(|state| state.highest_number).unwrap_or(0).max(0))
    }

    /// Returns what the mode is told of a load, as far as that is known before any row is read.
    pub fn load(&self) -> mode::Load {
        let layout = &self.layout;
        let current = self.current_table();
        let surrogate_key = self.shape.numbered.map(|position| layout.columns[position].clone());
        let is_primary = |table: &Table| table.key_columns().eq(&surrogate_key);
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
            track: self.roles.track.clone(),
            effective: self.roles.effective,
            overwritten: self.roles.overwritten.clone(),
            marks: self.marks.clone(),
            is_new_table: layout.existing.is_none(),
            may_lack_numbers: layout.existing.as_deref().is_some_and(|table| !is_primary(table)),
            surrogate_key,
            resent: self.resent().cloned(),
            key_in_other_scope: self.key_in_other_scope,
            may_repeat_keys: !self.keeps_key_unique,
            is_referenced: !current.referenced_by.is_empty(),
            ..mode::Load::default()
        }
    }
}

/// Whether the table's primary key, or else one of its indexes in `database`, lets no two rows have the same key.
fn keeps_key_unique(layout: &Layout, key: &[usize], database: Option<&dyn Database>) -> Result<bool> {
    let key = layout.names(key);
    let is_within_key = |index: &Vec<String>| !index.is_empty() && index.iter().all(|name| key.contains(name));
    if layout.key_change.as_ref().is_some_and(|change| change.is_late) {
        return Ok(false);
    }
    if layout.table.key_is_enforced && layout.keys_afterwards().any(|index| is_within_key(&index)) {
        return Ok(true);
    }
    let Some((table, database)) = layout.existing.as_ref().zip(database) else { return Ok(false) };
    Ok(Constraints::of(database, &table.name)?.unique.iter().any(is_within_key))
}

fn check_table(target: &TargetConfig, opened: &Opened, found: &FoundTarget) -> Result<()> {
    let path = &target.table.value;
    let pointing = found.existing.as_ref().map_or(&[][..], |table| &table.referenced_by);
    let (message, hint) = match opened.store.database() {
        None if opened.store.lake().is_some() && target.mode == Mode::View => {
            (format!("{path} is a Delta table, which cannot take mode `view`"), "set `mode: replace` or `sync`")
        }
        None if opened.store.lake().is_some() => return Ok(()),
        None if target.mode == Mode::Append && !matches!(target.delta, Delta::Hash) => {
            (format!("{path} is a file, which cannot keep a `delta`"), "remove `delta`, or load a table")
        }
        None if !matches!(target.mode, Mode::Replace | Mode::Append | Mode::Changes) => (
            format!("{path} is a file, which cannot take mode `{}`", target.mode),
            "set `mode: replace`, `append` or `changes`",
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

fn stamp_position(target: &TargetConfig, result: &Plan) -> Option<usize> {
    let Delta::Watermark { column, .. } = &target.delta else { return None };
    column.position_in(&result.columns()).ok()
}

/// Returns the positions of the result's columns by which a delta may filter it.
fn asked_for(target: &TargetConfig, result: &Plan) -> Vec<usize> {
    let columns = result.columns();
    let given = target.key.iter().filter_map(|name| name.position_in(&columns).ok());
    let implied = keys::implied(result).into_iter().take(1).filter(|_| target.key.is_empty());
    given.chain(implied.flat_map(|key| key.columns)).chain(stamp_position(target, result)).collect()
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

/// Fails if one of a pattern's files lacks a column that is read.
fn check_file_columns(placement: &Placement, datastores: &Datastores) -> Result<()> {
    for (table, positions) in placement.fragments().filter_map(|fragment| fragment.plan.picked_columns()) {
        if let Some(files) = FileTable::of(datastores, table) {
            files.folder()?.check_columns(table, &positions)?;
        }
    }
    Ok(())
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
