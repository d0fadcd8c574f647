//! Result columns whose type says nothing of what the flow's author means: it was guessed from tonight's file, or
//! from a NULL. Such a type may widen a stored column, and never gives it another kind.

use std::collections::HashMap;

use crate::plan::catalog::Table;
use crate::plan::{Aggregate, ColumnId, Expr, Node, Op, Plan, facts};
use crate::project::datastores::Datastores;
use crate::value::{Column, Type};

pub fn has_unsettled_type(result: &Plan, position: usize, datastores: &Datastores) -> bool {
    TypeOrigins { datastores, known: HashMap::new() }.of_column(result, position)
}

struct TypeOrigins<'a> {
    datastores: &'a Datastores<'a>,
    known: HashMap<ColumnId, bool>,
}

impl TypeOrigins<'_> {
    fn is_guessed(&self, table: &Table, column: &Column) -> bool {
        let is_file = self.datastores.kind(&table.datastore).is_some_and(|kind| kind.has_tables_option());
        let datastore = self.datastores.project.datastores.get(&table.datastore).and_then(|read| read.as_ref().ok());
        let options = datastore.and_then(|datastore| datastore.settings.files.get(&table.name.name));
        let is_declared = options.is_some_and(|options| options.declares(&column.name));
        is_file && !is_declared || column.is(|native| native.declaration.is_empty())
    }

    fn of_column(&mut self, plan: &Plan, position: usize) -> bool {
        let id = plan.fields[position].id;
        if let Some(answer) = self.known.get(&id) {
            return *answer;
        }
        let ty = &plan.fields[position].column.ty;
        let mut is_any_guessed = false;
        let mut are_all_null = true;
        for (maker, at) in facts::makers(plan, position) {
            let computed = maker.exprs();
            // A window's calls follow its input's columns.
            let expr = (at + computed.len()).checked_sub(maker.fields.len()).map(|at| computed[at]);
            are_all_null &= ty.is_text() && expr.and_then(Expr::constant).is_some_and(|value| value.is_null());
            is_any_guessed |= match (&maker.node, expr, &maker.inputs()[..]) {
                (Node::Scan { table, columns, .. }, ..) => {
                    table.columns.get(columns[at]).is_some_and(|column| self.is_guessed(table, column))
                }
                (_, Some(expr), [input]) => self.of_expr(expr, input),
                _ => false,
            };
        }
        *self.known.entry(id).or_insert(is_any_guessed || are_all_null)
    }

    fn of_expr(&mut self, expr: &Expr, input: &Plan) -> bool {
        // An argument's type can only have decided the result's if the two are of one kind.
        let is_alike = |arg: &&Expr| arg.ty.common(&expr.ty).is_some();
        match &expr.op {
            Op::Column(id) => input.position(*id).is_some_and(|position| self.of_column(input, position)),
            Op::Cast { implicit: false } | Op::Concat | Op::Routine(_) => false,
            Op::Aggregate { function: Aggregate::Count | Aggregate::StringAgg, .. } => false,
            Op::Call(_) if expr.ty.is_text() => false,
            Op::Subquery(_, plan) => expr.ty != Type::Bool && self.of_column(plan, 0),
            _ => expr.args.iter().filter(is_alike).any(|arg| self.of_expr(arg, input)),
        }
    }
}
