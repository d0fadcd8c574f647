//! Turns a mode's changes into queries for the engine, between a working table and the rows that were read.

use itertools::Itertools;

use super::working::{Reach, WorkingTable};
use crate::compile::TargetPlan;
use crate::error::{Error, Result};
use crate::mode::{Condition, Derivation, Pairing, Term};
use crate::plan::catalog::Table;
use crate::plan::rules::replace_tables::column_as;
use crate::plan::{Aggregate, Comparison, Direction, Expr, Field, JoinKind, Op, Plan};
use crate::value::{Column, Type, cast};

/// The columns of the rows that a term or a condition is about.
#[derive(Clone, Copy, Default)]
struct Sides<'a> {
    old: &'a [Field],
    new: &'a [Field],
}

pub struct Lowering<'a> {
    pub plan: &'a TargetPlan<'a>,
    pub old: &'a WorkingTable,
    pub new: &'a Table,
    /// The keys that were read. Without them, `new` is the whole result.
    pub keys: Option<&'a Table>,
}

fn value_of(fields: &[Field], column: &Column) -> Result<Expr> {
    let field = fields.iter().find(|field| field.column.name == column.name);
    field.map(Field::expr).ok_or_else(|| Error::internal(format!("the column {} is missing", column.name)))
}

fn typed(value: Expr, column: &Column) -> Expr {
    let ty = column.ty.unbounded();
    if value.ty.unbounded() == ty { value } else { value.cast(ty) }
}

fn with_values(rows: Plan, values: impl IntoIterator<Item = Expr>) -> Plan {
    rows.project(values.into_iter().map(|value| (Field::new("value", value.ty.unbounded()), value)))
}

/// Returns the address of each of the `old` rows, which is their last column.
pub fn address(old: &[Field]) -> Expr {
    old[old.len() - 1].expr()
}

fn needs_match(condition: &Condition) -> bool {
    matches!(condition, Condition::IsGone | Condition::HasNew(_))
}

