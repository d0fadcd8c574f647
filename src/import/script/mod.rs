//! Converts a SQL script to a job: each load is a flow, and the statements between them run as they are written.

mod action;
mod blocks;
mod dialect;
mod respell;
mod review;
mod split;
mod statement;
mod translate;
mod views;

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::draft::{
    DraftDatastore, DraftFlow, DraftHook, DraftJob, DraftProject, DraftStep, DraftTarget, plain_name, unused,
};
use crate::error::Result;
use crate::plan::catalog::Name;
pub use dialect::ScriptDialect;
use dialect::is_among;
use split::{Tokens, WrittenStatement};
use statement::{ScriptAction, ScriptLoad, ScriptQuery};

const DATASTORE: &str = "db";
/// The first words of the statements that mean the same on any connection, and so can run as hooks.
const RUN_AS_WRITTEN: &str = "alter analyze call cluster comment create delete do drop grant insert merge refresh reindex \
    replace revoke select truncate update vacuum with";
/// What `SET` may name without changing any rows.
const HARMLESS_SETTINGS: &str = "timing timi time termout arraysize head heading echo feedback serveroutput verify linesize pagesize nocount xact_abort";

const CLOCKS: &str = "sysdate systimestamp getdate sysdatetime current_date current_time current_timestamp localtime \
    localtimestamp now curdate curtime";
const COLLATION_NOTE: &str = "Flows with `written_for: mssql` assume SQL Server's default collation, and ignore letter \
    case and trailing blanks.";

fn folded(table: &[Name]) -> String {
    table.iter().map(Name::folded).join(".")
}

fn mentions(statement: &WrittenStatement, table: &[Name]) -> bool {
    table.last().is_some_and(|name| statement.words.contains(&name.text.to_lowercase()))
}

/// Returns whether a statement changes only what the client prints, or how fast the script runs.
fn changes_no_rows(statement: &WrittenStatement) -> bool {
    match Vec::from_iter(statement.words.iter().map(String::as_str))[..] {
        ["set", "define", "off"] | ["set", "ansi_nulls" | "quoted_identifier", "on"] | ["null"] => true,
        ["set", setting, ..] => is_among(setting, HARMLESS_SETTINGS),
        ["exec" | "execute", "dbms_stats", routine, ..] | ["dbms_stats", routine, ..] => routine.starts_with("gather_"),
        ["alter", "session", _, "parallel", ..] | ["dbms_output", ..] => true,
        _ => is_among(statement.first_word(), "prompt spool whenever rem print"),
    }
}

/// Gives T-SQL's `#name` tables lasting names, since flows and hooks do not share a session.
fn with_lasting_tables(text: &str, script: &str, draft: &mut DraftProject) -> Result<String> {
    Ok(Tokens::of(text, ScriptDialect::Mssql.grammar())?.with_words(|word| {
        let lasting = plain_name(&format!("tmp_{script}_{}", word.strip_prefix('#')?));
        draft.notes.insert(format!("The temporary table `{word}` is now the table `{lasting}`."));
        Some(lasting)
    }))
}

fn with_names(query: &str, columns: &[Name]) -> String {
    format!("select * from (\n{query}\n) as result ({})", columns.iter().map(Name::in_sql).join(", "))
}

/// Returns the query's text without the indentation that all its lines after the first share.
fn unindented(query: &ScriptQuery) -> String {
    let margin = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let least = query.text.lines().skip(1).filter(|line| !line.trim().is_empty()).map(margin).min().unwrap_or(0);
    let may_span_lines =
        |line: &str| line.contains("$$") || ['\'', '"'].iter().any(|quote| line.matches(*quote).count() % 2 == 1);
    let least = if query.text.lines().any(may_span_lines) { 0 } else { least };
    query.text.split('\n').map(|line| &line[least.min(margin(line))..]).join("\n")
}

struct Script {
    name: String,
    statements: Vec<(WrittenStatement, ScriptAction)>,
    /// The positions of the statements that load each table.
    loads: HashMap<String, Vec<usize>>,
    /// Each temporary table, and the lasting one that stands in for it.
    temporary: Vec<(Vec<Name>, String)>,
    declared: HashMap<String, Vec<Name>>,
}

