//! Writes joins.

use super::QueryWriter;
use crate::plan::{Expr, JoinKind, Plan};
use crate::sql::dialect::Feature;
use crate::sql::fragment::{BREAK, bracketed};
use crate::sql::select::{Clause, Select};
use crate::sql::{Rendered, Sql};

impl QueryWriter<'_> {
    pub(super) fn join(
        &mut self,
        kind: JoinKind,
        left: &Plan,
        right: &Plan,
        on: &Expr,
        lateral: bool,
    ) -> Rendered<Select> {
        let mut side = |plan: &Plan, is_padded: bool, alone: bool| {
            let select = self.input(plan, Clause::Where, &[on])?;
            let is_filtered =
                !select.conditions.is_empty() && (kind == JoinKind::Full || !self.dialect.has(Feature::ShortCircuit));
            if alone || select.from.is_empty() || select.computes && (is_padded || lateral) || is_filtered {
                self.wrap(select, plan)
            } else {
                Ok(select)
            }
        };
        let mut joined = side(left, kind == JoinKind::Full, false)?;
        let mut other = side(right, kind != JoinKind::Inner, lateral)?;
        if other.is_join && !self.dialect.has(Feature::BracketedJoins) {
            other = self.wrap(other, right)?;
        }
        let mut conditions = self.conditions(on)?;
        if kind == JoinKind::Inner { &mut joined.conditions } else { &mut conditions }.append(&mut other.conditions);
        if lateral {
            other.from[0].insert_str(0, "LATERAL ");
        }
        if kind == JoinKind::Inner && conditions.is_empty() && self.dialect.has(Feature::GivenNames) {
            joined.from.append(&mut other.from);
        } else {
            let [first, mut second] = [&joined, &other].map(|select| select.from.join(&format!("{BREAK}CROSS JOIN ")));
            if other.is_join {
                second = bracketed(&second);
            }
            let word = match kind {
                JoinKind::Inner => "JOIN",
                JoinKind::Left => "LEFT JOIN",
                JoinKind::Full => "FULL JOIN",
            };
            let on = if conditions.is_empty() { "1 = 1".into() } else { Sql::all(&conditions).text };
            joined.from = vec![format!("{first}{BREAK}{word} {second} ON {on}")];
        }
        Ok(Select {
            is_join: true,
            depth: joined.depth.max(other.depth),
            computes: joined.computes || other.computes,
            reads_work_table: joined.reads_work_table || other.reads_work_table,
            ..joined
        })
    }
}
