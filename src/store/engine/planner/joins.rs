//! Orders joins by the sizes of their results, and picks the side of each that is kept in a table.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::estimates::USUAL_SHARE;
use super::{Planner, simplify, with_pushed_filters};
use crate::error::Result;
use crate::plan::rules::semi_joins::SemiJoin;
use crate::plan::{ColumnId, Comparison, Expr, JoinKind, Node, Op, Plan};
use crate::store::engine::operator::{Join, JoinKey, JoinOutput, Kind, Operator, Singles};

/// One side of a join, and which of its rows come without a partner.
type Side = (Operator, Singles);

/// A condition that has not been applied yet.
struct Condition {
    expr: Expr,
    columns: BTreeSet<ColumnId>,
}

/// A semi or an anti join that has not been applied yet.
struct Test {
    rows: Operator,
    conditions: Vec<Expr>,
    kept: Singles,
    /// The columns that it reads of the rows that it tests.
    columns: BTreeSet<ColumnId>,
}

/// Takes a tree of inner joins and filters apart. Lower conditions come first, since they may guard higher ones.
fn flatten<'a>(plan: &'a Plan, inputs: &mut Vec<&'a Plan>, conditions: &mut Vec<Expr>) {
    let only_drops_columns =
        |exprs: &[Expr]| exprs.iter().zip(&plan.fields).all(|(expr, field)| expr.column() == Some(field.id));
    match &plan.node {
        Node::Project { input, exprs } if only_drops_columns(exprs) => flatten(input, inputs, conditions),
        Node::Filter { predicate: condition, .. } | Node::Join { kind: JoinKind::Inner, on: condition, .. } => {
            plan.inputs().into_iter().for_each(|input| flatten(input, inputs, conditions));
            conditions.extend(condition.clone().conjuncts());
        }
        _ => inputs.push(plan),
    }
}

/// From `(a1 and b1) or (a2 and b2)` follows `a1 or a2`, which can filter `a` before the join.
fn implied(condition: &Expr, input: &Operator) -> Option<Expr> {
    let of_input = |branch: &Expr| {
        let parts = branch.clone().conjuncts().into_iter().filter(|part| input.gives(part) && !part.may_raise());
        Some(Expr::and(parts)).filter(|parts| !parts.is_true())
    };
    let branches = (condition.op == Op::Or).then_some(&condition.args)?;
    branches.iter().map(of_input).collect::<Option<Vec<_>>>().map(Expr::or)
}

/// Returns the condition as a key, if it equates something of one side with something of the other.
fn key(condition: &Expr, probe: &Operator, build: &Operator) -> Option<JoinKey> {
    let Op::Compare(comparison @ (Comparison::Equal | Comparison::Same)) = condition.op else { return None };
    let mut orders = [[0, 1], [1, 0]].into_iter().map(|order| order.map(|side| &condition.args[side]));
    let [ours, theirs] = orders.find(|[ours, theirs]| probe.gives(ours) && build.gives(theirs))?;
    Some(JoinKey { probe: ours.clone(), build: theirs.clone(), matches_nulls: comparison == Comparison::Same })
}

fn is_within(columns: &BTreeSet<ColumnId>, left: &Operator, right: &Operator) -> bool {
    columns.iter().all(|id| left.columns.contains(id) || right.columns.contains(id))
}