impl Script {
    /// Finds the statement that empties or drops a table before its only load. The two together become `replace`.
    fn emptier(&self, position: usize, load: &ScriptLoad) -> Option<usize> {
        let name = load.table.last()?.text.to_lowercase();
        let views = views::reading(&name, self.statements.iter().map(|(statement, _)| statement));
        let may_read = |word: &&String| **word == name || views.contains(word);
        let uses = |statement: &WrittenStatement| statement.words.iter().filter(may_read).count();
        let earlier = self.statements[..position].iter().rposition(|(statement, _)| uses(statement) > 0)?;
        let is_untouched = || {
            let others = self.statements.iter().filter(|(_, action)| matches!(action, ScriptAction::Other));
            !others.into_iter().any(|(statement, _)| mentions(statement, &load.table))
        };
        let reads_itself = uses(&self.statements[position].0) > 1;
        // A DELETE in between may count on this table's rows being gone, if they point to its own.
        let precedes_delete =
            self.statements[earlier..position].iter().any(|(other, _)| other.first_word() == "delete");
        let emptied = match &self.statements[earlier].1 {
            _ if self.statements[earlier].0.doubt.is_some() => return None,
            ScriptAction::Empty(_) if reads_itself || precedes_delete => return None,
            ScriptAction::Empty(table) if !load.creates && load.key.is_empty() => table,
            ScriptAction::Drop(table) if load.creates && is_untouched() => table,
            _ => return None,
        };
        (folded(emptied) == folded(&load.table) && self.loads[&folded(emptied)].len() == 1).then_some(earlier)
    }

    fn stand_in(&self, table: &[Name]) -> Option<&String> {
        self.temporary.iter().find(|(known, _)| folded(known) == folded(table)).map(|(_, lasting)| lasting)
    }

    fn fill(&self, flow: &mut DraftFlow, statement: &WrittenStatement, load: &ScriptLoad, is_emptied: bool) {
        flow.datastore = DATASTORE.into();
        let line = statement.line;
        let left = statement.doubt.iter().chain(&load.todo);
        flow.todo.extend(left.map(|item| format!("line {line}: this statement {item}")));
        flow.postgres_only.extend(load.assumed.iter().map(|construct| format!("line {line}: {construct}")));
        let is_new = |table: &[Name]| load.creates && folded(table) == folded(&load.table);
        for (table, lasting) in self.temporary.iter().filter(|(table, _)| mentions(statement, table) && !is_new(table))
        {
            flow.steps.insert(folded(table), DraftStep::Sql(format!("select * from {lasting}")));
            if load.is_native || load.ctes.iter().any(|(name, _)| name.folded() == folded(table)) {
                flow.todo.insert(format!("read `{lasting}` in place of the temporary table `{}`", folded(table)));
            }
        }
        for (name, query) in &load.ctes {
            let sql = unindented(query);
            let sql = if query.columns.is_empty() { sql } else { with_names(&sql, &query.columns) };
            flow.steps.insert(name.folded(), DraftStep::Sql(sql));
        }
        let mut from = unused("result", |name| flow.steps.contains_key(name));
        let mut sql = unindented(&load.query);
        let declared =
            self.declared.get(&folded(&load.table)).filter(|_| !load.creates && load.query.columns.is_empty());
        let columns = declared.unwrap_or(&load.query.columns);
        let renames = !columns.is_empty() && !load.is_named;
        if load.is_native {
            flow.steps.insert(from.clone(), DraftStep::Native { native: DATASTORE.into(), sql });
            from = "loaded".into();
            sql = "select * from result".into();
        }
        flow.steps.insert(from.clone(), DraftStep::Sql(if renames { with_names(&sql, columns) } else { sql }));
        let table = self.stand_in(&load.table).cloned().unwrap_or_else(|| load.table.iter().join("."));
        let is_alone = self.loads[&folded(&load.table)].len() == 1;
        let mode = match () {
            () if !load.key.is_empty() => "upsert",
            () if is_alone && (load.creates || is_emptied) => "replace",
            () => "append",
        };
        // `replace` allows no other writer, so a table with several loads is dropped by a hook instead.
        if load.creates && !is_alone {
            flow.before.push(DraftHook { sql: format!("drop table if exists {table}") });
        }
        let key = load.key.iter().map(Name::to_string).collect();
        let by_position = !load.creates && columns.is_empty();
        flow.targets.push(DraftTarget { table: format!("{DATASTORE}.{table}"), from, mode, key, by_position });
    }

    /// Returns the reason why a statement cannot run by itself as a hook, if there is one.
    fn obstacle<'s>(&self, statement: &'s WrittenStatement) -> Option<&'s str> {
        let is_temporary = |word: &String| word == "temp" || word == "temporary";
        match statement.first_word() {
            _ if statement.has_password => Some("holds a password"),
            _ if statement.doubt.is_some() => statement.doubt.as_deref(),
            _ if statement.starts_with(&["alter", "session"]) => Some("changes the session"),
            _ if statement.is_foreign => Some("is a block of statements, or a command of the client"),
            first if first == "create" && statement.words.iter().take(3).any(is_temporary) => {
                Some("makes something temporary")
            }
            _ if self.temporary.iter().any(|(table, _)| mentions(statement, table)) => Some("uses a temporary table"),
            first if is_among(first, RUN_AS_WRITTEN) => None,
            _ => Some("depends on the session, or is not known"),
        }
    }
}

