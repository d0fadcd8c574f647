//! Lookup: each row gets values from one row of another table, or defaults.

use itertools::Itertools;

use super::{INPUT, carried, named, scope_of};
use crate::error::Result;
use crate::plan::bind::scope::Scope;
use crate::plan::bind::{Binder, coerce, group};
use crate::plan::parse::SqlText;
use crate::plan::{Comparison, Direction, Expr, Field, JoinKind, Op, Origin, Plan, StepRole, facts};
use crate::value::{Column, Type};

const LOOKUP: &str = "lookup";

#[derive(Clone)]
pub struct LookedUp {
    pub name: String,
    pub value: SqlText,
    pub default: Option<SqlText>,
}

#[derive(Clone)]
pub struct Lookup {
    pub rows: SqlText,
    pub condition: SqlText,
    pub order: Option<SqlText>,
    pub columns: Vec<LookedUp>,
}

/// Splits each equality into the input's side and the table's. Returns `None` if a condition is of another kind.
fn equalities(conditions: &[Expr], table: &Plan) -> Option<Vec<(Expr, Expr)>> {
    let own = table.ids();
    let pair = |condition: &Expr| match &condition.args[..] {
        [left, right] if condition.op == Op::Compare(Comparison::Equal) => [(left, right), (right, left)]
            .into_iter()
            .find(|(given, key)| given.columns().is_disjoint(&own) && key.columns().is_subset(&own))
            .map(|(given, key)| (given.clone(), key.clone())),
        _ => None,
    };
    conditions.iter().map(pair).collect()
}

/// Returns a plan with `values` that matches each input row at most once, and the condition to join it on.
fn first_match(
    table: Plan,
    condition: Expr,
    order: Vec<(Expr, Direction)>,
    values: Vec<(Field, Expr)>,
) -> (Plan, Expr) {
    let own = table.ids();
    let (filters, conditions): (Vec<_>, Vec<_>) =
        condition.conjuncts().into_iter().partition(|part| part.columns().is_subset(&own));
    let table = table.filter(filters);
    let picking = Origin { role: StepRole::FirstMatch, ..table.origin.clone() };
    let Some(pairs) = equalities(&conditions, &table).filter(|pairs| !pairs.is_empty()) else {
        return (table.filter(conditions).sort(order, Some(1), 0).from(&picking).project(values), Expr::bool(true));
    };
    // On equal keys, picking each key's row beforehand spares a search for each row of the input.
    let is_unique = facts::matches_once(&table, &Expr::and(conditions));
    let keys = pairs.iter().map(|(_, key)| named("lookup_key", key.clone())).collect_vec();
    let on = pairs.into_iter().zip(&keys).map(|((given, _), (key, _))| given.compare(Comparison::Equal, key.expr()));
    let on = Expr::and(on);
    let kept = carried(keys.iter().map(|(key, _)| key));
    let mut table = table.extend(keys);
    if !is_unique {
        let number = Field::new("position", Type::BigInt);
        let call = Expr::row_number(kept.iter().map(|(_, key)| key.clone()).collect(), order);
        table = table.window(vec![(number.clone(), call)]).from(&picking);
        table = table.filter([number.expr().compare(Comparison::Equal, Expr::bigint(1))]);
    }
    (table.project([kept, values].concat()), on)
}

impl Binder<'_> {
    pub(super) fn lookup(&mut self, lookup: &Lookup, input: Plan) -> Result<Plan> {
        let table = self.within(&lookup.rows, |binder| binder.query(&*lookup.rows.query()?, &Scope::default()))?;
        let of_input = scope_of(&[(INPUT, &input)]);
        let of_table = scope_of(&[(LOOKUP, &table)]);
        let condition = self.row_condition(&lookup.condition, &scope_of(&[(INPUT, &input), (LOOKUP, &table)]))?;
        let mut order = match &lookup.order {
            Some(sql) => self.within(sql, |binder| {
                let keys = binder.sort_keys(&sql.sort_keys()?, &[], &of_table)?.into_iter();
                keys.map(|(key, direction)| Ok((group::plain(key, "`order_by`")?, direction))).collect()
            })?,
            None => vec![],
        };
        let found = Field::new("found", Type::BigInt);
        let mut values = vec![(found.clone(), Expr::bigint(1))];
        let mut items = carried(&input.fields);
        for column in &lookup.columns {
            let (mut field, value) = named(&column.name, self.row_value(&column.value, &of_table)?);
            if let Some(stored) = table.fields.iter().find(|stored| stored.expr() == value) {
                field.column = Column { name: column.name.clone(), ..stored.column.clone() };
            }
            // Among ties the least values win, so that every run and every database picks the same.
            if !value.columns().is_empty() && order.iter().all(|(key, _)| *key != value) {
                let key = if let Type::Other(_) = value.ty { coerce::as_text(value.clone())? } else { value.clone() };
                order.push((key, Direction::default()));
            }
            items.push(match &column.default {
                Some(default) => {
                    let both = vec![field.expr(), self.row_value(default, &of_input)?];
                    let (mut both, ty) = self.within(default, |_| coerce::unify(both))?;
                    let chosen = Expr::case([(found.expr().present(), both.remove(0))], both.remove(0));
                    named(&column.name, Expr { ty, ..chosen })
                }
                None => (field.renewed(), field.expr()),
            });
            values.push((field, value));
        }
        let (rows, on) = first_match(table.from(&self.origin), condition, order, values);
        Ok(input.join(JoinKind::Left, rows, on).project(items))
    }
}
