//! Removes a person's rows from a target, with all their versions, and what its state and its runs still know of them.

use itertools::Itertools;

use crate::compile::Planner;
use crate::error::{Error, Result};
use crate::mode::marks;
use crate::place::{self, Executor, PlacementRules, scratch_name};
use crate::plan::catalog::{Path, Table, TableKind};
use crate::plan::{Plan, rules};
use crate::project::Mode;
use crate::sql::merge::Merge;
use crate::state::{self, RunHistory, State, StateStore};
use crate::store::Access;
use crate::value::{Column, batch, text};

/// Returns the number of rows that were deleted from the table.
pub fn erase<'a>(planner: &'a Planner<'a>, path: &Path, condition: &str) -> Result<u64> {
    let datastores = planner.datastores;
    let opened = datastores.get(&path.datastore)?;
    let database = opened.database().map_err(|error| error.hint(opened.store.how_to_erase()))?;
    opened.check_writable("erase rows there")?;
    datastores.table(path)?;
    database.lock(&datastores.table_identity(path)?.table.to_string())?;
    datastores.forget();
    let table = datastores.table(path)?;
    if table.kind == TableKind::View && crate::compile::is_own_view(datastores, &path.datastore, &table.name)? {
        return Err(Error::project(format!("{path} is a view, which has no rows of its own"))
            .hint("erase them in the table that it reads"));
    }
    let store = StateStore::of(datastores, &opened, &table.name).ok_or_else(|| Error::internal("no state"))?;
    let state = store.read()?;
    if state.is_none()
        && RunHistory(&store).latest(1)?.is_empty()
        && crate::compile::schedule::writers(datastores, path).is_empty()
    {
        return Err(Error::project(format!("no target of this project loads {path}"))
            .hint("`erase` deletes only from tables that downflow loads"));
    }
    let matching = planner.rows_where(path, condition)?;
    let current = datastores.describe(&path.datastore, &state::current_rows_name(&table.name))?;
    let key = current.as_ref().map_or_else(|| key_names(&table, state.as_ref()), |current| current.key_names());
    let eraser = Eraser {
        planner,
        store: &store,
        executor: Executor::without_progress(datastores, planner.options.memory_limit),
    };
    database.begin(Access::Load, &[&table])?;
    let state = state.map(|state| eraser.without_traces(state, &matching)).transpose()?;
    // A reader of a `changes` table may have deleted the rows by which a current one would be found.
    let in_current = current.as_ref().and_then(|current| read_from(&matching, &table, current));
    let found: Vec<Table> =
        [matching].into_iter().chain(in_current).map(|rows| eraser.stage(rows, &key)).try_collect()?;
    let mut deleted = 0;
    for keys in &found {
        deleted += eraser.delete(&table, keys, &key)?;
        current.iter().try_for_each(|current| eraser.delete(current, keys, &key).map(drop))?;
    }
    if let Some(state) = &state {
        store.clear_digests()?;
        store.clear_links()?;
        store.drop_signatures()?;
        store.save(state)?;
    }
    RunHistory(&store).drop_values()?;
    database.commit()?;
    database.dialect().purge(&table).map_or(Ok(0), |sql| database.execute(&sql))?;
    Ok(deleted)
}

/// Names the columns that all the versions of a row share. There are none if the table has no key.
fn key_names(table: &Table, state: Option<&State>) -> Vec<String> {
    let saved = state.map(|state| state.key.clone()).filter(|key| !key.is_empty());
    let keeps_the_past = state.and_then(|state| Mode::named(&state.mode)).is_some_and(Mode::keeps_the_past);
    let is_version =
        |name: &String| keeps_the_past && [marks::VALID_FROM, "_run"].iter().any(|own| name.eq_ignore_ascii_case(own));
    saved.unwrap_or_else(|| table.key_names().into_iter().filter(|name| !is_version(name)).collect())
}

/// Returns the same query over another table, unless that lacks a column that the condition reads.
fn read_from(matching: &Plan, table: &Table, other: &Table) -> Option<Plan> {
    let shared =
        matching.fields.iter().filter(|field| other.column_for(&field.column.name).is_some()).cloned().collect_vec();
    let mut rows = rules::simplify(matching.clone().select(&shared));
    let mut is_whole = true;
    rows.walk_mut(&mut |plan| {
        if let crate::plan::Node::Scan { table: read, columns, .. } = &mut plan.node
            && read.name == table.name
        {
            let places = columns.iter().filter_map(|place| other.column_for(&table.columns[*place].name)).collect_vec();
            is_whole &= places.len() == columns.len();
            *columns = places;
            *read = other.clone().into();
        }
    });
    is_whole.then_some(rows)
}

struct Eraser<'a, 's> {
    planner: &'a Planner<'a>,
    store: &'s StateStore<'s>,
    executor: Executor<'a>,
}

impl Eraser<'_, '_> {
    /// Copies the rows' keys into a scratch table, or the whole rows if there is no key.
    fn stage(&self, rows: Plan, key: &[String]) -> Result<Table> {
        let database = self.store.database;
        let fields = rows
            .fields
            .iter()
            .filter(|field| key.is_empty() || key.contains(&field.column.name))
            .cloned()
            .collect_vec();
        let datastore = rows.tables().first().map(|table| table.datastore.clone()).unwrap_or_default();
        let columns = fields.iter().map(|field| database.dialect().declare(&field.column, 0)).collect();
        let scratch = Table::scratch(&datastore, scratch_name("erased"), columns);
        let rules = PlacementRules { pushes_down: true, may_stage: false };
        let placement =
            place::place(rules::simplify(rows.select(&fields)), Some(&datastore), self.planner.datastores, rules)?;
        self.executor.prepare(&placement)?;
        self.executor.create(&placement.root, database, &scratch, &mut |_| Ok(()))?;
        Ok(scratch)
    }

    fn delete(&self, table: &Table, found: &Table, key: &[String]) -> Result<u64> {
        let columns: Vec<Column> = found
            .columns
            .iter()
            .filter_map(|column| table.column_for(&column.name))
            .map(|place| table.columns[place].clone())
            .collect();
        let merge = Merge { dialect: self.store.database.dialect(), target: table, rows: found, key: &columns };
        let is_found = if key.is_empty() { merge.has_twin()? } else { merge.is_among(found, &[]) };
        self.store.database.execute(&merge.delete(&[is_found]))
    }

    /// Drops the checksums, which are stored by key, and a watermark that is a value of one of the `rows`.
    fn without_traces(&self, mut state: State, rows: &Plan) -> Result<State> {
        if state.rows.take().is_some() {
            state.fingerprint.clear();
        }
        let Some(mark) = &mut state.position.watermark else { return Ok(state) };
        mark.witness = None;
        let marks = mark.value.iter().chain(mark.next.as_ref().map(|next| &next.value)).cloned().collect_vec();
        let placement = place::for_reading(rows.clone(), self.planner.datastores, true)?;
        let mut is_trace = false;
        self.executor.prepare(&placement)?;
        self.executor.read(&placement.root, &mut |batch| {
            for (value, field) in batch::rows(&batch)?.iter().flat_map(|row| row.iter().zip(&rows.fields)) {
                is_trace |= !value.is_null()
                    && marks.iter().any(|mark| text::format(value, &field.column.ty).is_ok_and(|text| text == *mark));
            }
            Ok(())
        })?;
        if is_trace {
            state.position.watermark = None;
        }
        Ok(state)
    }
}
