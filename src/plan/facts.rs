//! What can be told of a plan's rows without running it.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::catalog::Table;
use super::{ColumnId, Comparison, Expr, JoinKind, Node, Op, Plan, StepRole, WindowFunction};

/// A source's primary key that the result keeps, as positions in the result.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct KeptKey {
    pub columns: Vec<usize>,
    /// The source enforces the key, so no row can repeat it or leave it NULL.
    pub is_sure: bool,
}

/// What has been worked out for each operator, by its address. A step that is read twice is thus visited once.
type Known<T> = HashMap<*const Plan, T>;

pub fn keys(plan: &Plan) -> Vec<KeptKey> {
    known_keys(plan, &mut Known::new())
}

fn known_keys(plan: &Plan, known: &mut Known<Vec<KeptKey>>) -> Vec<KeptKey> {
    if let Some(keys) = known.get(&std::ptr::from_ref(plan)) {
        return keys.clone();
    }
    let keys = find_keys(plan, known).into_iter().unique().collect_vec();
    known.insert(plan, keys.clone());
    keys
}

fn find_keys(plan: &Plan, known: &mut Known<Vec<KeptKey>>) -> Vec<KeptKey> {
    let moved = |input: &Plan, known: &mut Known<Vec<KeptKey>>, sources: Vec<Option<ColumnId>>| -> Vec<KeptKey> {
        let position = |at: &usize| sources.iter().position(|id| *id == Some(input.fields[*at].id));
        let keys = known_keys(input, known).into_iter();
        keys.filter_map(|key| {
            Some(KeptKey { columns: key.columns.iter().map(position).collect::<Option<_>>()?, ..key })
        })
        .collect()
    };
    match &plan.node {
        Node::Scan { table, columns, .. } if !table.key.is_empty() => {
            let kept: Option<Vec<usize>> =
                table.key.iter().map(|key| columns.iter().position(|at| at == key)).collect();
            kept.map(|columns| KeptKey { columns, is_sure: table.key_is_enforced }).into_iter().collect()
        }
        Node::Filter { input, .. }
        | Node::Window { input, .. }
        | Node::Distinct { input }
        | Node::Sort { input, .. }
        | Node::Stage { input, .. } => known_keys(input, known),
        Node::Project { input, exprs } | Node::Aggregate { input, groups: exprs, sets: None, .. } => {
            moved(input, known, exprs.iter().map(Expr::column).collect())
        }
        Node::Shared { step, columns } => moved(&step.plan, known, columns.iter().copied().map(Some).collect()),
        Node::Join { kind: kind @ (JoinKind::Inner | JoinKind::Left), left, right, on } => {
            let ids = || plan.fields.iter().map(|field| Some(field.id)).collect();
            let mut keys = if is_matched_once(right, on, known) { moved(left, known, ids()) } else { vec![] };
            if *kind == JoinKind::Inner && is_matched_once(left, on, known) {
                keys.extend(moved(right, known, ids()));
            }
            keys
        }
        _ => vec![],
    }
}

/// Whether `condition` fixes every column that tells the rows of `side` apart.
pub fn matches_once(side: &Plan, condition: &Expr) -> bool {
    is_matched_once(side, condition, &mut Known::new())
}

fn is_matched_once(side: &Plan, condition: &Expr, known: &mut Known<Vec<KeptKey>>) -> bool {
    let own = side.ids();
    let mut fixed = BTreeSet::new();
    for equality in condition.clone().conjuncts().iter().filter(|part| part.op == Op::Compare(Comparison::Equal)) {
        for (column, value) in [(&equality.args[0], &equality.args[1]), (&equality.args[1], &equality.args[0])] {
            if value.columns().is_disjoint(&own) && !column.ty.is_float() {
                fixed.extend(column.without_implicit_casts().column());
            }
        }
    }
    is_unique_on(side, &fixed, known) && side.outer_columns().is_empty() || has_one_row_at_most(side)
}

fn is_unique_on(plan: &Plan, fixed: &BTreeSet<ColumnId>, known: &mut Known<Vec<KeptKey>>) -> bool {
    let is_fixed = |at: usize| fixed.contains(&plan.fields[at].id);
    let below = |sources: Vec<Option<ColumnId>>| {
        sources.into_iter().enumerate().filter(|(at, _)| is_fixed(*at)).filter_map(|(_, id)| id).collect()
    };
    match &plan.node {
        Node::Aggregate { groups, sets: None, .. } if (0..groups.len()).all(is_fixed) => true,
        Node::Distinct { .. } if (0..plan.fields.len()).all(is_fixed) => true,
        Node::Project { input, exprs } => is_unique_on(input, &below(exprs.iter().map(Expr::column).collect()), known),
        Node::Shared { step, columns } => {
            is_unique_on(&step.plan, &below(columns.iter().copied().map(Some).collect()), known)
        }
        Node::Filter { input, predicate } if picks_one_of_each(input, predicate, fixed) => true,
        Node::Filter { input, .. } | Node::Sort { input, .. } => is_unique_on(input, fixed, known),
        _ => known_keys(plan, known).iter().any(|key| key.columns.iter().copied().all(is_fixed)),
    }
}

