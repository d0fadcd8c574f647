//! Converts a job to the list of dataflows that it calls, and the values that it gives to variables.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use serde_saphyr::DoubleQuoted;

use super::Conversion;
use super::expression::{ExpressionScope, literal};
use super::model::{ExportedField, Expression, Procedure, ProcedureKind, ScriptStatement};
use super::tokens::{self, Token};
use crate::import::draft::{DraftJob, DraftVariable, plain_name};

/// Limits a job's size, which grows exponentially if each workflow calls the next one twice.
const MOST_STATEMENTS: usize = 100_000;

pub type Bindings = HashMap<String, String>;

#[derive(Default)]
struct JobWalk<'e> {
    context: ExpressionScope,
    /// Each dataflow's position in the export, with its arguments.
    calls: Vec<(usize, Bindings)>,
    values: IndexMap<String, String>,
    assigned: IndexSet<String>,
    callers: Vec<&'e str>,
    statements: usize,
}

/// Returns the definition of a variable of type `ty`, whose value is the SQL expression `value`.
pub fn variable(ty: &str, value: &str) -> DraftVariable {
    let text = value.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')).map(|inner| inner.replace("''", "'"));
    match (value.parse(), text.filter(|text| literal(text) == value)) {
        (Ok(number), _) if ty == "integer" => DraftVariable::Number(number),
        (_, Some(text)) if ty.starts_with("varchar") => DraftVariable::Text(DoubleQuoted(text)),
        _ => DraftVariable::Query {
            sql: format!("select cast({value} as {}) as value", if ty.is_empty() { "text" } else { ty }),
        },
    }
}

impl<'e> Conversion<'e> {
    fn bind(
        &mut self,
        name: &str,
        parameters: &[ExportedField],
        arguments: &[Expression],
        context: &mut ExpressionScope,
    ) -> Bindings {
        if parameters.len() != arguments.len() {
            context.todo.insert(format!("the arguments for `{name}` are not known"));
        }
        let bound = |(parameter, argument): (&ExportedField, &Expression)| {
            let sql = self.sql(argument, context);
            (plain_name(&parameter.name), if argument.len() == 1 { sql } else { format!("({sql})") })
        };
        parameters.iter().zip(arguments).map(bound).collect()
    }

    fn walk(&mut self, procedure: &'e Procedure, walk: &mut JobWalk<'e>) {
        let export = self.export;
        let place = &procedure.name;
        walk.callers.push(place);
        for statement in &procedure.statements {
            walk.statements += 1;
            let problem = match statement {
                _ if walk.statements > MOST_STATEMENTS => {
                    walk.context.todo.insert(format!("it has more than {MOST_STATEMENTS} steps, which is the limit"));
                    break;
                }
                ScriptStatement::Call { name, arguments } => {
                    let is_it = |other: &str| other.eq_ignore_ascii_case(name);
                    let mut workflows = export.procedures.iter().filter(|other| other.kind == ProcedureKind::Workflow);
                    let workflow = workflows.find(|other| is_it(&other.name));
                    match (export.dataflows.iter().position(|dataflow| is_it(&dataflow.name)), workflow) {
                        (Some(position), _) if walk.calls.iter().any(|(called, _)| *called == position) => {
                            format!("`{name}` is called again, and a job runs a flow once")
                        }
                        (Some(position), _) => {
                            let bindings =
                                self.bind(name, &export.dataflows[position].parameters, arguments, &mut walk.context);
                            walk.calls.push((position, bindings));
                            continue;
                        }
                        (_, Some(_)) if walk.callers.iter().any(|caller| is_it(caller)) => {
                            format!("`{name}` calls itself")
                        }
                        (_, Some(workflow)) => {
                            let inner = self.bind(name, &workflow.parameters, arguments, &mut walk.context);
                            let outer = std::mem::replace(&mut walk.context.bindings, inner);
                            self.walk(workflow, walk);
                            walk.context.bindings = outer;
                            continue;
                        }
                        (None, None) => format!("`{name}` is called, but is not in the export"),
                    }
                }
                ScriptStatement::Assign { variable, value } => {
                    let name = plain_name(variable);
                    let sql = self.value(&name, value, &mut walk.context);
                    let is_first = walk.calls.is_empty() && !walk.context.variables.contains(&name);
                    if is_first && self.variables.contains_key(&name) && walk.assigned.insert(name.clone()) {
                        walk.values.insert(name, sql);
                        continue;
                    }
                    format!("`${variable}` changes while the job runs, and a variable has one value in a run")
                }
                ScriptStatement::If { .. } => "a conditional is not converted".into(),
                ScriptStatement::Return(_) => "a RETURN is not converted".into(),
                ScriptStatement::Unknown(what) => format!("{what} is not converted"),
            };
            walk.context.todo.insert(format!("in `{place}`, {problem}"));
        }
        walk.callers.pop();
    }

    fn value(&mut self, name: &str, value: &[Token], context: &mut ExpressionScope) -> String {
        if ["passw", "pwd", "secret"].iter().any(|part| name.contains(part)) || name.ends_with("pass") {
            self.draft.notes.insert(format!("`${name}` may hold a password, so its value was left out."));
            return "null".into();
        }
        self.sql(value, context)
    }

    /// Returns the job, with its list of flows still empty, and the dataflow calls that it makes.
    pub fn job(&mut self, job: &'e Procedure) -> (DraftJob, Vec<(usize, Bindings)>) {
        let mut walk = JobWalk::default();
        for declared in &job.variables {
            let name = plain_name(&declared.name);
            let default = job.options.get(&format!("job_gv_${}", declared.name.to_lowercase()));
            let value = match tokens::read(default) {
                Ok(tokens) if tokens.is_empty() => "null".into(),
                Ok(tokens) => self.value(&name, &tokens, &mut walk.context),
                Err(_) => self.value(&name, &[Token::Text(default.into())], &mut walk.context),
            };
            walk.values.insert(name, value);
        }
        walk.context.variables.clear();
        self.walk(job, &mut walk);
        for (name, value) in walk.values {
            if self.variables.get_mut(&name).is_some_and(|(_, known)| *known.get_or_insert(value.clone()) != value) {
                let item = format!("it gives `${name}` another value than an earlier job; run it with --var");
                walk.context.todo.insert(item);
            }
        }
        (DraftJob { in_order: vec![], todo: walk.context.todo }, walk.calls)
    }
}
