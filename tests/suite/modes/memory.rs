//! A target that keeps its rows in memory, and carries out a mode's changes without any SQL.

use std::collections::BTreeMap;

use downflow::mode::{
    self, Action, Condition, CurrentRows, Derivation, Load, NewRows, OwnColumns, Pairing, Receiver, Shape, Term,
};
use downflow::plan::{Comparison, Expr, Op};
use downflow::project::Mode;
use downflow::report::Counts;
use downflow::target::Outcome;
use downflow::value::{Column, Owned, Value, cast};
use itertools::Itertools;

pub type Row = BTreeMap<String, Owned>;

pub struct MemoryTarget {
    mode: Mode,
    shape: Shape,
    load: Load,
    current: Vec<Row>,
    /// Only for a mode that keeps its current rows apart.
    log: Vec<Row>,
    read: Vec<Row>,
    derived: Vec<Row>,
}

/// An old and a new row, either of which may be missing.
type Pair<'a> = (Option<&'a Row>, Option<&'a Row>);

fn value(row: Option<&Row>, column: &Column) -> Owned {
    row.unwrap()[&column.name].clone()
}

impl MemoryTarget {
    pub fn new(mode: Mode, load: Load, surrogate_key: Option<String>) -> MemoryTarget {
        let surrogate_key = surrogate_key.filter(|_| mode == Mode::History);
        let shape =
            mode::shape(mode, &load.key, load.columns.len(), OwnColumns { surrogate_key, ..OwnColumns::default() });
        let surrogate_key = shape.numbered.and(shape.own_columns.last().cloned());
        let load =
            Load { surrogate_key, own_columns: shape.own_columns.clone(), is_new_table: true, is_whole: true, ..load };
        MemoryTarget { mode, shape, load, current: vec![], log: vec![], read: vec![], derived: vec![] }
    }

    pub fn rows(&self) -> &[Row] {
        if self.shape.current_rows == CurrentRows::Apart { &self.log } else { &self.current }
    }

    pub fn lose_state(&mut self) {
        if self.shape.current_rows == CurrentRows::Apart {
            self.current.clear();
        }
    }

    pub fn load(&mut self, result: Vec<Row>, moment: i64) -> Counts {
        self.read = result;
        let load = Load { moment, has_no_current_rows: self.current.is_empty(), ..self.load.clone() };
        let mut outcome = Outcome::default();
        for change in mode::changes(self.mode, &load).unwrap() {
            let new = if change.new_rows == NewRows::Derived { self.derived.clone() } else { self.read.clone() };
            outcome.add(change.effect, self.carry_out(&change.action, &new) as u64);
        }
        self.load.is_new_table = false;
        outcome.counts()
    }

    fn key(&self, row: &Row) -> Vec<i64> {
        self.load.key.iter().map(|part| row[&self.load.columns[*part].name].int().unwrap()).collect()
    }