/// Whether `predicate` keeps one `row_number` of partitions by fixed columns.
fn picks_one_of_each(input: &Plan, predicate: &Expr, fixed: &BTreeSet<ColumnId>) -> bool {
    let (Node::Window { calls, .. }, Op::Compare(Comparison::Equal), [number, picked]) =
        (&input.node, &predicate.op, &predicate.args[..])
    else {
        return false;
    };
    let is_fixed = |key: &Expr| key.column().is_some_and(|id| fixed.contains(&id));
    let numbers_partitions = |call: &Expr| {
        matches!(&call.op, Op::Window(window)
            if window.function == WindowFunction::Named("row_number") && window.split(&call.args).1.iter().all(is_fixed))
    };
    let mut added = input.fields.iter().rev().zip(calls.iter().rev());
    picked.constant().is_some()
        && added.any(|(field, call)| number.column() == Some(field.id) && numbers_partitions(call))
}

pub fn has_one_row_at_most(plan: &Plan) -> bool {
    match &plan.node {
        Node::Values { rows } => rows.len() <= 1,
        Node::Sort { limit: Some(0 | 1), .. } => true,
        Node::Aggregate { groups, sets: None, .. } if groups.is_empty() => true,
        Node::Project { input, .. } | Node::Filter { input, .. } | Node::Sort { input, .. } => {
            has_one_row_at_most(input)
        }
        _ => false,
    }
}

/// Whether the result is likely to have far fewer rows than were read for it.
pub fn is_summary(plan: &Plan) -> bool {
    let mut seen = BTreeSet::new();
    let mut waiting = vec![plan];
    while let Some(plan) = waiting.pop() {
        match &plan.node {
            Node::Aggregate { .. } | Node::Distinct { .. } | Node::Sort { limit: Some(_), .. } => return true,
            Node::Filter { predicate, .. } if predicate.has_subquery() => return true,
            Node::Shared { step, .. } => waiting.extend(seen.insert(step.id).then_some(&step.plan)),
            _ => waiting.extend(plan.inputs()),
        }
    }
    false
}

/// Finds the operators that compute the column at `position`, and its position in each. It looks past mere carriers.
pub fn makers(plan: &Plan, position: usize) -> Vec<(&Plan, usize)> {
    let mut makers = Vec::new();
    let mut seen = BTreeSet::new();
    let mut waiting = vec![(plan, position)];
    while let Some((plan, position)) = waiting.pop() {
        let (id, inputs) = match &plan.node {
            Node::Set { inputs, .. } => {
                waiting.extend(inputs.iter().rev().map(|input| (input, position)));
                continue;
            }
            Node::Shared { step, columns } if !seen.insert((step.id, columns[position])) => continue,
            Node::Shared { step, columns } => (Some(columns[position]), vec![&step.plan]),
            Node::Project { input, exprs } => (exprs[position].column(), vec![&**input]),
            Node::Aggregate { .. } | Node::Recursive { .. } => (None, vec![]),
            _ => (Some(plan.fields[position].id), plan.inputs()),
        };
        // Most operators leave a column where it was, which spares a search through all the others.
        let in_place = |input: &Plan| input.fields.get(position).filter(|field| Some(field.id) == id).map(|_| position);
        match inputs.into_iter().find_map(|input| Some((input, in_place(input).or_else(|| input.position(id?))?))) {
            Some(carried) => waiting.push(carried),
            None => makers.push((plan, position)),
        }
    }
    makers
}

/// If the plan only filters and maps one table, returns it and the stored columns that `positions` carry unchanged.
pub fn carried<'a>(plan: &'a Plan, positions: &[usize]) -> Option<(&'a Table, Vec<usize>)> {
    let is_row_by_row = |plan: &&Plan| {
        matches!(
            plan.node,
            Node::Scan { .. } | Node::Filter { .. } | Node::Project { .. } | Node::Sort { limit: None, offset: 0, .. }
        )
    };
    let [table] = plan.tables()[..] else { return None };
    let source = |position: &usize| match makers(plan, *position)[..] {
        [(Plan { node: Node::Scan { columns, .. }, .. }, at)] => Some(columns[at]),
        _ => None,
    };
    let is_simple = plan.operators().iter().all(is_row_by_row) && !plan.any_expr(|expr| expr.subquery().is_some());
    Some((table, positions.iter().map(source).collect::<Option<_>>().filter(|_| is_simple)?))
}

/// Whether the column is computed from the time of the run, and from nothing else but constants.
pub fn is_load_time(plan: &Plan, position: usize) -> bool {
    reads_only_clock(plan, position, &mut HashMap::new()) == Some(true)
}

/// Whether the column is computed from nothing but constants and the time of the run.
pub fn is_same_in_every_row(plan: &Plan, position: usize) -> bool {
    reads_only_clock(plan, position, &mut HashMap::new()).is_some()
}

type KnownColumns = HashMap<ColumnId, Option<bool>>;

