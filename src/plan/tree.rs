//! The relational operators.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::catalog::Table;
use super::{Direction, Expr, Op};
use crate::error::Span;
use crate::value::{Column, Type};

/// Numbers a column across the whole plan, so that a subquery can name a column outside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ColumnId(u64);

impl ColumnId {
    pub fn fresh() -> ColumnId {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        ColumnId(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub id: ColumnId,
    pub column: Column,
}

impl Field {
    pub fn of(column: Column) -> Field {
        Field { id: ColumnId::fresh(), column }
    }

    pub fn new(name: impl Into<String>, ty: Type) -> Field {
        Field::of(Column::new(name, ty))
    }

    pub fn renewed(&self) -> Field {
        Field::of(self.column.clone())
    }

    pub fn expr(&self) -> Expr {
        Expr::new(Op::Column(self.id), vec![], self.column.ty.clone())
    }
}

/// The step that an operator came from.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub step: Arc<str>,
    pub span: Option<Span>,
    pub role: StepRole,
}

/// The kinds of step that matter to more than the binder.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum StepRole {
    #[default]
    Query,
    /// It gives the rows that pass a validation.
    Passed,
    Rejected,
    Lookup,
    /// It picks one of the rows that match in a lookup. Rows that tie there give the same values.
    FirstMatch,
}

/// All origins are equal, since where an operator was written does not change what it does.
impl PartialEq for Origin {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// A step or CTE that several places may read.
#[derive(Debug, PartialEq)]
pub struct SharedStep {
    pub id: ColumnId,
    pub name: String,
    pub plan: Plan,
}

/// A right join is a left join with its sides swapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Scan {
        table: Arc<Table>,
        alias: String,
        columns: Vec<usize>,
    },
    /// One row without columns stands for a SELECT without FROM.
    Values {
        rows: Vec<Vec<Expr>>,
    },
    Filter {
        input: Box<Plan>,
        predicate: Expr,
    },
    Project {
        input: Box<Plan>,
        exprs: Vec<Expr>,
    },
    /// The right side may read the left's columns, as after LATERAL.
    Join {
        kind: JoinKind,
        left: Box<Plan>,
        right: Box<Plan>,
        on: Expr,
    },
    /// Gives the groups, then the calls. `sets` are grouping sets, as positions in `groups`.
    Aggregate {
        input: Box<Plan>,
        groups: Vec<Expr>,
        sets: Option<Vec<Vec<usize>>>,
        calls: Vec<Expr>,
    },
    /// Gives the input's columns, then the calls.
    Window {
        input: Box<Plan>,
        calls: Vec<Expr>,
    },
    Distinct {
        input: Box<Plan>,
    },
    Sort {
        input: Box<Plan>,
        keys: Vec<Expr>,
        directions: Vec<Direction>,
        limit: Option<u64>,
        offset: u64,
    },
    Set {
        operator: SetOperator,
        all: bool,
        inputs: Vec<Plan>,
    },
    Shared {
        step: Arc<SharedStep>,
        columns: Vec<ColumnId>,
    },
    /// `next` reads the previous round's rows through a `WorkTable` with this `id`.
    Recursive {
        id: ColumnId,
        name: String,
        all: bool,
        anchor: Box<Plan>,
        next: Box<Plan>,
    },
    WorkTable {
        id: ColumnId,
    },
    /// The input's rows are to be written to a scratch table in `datastore`, and read there.
    Stage {
        input: Box<Plan>,
        datastore: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub node: Node,
    pub fields: Vec<Field>,
    pub origin: Origin,
}