    fn matching<'a>(&'a self, rows: &'a [Row], row: Option<&'a Row>) -> impl Iterator<Item = &'a Row> {
        rows.iter().filter(move |other| self.key(other) == self.key(row.unwrap()))
    }

    /// Gives the number of rows that it has touched.
    fn carry_out(&mut self, action: &Action, new: &[Row]) -> usize {
        let before = self.current.len();
        match action {
            Action::Clear => self.current.clear(),
            Action::Insert { into, rows, values, when } => {
                let pairs = self.pairs(*rows, new).into_iter().filter(|pair| self.meets(*pair, when));
                let rows = pairs.map(|pair| self.terms(pair, values)).collect_vec();
                let count = rows.len();
                (if *into == Receiver::Log { &mut self.log } else { &mut self.current }).extend(rows);
                return count;
            }
            Action::Update { set, when } | Action::UpdateOld { set, when } => {
                let changes = |old| {
                    let pair = (Some(old), self.matching(new, Some(old)).next());
                    let is_paired = pair.1.is_some() || matches!(action, Action::UpdateOld { .. });
                    (is_paired && self.meets(pair, when)).then(|| self.terms(pair, set))
                };
                let changes = self.current.iter().map(changes).collect_vec();
                let changed =
                    self.current.iter_mut().zip(changes).filter_map(|(row, set)| set.map(|set| row.extend(set)));
                return changed.count();
            }
            Action::Delete { when } => {
                self.current =
                    self.current.iter().filter(|old| !self.meets((Some(old), None), when)).cloned().collect();
            }
            Action::DeleteRepeated => {
                let is_alone = |old: &&Row| self.matching(&self.current, Some(old)).count() == 1;
                self.current = self.current.iter().filter(is_alone).cloned().collect();
            }
            Action::Number(_) => panic!("every row here has had its number from the start"),
            Action::Derive(derivation) => self.derived = self.derive(derivation),
            Action::RestoreFromLog { order, operation, deleted } => {
                let latest_first = self.log.iter().sorted_by_key(|row| -row[&order.name].int().unwrap());
                let last = latest_first.unique_by(|row| self.key(row));
                self.current = last.filter(|row| row[&operation.name] != Value::from(*deleted)).cloned().collect();
            }
        }
        before.abs_diff(self.current.len())
    }

    fn pairs<'a>(&'a self, pairing: Pairing, new: &'a [Row]) -> Vec<Pair<'a>> {
        let with_old = new.iter().map(|new| (self.matching(&self.current, Some(new)).next(), Some(new)));
        match pairing {
            Pairing::New => new.iter().map(|new| (None, Some(new))).collect(),
            Pairing::Old => self.current.iter().map(|old| (Some(old), None)).collect(),
            Pairing::Matched => with_old.filter(|(old, _)| old.is_some()).collect(),
            Pairing::Unmatched => with_old.filter(|(old, _)| old.is_none()).collect(),
        }
    }

    fn meets(&self, (old, new): Pair, conditions: &[Condition]) -> bool {
        let is_same = |columns: &[Column]| columns.iter().all(|column| value(old, column) == value(new, column));
        conditions.iter().all(|condition| match condition {
            Condition::Same(columns) => is_same(columns),
            Condition::Differs(columns) => !is_same(columns),
            Condition::OldIsTrue(column) => value(old, column) == Value::Bool(true),
            Condition::OldIsNull(column) => value(old, column).is_null(),
            Condition::OldIsInScope => true,
            Condition::OldIsOneOf(column, texts) => texts.iter().any(|text| value(old, column) == text.as_str().into()),
            Condition::NewIsNull(column) => value(new, column).is_null(),
            Condition::Compares(_, left, comparison, right) => {
                holds(&self.term((old, new), left), *comparison, &self.term((old, new), right))
            }
            Condition::Any(lists) => lists.iter().any(|list| self.meets((old, new), list)),
            Condition::NewIs(column, text) => value(new, column) == Value::from(*text),
            Condition::NewIsNot(column, text) => value(new, column) != Value::from(*text),
            Condition::IsGone => self.matching(&self.read, old).next().is_none(),
            Condition::HasNew(more) => self.matching(&self.read, old).any(|new| self.meets((old, Some(new)), more)),
            Condition::LacksOld(more) => {
                !self.matching(&self.current, new).any(|old| self.meets((Some(old), new), more))
            }
        })
    }

    fn terms(&self, pair: Pair, terms: &[(Column, Term)]) -> Row {
        terms.iter().map(|(column, term)| (column.name.clone(), self.term(pair, term))).collect()
    }

    fn term(&self, (old, new): Pair, term: &Term) -> Owned {
        match term {
            Term::New(column) => value(new, column),
            Term::Old(column) => value(old, column),
            Term::Null => Value::Null,
            Term::Text(text) => (*text).into(),
            Term::Integer(number) => (*number).into(),
            Term::Bool(flag) => (*flag).into(),
            Term::Constant(value) => value.clone(),
            Term::Time(micros) => (*micros).into(),
            Term::HighestOld(column, when) => {
                let rows = self.matching(&self.current, new).filter(|old| self.meets((Some(old), new), when));
                highest(rows.map(|old| value(Some(old), column)))
            }
            Term::Greater(terms) => highest(terms.iter().map(|term| self.term((old, new), term))),
        }
    }

    fn derive(&self, Derivation { when, inputs, values, numbered }: &Derivation) -> Vec<Row> {
        let due = self.read.iter().filter(|new| self.meets((None, Some(new)), when)).sorted_by_key(|new| self.key(new));
        let used = numbered.iter().flat_map(|column| self.current.iter().map(|old| value(Some(old), column)));
        let last_number = highest(used).int().unwrap_or(0);
        let derive = |(new, number): (&Row, i64)| {
            let input = |id| self.term((None, Some(new)), &inputs.iter().find(|(field, _)| field.id == id).unwrap().1);
            let values = values.iter().map(|expr| evaluate(expr, &input)).chain([number.into()]);
            self.load
                .columns
                .iter()
                .chain(&self.load.own_columns)
                .map(|column| column.name.clone())
                .zip(values)
                .collect()
        };
        due.zip(last_number + 1..).map(derive).collect()
    }
}

/// For numbers and times. NULLs do not count.
fn highest(values: impl IntoIterator<Item = Owned>) -> Owned {
    values.into_iter().filter_map(|value| value.int().ok()).max().into()
}

fn holds(left: &Owned, comparison: Comparison, right: &Owned) -> bool {
    let (Ok(left), Ok(right)) = (left.int(), right.int()) else { return false };
    match comparison {
        Comparison::Equal => left == right,
        Comparison::Less => left < right,
        Comparison::Greater => left > right,
        Comparison::GreaterOrEqual => left >= right,
        other => panic!("no mode has needed {other:?} so far"),
    }
}

fn evaluate(expr: &Expr, input: &dyn Fn(downflow::plan::ColumnId) -> Owned) -> Owned {
    let args = expr.args.iter().map(|arg| evaluate(arg, input)).collect_vec();
    match &expr.op {
        Op::Column(id) => input(*id),
        Op::Literal(value) => value.clone(),
        Op::Cast { .. } => cast::cast(&args[0], &expr.args[0].ty, &expr.ty).unwrap(),
        Op::Call(function) => function.call(&args).unwrap(),
        Op::IsNull => args[0].is_null().into(),
        Op::Compare(comparison) => holds(&args[0], *comparison, &args[1]).into(),
        Op::Coalesce => args.into_iter().find(|arg| !arg.is_null()).unwrap_or(Value::Null),
        Op::Greatest => highest(args),
        Op::Case => {
            let chosen = args.chunks(2).find(|branch| branch.len() == 1 || branch[0] == Value::Bool(true));
            chosen.unwrap().last().unwrap().clone()
        }
        other => panic!("no mode has needed {other:?} so far"),
    }
}
