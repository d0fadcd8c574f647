//! A signature for each result row: a checksum of the input rows that it is made from.
//!
//! While its signature stays the same, so does the row. Asking for signatures runs only the joins, filters and
//! grouping. An input row counts by its version where the database keeps one, and otherwise by the values read.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use super::proof::{self, Shortcut};
use super::request::DeltaRequest;
use crate::error::Result;
use crate::plan::catalog::{Table, TableKind};
use crate::plan::{Aggregate, ColumnId, Expr, Field, Node, Op, Plan, SetOperator, SharedStep};
use crate::value::Type;

/// Without row versions, hashing the inputs pays once a result row takes about this many function calls.
const COSTLY_WORK: usize = 20;

pub struct Signed {
    /// This plan gives the result's columns, and then the signature.
    pub plan: Plan,
    /// The tables that have no row versions, so that their values are hashed.
    pub unversioned: BTreeSet<String>,
    pub has_versions: bool,
    /// A checksum of all that the result depends on, other than its input rows.
    pub basis: i64,
}

pub fn digest(values: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::new(Op::Digest, values.into_iter().collect(), Type::BigInt)
}

fn computes(plan: &Plan) -> bool {
    matches!(plan.node, Node::Project { .. } | Node::Aggregate { .. })
}

/// Whether each row is made from one row of one table, by little work.
fn is_plain(plan: &Plan) -> bool {
    let operators = plan.operators();
    let passes_rows =
        |plan: &&Plan| matches!(plan.node, Node::Scan { .. } | Node::Filter { .. } | Node::Project { .. });
    operators.iter().all(passes_rows) && operators.into_iter().map(work).sum::<usize>() < COSTLY_WORK
}

/// Estimates the work that signatures spare in one operator, for each row that has not changed.
fn work(plan: &Plan) -> usize {
    let mut work = 0;
    for expr in if computes(plan) { plan.exprs() } else { vec![] } {
        expr.walk(&mut |part| match part.op {
            Op::Routine(_) => work += COSTLY_WORK,
            Op::Call(_) => work += 1,
            _ => {}
        });
    }
    work
}

/// Adds a signature to the result. `are_sent` is set if the signatures leave the database. The inner error means
/// that the result itself must be hashed, and says why if that is worth saying.
pub fn sign(request: &DeltaRequest, are_sent: bool) -> Result<Result<Signed, Option<String>>> {
    let shortcut = if are_sent { Shortcut::Signatures } else { Shortcut::SignaturesInPlace };
    if let Some(obstacle) = proof::obstacle(request, shortcut)? {
        return Ok(Err(Some(obstacle)));
    }
    let root = &request.placement.root;
    let mut signer = Signer { marks_by_version: are_sent && is_plain(&root.plan), ..Signer::default() };
    let (plan, marks) = signer.sign(root.plan.clone());
    if signer.eras.is_empty() && signer.work < COSTLY_WORK {
        let lacking = signer.unversioned.iter().join(" and ");
        return Ok(Err((!lacking.is_empty()).then(|| format!("there are no row versions in {lacking}"))));
    }
    // Whatever else the rows depend on goes into every signature, so that all differ once it has changed.
    let basis = basis(request, &signer.eras)?;
    let signature = digest([Expr::bigint(basis)].into_iter().chain(exprs(&marks)));
    let (plan, _) = marked(plan, &root.plan.fields, signature);
    Ok(Ok(Signed { plan, has_versions: !signer.eras.is_empty(), unversioned: signer.unversioned, basis }))
}

/// Returns a checksum of all that the result depends on besides its input rows, with `eras` for their versions.
pub fn basis(request: &DeltaRequest, eras: &BTreeSet<String>) -> Result<i64> {
    let database = &request.datastores.get(request.placement.root.datastore()?)?.place.database;
    let basis = format!("{} {database} {eras:?}", request.definitions()?);
    Ok((xxhash_rust::xxh3::xxh3_64(basis.as_bytes()) >> 1) as i64)
}

/// Adds the first column of each row's version to a plan that filters and maps one table. Returns `None` if a row
/// can change and keep its version.
pub fn with_version(plan: Plan) -> Option<(Plan, Field)> {
    let first = plan.tables().first()?.row_version.as_ref()?.columns.first()?.clone();
    let (plan, marks) = Signer { marks_by_version: true, ..Signer::default() }.sign(plan);
    Some((plan, marks.into_iter().find(|mark| mark.column == first)?))
}

fn exprs(fields: &[Field]) -> Vec<Expr> {
    fields.iter().map(Field::expr).collect()
}

/// A plan with further columns, its marks, that change whenever one of its rows does. They are never all NULL,
/// so that an outer join's padding differs from any row.
type Marked = (Plan, Vec<Field>);

