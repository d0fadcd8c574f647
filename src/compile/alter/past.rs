//! The edits that would damage a `history` or `changes` table, whose rows no reload could bring back.

use itertools::Itertools;

use super::keys;
use super::stored::StoredTable;
use crate::compile::layout::Layout;
use crate::error::{Error, Result};
use crate::plan::{Comparison, Direction, Expr, Field, Plan, WindowFunction};
use crate::project::{Mode, TargetConfig};
use crate::store::constraints::Constraints;
use crate::value::Type;

/// Fails if a table that holds the past would be loaded in another mode, or lacks a column that its mode adds.
pub fn check_mode(target: &TargetConfig, layout: &Layout, loaded: usize) -> Result<()> {
    let (path, Some(table)) = (&target.table.value, &layout.existing) else { return Ok(()) };
    let earlier = layout.state.as_ref().filter(|state| state.describes(table)).map(|state| state.mode.as_str());
    let mode = target.mode;
    if let Some(earlier) = earlier.and_then(Mode::named).filter(|earlier| earlier.keeps_the_past() && *earlier != mode)
    {
        let message =
            format!("{path} was loaded in mode `{earlier}`, and `mode: {mode}` would destroy what it has kept");
        return Err(Error::project(message).hint(format!("load another table, or run `downflow reset {path}` first")));
    }
    // Rows without a past can simply be numbered.
    let needed = layout.columns[loaded..].iter().filter(|_| mode.keeps_the_past());
    let Some(own) = needed.into_iter().find(|own| layout.added.contains(own)) else { return Ok(()) };
    let message = format!("{path} has no column `{}`, which `mode: {mode}` needs", own.name);
    let hint = match target.validity {
        Some(_) => "name the table's own column in `validity`, or rename it with `renamed_columns`",
        None => "name a new table, or add and fill that column",
    };
    Err(Error::project(message).hint(hint))
}

/// Fails if a column may have been renamed in the flow. Its changes would then be taken for a new column's first values.
pub fn check_columns(layout: &Layout, stored: &StoredTable) -> Result<()> {
    let target = stored.wanted.target;
    let is_meant = target.renamed_columns.as_ref().is_some_and(Vec::is_empty);
    let Some(added) = layout.added.first().filter(|_| target.mode.keeps_the_past() && !is_meant) else { return Ok(()) };
    let was_filled = |name: &&String| layout.state.as_ref().is_none_or(|state| state.has_just_filled(name));
    let names =
        stored.table.columns.iter().filter(|column| !layout.columns.contains(column)).map(|column| &column.name);
    let Some(left) = names.into_iter().find(was_filled) else { return Ok(()) };
    let message = format!(
        "the load would add the column `{}` to {} and stop filling `{left}`, which may be one column with a new name",
        added.name, target.table.value
    );
    Err(Error::project(message).hint(format!(
        "if it is, write `renamed_columns: {{{left}: {}}}` on the target; if not, `renamed_columns: {{}}`",
        added.name
    )))
}

/// Returns the position of the column that tells one key's rows apart, for a mode that keeps the past.
pub fn version_column(stored: &StoredTable) -> usize {
    let shape = stored.wanted.shape;
    shape.unique.last().or(shape.primary_key.last()).copied().unwrap_or_default()
}

/// Returns the key under which the table's past was kept, if that is known. The state or a unique index tells it.
pub fn earlier_key(layout: &Layout, stored: &StoredTable) -> Result<Option<Vec<String>>> {
    if !stored.wanted.target.mode.keeps_the_past() {
        return Ok(None);
    }
    let state = layout.state.as_ref().filter(|state| state.describes(&stored.table));
    if let Some(state) = state.filter(|state| !state.key.is_empty()) {
        return Ok(Some(state.key.clone()));
    }
    let version = &layout.columns[version_column(stored)].name;
    let renamed = |name: &String| stored.real.column_for(name).map(|place| stored.table.columns[place].name.clone());
    let constraints =
        stored.wanted.opened.store.database().map(|database| Constraints::of(database, &stored.real.name));
    let unique = constraints.transpose()?.unwrap_or_default().unique;
    let indexes = unique.iter().map(|index| index.iter().filter_map(renamed).collect_vec());
    let index = [stored.table.key_names()].into_iter().chain(indexes).find(|index| index.contains(version));
    Ok(index.map(|index| index.into_iter().filter(|name| name != version).collect()))
}

/// Fails if the stored rows do not make one past for each value of a new key.
pub fn check_key(layout: &Layout, stored: &StoredTable) -> Result<()> {
    let mode = stored.wanted.target.mode;
    let key = layout.names(stored.wanted.key);
    let earlier = earlier_key(layout, stored)?;
    if !mode.keeps_the_past() || earlier.as_ref().is_some_and(|earlier| earlier.iter().sorted().eq(key.iter().sorted()))
    {
        return Ok(());
    }
    let own = layout.columns[stored.wanted.loaded..].iter().map(|column| column.name.clone()).collect_vec();
    let versions = stored.scan(&stored.real, &[&key[..], &own].concat());
    let parts = versions.fields[..key.len()].to_vec();
    let current = match stored.wanted.marks {
        Some(marks) => Some(versions.clone().filter([marks.is_current(&versions.fields[key.len()..])]).select(&parts)),
        _ => stored.current()?.map(|current| stored.scan(&current, &key)),
    };
    let mut why = current.map_or(Ok(None), |current| stored.why_no_key(current))?;
    // The past of a table that others have filled is their affair, as long as its present is clear.
    if earlier.is_some() && why.is_none() {
        let version = [&key[..], &layout.names(&[version_column(stored)])].concat();
        why = stored.why_no_key(stored.scan(&stored.real, &version))?;
    }
    if earlier.is_some() && why.is_none() && mode == Mode::History {
        why = stored.example(overlapping(versions, &parts))?.map(|key| format!("versions of {key} that would overlap"));
    }
    let Some(why) = why else { return Ok(()) };
    Err(Error::run(format!("{}: it has {why}", keys::refusal(stored, &key)))
        .hint("give every stored row the new key, with no two at one time, or load a new table"))
}

/// Finds the keys with a version that starts before the one before it ends. `versions` has the bounds after the `key`.
fn overlapping(versions: Plan, key: &[Field]) -> Plan {
    let [start, end] = [0, 1].map(|bound| versions.fields[key.len() + bound].expr().cast(Type::Timestamp));
    let ends_after = |time: Expr| Expr::or([end.clone().missing(), end.clone().compare(Comparison::Greater, time)]);
    let next = Field::new("next_start", Type::Timestamp);
    let order = vec![(start.clone(), Direction::default())];
    let parts = key.iter().map(Field::expr).collect();
    let lead = Expr::over(WindowFunction::Named("lead"), vec![start.clone()], parts, order, Type::Timestamp);
    let lasting = versions.filter([ends_after(start)]).window(vec![(next.clone(), lead)]);
    lasting.filter([next.expr().present(), ends_after(next.expr())]).select(key)
}
