//! `renamed_from` and `renamed_columns`. A flow is planned as if its table already had the new names.

use std::rc::Rc;
use std::sync::Arc;

use crate::compile::layout::FoundTarget;
use crate::compile::schedule;
use crate::error::{Error, Result};
use crate::plan::catalog::{Name, Path, Table, TableKind, TableName};
use crate::project::datastores::{Datastores, Opened};
use crate::project::{Placed, TargetConfig};
use crate::sql::Dialect;
use crate::sql::dialect::grammar;
use crate::state::{self, State, StateStore};
use crate::value::Column;

/// A renaming that is still to be done.
#[derive(Clone)]
pub struct Renaming {
    /// The table with its old names.
    pub stored: Arc<Table>,
    /// Each column's old and new name.
    pub columns: Vec<(String, String)>,
    /// The statements, each with the table that it alters.
    pub statements: Vec<(TableName, String)>,
}

fn state_of(datastores: &Datastores, opened: &Rc<Opened>, name: &TableName) -> Result<Option<State>> {
    StateStore::of(datastores, opened, name).map_or(Ok(None), |store| store.read())
}

/// Returns the table that `renamed_from` names, unless it has been renamed already.
fn former_table(from: &Path, found: &FoundTarget, datastores: &Datastores) -> Result<Option<Arc<Table>>> {
    let opened = datastores.get(&found.datastore)?;
    if datastores.get(&from.datastore)?.place.database != opened.place.database {
        return Err(Error::project(format!(
            "{from} is in another database, and a table can only be renamed within one"
        )));
    }
    let name = datastores.resolve(from)?;
    let former = datastores.describe(&found.datastore, &name)?;
    let Some(former) = former.filter(|former| former.kind != TableKind::View && name != found.name) else {
        return Ok(None);
    };
    let writer = schedule::writers(datastores, from).into_iter().next();
    match (&found.existing, writer) {
        (None, None) => Ok(Some(former)),
        (None, Some((flow, _))) => {
            Err(Error::project(format!("{from} cannot be renamed, since `{}` still loads it", flow.name))
                .hint("run this flow once before another takes the old name"))
        }
        (Some(_), None) if state_of(datastores, &opened, &name)?.is_some() => {
            Err(Error::project(format!("{from} cannot be renamed, since {} is there already", found.name))
                .hint("drop the one that you do not need, or remove `renamed_from`"))
        }
        (Some(_), _) => Ok(None),
    }
}

/// Returns the old and the new name of each column of `renamed_columns`, and whether the table still has the old one.
fn column_names(
    pairs: &[(Placed<Name>, Placed<Name>)],
    table: &Table,
    result: &[Column],
    dialect: &dyn Dialect,
) -> Result<Vec<(String, String, bool)>> {
    let names = |(old, new): &(Placed<Name>, Placed<Name>)| {
        if pairs.iter().any(|(other, _)| other.value.matches(&new.value.text)) {
            let error = Error::project(format!("`{}` is both an old and a new name", new.value)).at(&new.span);
            return Err(error.hint("rename in two runs, and remove an entry once it is done"));
        }
        if let Ok(place) = new.position_in(&table.columns) {
            return Ok((old.value.text.clone(), table.columns[place].name.clone(), false));
        }
        let old = &table.columns[old.position_in(&table.columns)?];
        Ok((old.name.clone(), grammar::column_name(dialect, &result[new.position_in(result)?]), true))
    };
    pairs.iter().map(names).collect()
}

/// Gives `found` the table and the state as they will be once they are renamed.
pub fn find_renamed(
    found: &mut FoundTarget,
    target: &TargetConfig,
    result: &[Column],
    datastores: &Datastores,
) -> Result<()> {
    if target.renamed_from.is_none() && target.renamed_columns.is_none() {
        return Ok(());
    }
    let opened = datastores.get(&found.datastore)?;
    if opened.store.lake().is_some() {
        let renames = target.renamed_from.is_some() || target.renamed_columns.iter().flatten().next().is_some();
        let refusal = Error::project("downflow cannot rename a Delta table or its columns")
            .hint("move the table's folder yourself, or name the column in the flow as the table does");
        return if renames { Err(refusal) } else { Ok(()) };
    }
    let dialect = opened.database()?.dialect();
    if let Some(from) = &target.renamed_from
        && let Some(former) = former_table(&from.value, found, datastores).map_err(|error| error.at(&from.span))?
    {
        found.state = state_of(datastores, &opened, &former.name)?;
        found.existing = Some(former);
    }
    let Some(stored) = found.existing.clone() else { return Ok(()) };
    let mut table = Table { name: found.name.clone(), ..Table::clone(&stored) };
    let mut columns = Vec::new();
    for (old, new, is_due) in
        column_names(target.renamed_columns.as_deref().unwrap_or_default(), &stored, result, dialect)?
    {
        // Where DDL commits, a run may have died between the column and the state.
        if is_due || stored.column_for(&old).is_none() {
            found.state.iter_mut().for_each(|state| state.rename_column(&old, &new));
        }
        if let Some(place) = stored.column_for(&old).filter(|_| is_due) {
            table.columns[place].name.clone_from(&new);
            columns.push((old, new));
        }
    }
    if table == *stored {
        return Ok(());
    }
    // The target itself comes last, so that the work of a run that dies is found unfinished.
    let current = datastores.describe(&found.datastore, &state::current_rows_name(&stored.name))?;
    let signatures = datastores.describe(&found.datastore, &state::signatures_name(&stored.name))?;
    let tables = [
        (current, state::current_rows_name(&table.name), &columns[..]),
        (signatures, state::signatures_name(&table.name), &[]),
        (Some(stored.clone()), table.name.clone(), &columns),
    ];
    let mut statements = Vec::new();
    for (old, name, columns) in tables {
        let Some(old) = old else { continue };
        let due = columns.iter().filter(|(name, _)| old.column_for(name).is_some());
        let of_columns = due.map(|(from, to)| dialect.rename_column(&old.name, from, to).map(|sql| vec![sql]));
        let of_table = (old.name != name).then(|| dialect.rename_table(&old.name, &name));
        let all = of_columns.chain(of_table).collect::<Option<Vec<_>>>().ok_or_else(|| {
            Error::project(format!("downflow cannot rename {} like this in {}", stored.name, dialect.name()))
                .hint("rename it yourself; the next run then compares every row")
        })?;
        statements.extend(all.into_iter().flatten().map(|sql| (old.name.clone(), sql)));
    }
    found.existing = Some(table.into());
    found.renaming = Some(Renaming { stored, columns, statements });
    Ok(())
}