/// Returns whether the column reads the clock, or `None` if it depends on a row.
fn reads_only_clock(plan: &Plan, position: usize, known: &mut KnownColumns) -> Option<bool> {
    let id = plan.fields[position].id;
    if let Some(answer) = known.get(&id) {
        return *answer;
    }
    let of_maker = |(maker, position): (&Plan, usize)| match &maker.node {
        Node::Project { input, exprs } => expr_reads_only_clock(&exprs[position], input, known),
        Node::Aggregate { input, groups, sets: None, .. } => expr_reads_only_clock(groups.get(position)?, input, known),
        _ => None,
    };
    let branches: Vec<bool> = makers(plan, position).into_iter().map(of_maker).collect::<Option<_>>()?;
    // Constants that differ between the branches of a union tell rows apart.
    let answer = (branches.len() == 1 || !branches.contains(&false)).then(|| branches.contains(&true));
    known.insert(id, answer);
    answer
}

fn expr_reads_only_clock(expr: &Expr, input: &Plan, known: &mut KnownColumns) -> Option<bool> {
    let mut columns = Vec::new();
    expr.walk(&mut |part| columns.extend(part.column()));
    if expr.any(&|part| matches!(part.op, Op::Subquery(..) | Op::Routine(_))) {
        return None;
    }
    let of_column = |id| reads_only_clock(input, input.position(id)?, known);
    let below: Vec<bool> = columns.into_iter().unique().map(of_column).collect::<Option<_>>()?;
    Some(below.contains(&true) || expr.any(&|part| matches!(part.op, Op::Now(_))))
}

/// Whether a limit cuts an order in which rows may tie.
pub fn may_break_ties(plan: &Plan) -> bool {
    plan.operators().iter().any(|plan| match &plan.node {
        _ if plan.origin.role == StepRole::FirstMatch => false,
        Node::Sort { input, keys, limit, offset, .. } if limit.is_some() || *offset > 0 => {
            !is_unique_on(input, &keys.iter().filter_map(Expr::column).collect(), &mut Known::new())
        }
        _ => false,
    })
}

/// Whether the expression's own operator can fail for some values.
pub fn can_fail(expr: &Expr) -> bool {
    const SAFE: [&str; 12] = [
        "like", "upper", "lower", "length", "btrim", "ltrim", "rtrim", "left", "right", "replace", "strpos", "extract",
    ];
    match &expr.op {
        Op::Cast { .. } => !expr.ty.is_text() && !expr.ty.holds(&expr.args[0].ty),
        Op::Call(function) => !SAFE.contains(&function.name.as_str()),
        Op::Routine(_) | Op::Subquery(super::Subquery::Scalar, _) => true,
        _ => false,
    }
}

/// Whether evaluating the expression twice could give two values.
pub fn is_volatile(expr: &Expr) -> bool {
    expr.any(&|part| matches!(&part.op, Op::Routine(routine) if !routine.immutable))
}

/// Whether two runs over the same data could give different rows, by ties or by chance.
pub fn may_vary(plan: &Plan) -> bool {
    plan.operators().into_iter().any(operator_may_vary)
}

/// Like `may_vary`, but this does not look into the shared steps that the plan reads.
pub fn may_vary_by_itself(plan: &Plan) -> bool {
    operator_may_vary(plan) || plan.children().into_iter().any(may_vary_by_itself)
}

fn operator_may_vary(plan: &Plan) -> bool {
    match &plan.node {
        Node::Sort { limit, offset, .. } => limit.is_some() || *offset > 0,
        Node::Window { .. } => true,
        _ => plan.exprs().into_iter().any(is_volatile),
    }
}

/// Estimates the rows from the catalogs' counts. Filters are taken to keep every row.
pub fn estimated_rows(plan: &Plan) -> Option<u64> {
    known_rows(plan, &mut Known::new())
}

fn known_rows(plan: &Plan, known: &mut Known<Option<u64>>) -> Option<u64> {
    if let Some(rows) = known.get(&std::ptr::from_ref(plan)) {
        return *rows;
    }
    let inputs: Option<Vec<u64>> = plan.inputs().into_iter().map(|input| known_rows(input, known)).collect();
    let largest = inputs.iter().flatten().copied().max();
    let rows = match &plan.node {
        Node::Aggregate { groups, sets: None, .. } if groups.is_empty() => Some(1),
        Node::Scan { table, .. } => table.estimated_rows,
        Node::Values { rows } => Some(rows.len().max(1) as u64),
        Node::Shared { step, .. } => known_rows(&step.plan, known),
        Node::Sort { limit: Some(0 | 1), .. } => Some(1),
        Node::Sort { limit: Some(limit), .. } => Some(largest.map_or(*limit, |rows| rows.min(*limit))),
        Node::Set { .. } => inputs.map(|rows| rows.into_iter().fold(0, u64::saturating_add)),
        _ => largest,
    };
    known.insert(plan, rows);
    rows
}

/// Whether the plan is a part of a recursive query, and reads that query's last round.
pub fn reads_round(plan: &Plan) -> bool {
    let operators = plan.operators();
    let is_own = |round| operators.iter().any(|plan| matches!(plan.node, Node::Recursive { id, .. } if id == round));
    operators.iter().any(|plan| matches!(plan.node, Node::WorkTable { id } if !is_own(id)))
}
