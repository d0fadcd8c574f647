//! GROUP BY. Each thread groups its own rows first, and the partial results of each group are then brought together.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion_expr::AggregateUDF;
use datafusion_functions_aggregate::count::count_udaf;
use datafusion_functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion_physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion_physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion_physical_plan::coalesce_partitions::CoalescePartitionsExec;
use itertools::Itertools;

use super::accumulator::function;
use super::folds::{DecimalExtreme, DecimalSum, FloatExtreme, FloatSum, IntegerSum, IntervalSum, Pieces};
use super::resources::{Stage, column, stage_of};
use super::rows::{Columns, Rows};
use super::{Resources, string_agg};
use crate::error::{Error, Result};
use crate::plan::{Aggregate, ColumnId, Direction, Expr, Field, Op};
use crate::store::engine::expr::{Layout, equatable, orderable};
use crate::store::engine::forms;
use crate::value::{Form, Type};

/// How one call is computed: a function of one argument, which may be a form of the call's own.
struct Call {
    function: Arc<AggregateUDF>,
    args: Vec<Expr>,
    form: ArgumentForm,
}

#[derive(Clone, PartialEq)]
enum ArgumentForm {
    Plain,
    /// A text that sorts as the value does, and still holds it.
    Tagged,
    Pieces(Vec<Direction>),
}

impl Call {
    fn new(call: &Expr, layout: &Layout) -> Result<Call> {
        let unknown = || Error::internal("the engine was given an aggregate that it cannot compute");
        let Op::Aggregate { function: aggregate, distinct, order } = &call.op else { return Err(unknown()) };
        let value = call.args.first().cloned().unwrap_or(Expr::bool(true));
        let plain = |function, value| Call { function, args: vec![value], form: ArgumentForm::Plain };
        let is_max = *aggregate == Aggregate::Max;
        let extreme = if is_max { max_udaf() } else { min_udaf() };
        Ok(match (aggregate, value.ty.form()) {
            (Aggregate::Count, _) => plain(count_udaf(), value),
            (Aggregate::Sum, Form::Int) => plain(function::<IntegerSum>(), value),
            (Aggregate::Sum, Form::Float) => plain(function::<FloatSum>(), value),
            (Aggregate::Sum, _) if value.ty.is_decimal() => plain(function::<DecimalSum>(), value),
            (Aggregate::Sum, _) => plain(function::<IntervalSum>(), value),
            (Aggregate::Min | Aggregate::Max | Aggregate::Any, form) => match layout.type_of(&value) {
                DataType::BinaryView if is_max => plain(function::<DecimalExtreme<true>>(), value),
                DataType::BinaryView => plain(function::<DecimalExtreme<false>>(), value),
                _ if form == Form::Float && is_max => plain(function::<FloatExtreme<true>>(), orderable(value)?),
                _ if form == Form::Float => plain(function::<FloatExtreme<false>>(), orderable(value)?),
                _ if value.ty == Type::Interval => {
                    Call { form: ArgumentForm::Tagged, ..plain(extreme, Expr::call("tag", vec![value])?) }
                }
                _ => plain(extreme, value),
            },
            (Aggregate::StringAgg, _) => {
                let mut order = order.clone();
                let mut args = call.args[..2].to_vec();
                args.extend(call.args[2..].iter().map(|key| layout.key(key, orderable)).collect::<Result<Vec<_>>>()?);
                // PostgreSQL finds the distinct values by sorting them.
                if *distinct && order.is_empty() {
                    order.push(Direction::default());
                    args.push(value);
                }
                Call { function: function::<Pieces>(), args, form: ArgumentForm::Pieces(order) }
            }
            _ => return Err(unknown()),
        })
    }
}