impl Planner<'_> {
    /// Joins the two inputs whose result is the smallest, again and again until one is left.
    pub(super) fn inner_joins(&mut self, plan: &Plan) -> Result<Operator> {
        let mut inputs = Vec::new();
        let mut written = Vec::new();
        flatten(plan, &mut inputs, &mut written);
        let mut conditions = Vec::new();
        let mut tests = Vec::new();
        for condition in written {
            match SemiJoin::of(&condition) {
                Some(semi_join) => tests.push(self.test(semi_join)?),
                None => {
                    let parts = simplify(condition)?.conjuncts().into_iter();
                    conditions.extend(parts.map(|expr| Condition { columns: expr.columns(), expr }));
                }
            }
        }
        let mut parts = Vec::new();
        for input in inputs {
            let input = self.operator(input)?;
            let own = conditions.extract_if(.., |condition| condition.columns.is_subset(&input.columns));
            let mut own = own.map(|condition| condition.expr).collect_vec();
            own.extend(conditions.iter().filter_map(|condition| implied(&condition.expr, &input)));
            let filtered = self.filter(input, own);
            parts.push(self.with_tests(filtered, &mut tests, false));
        }
        while let Some([first, second]) = self.best_pair(&parts, &conditions) {
            let right = parts.remove(second);
            let left = parts.remove(first);
            let on = conditions.extract_if(.., |condition| is_within(&condition.columns, &left, &right));
            let on = on.map(|condition| condition.expr).collect();
            let joined = self.join((left, Singles::None), (right, Singles::None), on, true);
            parts.insert(first, self.with_tests(joined, &mut tests, false));
        }
        let whole = self.filter(parts.remove(0), conditions.into_iter().map(|condition| condition.expr).collect());
        Ok(Operator { columns: plan.ids(), ..self.with_tests(whole, &mut tests, true) })
    }

    fn filter(&mut self, input: Operator, conditions: Vec<Expr>) -> Operator {
        match input.kind {
            _ if conditions.is_empty() => input,
            Kind::Scan(mut scan) => {
                scan.conditions.extend(conditions);
                Operator { rows: self.estimates.rows_of(&scan), kind: Kind::Scan(scan), ..input }
            }
            _ => Operator {
                rows: input.rows * USUAL_SHARE,
                columns: input.columns.clone(),
                kind: Kind::Filter { input: Box::new(input), conditions },
            },
        }
    }

    fn test(&mut self, SemiJoin { rows, on, is_anti }: SemiJoin) -> Result<Test> {
        let rows = self.operator(&with_pushed_filters(rows))?;
        let on = simplify(Expr::and(on))?;
        let columns = &on.columns() - &rows.columns;
        Ok(Test {
            rows,
            conditions: on.conjuncts(),
            kept: if is_anti { Singles::Unmatched } else { Singles::Matched },
            columns,
        })
    }

    /// Applies the tests that are due. One with more rows than it would test waits for the joins to make those fewer.
    fn with_tests(&mut self, mut input: Operator, tests: &mut Vec<Test>, is_last: bool) -> Operator {
        let is_due =
            |test: &mut Test| is_last || test.columns.is_subset(&input.columns) && test.rows.rows <= input.rows;
        for test in tests.extract_if(.., is_due).collect_vec() {
            input = self.join((input, test.kept), (test.rows, Singles::None), test.conditions, false);
        }
        input
    }

    /// Prefers a pair that has keys, since any other must compare all its rows.
    fn best_pair(&mut self, parts: &[Operator], conditions: &[Condition]) -> Option<[usize; 2]> {
        if parts.len() == 2 {
            return Some([0, 1]);
        }
        let cost = |pair: [usize; 2]| {
            let [left, right] = pair.map(|position| &parts[position]);
            let linking = conditions.iter().filter(|condition| is_within(&condition.columns, left, right));
            let keys = linking.filter_map(|condition| key(&condition.expr, left, right)).collect_vec();
            (keys.is_empty(), self.pairs_of(&keys, left, right), pair)
        };
        let costs = (0..parts.len()).array_combinations().map(cost);
        costs.min_by(|one, other| one.0.cmp(&other.0).then(one.1.total_cmp(&other.1))).map(|(_, _, pair)| pair)
    }

    /// Estimates the pairs with equal keys. The side with fewer possible keys is taken to be the one referred to.
    fn pairs_of(&mut self, keys: &[JoinKey], probe: &Operator, build: &Operator) -> f64 {
        let ours = self.estimates.domain(keys.iter().map(|key| &key.probe), probe);
        let theirs = self.estimates.domain(keys.iter().map(|key| &key.build), build);
        probe.rows * build.rows / ours.values.min(theirs.values)
    }

    /// The smaller side goes into the table.
    pub(super) fn join(&mut self, left: Side, right: Side, conditions: Vec<Expr>, gives_pairs: bool) -> Operator {
        let ((probe, of_probe), (build, of_build)) =
            if left.0.rows < right.0.rows { (right, left) } else { (left, right) };
        let as_key = |condition: Expr| key(&condition, &probe, &build).ok_or(condition);
        let (keys, conditions): (Vec<_>, Vec<_>) = conditions.into_iter().map(as_key).partition_result();
        let pairs = self.pairs_of(&keys, &probe, &build) * if conditions.is_empty() { 1.0 } else { USUAL_SHARE };
        let mut rows = if gives_pairs { pairs } else { 0.0 };
        let mut columns = BTreeSet::new();
        for (side, singles) in [(&probe, of_probe), (&build, of_build)] {
            rows += match singles {
                Singles::None => 0.0,
                Singles::Matched => side.rows.min(pairs),
                Singles::Unmatched if gives_pairs => (side.rows - pairs).max(0.0),
                Singles::Unmatched => (side.rows - pairs).max(side.rows * USUAL_SHARE),
            };
            if gives_pairs || singles != Singles::None {
                columns.extend(&side.columns);
            }
        }
        let output = JoinOutput { pairs: gives_pairs, probe: of_probe, build: of_build };
        Operator { kind: Kind::Join(Box::new(Join { probe, build, keys, conditions, output })), columns, rows }
    }
}
