//! Converts a Data Services export to a project.

pub mod atl;
mod atl_script;
mod conversions;
mod dataflow;
mod expression;
mod file_format;
mod function;
mod job;
mod lookup;
mod model;
mod stored;
mod tokens;
mod validation;
pub mod xml;

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::draft::{DraftDatastore, DraftProject, plain_name};
use expression::{ExpressionScope, identifier};
use model::{Export, ExportedTableName, Operation, ProcedureKind, Stored};
use tokens::Token;

/// The only options of a datastore that are copied, since others hold passwords.
const SHOWN_OPTIONS: [&str; 8] = [
    "database_type",
    "database_subtype",
    "server_name",
    "database_name",
    "sql_server_dataserver",
    "sql_server_database",
    "oracle_host_string",
    "odbc_data_source",
];

struct Conversion<'e> {
    export: &'e Export,
    draft: DraftProject,
    /// Each variable's type and, once a job has given it one, its value as SQL.
    variables: IndexMap<String, (String, Option<String>)>,
    /// The script functions that have been converted, with what is left to do in each.
    functions: HashMap<String, IndexSet<String>>,
    /// The datastore for each folder of files.
    folders: HashMap<String, String>,
}

/// Whether a statement only writes to the log, and calls nothing that could do more.
fn only_prints(statement: &[Token]) -> bool {
    fn is_harmless(tokens: &[Token]) -> bool {
        const HARMLESS: [&str; 5] = ["print", "sysdate", "systime", "to_char", "job_name"];
        let mut calls = tokens.windows(2).filter(|pair| pair[1].group().is_some()).filter_map(|pair| pair[0].name());
        calls.all(|name| HARMLESS.contains(&name.to_lowercase().as_str()))
            && tokens.iter().filter_map(Token::group).all(is_harmless)
    }
    matches!(statement, [name, Token::Group(_)] if name.is("print")) && is_harmless(statement)
}

impl Conversion<'_> {
    /// Adds a datastore if it is new, and returns its name. An owner that all its tables share becomes its `schema`.
    fn datastore(&mut self, theirs: &str) -> String {
        let name = plain_name(theirs);
        if self.draft.config.datastores.contains_key(&name) {
            return name;
        }
        let nodes = self.export.dataflows.iter().flat_map(|dataflow| &dataflow.nodes);
        let owners = nodes.filter_map(|node| match &node.operation {
            Operation::Read(Stored::Table(table)) | Operation::Load(Stored::Table(table)) => {
                (plain_name(&table.datastore) == name).then(|| table.owner.to_lowercase())
            }
            _ => None,
        });
        let owner = { owners }.all_equal_value().ok().filter(|owner| !owner.is_empty());
        let variable = format!("{}_URL", name.to_uppercase());
        let options = self.export.datastores.iter().filter(|(known, _)| plain_name(known) == name);
        let facts = options.flat_map(|(_, options)| SHOWN_OPTIONS.map(|name| options.get(name)));
        let facts = facts.filter(|fact| !fact.is_empty() && !fact.contains(['@', '=']));
        let facts = facts.map(|fact| format!(", {fact}")).join("");
        let note = format!("Set {variable}, in the environment or in `.env`, to the URL of {theirs}{facts}.");
        self.draft.notes.insert(note);
        let schema = owner.map(|owner| identifier(&owner)).unwrap_or_default();
        let datastore = DraftDatastore { url: format!("${{{variable}}}"), schema, ..DraftDatastore::default() };
        self.draft.config.datastores.insert(name.clone(), datastore);
        name
    }

    fn table_path(&mut self, table: &ExportedTableName) -> String {
        let datastore = self.datastore(&table.datastore);
        let owner = identifier(&table.owner);
        let default = &self.draft.config.datastores[&datastore].schema;
        let owner = (!table.owner.is_empty() && owner != *default).then_some(owner);
        [datastore].into_iter().chain(owner).chain([identifier(&table.name)]).join(".")
    }

    /// Adds a `todo` where loads of one table conflict: one of them replaces it, or one flow loads it twice.
    fn find_rivals(&mut self) {
        let targets =
            self.draft.flows.iter().flat_map(|(name, flow)| flow.targets.iter().map(move |target| (name, target)));
        let writers =
            targets.map(|(name, target)| (target.table.clone(), (name.clone(), target.mode))).into_group_map();
        for (table, writers) in writers.into_iter().sorted().filter(|(_, writers)| writers.len() > 1) {
            let flows = writers.iter().map(|(name, _)| name).collect_vec();
            if writers.iter().any(|(_, mode)| *mode == "replace") || !flows.iter().all_unique() {
                let names = flows.iter().join(" and ");
                let item = format!("{table} is loaded by {names}; join their rows with `union all` in one target");
                flows.iter().for_each(|name| _ = self.draft.flows[*name].todo.insert(item.clone()));
            }
        }
    }
}