/// Defines the shared and the mutable accessors from one list of each operator's inputs and expressions.
macro_rules! parts {
    ($inputs:ident, $exprs:ident, $iter:ident $(, $mutable:tt)?) => {
        pub fn $inputs(&$($mutable)? self) -> Vec<&$($mutable)? Plan> {
            match &$($mutable)? self.node {
                Node::Scan { .. } | Node::Values { .. } | Node::Shared { .. } | Node::WorkTable { .. } => vec![],
                Node::Filter { input, .. } | Node::Project { input, .. } | Node::Aggregate { input, .. }
                | Node::Window { input, .. } | Node::Distinct { input } | Node::Sort { input, .. }
                | Node::Stage { input, .. } => vec![input],
                Node::Join { left, right, .. } | Node::Recursive { anchor: left, next: right, .. } => vec![left, right],
                Node::Set { inputs, .. } => inputs.$iter().collect(),
            }
        }

        pub fn $exprs(&$($mutable)? self) -> Vec<&$($mutable)? Expr> {
            match &$($mutable)? self.node {
                Node::Values { rows } => rows.$iter().flatten().collect(),
                Node::Filter { predicate: expr, .. } | Node::Join { on: expr, .. } => vec![expr],
                Node::Project { exprs, .. } | Node::Window { calls: exprs, .. } | Node::Sort { keys: exprs, .. } => {
                    exprs.$iter().collect()
                }
                Node::Aggregate { groups, calls, .. } => groups.$iter().chain(calls).collect(),
                _ => vec![],
            }
        }
    };
}

impl Plan {
    parts!(inputs, exprs, iter);
    parts!(inputs_mut, exprs_mut, iter_mut, mut);

    pub fn scan(table: Arc<Table>, origin: Origin) -> Plan {
        let fields = table.columns.iter().cloned().map(Field::of).collect();
        let alias = table.name.name.clone();
        let columns = (0..table.columns.len()).collect();
        Plan { node: Node::Scan { table, alias, columns }, fields, origin }
    }

    pub fn one_row(origin: Origin) -> Plan {
        Plan { node: Node::Values { rows: vec![vec![]] }, fields: vec![], origin }
    }

    /// Puts an operator on top of this plan.
    pub fn under(self, fields: Vec<Field>, node: impl FnOnce(Box<Plan>) -> Node) -> Plan {
        Plan { origin: self.origin.clone(), fields, node: node(Box::new(self)) }
    }

    /// Replaces the operator's input by one that has at least the same columns.
    pub fn over(mut self, input: Plan) -> Plan {
        match &self.node {
            Node::Window { calls, .. } => {
                self.fields = [&input.fields, &self.fields[self.fields.len() - calls.len()..]].concat()
            }
            Node::Sort { .. } | Node::Filter { .. } => self.fields = input.fields.clone(),
            _ => {}
        }
        if let Some(only) = self.inputs_mut().pop() {
            *only = input;
        }
        self
    }

    pub fn from(mut self, origin: &Origin) -> Plan {
        self.origin = origin.clone();
        self
    }

    pub fn filter(self, conditions: impl IntoIterator<Item = Expr>) -> Plan {
        let predicate = Expr::and(conditions);
        if predicate.is_true() {
            return self;
        }
        let fields = self.fields.clone();
        self.under(fields, |input| Node::Filter { input, predicate })
    }

    pub fn project(self, items: impl IntoIterator<Item = (Field, Expr)>) -> Plan {
        let (fields, exprs) = items.into_iter().unzip();
        self.under(fields, |input| Node::Project { input, exprs })
    }

    /// Keeps these columns, under the same ids.
    pub fn select(self, fields: &[Field]) -> Plan {
        if self.fields == fields {
            self
        } else {
            self.project(fields.iter().map(|field| (field.clone(), field.expr())))
        }
    }

    /// Gives the plan's columns, by position, these ids and names.
    pub fn known_as(self, fields: &[Field]) -> Plan {
        let exprs = self.columns_as_exprs();
        self.project(fields.iter().cloned().zip(exprs))
    }

    pub fn extend(self, items: impl IntoIterator<Item = (Field, Expr)>) -> Plan {
        let kept: Vec<_> = self.fields.iter().map(|field| (field.clone(), field.expr())).collect();
        self.project(kept.into_iter().chain(items))
    }