impl Lowering<'_> {
    fn same_key(&self, one: &[Field], other: &[Field]) -> Result<Expr> {
        let equal = |part: &Column| Ok(value_of(one, part)?.compare(Comparison::Equal, value_of(other, part)?));
        self.plan.key_columns().iter().map(equal).collect::<Result<Vec<_>>>().map(Expr::and)
    }

    fn has_key_in(&self, rows: &[Field], others: Plan) -> Result<Expr> {
        let is_same = self.same_key(rows, &others.fields)?;
        Ok(Expr::exists(others.filter([is_same])))
    }

    /// Returns the addresses of the old rows whose key is among `keys`.
    pub fn addresses_of(&self, keys: &Table) -> Result<Plan> {
        let old = self.old.scan(Reach::All);
        let is_among = self.has_key_in(&old.fields, keys.scan())?;
        let address = address(&old.fields);
        Ok(with_values(old.filter([is_among]), [address]))
    }

    fn is_managed(&self, old: &[Field]) -> Expr {
        self.plan.managed.is_managed_in(&self.old.table, old)
    }

    fn term(&self, term: &Term, to: &Column, sides: Sides) -> Result<Expr> {
        let ty = to.ty.unbounded();
        let value = match term {
            Term::New(column) => value_of(sides.new, column)?,
            Term::Old(column) => value_of(sides.old, column)?,
            Term::Null => Expr::null(ty),
            Term::Text(text) => Expr::text(*text),
            Term::Integer(number) => Expr::bigint(*number),
            Term::Bool(value) if to.ty.is_number() => Expr::bigint((*value).into()),
            Term::Bool(value) => Expr::bool(*value),
            Term::Constant(value) => Expr::literal(value.clone(), ty),
            Term::Time(micros) => Expr::literal(cast::cast(&(*micros).into(), &Type::Timestamp, &ty)?, ty),
            Term::Greater(terms) => {
                Expr::new(Op::Greatest, terms.iter().map(|term| self.term(term, to, sides)).try_collect()?, ty)
            }
            Term::HighestOld(..) => return Err(Error::internal("only derived rows can have a highest old value")),
        };
        Ok(typed(value, to))
    }

    /// A decimal that is stored as text differs if its spelling does.
    fn is_same(&self, columns: &[Column], sides: Sides) -> Result<Expr> {
        let is_same = |column: &Column| {
            let stored = |value: Expr| if column.ty == Type::DECIMAL { value.cast(Type::TEXT) } else { value };
            Ok(stored(value_of(sides.old, column)?).compare(Comparison::Same, stored(value_of(sides.new, column)?)))
        };
        columns.iter().map(is_same).collect::<Result<Vec<_>>>().map(Expr::and)
    }

    fn all(&self, conditions: &[Condition], sides: Sides) -> Result<Expr> {
        conditions.iter().map(|condition| self.condition(condition, sides)).collect::<Result<Vec<_>>>().map(Expr::and)
    }

    fn condition(&self, condition: &Condition, sides: Sides) -> Result<Expr> {
        let Sides { old, new } = sides;
        Ok(match condition {
            Condition::Same(columns) => self.is_same(columns, sides)?,
            Condition::Differs(columns) => self.is_same(columns, sides)?.negated(),
            Condition::OldIsTrue(column) if column.ty.is_number() => {
                value_of(old, column)?.cast(Type::BigInt).compare(Comparison::NotEqual, Expr::bigint(0))
            }
            Condition::OldIsTrue(column) => value_of(old, column)?.cast(Type::Bool),
            Condition::OldIsNull(column) => value_of(old, column)?.missing(),
            Condition::NewIsNull(column) => value_of(new, column)?.missing(),
            Condition::OldIsInScope => self.is_managed(old),
            Condition::OldIsOneOf(column, texts) => {
                let value = value_of(old, column)?.cast(Type::TEXT);
                Expr::new(Op::InList, [value].into_iter().chain(texts.iter().map(Expr::text)).collect(), Type::Bool)
            }
            Condition::Compares(column, left, comparison, right) => {
                self.term(left, column, sides)?.compare(*comparison, self.term(right, column, sides)?)
            }
            Condition::Any(lists) => {
                Expr::or(lists.iter().map(|list| self.all(list, sides)).collect::<Result<Vec<_>>>()?)
            }
            Condition::NewIs(column, text) => value_of(new, column)?.compare(Comparison::Equal, Expr::text(*text)),
            Condition::NewIsNot(column, text) => {
                value_of(new, column)?.compare(Comparison::NotEqual, Expr::text(*text))
            }
            Condition::IsGone => {
                let was_asked_for = self.keys.map(|keys| self.has_key_in(old, keys.scan())).transpose()?;
                let is_missing = self.has_key_in(old, self.new.scan())?.negated();
                Expr::and([self.is_managed(old), is_missing].into_iter().chain(was_asked_for))
            }
            Condition::HasNew(conditions) => {
                let rows = self.new.scan();
                let holds = self.all(conditions, Sides { old, new: &rows.fields })?;
                self.has_key_in(old, rows.filter([holds]))?
            }
            Condition::LacksOld(conditions) => {
                let rows = self.old.scan(Reach::Near);
                let holds = self.all(conditions, Sides { old: &rows.fields, new })?;
                self.has_key_in(new, rows.filter([holds]))?.negated()
            }
        })
    }

    /// Returns the rows that meet `when`, and then the columns of their old and their new side.
    fn paired(&self, pairing: Pairing, when: &[Condition]) -> Result<(Plan, Vec<Field>, Vec<Field>)> {
        let reach =
            if matches!(pairing, Pairing::Old) && !when.iter().any(needs_match) { Reach::All } else { Reach::Near };
        let old = self.old.scan(reach);
        let new = self.new.scan();
        let old_fields = old.fields.clone();
        let new_fields = new.fields.clone();
        let rows = match pairing {
            Pairing::New => new,
            Pairing::Old => old,
            Pairing::Matched => old.join(JoinKind::Inner, new, self.same_key(&old_fields, &new_fields)?),
            Pairing::Unmatched => new.filter([self.has_key_in(&new_fields, old)?.negated()]),
        };
        let holds = self.all(when, Sides { old: &old_fields, new: &new_fields })?;
        Ok((rows.filter([holds]), old_fields, new_fields))
    }

    /// Returns the rows to insert into a table with these columns. Those that get no value are NULL.
    pub fn inserted(
        &self,
        columns: &[Column],
        pairing: Pairing,
        values: &[(Column, Term)],
        when: &[Condition],
    ) -> Result<Plan> {
        let (rows, old, new) = self.paired(pairing, when)?;
        let value = |column: &Column| {
            let term = values.iter().find(|(given, _)| given.name == column.name).map_or(&Term::Null, |(_, term)| term);
            self.term(term, column, Sides { old: &old, new: &new })
        };
        Ok(with_values(rows, columns.iter().map(value).collect::<Result<Vec<_>>>()?))
    }

    /// Returns the address of each old row that changes, and then all its new values.
    pub fn updated(&self, pairing: Pairing, set: &[(Column, Term)], when: &[Condition]) -> Result<Plan> {
        let (rows, old, new) = self.paired(pairing, when)?;
        let value = |column: &Column| match set.iter().find(|(given, _)| given.name == column.name) {
            Some((_, term)) => self.term(term, column, Sides { old: &old, new: &new }),
            None => value_of(&old, column),
        };
        let values: Vec<Expr> = self.old.columns().iter().map(value).try_collect()?;
        Ok(with_values(rows, [address(&old)].into_iter().chain(values)))
    }

    /// Returns the addresses of the old rows that meet `when`.
    pub fn deleted(&self, when: &[Condition]) -> Result<Plan> {
        let (rows, old, _) = self.paired(Pairing::Old, when)?;
        Ok(with_values(rows, [address(&old)]))
    }

    /// Returns the addresses of all the old rows of each key that has several.
    pub fn repeated(&self) -> Result<Plan> {
        let managed = || {
            let old = self.old.scan(Reach::All);
            let is_managed = self.is_managed(&old.fields);
            old.filter([is_managed])
        };
        let count = Field::new("\0rows", Type::BigInt);
        let is_repeated = count.expr().compare(Comparison::Greater, Expr::bigint(1));
        let keys = self.by_key(managed(), vec![(count, Expr::count_rows())])?.filter([is_repeated]);
        let old = managed();
        let is_among = self.has_key_in(&old.fields, keys)?;
        let address = address(&old.fields);
        Ok(with_values(old.filter([is_among]), [address]))
    }

    fn key_of(&self, fields: &[Field]) -> Result<Vec<Expr>> {
        self.plan.key_columns().iter().map(|part| value_of(fields, part)).collect()
    }

    fn by_key(&self, rows: Plan, calls: Vec<(Field, Expr)>) -> Result<Plan> {
        let named = |(part, value): (Column, Expr)| (Field::new(part.name, value.ty.clone()), value);
        let groups = self.plan.key_columns().into_iter().zip(self.key_of(&rows.fields)?).map(named).collect();
        Ok(rows.aggregate(groups, calls))
    }

    /// Returns the rows with a number for each, which follows the order of `key` and goes on from `highest`.
    fn numbered(rows: Plan, key: Vec<Expr>, highest: i64) -> Result<(Plan, Expr)> {
        let numbering = Expr::row_number(vec![], key.into_iter().map(|part| (part, Direction::default())).collect());
        let number = Field::new("\0number", Type::BigInt);
        let value = Expr::call("add", vec![Expr::bigint(highest), number.expr()])?;
        Ok((rows.window(vec![(number, numbering)]), value))
    }

    /// Like `updated`, for the old rows that have no number in this column yet.
    pub fn old_rows_numbered(&self, column: &Column, highest: i64) -> Result<Plan> {
        let (rows, old, _) = self.paired(Pairing::Old, &[Condition::OldIsNull(column.clone())])?;
        let (rows, number) = Self::numbered(rows, self.key_of(&old)?, highest)?;
        let value = |other: &Column| match other.name == column.name {
            true => Ok(typed(number.clone(), column)),
            false => value_of(&old, other),
        };
        let values: Vec<Expr> = self.old.columns().iter().map(value).try_collect()?;
        Ok(with_values(rows, [address(&old)].into_iter().chain(values)))
    }

    /// Returns rows with the layout's columns. Their numbers, if they get any, go on from `highest`.
    pub fn derived(&self, derivation: &Derivation, highest: i64) -> Result<Plan> {
        let (mut rows, _, new) = self.paired(Pairing::New, &derivation.when)?;
        let old = self.old.scan(Reach::Near);
        let mut calls = Vec::new();
        let mut inputs = Vec::new();
        for (field, term) in &derivation.inputs {
            let value = match term {
                Term::HighestOld(column, when) => {
                    let holds = self.all(when, Sides { old: &old.fields, new: &[] })?;
                    let value = value_of(&old.fields, column)?.only_if(holds);
                    let ty = value.ty.clone();
                    let highest = Field::new("\0highest", ty.clone());
                    calls.push((highest.clone(), Expr::aggregate(Aggregate::Max, vec![value], ty)));
                    highest.expr()
                }
                _ => self.term(term, &field.column, Sides { old: &[], new: &new })?,
            };
            inputs.push((field.clone(), value));
        }
        if !calls.is_empty() {
            let highest = self.by_key(old, calls)?;
            let is_same = self.same_key(&new, &highest.fields)?;
            rows = rows.join(JoinKind::Left, highest, is_same);
        }
        rows = rows.project(inputs);
        let mut values = derivation.values.clone();
        if derivation.numbered.is_some() {
            let key = self.plan.key.iter().map(|position| rows.fields[*position].expr()).collect();
            let number;
            (rows, number) = Self::numbered(rows, key, highest)?;
            values.push(number);
        }
        Ok(with_values(rows, values.into_iter().zip(&self.plan.layout.columns).map(|(value, to)| typed(value, to))))
    }

    /// Returns each key's last row in the `log`, unless its `operation` says that it was deleted.
    pub fn restored(&self, log: Plan, order: &Column, operation: &Column, deleted: &str) -> Result<Plan> {
        let latest_first = (value_of(&log.fields, order)?, Direction { descending: true, nulls_first: false });
        let place = Field::new("\0place", Type::BigInt);
        let is_current = [
            place.expr().compare(Comparison::Equal, Expr::bigint(1)),
            value_of(&log.fields, operation)?.cast(Type::TEXT).compare(Comparison::NotEqual, Expr::text(deleted)),
        ];
        let numbering = Expr::row_number(self.key_of(&log.fields)?, vec![latest_first]);
        let values = self.old.columns().iter().map(|column| column_as(&log, &column.name, &column.ty)).collect_vec();
        Ok(with_values(log.window(vec![(place, numbering)]).filter(is_current), values))
    }
}
