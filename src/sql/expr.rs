//! Writes expressions.

use itertools::Itertools;

use super::dialect::{Argument, Feature};
use super::fragment::{BREAK, Binding, Constant, Sql, indented};
use super::writer::QueryWriter;
use super::{Declined, Rendered, emulate};
use crate::plan::{Comparison, Expr, Op, Plan, Subquery};
use crate::value::{Type, Value, order};

/// A copied value may be this many bytes longer than `BYTES_A_PART` for each of its parts.
const LONGEST_COPY: usize = 20_000;
const BYTES_A_PART: usize = 50;

fn may_fail(expr: &Expr) -> bool {
    expr.any(&|part| matches!(part.op, Op::Call(_) | Op::Cast { implicit: false }))
}

/// Whether the expression is written as a condition. Any other boolean is written as a value.
fn is_test(expr: &Expr) -> bool {
    match &expr.op {
        Op::Compare(_) | Op::And | Op::Or | Op::Not | Op::IsNull | Op::InList | Op::InKeys(_) => true,
        Op::Call(_) => expr.ty == Type::Bool,
        Op::Subquery(kind, _) => *kind != Subquery::Scalar,
        _ => false,
    }
}

fn is_never_unknown(test: &Expr) -> bool {
    match test.op {
        Op::And | Op::Or | Op::Not => test.args.iter().all(is_never_unknown),
        _ => matches!(test.op, Op::IsNull | Op::Compare(Comparison::Same) | Op::Subquery(Subquery::Exists, _)),
    }
}