    pub fn join(self, kind: JoinKind, right: Plan, on: Expr) -> Plan {
        let fields = [&self.fields[..], &right.fields[..]].concat();
        self.under(fields, |left| Node::Join { kind, left, right: Box::new(right), on })
    }

    pub fn aggregate(self, groups: Vec<(Field, Expr)>, calls: Vec<(Field, Expr)>) -> Plan {
        let fields = groups.iter().chain(&calls).map(|(field, _)| field.clone()).collect();
        let exprs = |items: Vec<(Field, Expr)>| items.into_iter().map(|(_, expr)| expr).collect();
        self.under(fields, |input| Node::Aggregate { input, groups: exprs(groups), sets: None, calls: exprs(calls) })
    }

    pub fn window(self, calls: Vec<(Field, Expr)>) -> Plan {
        let (added, calls): (Vec<_>, Vec<_>) = calls.into_iter().unzip();
        let fields = [self.fields.clone(), added].concat();
        if calls.is_empty() { self } else { self.under(fields, |input| Node::Window { input, calls }) }
    }

    pub fn distinct(self) -> Plan {
        let fields = self.fields.clone();
        self.under(fields, |input| Node::Distinct { input })
    }

    pub fn sort(self, order: Vec<(Expr, Direction)>, limit: Option<u64>, offset: u64) -> Plan {
        let (keys, directions) = order.into_iter().unzip();
        let fields = self.fields.clone();
        self.under(fields, |input| Node::Sort { input, keys, directions, limit, offset })
    }

    pub fn limit(self, limit: u64) -> Plan {
        self.sort(vec![], Some(limit), 0)
    }

    /// Puts the plan in a subquery that a database must not merge into the query around it.
    pub fn fenced(self) -> Plan {
        self.sort(vec![], None, 0)
    }

    pub fn is_fence(&self) -> bool {
        matches!(&self.node, Node::Sort { keys, limit: None, offset: 0, .. } if keys.is_empty())
    }

    /// Keeps the first `count` rows, in the plan's own order.
    pub fn first(mut self, count: u64) -> Plan {
        match self.final_sort().map(|sort| &mut sort.node) {
            Some(Node::Sort { limit, .. }) => *limit = Some(limit.map_or(count, |limit| limit.min(count))),
            _ => return self.limit(count),
        }
        self
    }

    /// Drops a final sort that has no limit or offset, for a reader that needs no order.
    pub fn unordered(mut self) -> Plan {
        if let Some(sort) = self.final_sort()
            && !sort.is_fence()
            && let Node::Sort { input, limit: None, offset: 0, .. } = &mut sort.node
        {
            *sort = input.take();
        }
        self
    }

    fn final_sort(&mut self) -> Option<&mut Plan> {
        match self.node {
            Node::Sort { .. } => Some(self),
            Node::Project { ref mut input, .. } => input.final_sort(),
            _ => None,
        }
    }

    pub fn set(operator: SetOperator, all: bool, inputs: Vec<Plan>, fields: Vec<Field>) -> Plan {
        let origin = inputs.first().map(|first| first.origin.clone()).unwrap_or_default();
        Plan { node: Node::Set { operator, all, inputs }, fields, origin }
    }

    pub fn share(self, name: &str) -> Arc<SharedStep> {
        Arc::new(SharedStep { id: ColumnId::fresh(), name: name.into(), plan: self })
    }

    /// Reads a shared step, under ids of its own.
    pub fn read(step: &Arc<SharedStep>) -> Plan {
        let node =
            Node::Shared { step: step.clone(), columns: step.plan.fields.iter().map(|field| field.id).collect() };
        Plan { node, fields: step.plan.fields.iter().map(Field::renewed).collect(), origin: step.plan.origin.clone() }
    }

    pub fn columns(&self) -> Vec<Column> {
        self.fields.iter().map(|field| field.column.clone()).collect()
    }

    pub fn columns_as_exprs(&self) -> Vec<Expr> {
        self.fields.iter().map(Field::expr).collect()
    }

