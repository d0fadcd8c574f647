//! Looks through a query that is copied as it is, for what downflow cannot bind or another database reads otherwise.

use std::ops::ControlFlow;

use indexmap::IndexSet;
use sqlparser::ast::{self, BinaryOperator as Op, Expr, TableFactor, Value, Visit, Visitor};

use super::dialect::is_among;

const ALIKE_EVERYWHERE: &str = "count sum min max coalesce nullif nvl ifnull abs upper lower round row_number rank \
    dense_rank lag lead first_value last_value current_date current_timestamp now";

#[derive(Default)]
pub struct Review {
    pub needs_native: bool,
    /// The constructs whose meaning differs between databases.
    pub differing: IndexSet<String>,
    /// The constructs that show the query not to be PostgreSQL's.
    pub foreign: IndexSet<String>,
}

fn text_of(expr: &Expr) -> Option<&str> {
    let Expr::Value(value) = expr else { return None };
    if let Value::SingleQuotedString(text) = &value.value { Some(text) } else { None }
}

fn has_letters(expr: &Expr) -> bool {
    text_of(expr).is_some_and(|text| text.contains(char::is_alphabetic))
}

impl Review {
    pub fn query(&mut self, query: &ast::Query) {
        _ = query.visit(self);
    }

    fn differing_construct(&mut self, expr: &Expr) -> Option<String> {
        let by_collation = "a comparison of text, where letter case may or may not count";
        let name = match expr {
            Expr::BinaryOp { op: Op::Divide, .. } => "the operator `/`",
            Expr::BinaryOp { op: Op::StringConcat, .. } => "the operator `||`",
            Expr::BinaryOp { op: Op::PGExp | Op::BitwiseXor, .. } => "the operator `^`",
            Expr::BinaryOp { left, right, .. } if has_letters(left) || has_letters(right) => by_collation,
            Expr::InList { list, .. } if list.iter().any(has_letters) => by_collation,
            Expr::Case { conditions, .. } if conditions.iter().any(|case| has_letters(&case.condition)) => by_collation,
            Expr::Like { .. } => "LIKE",
            Expr::Cast { .. } => "CAST",
            Expr::Substring { substring_from: Some(start), .. }
                if !start.to_string().parse().is_ok_and(|start: u64| start > 0) =>
            {
                "a substring whose start may be below 1"
            }
            _ if text_of(expr).is_some_and(|text| text.is_empty() || text.contains('\\')) => {
                "text that is empty or has a backslash"
            }
            Expr::Function(function) => {
                let name = function.name.to_string().to_lowercase();
                let count = if let ast::FunctionArguments::List(list) = &function.args { list.args.len() } else { 0 };
                self.needs_native |= name.contains("array") || name == "unnest" || name == "generate_series";
                if name == "decode" && count > 2 {
                    self.foreign.insert("Oracle's DECODE".into());
                }
                return (!is_among(&name, ALIKE_EVERYWHERE)).then(|| format!("the function `{name}`"));
            }
            _ => return None,
        };
        Some(name.into())
    }
}

impl Visitor for Review {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.needs_native |= match expr {
            Expr::Array(_) | Expr::CompoundFieldAccess { .. } | Expr::JsonAccess { .. } => true,
            Expr::Cast { data_type, .. } => matches!(data_type, ast::DataType::Array(_)),
            Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } => !matches!(**right, Expr::Subquery(_)),
            Expr::BinaryOp { op, .. } => is_among(&op.to_string(), "-> ->> #> #>> @> <@ ? ?| ?& && @@ @? #-"),
            _ => false,
        };
        if let Expr::Identifier(name) = expr
            && name.quote_style.is_none()
            && is_among(&name.value.to_lowercase(), "sysdate systimestamp rownum")
        {
            self.foreign.insert(format!("Oracle's {}", name.value.to_uppercase()));
        }
        let construct = self.differing_construct(expr);
        self.differing.extend(construct);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<()> {
        self.needs_native |= match table {
            TableFactor::Table { name, args: Some(_), .. } | TableFactor::Function { name, .. } => {
                !name.to_string().eq_ignore_ascii_case("generate_series")
            }
            TableFactor::Table { sample, with_hints, .. } => sample.is_some() || !with_hints.is_empty(),
            TableFactor::Derived { .. } | TableFactor::NestedJoin { .. } => false,
            _ => true,
        };
        ControlFlow::Continue(())
    }

    fn pre_visit_order_by_expr(&mut self, key: &ast::OrderByExpr) -> ControlFlow<()> {
        if key.options.nulls_first.is_none() {
            self.differing.insert("an ORDER BY that does not say where NULLs go".into());
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        self.needs_native |= query.body.as_select().is_some_and(|select| select.top.is_some());
        ControlFlow::Continue(())
    }
}
