//! Writes GROUP BY.

use itertools::Itertools;

use super::QueryWriter;
use crate::plan::{Expr, Field, Op, Plan};
use crate::sql::select::{Clause, Select};
use crate::sql::{Rendered, Sql};

impl QueryWriter<'_> {
    pub(super) fn aggregate(
        &mut self,
        plan: &Plan,
        input: &Plan,
        groups: &[Expr],
        sets: Option<&[Vec<usize>]>,
        calls: &[Expr],
    ) -> Rendered<Select> {
        // A constant in GROUP BY would be read as a position, and grouping sets must not blank a key inside a call.
        let needs_name = |key: &Expr| {
            key.columns().is_disjoint(&input.ids()) || key.has_subquery() || sets.is_some() && key.column().is_none()
        };
        if groups.iter().any(needs_name) || groups.iter().duplicates_by(|key| format!("{key:?}")).next().is_some() {
            let keys = groups.iter().map(|key| Field::new("grouped", key.ty.clone())).collect_vec();
            let named = input.clone().extend(keys.iter().cloned().zip(groups.iter().cloned()));
            let mut calls = calls.to_vec();
            for arg in calls.iter_mut().filter(|call| call.op == Op::Grouping).flat_map(|call| &mut call.args) {
                *arg = groups.iter().position(|key| key == arg).map_or(arg.clone(), |position| keys[position].expr());
            }
            let select = self.select(&named)?;
            let select = self.wrap(select, &named)?;
            return self.group(select, plan, &keys.iter().map(Field::expr).collect_vec(), sets, &calls);
        }
        let select = self.input(input, Clause::Where, &plan.exprs())?;
        self.group(select, plan, groups, sets, calls)
    }

    fn group(
        &mut self,
        select: Select,
        plan: &Plan,
        groups: &[Expr],
        sets: Option<&[Vec<usize>]>,
        calls: &[Expr],
    ) -> Rendered<Select> {
        let keys = self.equatables(groups)?;
        let calls = self.exprs(calls)?;
        let clause = match sets {
            None => self.with_tie_breakers(groups, &keys).iter().map(Sql::to_string).collect(),
            Some(sets) => vec![
                Sql::call("GROUPING SETS ", sets.iter().map(|set| Sql::call("", set.iter().map(|key| &keys[*key]))))
                    .text,
            ],
        };
        self.bind(&plan.fields, keys.into_iter().map(|key| Sql { bare: None, ..key }).chain(calls));
        plan.fields.iter().for_each(|field| _ = self.computed.remove(&field.id));
        self.restore(&plan.fields[..groups.len()]);
        Ok(Select { groups: Some(clause), reached: Clause::Having, computes: false, ..select })
    }
}
