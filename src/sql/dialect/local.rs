//! The local engine's dialect. The engine runs plans, not SQL, so nobody is sent this text. Writing it shows whether
//! the engine can run a plan, and gives a fingerprint of the plan. The engine also uses the same emulation.

use super::grammar::Grammar;
use super::{AggregateCall, Argument, Comparisons, Dialect, Feature, RowHashing, Statements, StoredColumns, kernels};
use crate::error::Result;
use crate::function::Function;
use crate::plan::catalog::Routine;
use crate::plan::{Aggregate, Expr, Plan};
use crate::sql::{Declined, Rendered, Sql, emulate};
use crate::value::{Form, Owned, Type, Value};

pub const NAME: &str = "downflow's engine";

const GRAMMAR: Grammar = Grammar { row_number_type: Some("BIGINT"), ..Grammar::USUAL };

pub struct Local;

/// Rewrites the operators that the engine lacks, such as grouping sets.
pub fn with_emulated_operators(plan: Plan) -> Result<Plan> {
    emulate::operators(plan, &Local)
}

/// Rewrites an expression's own operator, if the engine lacks it.
pub fn emulated(expr: &Expr) -> Result<Option<Expr>> {
    emulate::expression(expr, &Local)
}

impl Dialect for Local {
    fn name(&self) -> &'static str {
        NAME
    }

    fn grammar(&self) -> &'static Grammar {
        &GRAMMAR
    }

    fn has(&self, feature: Feature) -> bool {
        use Feature::*;
        // Placement leaves it no subqueries but semi and anti joins.
        let subqueries = [Subqueries, CorrelatedFrom, ChecksSingleRow];
        matches!(feature, EveryWindow | JoinsOnExpressions | FullJoin | Values | NestedRecursion)
            || subqueries.contains(&feature)
    }

    fn literal(&self, value: &Value, ty: &Type) -> Rendered {
        Ok(match value {
            Value::Null => Sql::null().cast(match ty.form() {
                Form::Bool => "BOOLEAN",
                Form::Int => "BIGINT",
                Form::Float => "DOUBLE",
                Form::Text => "VARCHAR",
                Form::Bytes => "BYTEA",
            }),
            Value::Bool(value) => Sql::atom(if *value { "TRUE" } else { "FALSE" }),
            Value::Int(value) => Sql::number(value),
            Value::Float(value) => Sql::quoted(&format!("{value:e}")).cast("DOUBLE"),
            Value::Text(text) if text.contains('\0') => {
                Sql::atom(format!("X'{}'", hex::encode(text.as_bytes()))).cast("VARCHAR")
            }
            Value::Text(text) => Sql::quoted(text),
            Value::Bytes(bytes) => Sql::atom(format!("X'{}'", hex::encode(bytes))),
        })
    }

    fn cast(&self, value: Argument, to: &Type) -> Rendered {
        kernels::cast(value, to)
    }

    fn call(&self, function: &Function, args: &[Argument]) -> Rendered {
        Ok(kernels::call(function, args))
    }

    fn routine(&self, routine: &Routine, _args: Vec<Sql>) -> Rendered {
        Err(Declined::new(format!("only `{}` can call its function {}", routine.datastore, routine.name))
            .hint("call it in a step's select list"))
    }

    fn aggregate(&self, function: Aggregate, args: &[Argument], ty: &Type, call: AggregateCall) -> Rendered {
        let written = kernels::aggregate(self, function, args, ty, call)?;
        Ok(if function == Aggregate::StringAgg { written.cast("VARCHAR") } else { written })
    }
}

impl Comparisons for Local {
    /// Arrow tells -0 from 0.
    fn equatable(&self, value: Sql, ty: &Type) -> Rendered {
        if ty.is_float() { Ok(Sql::call("df_canonical_double", [value])) } else { kernels::equatable(value, ty) }
    }

    fn orderable(&self, value: Sql, ty: &Type) -> Rendered {
        if ty.is_float() { self.equatable(value, ty) } else { kernels::orderable(value, ty) }
    }

    fn in_keys(&self, _key: &[Argument], _rows: &[Vec<Owned>]) -> Rendered {
        Err(self.lacks("lists of keys"))
    }
}

impl RowHashing for Local {
    fn digest(&self, _values: &[Argument]) -> Rendered {
        Err(self.lacks("checksums"))
    }
}

impl StoredColumns for Local {}

impl Statements for Local {}