pub fn convert(export: &Export) -> DraftProject {
    let callers = export.procedures.iter().filter(|procedure| procedure.kind != ProcedureKind::Function);
    let declared = callers.flat_map(|procedure| &procedure.variables);
    let mut conversion = Conversion {
        export,
        draft: DraftProject::default(),
        variables: declared.map(|variable| (plain_name(&variable.name), (variable.ty.clone(), None))).collect(),
        functions: HashMap::new(),
        folders: HashMap::new(),
    };
    let note = "Importing exports is experimental. Compare each flow's rows with those of its dataflow.";
    conversion.draft.notes.insert(note.into());
    export.datastores.iter().for_each(|(name, _)| _ = conversion.datastore(name));
    let jobs = export.procedures.iter().filter(|procedure| procedure.kind == ProcedureKind::Job);
    let jobs = jobs.map(|job| (&job.name, conversion.job(job))).collect_vec();
    for (position, dataflow) in export.dataflows.iter().enumerate() {
        let calls = jobs.iter().flat_map(|(_, (_, calls))| calls).filter(|(called, _)| *called == position);
        let mut context = ExpressionScope::default();
        let arguments = calls.map(|(_, bindings)| bindings).dedup().collect_vec();
        context.bindings = arguments.first().copied().cloned().unwrap_or_default();
        if arguments.len() > 1 {
            context.todo.insert("jobs call it with different arguments, and only the first are filled in".into());
        }
        let flow = dataflow::convert(&mut conversion, dataflow, context);
        conversion.draft.flows.insert(conversion.draft.new_name(&dataflow.name), flow);
    }
    conversion.find_rivals();
    let Conversion { mut draft, variables, functions, .. } = conversion;
    for (name, (mut job, calls)) in jobs {
        job.in_order =
            calls.iter().filter_map(|(position, _)| Some(draft.flows.get_index(*position)?.0.clone())).collect();
        draft.config.jobs.insert(draft.new_name(name), job);
    }
    for (name, (ty, value)) in variables {
        let value = value.unwrap_or("null".into());
        if value == "null" {
            draft.notes.insert(format!("`${name}` has no value. It is NULL unless `--var` gives one."));
        }
        draft.config.variables.insert(name, job::variable(&ty, &value));
    }
    let is_called = |name: &str| {
        let mut statements = export.procedures.iter().flat_map(|procedure| &procedure.statements);
        statements.any(|statement| matches!(statement, model::ScriptStatement::Call { name: called, .. } if called.eq_ignore_ascii_case(name)))
    };
    let unused = export.procedures.iter().filter_map(|procedure| match procedure.kind {
        ProcedureKind::Workflow if !is_called(&procedure.name) => {
            Some(format!("the workflow `{}`, which no job calls", procedure.name))
        }
        ProcedureKind::Function if !functions.contains_key(&procedure.name.to_lowercase()) => {
            Some(format!("the function `{}`, which is not called", procedure.name))
        }
        _ => None,
    });
    draft.left_out = unused.chain(export.others.iter().map(|other| format!("the object {other}"))).collect();
    draft
}
