//! Holds each array kernel to its row kernel, on seeded values that lie near every limit.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{Kernel, Operand};
use crate::function;
use crate::plan::Comparison;
use crate::store::engine::decimals::compare_texts;
use crate::store::engine::expr::compare;
use crate::store::engine::forms;
use crate::value::batch::{ArrayBuilder, Cells};
use crate::value::{Owned, Type, Value, decimal, time};

const TRIALS: usize = 1500;

fn one_of<T: Copy>(random: &mut StdRng, choices: &[T]) -> T {
    *choices.choose(random).unwrap()
}

fn integer(random: &mut StdRng, bits: u32) -> i64 {
    let highest = i64::MAX >> (64 - bits);
    match random.random_range(0..8) {
        0 => one_of(random, &[highest, -highest - 1, highest - 1, -highest]),
        1 => random.random::<i64>() >> random.random_range(64 - bits..64),
        2..=4 => random.random_range(0..42),
        _ => random.random_range(-1..6),
    }
}

fn digits(random: &mut StdRng) -> String {
    let count = one_of(random, &[0, 0, 1, 1, 2, 2, 3, 4, 9, 13, 19, 20, 26, 37, 38, 39]);
    let choices = one_of(random, &["0123456789", "0123456789", "9", "0", "05"]);
    (0..count).map(|_| char::from(one_of(random, choices.as_bytes()))).collect()
}

fn decimal_text(random: &mut StdRng) -> String {
    // The last two are 2^87, the first number that cannot be packed, and the one before it.
    let unusual = ["NaN", "Infinity", "-Infinity", "154742504910672534362390528", "154742504910672534362390527"];
    if random.random_ratio(1, 20) {
        return one_of(random, &unusual).into();
    }
    decimal::parse(&format!("{}0{}.{}", one_of(random, &["-", ""]), digits(random), digits(random))).unwrap()
}

fn text(random: &mut StdRng) -> String {
    if random.random_ratio(1, 3) {
        return one_of(random, &["year", "quarter", "month", "day", "week"]).into();
    }
    let pieces = ["a", "a", "b", "B", "%", "%", " ", "ab", "a long run of text", "_", "\\", "é", "ß", "\n"];
    let usable = one_of(random, &[6, 9, pieces.len()]);
    (0..random.random_range(0..5)).map(|_| one_of(random, &pieces[..usable])).collect()
}

fn value(random: &mut StdRng, ty: &Type) -> Owned {
    let floats = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::MAX, f64::MIN, f64::MIN_POSITIVE, 5e-324];
    let is_unusual = random.random_ratio(1, 6);
    match ty {
        Type::SmallInt => integer(random, 16).into(),
        Type::Int => integer(random, 32).into(),
        Type::BigInt => integer(random, 64).into(),
        Type::Double if is_unusual => one_of(random, &floats).into(),
        Type::Double => (random.random_range(-9.0..9.0) * 10f64.powi(random.random_range(-200..200))).into(),
        Type::Decimal { .. } => decimal_text(random).into(),
        Type::Text(_) => text(random).into(),
        _ if is_unusual => one_of(random, &[time::INFINITY, time::NEGATIVE_INFINITY, 1 << 27, 1 << 62, -1]).into(),
        Type::Date => Value::Int(random.random_range(-800_000..3_000_000)),
        Type::Timestamp | Type::TimestampTz => {
            Value::Int(random.random_range(-800_000 * time::DAY..3_000_000 * time::DAY))
        }
        other => panic!("no values of {other} are made up yet"),
    }
}

/// Decimals come as `Decimal128`, packed, or as text that is not parsed yet.
fn array(random: &mut StdRng, ty: &Type, rows: usize) -> ArrayRef {
    if ty.is_decimal() && random.random_ratio(1, 3) {
        let scale = one_of(random, &[0, 2, 2, 19, 38]);
        let dropped_bits = one_of(random, &[120, 100, 64, 40, 2]);
        let units = Decimal128Array::from_iter_values((0..rows).map(|_| random.random::<i128>() >> dropped_bits));
        return Arc::new(units.with_precision_and_scale(38, scale).unwrap());
    }
    let mut builder = ArrayBuilder::new(ty.form());
    (0..rows).for_each(|_| builder.push(&value(random, ty)).unwrap());
    match random.random() {
        true => forms::from_physical(&builder.finish(), ty).unwrap(),
        false => forms::convert(&builder.finish(), &forms::arrow_type(ty)).unwrap(),
    }
}

