//! Converts a script function to one expression, by putting each variable's value in its place.

use indexmap::IndexSet;
use itertools::Itertools;

use super::Conversion;
use super::conversions::evident_type;
use super::expression::{ExpressionScope, identifier};
use super::model::{Procedure, ProcedureKind, ScriptStatement};
use super::tokens::Token;
use crate::import::draft::{DraftFunction, plain_name};

/// Limits the SQL, which doubles with each branch and with each assignment that reads its variable twice.
const MOST_BYTES: usize = 200_000;
const MOST_STATEMENTS: usize = 2_000;

struct FunctionWalk<'e> {
    function: &'e Procedure,
    context: ExpressionScope,
    statements: usize,
    bytes: usize,
}

impl<'e> Conversion<'e> {
    /// Returns whether the export defines this function, and converts it at its first call.
    pub fn own_function(&mut self, name: &str, caller: &mut ExpressionScope) -> bool {
        let mut functions = self.export.procedures.iter().filter(|procedure| procedure.kind == ProcedureKind::Function);
        let Some(function) = functions.find(|function| function.name.to_lowercase() == name) else { return false };
        if !self.functions.contains_key(name) {
            self.functions.insert(name.into(), IndexSet::from(["it calls itself".into()]));
            let args = function.parameters.iter().map(|parameter| plain_name(&parameter.name)).collect_vec();
            let locals = function.variables.iter().map(|local| (plain_name(&local.name), "null".into()));
            let mut context = ExpressionScope { bindings: locals.collect(), ..ExpressionScope::default() };
            for (arg, parameter) in args.iter().zip(&function.parameters) {
                context.bindings.insert(arg.clone(), self.converted(&identifier(arg), "", &parameter.ty));
                if parameter.is_output {
                    context.todo.insert(format!("`${}` is an output parameter", parameter.name));
                }
            }
            let mut walk = FunctionWalk { function, context, statements: 0, bytes: 0 };
            let sql = self.result(function.statements.iter().rev().collect(), &mut walk);
            self.draft.config.functions.insert(plain_name(name), DraftFunction { args, sql });
            self.functions.insert(name.into(), walk.context.todo);
        }
        caller.todo.extend(self.functions[name].iter().map(|item| format!("in the function `{name}`: {item}")));
        true
    }

    fn typed(&mut self, value: &[Token], ty: &str, walk: &mut FunctionWalk) -> String {
        let sql = self.sql(value, &mut walk.context);
        walk.bytes += sql.len();
        if ty.is_empty() { format!("({sql})") } else { self.converted(&sql, evident_type(value), ty) }
    }

    /// Returns what the function gives if these statements are still to run. The next one is last.
    fn result(&mut self, mut waiting: Vec<&'e ScriptStatement>, walk: &mut FunctionWalk<'e>) -> String {
        let function = walk.function;
        while let Some(statement) = waiting.pop() {
            walk.statements += 1;
            let problem = match statement {
                _ if walk.statements > MOST_STATEMENTS || walk.bytes > MOST_BYTES => {
                    walk.context.todo.insert("it is too long to be one expression".into());
                    break;
                }
                ScriptStatement::Return(value) if value.is_empty() => break,
                ScriptStatement::Return(value) => return self.typed(value, &function.returns, walk),
                ScriptStatement::Assign { variable, value } => {
                    let mut declared = function.parameters.iter().chain(&function.variables);
                    let Some(local) = declared.find(|local| local.name.eq_ignore_ascii_case(variable)) else {
                        walk.context.todo.insert(format!("it sets the global variable `${variable}`"));
                        continue;
                    };
                    let sql = self.typed(value, &local.ty, walk);
                    walk.context.bindings.insert(plain_name(variable), sql);
                    continue;
                }
                ScriptStatement::If { condition, branches } => {
                    let test = self.typed(condition, "", walk);
                    let before = walk.context.bindings.clone();
                    let [then, otherwise] = branches.each_ref().map(|branch| {
                        walk.context.bindings.clone_from(&before);
                        self.result(waiting.iter().copied().chain(branch.iter().rev()).collect(), walk)
                    });
                    return format!("case when {test} then {then} else {otherwise} end");
                }
                ScriptStatement::Call { name, .. } => format!("the call of `{name}`"),
                ScriptStatement::Unknown(what) => what.clone(),
            };
            walk.context.todo.insert(format!("{problem} is not converted"));
        }
        "null".into()
    }
}
