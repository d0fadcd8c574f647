//! The targets that read a folder's tables, and what those tables' options ask of them.

use super::FileTable;
use crate::compile::schedule;
use crate::error::{Error, Result};
use crate::plan::catalog::Path;
use crate::project::datastores::Datastores;
use crate::project::{Delta, Flow, Mode, TargetConfig};

/// One target, with one of the tables of files that it reads.
pub struct Reader<'a> {
    pub flow: &'a Flow,
    pub target: Path,
    pub table: FileTable,
    /// Set for mode `append` with `delta: files`.
    appends_files: bool,
}

fn appends_files(target: &TargetConfig) -> bool {
    target.mode == Mode::Append && matches!(target.delta, Delta::Files(_))
}

/// Lists the readers of the whole project, without reading any file.
pub fn readers<'a>(datastores: &Datastores<'a>) -> Vec<Reader<'a>> {
    let mut readers = Vec::new();
    for flow in datastores.project.flows.values() {
        let mut targets = flow.targets.clone();
        for pattern in &flow.patterns {
            let from = &pattern.from.value;
            let sources = FileTable::at(datastores, from).and_then(|_| datastores.beside(from).ok());
            let taken = sources.into_iter().flatten().filter(|source| pattern.takes(source));
            targets.extend(taken.map(|source| pattern.target(&source, &pattern.target_name(&source), true)));
        }
        for target in &targets {
            readers.extend(FileTable::read_by(datastores, flow, target).into_iter().map(|table| Reader {
                flow,
                target: target.table.value.clone(),
                table,
                appends_files: appends_files(target),
            }));
        }
    }
    readers
}

/// Fails if the target does not go with the options of a table that it reads. That holds with or without files.
pub fn check_reader(datastores: &Datastores, flow: &Flow, target: &TargetConfig) -> Result<()> {
    let tables = FileTable::read_by(datastores, flow, target);
    let checked = tables.iter().try_for_each(|table| {
        check_archive(datastores, target, table)?;
        check_resent(datastores, target, table)?;
        check_sole_follower(datastores, flow, target, table)?;
        match table.options.bad_rows {
            Some(_) => table.opened.check_writable("write `bad_rows` there"),
            None => Ok(()),
        }
    });
    checked.map_err(|error| error.at(&target.table.span))
}

fn check_archive(datastores: &Datastores, target: &TargetConfig, table: &FileTable) -> Result<()> {
    if !table.is_archived {
        return Ok(());
    }
    table.opened.check_writable("move files to their `archive`")?;
    let path = &target.table.value;
    let (why, hint) = match target.mode {
        _ if FileTable::at(datastores, path).is_some() => (
            format!("{path} is a file, which cannot remember what it has loaded"),
            "load a table, and write the file from that",
        ),
        Mode::Append | Mode::Upsert | Mode::Apply => return Ok(()),
        mode => (
            format!("in mode `{mode}`, {path} would lose the rows of each file that has moved"),
            "use `mode: append`, `upsert` or `apply`, or remove `archive`",
        ),
    };
    Err(Error::project(format!("{table} has an `archive`, but {why}")).hint(hint))
}

/// A further reader in another mode leaves the option to those that it is meant for.
fn check_resent(datastores: &Datastores, target: &TargetConfig, table: &FileTable) -> Result<()> {
    let is_for_another = || readers(datastores).iter().any(|reader| reader.appends_files && reader.table == *table);
    if !table.options.replaces_resent || appends_files(target) || target.mode != Mode::Append && is_for_another() {
        return Ok(());
    }
    Err(Error::project(format!("{table} has `resent: replace`, which needs `mode: append` and `delta: files`"))
        .hint("give the target both, or remove `resent`"))
}

/// The list of loaded files is the table's, so a second flow would take the first one's files for loaded.
fn check_sole_follower(datastores: &Datastores, flow: &Flow, target: &TargetConfig, table: &FileTable) -> Result<()> {
    let path = &target.table.value;
    let follows = |target: &TargetConfig| table.is_archived || matches!(target.delta, Delta::Files(_));
    if !follows(target) {
        return Ok(());
    }
    let place = |table: &FileTable| datastores.identity_of(&table.opened.name, table.name.clone()).ok();
    for (other, written) in schedule::writers(datastores, path).into_iter().filter(|(other, _)| other.name != flow.name)
    {
        let rivals =
            other.targets.iter().filter(|rival| rival.table.span.range == written.span.range && follows(rival));
        let theirs: Vec<_> = rivals.flat_map(|rival| FileTable::read_by(datastores, other, rival)).collect();
        // A single file beside a pattern is only looked up in.
        let is_followed = table.gets_arrivals() || !theirs.iter().any(FileTable::gets_arrivals);
        if is_followed && theirs.iter().any(|theirs| place(theirs) == place(table)) {
            let message = format!("`{}` and `{}` both load each file of {table} into {path}", flow.name, other.name);
            return Err(Error::project(message).hint("join their rows with `union all` in one target"));
        }
    }
    Ok(())
}