    pub fn ids(&self) -> BTreeSet<ColumnId> {
        self.fields.iter().map(|field| field.id).collect()
    }

    pub fn position(&self, id: ColumnId) -> Option<usize> {
        self.fields.iter().position(|field| field.id == id)
    }

    /// Moves the plan out, so that a rule can build its replacement from it.
    pub fn take(&mut self) -> Plan {
        std::mem::replace(self, Plan::one_row(Origin::default()))
    }

    /// The inputs, and the subqueries in this operator's expressions.
    pub fn children(&self) -> Vec<&Plan> {
        let mut children = self.inputs();
        self.exprs().into_iter().for_each(|expr| expr.walk(&mut |expr| children.extend(expr.subquery())));
        children
    }

    pub fn for_children_mut(&mut self, visit: &mut dyn FnMut(&mut Plan)) {
        self.inputs_mut().into_iter().for_each(&mut *visit);
        for expr in self.exprs_mut() {
            expr.walk_mut(&mut |expr| {
                if let Op::Subquery(_, plan) = &mut expr.op {
                    visit(plan);
                }
            });
        }
    }

    /// Visits every operator, children first, without entering shared steps.
    pub fn walk_mut(&mut self, visit: &mut dyn FnMut(&mut Plan)) {
        self.for_children_mut(&mut |child| child.walk_mut(visit));
        visit(self);
    }

    /// Every operator, with those of each shared step once.
    pub fn operators(&self) -> Vec<&Plan> {
        let mut all = vec![self];
        let mut seen = BTreeSet::new();
        let mut next = 0;
        while let Some(plan) = all.get(next).copied() {
            match &plan.node {
                Node::Shared { step, .. } if seen.insert(step.id) => all.push(&step.plan),
                _ => all.extend(plan.children()),
            }
            next += 1;
        }
        all
    }

    pub fn tables(&self) -> Vec<&Arc<Table>> {
        let scans = self.operators().into_iter();
        scans.filter_map(|plan| if let Node::Scan { table, .. } = &plan.node { Some(table) } else { None }).collect()
    }

    pub fn any_expr(&self, test: impl Fn(&Expr) -> bool) -> bool {
        self.operators().iter().flat_map(|plan| plan.exprs()).any(|expr| expr.any(&test))
    }

    /// Returns the columns that the plan reads from a query around it.
    pub fn outer_columns(&self) -> BTreeSet<ColumnId> {
        let inputs = self.inputs();
        let mut used = self.columns_named();
        inputs.iter().for_each(|input| used.extend(input.outer_columns()));
        for field in inputs.iter().flat_map(|input| &input.fields) {
            if used.is_empty() {
                break;
            }
            used.remove(&field.id);
        }
        used
    }

    /// The columns that this operator's own expressions read.
    pub fn columns_named(&self) -> BTreeSet<ColumnId> {
        let mut columns = BTreeSet::new();
        self.exprs().into_iter().for_each(|expr| expr.add_columns(&mut columns));
        columns
    }

    /// Replaces columns, here and in every subquery.
    pub fn substitute(&mut self, replacements: &HashMap<ColumnId, Expr>) {
        self.exprs_mut().into_iter().for_each(|expr| expr.substitute(replacements));
        self.inputs_mut().into_iter().for_each(|input| input.substitute(replacements));
    }

    /// Returns a copy with fresh column ids, which can stand in one plan beside the original.
    pub fn renumbered(&self) -> Plan {
        let mut copy = self.clone();
        let mut fresh = HashMap::new();
        copy.walk_mut(&mut |plan| {
            plan.fields.iter_mut().for_each(|field| field.id = *fresh.entry(field.id).or_insert_with(ColumnId::fresh));
        });
        copy.walk_mut(&mut |plan| {
            for expr in plan.exprs_mut() {
                expr.walk_mut(&mut |expr| {
                    if let Op::Column(id) = &mut expr.op {
                        *id = fresh.get(id).copied().unwrap_or(*id);
                    }
                });
            }
        });
        copy
    }
}
