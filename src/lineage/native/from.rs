//! Traces FROM: its tables, subqueries, functions and joins.

use sqlparser::ast::{self, JoinConstraint, JoinOperator, TableFactor};

use super::NativeReader;
use super::scope::{NativeRelation, NativeScope, Sources};
use crate::lineage::{Role, Trace};
use crate::plan::catalog::Name;
use crate::plan::parse;

/// Which sides give the value of a column in USING.
#[derive(Clone, Copy, PartialEq)]
enum Kept {
    Left,
    Right,
    Both,
}

impl Sources {
    fn beside(mut self, right: Sources) -> Sources {
        self.all.append(&right.all);
        self.all.rows.merge(&right.all.rows);
        self.named.extend(right.named);
        self
    }
}

impl NativeReader<'_, '_> {
    pub(super) fn from(&mut self, from: &[ast::TableWithJoins], outer: &NativeScope) -> Sources {
        from.iter().fold(Sources::default(), |left, next| {
            let right = self.joined(next, &NativeScope::within(outer, &left));
            left.beside(right)
        })
    }

    fn joined(&mut self, tables: &ast::TableWithJoins, outer: &NativeScope) -> Sources {
        tables.joins.iter().fold(self.factor(&tables.relation, outer), |left, join| {
            let right = self.factor(&join.relation, &NativeScope::within(outer, &left));
            self.join(left, right, &join.join_operator, outer)
        })
    }

    fn factor(&mut self, factor: &TableFactor, scope: &NativeScope) -> Sources {
        let mut own_name = Vec::new();
        let (relation, alias) = match factor {
            TableFactor::Table { name, alias, args: None, .. } => {
                own_name = parse::names(name);
                (self.table(&own_name), alias)
            }
            TableFactor::Derived { subquery, alias, .. } => (self.query(subquery, scope), alias),
            TableFactor::NestedJoin { table_with_joins, alias: None } => return self.joined(table_with_joins, scope),
            TableFactor::NestedJoin { table_with_joins, alias } => (self.joined(table_with_joins, scope).all, alias),
            TableFactor::Table { name, alias, .. } | TableFactor::Function { name, alias, .. } => {
                own_name = parse::names(name);
                let unseen = self.function(&own_name);
                (self.generated(factor, unseen, scope), alias)
            }
            TableFactor::UNNEST { alias, .. }
            | TableFactor::JsonTable { alias, .. }
            | TableFactor::XmlTable { alias, .. }
            | TableFactor::TableFunction { alias, .. } => (self.generated(factor, Trace::default(), scope), alias),
            _ => (self.generated(factor, Trace::unknown("a part of FROM is not understood"), scope), &None),
        };
        let relation = relation.renamed(alias.as_ref());
        let (name, schema) = match alias {
            Some(alias) => (alias.name.value.clone(), None),
            None => (own_name.pop().map(|name| name.text).unwrap_or_default(), own_name.pop().map(|name| name.text)),
        };
        Sources { named: vec![(schema, name, relation.clone())], all: relation }
    }

    /// Traces a function in FROM. Any argument may feed any of its columns, and may decide how many rows there are.
    fn generated(&mut self, factor: &TableFactor, mut trace: Trace, scope: &NativeScope) -> NativeRelation {
        trace.merge(&self.mentioned(factor, Role::Computed, scope));
        NativeRelation { rows: Trace::all([&trace], Role::Join), ..NativeRelation::open(trace) }
    }

    fn join(&mut self, mut left: Sources, mut right: Sources, operator: &JoinOperator, outer: &NativeScope) -> Sources {
        use JoinOperator::*;
        let (kept, constraint) = match operator {
            Join(on) | Inner(on) | Left(on) | LeftOuter(on) | CrossJoin(on) | StraightJoin(on) => (Kept::Left, on),
            Right(on) | RightOuter(on) => (Kept::Right, on),
            FullOuter(on) => (Kept::Both, on),
            CrossApply | OuterApply => (Kept::Left, &JoinConstraint::None),
            _ => {
                left.all.rows.add(&Trace::unknown("a kind of join is not understood"), Role::Join);
                (Kept::Left, &JoinConstraint::None)
            }
        };
        let shared: Vec<Name> = match constraint {
            JoinConstraint::Using(columns) => columns.iter().flat_map(parse::names).collect(),
            JoinConstraint::Natural => {
                let names = left.all.columns.iter().map(|(name, _)| Name::loose(name));
                names.filter(|name| right.all.column(name).is_some()).collect()
            }
            _ => vec![],
        };
        let mut merged = Sources::default();
        for name in shared {
            let [of_left, of_right] = [&mut left.all, &mut right.all].map(|side| {
                let position = side.columns.iter().position(|(known, _)| Name::loose(&name.text).matches(known));
                position.map(|position| side.columns.remove(position).1).or(side.others.clone()).unwrap_or_default()
            });
            merged.all.rows.merge(&Trace::all([&of_left, &of_right], Role::Join));
            let value = match kept {
                Kept::Left => of_left,
                Kept::Right => of_right,
                Kept::Both => Trace::all([&of_left, &of_right], Role::Computed),
            };
            merged.all.columns.push((name.folded(), value));
        }
        let mut joined = merged.beside(left).beside(right);
        if let JoinConstraint::On(condition) = constraint {
            let matched_by = self.mentioned(condition, Role::Join, &NativeScope::within(outer, &joined));
            joined.all.rows.merge(&matched_by);
        }
        joined
    }
}
