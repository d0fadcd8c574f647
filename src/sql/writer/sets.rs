//! Writes set operations and CTEs.

use itertools::Itertools;

use super::QueryWriter;
use crate::plan::{ColumnId, Expr, JoinKind, Node, Plan, SetOperator, SharedStep};
use crate::sql::dialect::grammar::Recursion;
use crate::sql::fragment::{BREAK, bracketed, indented};
use crate::sql::select::{Clause, Select};
use crate::sql::{Declined, Rendered, Sql};

impl QueryWriter<'_> {
    /// Writes one side of a set operation, and says whether it reads a recursive query's last round.
    fn branch(
        &mut self,
        plan: &Plan,
        names: &[String],
        form: &dyn Fn(Sql, usize) -> Rendered,
    ) -> Rendered<(String, bool)> {
        let mut select = self.select(plan)?;
        if select.reached >= Clause::Order {
            select = self.wrap(select, plan)?;
        }
        let values: Vec<Sql> = self
            .values_of(&plan.fields)?
            .into_iter()
            .enumerate()
            .map(|(position, value)| form(value, position))
            .try_collect()?;
        Ok((select.text(&self.items(&values, names)), select.reads_work_table))
    }

    pub(super) fn set(&mut self, plan: &Plan, operator: SetOperator, all: bool, inputs: &[Plan]) -> Rendered<Select> {
        let names = self.names(&plan.fields);
        let dialect = self.dialect;
        let only_appends = operator == SetOperator::Union && all;
        let branch = |input: &Plan| {
            self.branch(input, &names, &|value, position| {
                let ty = &plan.fields[position].column.ty;
                let value = dialect.branch_column(value, &input.fields[position].column.ty, ty)?;
                if only_appends { Ok(value) } else { dialect.equatable(value, ty) }
            })
        };
        let (branches, recurses): (Vec<_>, Vec<_>) = inputs.iter().map(branch).collect::<Rendered<_>>()?;
        self.check_nesting(plan, recurses.contains(&true))?;
        let word = match operator {
            SetOperator::Union => "UNION",
            SetOperator::Intersect => "INTERSECT",
            SetOperator::Except => dialect.grammar().except,
        };
        let separator = format!("{BREAK}{word}{}{BREAK}", if all { " ALL" } else { "" });
        // SQLite takes 500 branches at most.
        let parts = branches.chunks(400).enumerate().map(|(number, part)| match branches.len() {
            ..=400 => part.join(&separator),
            _ => format!("SELECT * FROM {}{}part_{number}", bracketed(&part.join(&separator)), dialect.grammar().alias),
        });
        plan.fields.iter().for_each(|field| _ = self.computed.remove(&field.id));
        let source = bracketed(&parts.collect_vec().join(&separator));
        let select = self.read(&source, &plan.origin.step, &plan.fields, &names);
        Ok(Select { computes: !only_appends && self.restore(&plan.fields), ..select })
    }

    pub(super) fn cte_name(&mut self, wanted: &str) -> String {
        let hides_table = self.native_sql.contains(&wanted.to_lowercase());
        self.alias(&if hides_table { format!("step_{wanted}") } else { wanted.into() })
    }

    pub(super) fn shared(&mut self, plan: &Plan, step: &SharedStep, columns: &[ColumnId]) -> Rendered<Select> {
        if !self.defined.contains_key(&step.id) {
            let name = self.cte_name(&step.name);
            let names = self.names(&step.plan.fields);
            let (body, _) = self.branch(&step.plan, &names, &|value, _| Ok(value))?;
            self.ctes.push(format!("{name} AS {}", bracketed(&body)));
            self.defined.insert(step.id, (name, names));
        }
        let (name, names) = self.defined[&step.id].clone();
        let names = columns
            .iter()
            .filter_map(|id| step.plan.position(*id))
            .map(|position| names[position].clone())
            .collect_vec();
        Ok(self.read(&name, &step.name, &plan.fields, &names))
    }

    pub(super) fn recursive(
        &mut self,
        plan: &Plan,
        id: ColumnId,
        wanted: &str,
        all: bool,
        parts: [&Plan; 2],
    ) -> Rendered<Select> {
        if !plan.outer_columns().is_empty() {
            self.needs_decorrelation = true;
            return Err(Declined::new("a recursive query cannot read columns of a query around it")
                .hint("move it to a step, and join that"));
        }
        let dialect = self.dialect;
        match dialect.grammar().recursion {
            Recursion::Absent => return Err(dialect.lacks("recursive queries")),
            Recursion::Plain { .. } if !all || !only_filters_and_joins(parts[1]) => {
                return Err(dialect.lacks("recursive queries that do more than filter and join under UNION ALL"));
            }
            _ => {}
        }
        let name = self.cte_name(wanted);
        let names = self.names(&plan.fields);
        self.defined.insert(id, (name.clone(), names.clone()));
        let form = |value, position: usize| {
            let ty = &plan.fields[position].column.ty;
            dialect.recursive_column(if all { value } else { dialect.equatable(value, ty)? }, ty)
        };
        let (anchor, _) = self.branch(parts[0], &names, &form)?;
        let (next, _) = self.branch(parts[1], &names, &form)?;
        let union = if all { "UNION ALL" } else { "UNION" };
        let is_plain = dialect.grammar().recursion != Recursion::Standard;
        let listed = if is_plain { format!(" ({})", names.join(", ")) } else { String::new() };
        self.ctes.push(format!("{name}{listed} AS ({}{BREAK})", indented(&[&anchor, union, &next].join(BREAK))));
        self.is_recursive = true;
        Ok(self.read(&name, wanted, &plan.fields, &names))
    }
}

fn only_filters_and_joins(plan: &Plan) -> bool {
    let is_plain = match plan.node {
        Node::Shared { .. } => return true,
        Node::Scan { .. } | Node::WorkTable { .. } | Node::Filter { .. } | Node::Project { .. } => true,
        Node::Join { kind, .. } => kind == JoinKind::Inner,
        _ => false,
    };
    is_plain
        && !plan.exprs().into_iter().any(Expr::has_subquery)
        && plan.inputs().into_iter().all(only_filters_and_joins)
}