pub fn open(resources: &Resources, rows: Rows, groups: &[(Field, Expr)], items: &[(Field, Expr)]) -> Result<Rows> {
    let keys: Vec<Expr> = groups.iter().map(|(_, key)| rows.layout.key(key, equatable)).try_collect()?;
    let mut calls: Vec<Call> = items.iter().map(|(_, call)| Call::new(call, &rows.layout)).try_collect()?;
    if keys.is_empty() && calls.is_empty() {
        calls.push(Call::new(&Expr::count_rows(), &rows.layout)?);
    }
    let stage = grouped(resources, arguments(rows, &keys, &calls)?, keys.len(), &calls)?;
    let fields = groups.iter().chain(items).map(|(field, _)| field).collect_vec();
    let shapes = [vec![ArgumentForm::Plain; keys.len()], calls.into_iter().map(|call| call.form).collect()].concat();
    let schema = stage.schema();
    let layout = Layout::new(itertools::izip!(&fields, &shapes, schema.fields()).map(|(field, form, given)| {
        (field.id, if let ArgumentForm::Pieces(_) = form { DataType::Utf8View } else { given.data_type().clone() })
    }));
    let untagged = |(field, form): (&&Field, &ArgumentForm)| match form {
        ArgumentForm::Tagged => Expr::call("untag", vec![Expr { ty: Type::TEXT, ..field.expr() }]),
        _ => Ok(field.expr()),
    };
    let results: Vec<Expr> = fields.iter().zip(&shapes).map(untagged).try_collect()?;
    let schema = layout.schema.clone();
    let rows = resources.rows_of(stage, layout.clone()).map(layout, move |batch| {
        let result = |(array, form): (&ArrayRef, &ArgumentForm)| match form {
            ArgumentForm::Pieces(_) => string_agg::joined(array),
            _ => array.clone(),
        };
        let arrays = batch.columns().iter().zip(&shapes).take(schema.fields().len()).map(result).collect();
        forms::batch_of(&schema, arrays, batch.num_rows())
    });
    rows.project(fields.iter().map(|field| field.id).zip(&results))
}

/// Gives the keys, and then one column for each call.
fn arguments(rows: Rows, keys: &[Expr], calls: &[Call]) -> Result<Rows> {
    let exprs = keys.iter().chain(calls.iter().flat_map(|call| &call.args)).cloned().collect_vec();
    let (rows, positions) = rows.extend(&Columns::new(), &exprs)?;
    let mut positions = positions.into_iter();
    let shapes = keys
        .iter()
        .map(|_| (1, ArgumentForm::Plain))
        .chain(calls.iter().map(|call| (call.args.len(), call.form.clone())));
    let sources = shapes.map(|(count, form)| (positions.by_ref().take(count).collect_vec(), form)).collect_vec();
    let layout = Layout::new(sources.iter().map(|(positions, form)| {
        let is_pieces = matches!(form, ArgumentForm::Pieces(_));
        (ColumnId::fresh(), if is_pieces { DataType::Binary } else { rows.layout.column(positions[0]).1 })
    }));
    let schema = layout.schema.clone();
    Ok(rows.map(layout, move |batch| {
        let array = |(positions, form): &(Vec<usize>, ArgumentForm)| match form {
            ArgumentForm::Pieces(order) => string_agg::pieces(batch.project(positions)?.columns(), order),
            _ => Ok(batch.column(positions[0]).clone()),
        };
        forms::batch_of(&schema, sources.iter().map(array).try_collect()?, batch.num_rows())
    }))
}

fn grouped(resources: &Resources, rows: Rows, keys: usize, calls: &[Call]) -> Result<Stage> {
    let schema = rows.layout.schema.clone();
    let prepare = |(call, position): (&Call, usize)| {
        let builder = AggregateExprBuilder::new(call.function.clone(), vec![column(&schema, position)]);
        builder.schema(schema.clone()).alias(format!("c{position}")).build().map(Arc::new)
    };
    let calls: Vec<Arc<AggregateFunctionExpr>> = calls.iter().zip(keys..).map(prepare).try_collect()?;
    let keys_by_name = (0..keys).map(|position| (column(&schema, position), format!("c{position}"))).collect();
    let group_by = PhysicalGroupBy::new_single(keys_by_name);
    let stage = |mode, input| -> Result<Stage> {
        let no_filters = vec![None; calls.len()];
        Ok(Arc::new(AggregateExec::try_new(mode, group_by.clone(), calls.clone(), no_filters, input, schema.clone())?))
    };
    if rows.parts.len() == 1 {
        return stage(AggregateMode::Single, stage_of(rows)?);
    }
    let partial = stage(AggregateMode::Partial, stage_of(rows)?)?;
    match keys {
        0 => stage(AggregateMode::Final, Arc::new(CoalescePartitionsExec::new(partial))),
        _ => stage(AggregateMode::FinalPartitioned, resources.divide(partial, 0..keys)?),
    }
}