pub fn convert(text: &str, name: &str, dialect: ScriptDialect) -> Result<DraftProject> {
    let mut draft = DraftProject::default();
    let is_tsql = dialect == ScriptDialect::Mssql;
    let text = if is_tsql { with_lasting_tables(text, name, &mut draft)? } else { text.into() };
    if is_tsql {
        draft.notes.insert(COLLATION_NOTE.into());
    }
    let read = |statement| {
        let action = action::of(&statement, dialect);
        (statement, action)
    };
    let statements = split::statements(&text, dialect)?.into_iter().map(read).collect_vec();
    let loads = || {
        statements.iter().enumerate().filter_map(|(position, (_, action))| {
            if let ScriptAction::Load(load) = action { Some((position, load)) } else { None }
        })
    };
    let positions = loads().map(|(position, load)| (folded(&load.table), position)).into_group_map();
    let mut script =
        Script { name: plain_name(name), statements, loads: positions, temporary: vec![], declared: HashMap::new() };
    let emptiers: HashMap<usize, usize> = (script.statements.iter().enumerate())
        .filter_map(|(position, (_, action))| match action {
            ScriptAction::Load(load) => Some((position, script.emptier(position, load)?)),
            _ => None,
        })
        .collect();
    let absorbed: HashSet<usize> = emptiers.values().copied().collect();
    let mut next = DraftFlow::default();
    for position in 0..script.statements.len() {
        match &script.statements[position].1 {
            ScriptAction::Load(load) if load.is_temporary && script.stand_in(&load.table).is_none() => {
                let lasting = plain_name(&format!("tmp_{}_{}", script.name, folded(&load.table)));
                let note = format!("The temporary table `{}` is now the table `{lasting}`.", folded(&load.table));
                draft.notes.insert(note);
                script.temporary.push((load.table.clone(), lasting));
            }
            ScriptAction::Create(table, columns) => _ = script.declared.insert(folded(table), columns.clone()),
            _ => {}
        }
        let (statement, action) = &script.statements[position];
        let start = statement.words.first().map_or(String::new(), |word| word.to_uppercase());
        for clock in statement.words.iter().filter(|word| is_among(word, CLOCKS)) {
            let clock = clock.to_uppercase();
            draft
                .notes
                .insert(format!("Line {}: {clock} is now in UTC, whatever the server's time zone.", statement.line));
        }
        match (action, script.obstacle(statement)) {
            _ if absorbed.contains(&position) || changes_no_rows(statement) => {}
            (ScriptAction::Drop(table), _) if script.stand_in(table).is_some() => {
                script.temporary.retain(|(known, _)| folded(known) != folded(table));
            }
            (ScriptAction::Load(load), _) if !statement.has_password => {
                script.fill(&mut next, statement, load, emptiers.contains_key(&position));
                if !load.assumed.is_empty() {
                    draft.notes.insert("Flows with `postgres_only` run only on PostgreSQL. For another database, import with `--dialect`.".into());
                }
                next.written_for = dialect.written_for();
                next.description = format!("From line {} of the script.", statement.line);
                let name = draft.new_name(load.table.last().map_or("", |name| &name.text));
                draft.flows.insert(name, std::mem::take(&mut next));
            }
            _ if ["BEGIN", "START", "COMMIT", "END"].contains(&start.as_str()) && !statement.is_foreign => {
                draft.notes.insert("The script's transactions are gone: each flow commits by itself.".into());
            }
            (_, Some(obstacle)) => {
                let item = format!("line {}: this {start} statement {obstacle}", statement.line);
                let undone = draft.flows.values_mut().filter(|_| start == "ROLLBACK");
                undone.chain([&mut next]).for_each(|flow| _ = flow.todo.insert(item.clone()));
            }
            (_, None) => {
                let note = format!("Line {}: this {start} runs as it is written, without lineage.", statement.line);
                draft.notes.insert(note);
                // A temporary table was gone after each run, and its lasting stand-in is not.
                let stand_in =
                    statement.words.get(2).filter(|table| table.starts_with(&format!("tmp_{}_", script.name)));
                if let Some(table) = stand_in.filter(|_| is_tsql && statement.creates("table")) {
                    next.before.push(DraftHook { sql: format!("drop table if exists {table}") });
                }
                // T-SQL's MERGE must end with a semicolon.
                let end = if is_tsql && statement.words.iter().any(|word| word == "merge") { "\n;" } else { "" };
                next.before.push(DraftHook { sql: format!("{}{end}", statement.text) });
            }
        }
    }
    if let Some((_, last)) = draft.flows.last_mut() {
        last.after = next.before;
        last.todo.extend(next.todo);
    }
    let job = DraftJob { in_order: draft.flows.keys().cloned().collect(), ..DraftJob::default() };
    draft.config.jobs.insert(draft.new_name(&script.name), job);
    let datastore = DraftDatastore { url: "${DB_URL}".into(), ..DraftDatastore::default() };
    draft.config.datastores.insert(DATASTORE.into(), datastore);
    draft.notes.insert("Set DB_URL to the URL of the script's database, in the environment or in `.env`.".into());
    Ok(draft)
}