impl QueryWriter<'_> {
    pub fn exprs(&mut self, exprs: &[Expr]) -> Rendered<Vec<Sql>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    /// Writes the columns of a result. No context implies their types, so their implicit casts are written out.
    pub fn outputs(&mut self, exprs: &[Expr]) -> Rendered<Vec<Sql>> {
        let output = |expr: &Expr| match expr.op {
            Op::Cast { implicit: true } => self.expr(&Expr { op: Op::Cast { implicit: false }, ..expr.clone() }),
            _ => self.expr(expr),
        };
        exprs.iter().map(output).collect()
    }

    pub fn equatables(&mut self, exprs: &[Expr]) -> Rendered<Vec<Sql>> {
        exprs.iter().map(|expr| self.dialect.equatable(self.expr(expr)?, &expr.ty)).collect()
    }

    /// Writes the parts of an AND. Without short circuits, a part that may fail is guarded by those before it.
    pub fn conditions(&mut self, predicate: &Expr) -> Rendered<Vec<Sql>> {
        let parts = predicate.clone().conjuncts();
        let mut written = self.tests(&parts)?;
        if !self.dialect.has(Feature::ShortCircuit) && parts.len() < 20 {
            let is_join_key = |part: &Expr| {
                matches!(part.op, Op::Compare(Comparison::Equal | Comparison::Same))
                    && part.args.iter().all(|arg| !arg.columns().is_empty())
            };
            for position in
                (1..parts.len()).filter(|position| may_fail(&parts[*position]) && !is_join_key(&parts[*position])).rev()
            {
                let earlier = written[..position]
                    .iter()
                    .map(|part| format!("WHEN {} IS DISTINCT FROM TRUE THEN FALSE", part.at_least(Binding::Atom)))
                    .join(" ");
                written[position] = Sql::atom(format!("CASE {earlier} ELSE {} END", written[position]));
            }
        }
        Ok(written)
    }

    /// Writes values that stand side by side. A constant needs no cast beside a value of its own type.
    fn peers<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr> + Clone) -> Rendered<Vec<Sql>> {
        let typed =
            exprs.clone().into_iter().map(Expr::without_implicit_casts).filter(|expr| expr.constant().is_none());
        let types = typed.map(|expr| expr.ty.unbounded()).collect_vec();
        let peer = |expr: &Expr| match expr.constant() {
            Some(value) if types.contains(&expr.ty.unbounded()) => self.dialect.literal_in_context(value, &expr.ty),
            _ => self.expr(expr),
        };
        exprs.into_iter().map(peer).collect()
    }

    pub fn arguments<'e>(&mut self, exprs: &'e [Expr], are_peers: bool) -> Rendered<Vec<Argument<'e>>> {
        let written = if are_peers { self.peers(exprs)? } else { self.exprs(exprs)? };
        Ok(exprs.iter().zip(written).map(|(expr, sql)| Argument { expr, sql }).collect())
    }

    pub fn expr(&mut self, expr: &Expr) -> Rendered {
        self.in_role(expr, false)
    }

    fn test(&mut self, expr: &Expr) -> Rendered {
        self.in_role(expr, true)
    }

    fn tests(&mut self, exprs: &[Expr]) -> Rendered<Vec<Sql>> {
        exprs.iter().map(|expr| self.test(expr)).collect()
    }

    fn in_role(&mut self, expr: &Expr, as_test: bool) -> Rendered {
        if let Some(emulated) = emulate::expression(expr, self.dialect)? {
            return self.in_role(&emulated, as_test);
        }
        let written = self.written(expr)?;
        let grammar = self.dialect.grammar();
        Ok(match as_test {
            _ if grammar.tests_are_values || as_test == is_test(expr) => written,
            true => grammar.is_true(&written),
            false => grammar.value_of(&written, !is_never_unknown(expr)),
        })
    }

    fn written(&mut self, expr: &Expr) -> Rendered {
        let dialect = self.dialect;
        let args = expr.args.as_slice();
        if let Some(written) = dialect.whole_expression(expr, &mut |part| self.expr(part)) {
            return written;
        }
        match &expr.op {
            Op::Column(id) => {
                self.columns.get(id).cloned().ok_or_else(|| Declined::new("it reads a column of a query around it"))
            }
            Op::Literal(value) => dialect.literal(value, &expr.ty),
            Op::Now(now) => dialect.literal(&Value::Int(*now), &expr.ty),
            Op::Cast { implicit: true } if dialect.has(Feature::ImplicitCasts) => self.expr(&args[0]),
            Op::Cast { .. } => dialect.cast(self.arguments(args, false)?.remove(0), &expr.ty),
            Op::Call(function) => {
                dialect.call(function, &self.arguments(args, !function.public && function.params.iter().all_equal())?)
            }
            Op::Routine(routine) => dialect.routine(routine, self.outputs(args)?),
            Op::Compare(comparison) => dialect.compare(*comparison, &self.arguments(args, true)?),
            Op::And => Ok(Sql::all(&self.tests(args)?)),
            Op::Or => Ok(Sql::chain(&self.tests(args)?, "OR", Binding::Or)),
            Op::Not if args[0].op == Op::IsNull => Ok(self.expr(&args[0].args[0])?.test("IS NOT NULL")),
            Op::Not => Ok(Sql::new(format!("NOT {}", self.test(&args[0])?.above(Binding::Comparison)), Binding::Not)),
            Op::IsNull => Ok(self.expr(&args[0])?.test("IS NULL")),
            Op::Concat => Ok(dialect.concat(&self.exprs(args)?)),
            Op::Case => self.case(args),
            Op::Coalesce => Ok(Sql::call("COALESCE", self.peers(args)?)),
            Op::NullIf => Ok(Sql::call("NULLIF", self.outputs(args)?)),
            Op::Greatest | Op::Least => {
                let values: Vec<Sql> =
                    self.peers(args)?.into_iter().map(|value| dialect.orderable(value, &expr.ty)).try_collect()?;
                Ok(dialect.after_ordering(
                    Sql::call(if expr.op == Op::Least { "LEAST" } else { "GREATEST" }, values),
                    &expr.ty,
                ))
            }
            Op::InList => dialect.in_list(&self.arguments(args, true)?),
            Op::InKeys(rows) => {
                let canonical = |row: &Vec<_>| {
                    row.iter().zip(args).map(|(value, arg)| order::canonical(value, &arg.ty.unbounded())).try_collect()
                };
                dialect.in_keys(
                    &self.arguments(args, false)?,
                    &rows.iter().map(canonical).collect::<crate::error::Result<Vec<_>>>()?,
                )
            }
            Op::Digest => dialect.digest(&self.arguments(args, false)?),
            Op::Subquery(kind, plan) => self.subquery_test(*kind, plan, args),
            Op::Aggregate { function, distinct, order } => self.aggregate_call(*function, *distinct, order, expr),
            Op::Grouping => Ok(Sql::call("GROUPING", self.exprs(args)?)),
            Op::Window(window) => self.window_call(window, expr),
            Op::Let(name) => self.with_copies(*name, &args[0], &args[1]),
            Op::Named(name) => {
                let known = self.named.iter().rev().find(|(known, _)| known == name);
                known.map(|(_, value)| value.clone()).ok_or_else(|| Declined::new("it is a part of an expression"))
            }
        }
    }

    /// Copies a named value to each place that reads it. Such values remain only where no column can hold them.
    fn with_copies(&mut self, name: u32, value: &Expr, body: &Expr) -> Rendered {
        let longest = LONGEST_COPY + BYTES_A_PART * value.full_size();
        let value = self.expr(value)?;
        if value.text.len() > longest {
            let reason = format!(
                "nested calls over both sides of an outer join add more than {LONGEST_COPY} bytes of SQL by repeating \
                 their arguments, which is the limit"
            );
            return Err(Declined::new(reason).hint("compute them in a select list"));
        }
        self.named.push((name, value));
        let written = self.expr(body);
        self.named.pop();
        written
    }

    fn case(&mut self, args: &[Expr]) -> Rendered {
        let conditions: Vec<Sql> = args.chunks_exact(2).map(|branch| self.test(&branch[0])).try_collect()?;
        let mut values = self.peers(args.iter().skip(1).step_by(2).chain(args.last()))?;
        let default = values.pop().filter(|default| default.constant != Some(Constant::Null));
        let mut lines = conditions
            .iter()
            .zip(values)
            .map(|(condition, value)| format!("WHEN {condition} THEN {value}"))
            .chain(default.map(|default| format!("ELSE {default}")));
        Ok(Sql::atom(match args.len() {
            ..=3 => format!("CASE {} END", lines.join(" ")),
            _ => format!("CASE{}{BREAK}END", indented(&lines.join(BREAK))),
        }))
    }

    fn subquery_test(&mut self, kind: Subquery, plan: &Plan, args: &[Expr]) -> Rendered {
        let dialect = self.dialect;
        if !dialect.has(Feature::Subqueries) {
            return Err(dialect.lacks("subqueries in expressions"));
        }
        let comparison = match kind {
            Subquery::Scalar => return Ok(Sql::atom(self.subquery(kind, plan, &|value, _| Ok(value))?)),
            Subquery::Exists => {
                return Ok(Sql::atom(format!("EXISTS {}", self.subquery(kind, plan, &|value, _| Ok(value))?)));
            }
            Subquery::Any(comparison) => comparison,
        };
        let form = |value: Sql, ty: &Type| dialect.operand(comparison, value, ty);
        let row: Vec<Sql> = args.iter().map(|arg| form(self.expr(arg)?, &arg.ty)).try_collect()?;
        let rows = self.subquery(kind, plan, &|value, field| form(value, &field.column.ty))?;
        let test = match comparison {
            Comparison::Equal => format!("IN {rows}"),
            other => format!("{} ANY {rows}", dialect.operator(other)),
        };
        Ok(dialect.in_subquery(&row, &test))
    }
}