fn marked(plan: Plan, kept: &[Field], mark: Expr) -> Marked {
    let field = Field::new("signature", Type::BigInt);
    let items = kept.iter().map(|field| (field.clone(), field.expr())).chain([(field.clone(), mark)]);
    (plan.project(items), vec![field])
}

fn by_values(plan: Plan) -> Marked {
    let fields = plan.fields.clone();
    marked(plan, &fields, if fields.is_empty() { Expr::bigint(0) } else { digest(exprs(&fields)) })
}

#[derive(Default)]
struct Signer {
    steps: HashMap<ColumnId, Arc<SharedStep>>,
    eras: BTreeSet<String>,
    unversioned: BTreeSet<String>,
    work: usize,
    /// If set, a row's version goes into the signature as it is, which a dialect may hash by quicker means.
    marks_by_version: bool,
}

impl Signer {
    fn sign(&mut self, mut plan: Plan) -> Marked {
        self.work += work(&plan);
        let marks = match &mut plan.node {
            Node::Scan { .. } => return self.scan(plan),
            Node::Filter { input, .. } | Node::Sort { input, .. } => {
                let (input, marks) = self.sign(input.take());
                return (plan.over(input), marks);
            }
            Node::Project { input, exprs: items } => {
                let marks = self.sign_in_place(input);
                items.extend(exprs(&marks));
                marks
            }
            Node::Join { left, right, .. } => {
                let marks = [self.sign_in_place(left), self.sign_in_place(right)].concat();
                plan.fields = [&left.fields[..], &right.fields].concat();
                return (plan, marks);
            }
            Node::Aggregate { input, sets: None, calls, .. } => {
                // A checksum may be the XOR of its parts, and a sum of those hardly shows two rows trading a part.
                let mut parts = exprs(&self.sign_in_place(input));
                if parts.len() > 1 {
                    parts = vec![digest(parts)];
                }
                calls.extend([Expr::aggregate(Aggregate::Sum, vec![digest(parts)], Type::DECIMAL), Expr::count_rows()]);
                vec![Field::new("signatures", Type::DECIMAL), Field::new("signed_rows", Type::BigInt)]
            }
            Node::Set { operator: SetOperator::Union, all: true, inputs } => {
                for (number, input) in inputs.iter_mut().enumerate() {
                    let fields = input.fields.clone();
                    let (signed, marks) = self.sign(input.take());
                    let mark = digest([Expr::bigint(number as i64)].into_iter().chain(exprs(&marks)));
                    *input = marked(signed, &fields, mark).0;
                }
                vec![Field::new("signature", Type::BigInt)]
            }
            Node::Shared { step, columns } => {
                let signed = self.step(step);
                let same = |id: &ColumnId| step.plan.position(*id).map(|position| signed.plan.fields[position].id);
                let mark = &signed.plan.fields[step.plan.fields.len()];
                *columns = columns.iter().filter_map(same).chain([mark.id]).collect();
                let marks = vec![mark.renewed()];
                *step = signed;
                marks
            }
            _ => return by_values(plan),
        };
        plan.fields.extend(marks.clone());
        (plan, marks)
    }

    fn sign_in_place(&mut self, plan: &mut Plan) -> Vec<Field> {
        let (signed, marks) = self.sign(plan.take());
        *plan = signed;
        marks
    }

    /// Signs a copy of a shared step, since a subquery may go on reading the step as it was.
    fn step(&mut self, step: &SharedStep) -> Arc<SharedStep> {
        if !self.steps.contains_key(&step.id) {
            let body = step.plan.renumbered();
            let fields = body.fields.clone();
            let (signed, marks) = self.sign(body);
            self.steps.insert(step.id, marked(signed, &fields, digest(exprs(&marks))).0.share(&step.name));
        }
        self.steps[&step.id].clone()
    }

    fn scan(&mut self, mut plan: Plan) -> Marked {
        let Node::Scan { table, columns, .. } = &mut plan.node else { return by_values(plan) };
        let Some(version) = table.row_version.clone() else {
            self.unversioned.insert(match table.kind {
                TableKind::Scratch => "a staged step".into(),
                TableKind::Native(_) => "native SQL".into(),
                TableKind::View => format!("the view {}", table.name.name),
                _ => table.name.name.clone(),
            });
            return by_values(plan);
        };
        self.eras.insert(version.era);
        let read = plan.fields.clone();
        let hidden = version.columns.iter().cloned().map(Field::of).collect_vec();
        columns.extend(table.columns.len()..table.columns.len() + hidden.len());
        *table = Arc::new(Table { columns: [&table.columns[..], &version.columns].concat(), ..(**table).clone() });
        plan.fields.extend(hidden.clone());
        let unsettled = read.iter().filter(|field| field.column.is(|native| native.shows_catalog)).collect_vec();
        if self.marks_by_version && unsettled.is_empty() {
            return (plan, hidden);
        }
        marked(plan, &read, digest(hidden.iter().chain(unsettled).map(Field::expr)))
    }
}
