//! Rewrites aggregates that have an order of their own in terms of window functions.

use crate::error::Result;
use crate::plan::{Aggregate, Comparison, Direction, Expr, Field, Op, Plan, Ranked, WindowFunction};
use crate::value::Type;

pub fn is_ranked(call: &Expr) -> bool {
    matches!(call.op, Op::Aggregate { function: Aggregate::Ranked(_), .. })
}

/// Adds columns that hold these window functions' results, and gives them.
fn add_windows<const N: usize>(input: &mut Plan, calls: [Expr; N]) -> [Expr; N] {
    let calls = calls.map(|call| (Field::new("ranked", call.ty.clone()), call));
    *input = input.take().window(calls.to_vec());
    calls.map(|(field, _)| field.expr())
}

/// For a percentile or `mode`, window functions over `input` mark one row of each group, whose value is then taken.
pub fn from_windows(call: &mut Expr, groups: &[Expr], input: &mut Plan) -> Result<()> {
    let (Op::Aggregate { function: Aggregate::Ranked(ranked), order, .. }, Some(value)) = (&call.op, call.args.last())
    else {
        return Ok(());
    };
    let by_value = vec![(value.clone(), order[0])];
    let count = |partitions| {
        Expr::over(WindowFunction::Aggregate(Aggregate::Count), vec![value.clone()], partitions, vec![], Type::BigInt)
    };
    let number = Expr::row_number(groups.to_vec(), by_value.clone());
    let float = |number: Expr| number.cast(Type::Double);
    let one = || Expr::literal(1.0, Type::Double);
    let apply = |name, left: &Expr, right: &Expr| Expr::call(name, vec![left.clone(), right.clone()]);
    let picked = match ranked {
        Ranked::Mode => {
            let [copies] = add_windows(input, [count([groups, std::slice::from_ref(value)].concat())]);
            let most_first = (copies, Direction { descending: true, nulls_first: false });
            let [number] =
                add_windows(input, [Expr::row_number(groups.to_vec(), [vec![most_first], by_value].concat())]);
            value.clone().only_if(number.compare(Comparison::Equal, Expr::bigint(1)))
        }
        Ranked::DiscretePercentile => {
            let [number, count] = add_windows(input, [number, count(groups.to_vec())]).map(float);
            let wanted = Expr::call("ceil", vec![apply("multiply", &call.args[0], &count)?])?;
            let wanted = Expr::new(Op::Greatest, vec![wanted, one()], Type::Double);
            value.clone().only_if(number.compare(Comparison::Equal, wanted))
        }
        Ranked::ContinuousPercentile => {
            let next =
                Expr::over(WindowFunction::Named("lead"), vec![value.clone()], groups.to_vec(), by_value, Type::Double);
            let [number, count, next] = add_windows(input, [number, count(groups.to_vec()), next]).map(float);
            let place = apply("multiply", &call.args[0], &apply("subtract", &count, &one())?)?;
            let below = Expr::call("floor", vec![place.clone()])?;
            let share = apply("multiply", &apply("subtract", &place, &below)?, &apply("subtract", &next, value)?)?;
            let between = apply("add", value, &share)?;
            Expr::case([(place.compare(Comparison::Equal, below.clone()), value.clone())], between)
                .only_if(apply("subtract", &number, &one())?.compare(Comparison::Equal, below))
        }
    };
    *call = Expr::aggregate(Aggregate::Any, vec![picked], call.ty.clone());
    Ok(())
}

pub fn is_ordered(call: &Expr) -> bool {
    matches!(&call.op, Op::Aggregate { function: Aggregate::StringAgg, order, .. } if !order.is_empty())
}

/// An ordered `string_agg` collects its pieces in any order, each with its rank, for `in_order` to sort.
pub fn sorted_afterwards(call: &mut Expr, input: &mut Plan) -> Result<()> {
    let (true, Op::Aggregate { function, distinct, order }) = (is_ordered(call), call.op.clone()) else {
        return Ok(());
    };
    let keys = call.args[2..].iter().cloned().zip(order).collect();
    let [rank] =
        add_windows(input, [Expr::over(WindowFunction::Named("dense_rank"), vec![], vec![], keys, Type::BigInt)]);
    let text = call.args[0].clone();
    let separator = call.args[1].clone().or_else(Expr::text(""));
    let piece = Expr::call("ranked_piece", vec![rank, separator, text])?;
    let pieces =
        Expr::new(Op::Aggregate { function, distinct, order: vec![] }, vec![piece, Expr::text("")], Type::TEXT);
    *call = Expr::call("in_order", vec![pieces])?;
    Ok(())
}