/// The NULLs keep values beneath them, and the array is a slice, as happens in the engine.
fn operand(random: &mut StdRng, ty: &Type, rows: usize) -> Operand {
    if random.random() {
        return Operand { array: array(random, ty, 1), is_constant: true };
    }
    let nulls: NullBuffer = (0..=rows).map(|_| random.random_ratio(5, 6)).collect();
    let data = array(random, ty, rows + 1).to_data().into_builder().nulls(Some(nulls));
    Operand::of(arrow::array::make_array(data.build().unwrap()).slice(1, rows))
}

fn operands(random: &mut StdRng, types: &[Type]) -> (Vec<Operand>, usize) {
    let rows = random.random_range(1..4);
    let args = types.iter().map(|ty| operand(random, ty, rows)).collect_vec();
    let rows = if args.iter().all(|arg| arg.is_constant) { 1 } else { rows };
    (args, rows)
}

fn values(array: &ArrayRef) -> Vec<Owned> {
    let physical = forms::physical(array).unwrap();
    let cells = Cells::new(&physical).unwrap();
    (0..array.len()).map(|row| cells.get(row).into_owned()).collect()
}

fn row_of(args: &[Operand], row: usize) -> Vec<Owned> {
    args.iter().map(|arg| values(&arg.array).swap_remove(arg.index(row))).collect()
}

/// Tells -0 from 0, and one NaN from another.
fn exactly(value: &Value) -> String {
    if let Value::Float(number) = value { format!("{:x}", number.to_bits()) } else { format!("{value:?}") }
}

#[test]
fn each_array_kernel_gives_what_its_row_kernel_gives_or_declines() {
    let mut random = StdRng::seed_from_u64(1);
    let mut tested = 0;
    let mut failures = 0;
    for function in function::kernels() {
        let kernel = Kernel::new(function);
        let Some(for_arrays) = kernel.for_arrays else { continue };
        let mut answered = 0;
        for _ in 0..TRIALS {
            let (args, rows) = operands(&mut random, &function.params);
            let inputs = (0..rows).map(|row| row_of(&args, row)).collect_vec();
            let expected: Result<Vec<String>, _> =
                inputs.iter().map(|row| function.call(row).map(|value| exactly(&value))).collect();
            failures += usize::from(expected.is_err());
            let Some(results) = for_arrays(&args, rows) else { continue };
            answered += 1;
            assert_eq!(
                Some(values(&results).iter().map(exactly).collect()),
                expected.ok(),
                "{function:?} of {inputs:?}"
            );
            // Groups and joins compare these bytes, whichever kernel made them.
            if function.name == "places" {
                assert_eq!(&results, &kernel.by_row(&args, rows).unwrap(), "{inputs:?}");
            }
        }
        assert!(answered > TRIALS / 50, "{function:?} answered only {answered} times");
        tested += 1;
    }
    assert!(tested >= 50 && failures > TRIALS, "{tested} kernels, with {failures} failures of row kernels");
}

#[test]
fn decimals_compare_as_their_texts_do() {
    use Comparison::*;
    let mut random = StdRng::seed_from_u64(2);
    for _ in 0..4 * TRIALS {
        let (args, rows) = operands(&mut random, &[Type::DECIMAL, Type::DECIMAL]);
        let comparison = one_of(&mut random, &[Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual, Same]);
        let results = compare::compare(comparison, &args, rows).unwrap().array;
        for (row, result) in results.as_boolean().iter().enumerate() {
            let sides = row_of(&args, row);
            let expected = match sides.as_slice() {
                [Value::Text(left), Value::Text(right)] => Some(match comparison {
                    Equal | Same => compare_texts(left, right).is_eq(),
                    NotEqual => compare_texts(left, right).is_ne(),
                    Less => compare_texts(left, right).is_lt(),
                    LessOrEqual => compare_texts(left, right).is_le(),
                    Greater => compare_texts(left, right).is_gt(),
                    GreaterOrEqual => compare_texts(left, right).is_ge(),
                }),
                _ => (comparison == Same).then(|| sides.iter().all(Value::is_null)),
            };
            assert_eq!(result, expected, "{comparison:?} of {sides:?}");
        }
    }
}

#[test]
fn a_decimal_keeps_its_text_whether_it_is_packed_or_not() {
    let mut random = StdRng::seed_from_u64(3);
    let texts = (0..TRIALS).map(|_| Value::from(decimal_text(&mut random))).collect_vec();
    let packed = forms::array_of(&texts, &Type::DECIMAL).unwrap();
    assert_eq!(values(&packed), texts);
    let unparsed = forms::convert(&forms::physical(&packed).unwrap(), &DataType::BinaryView).unwrap();
    assert_eq!(values(&unparsed), texts);
}
