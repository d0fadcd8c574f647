//! A target's `scope`: one condition, which picks rows both of the result and of the table.

use std::collections::HashMap;

use itertools::Itertools;

use super::layout::Layout;
use crate::error::{Error, Result, Span};
use crate::mode::KeyInOtherScope;
use crate::plan::{Expr, Field, Op, Plan, facts};

#[derive(Clone)]
pub struct BoundScope {
    /// The result's columns, as the condition names them.
    pub fields: Vec<Field>,
    pub condition: Expr,
    pub span: Span,
    /// Set if the flow's steps read one of the scope's variables too, so that another scope has another result.
    pub varies_result: bool,
}

/// Describes a condition on these columns, in a text that is the same in every run for as long as the condition is.
pub(super) fn fingerprint(condition: &Expr, fields: &[Field]) -> String {
    let mut parts = Vec::new();
    condition.walk(&mut |part| {
        let operator = match &part.op {
            Op::Column(id) => format!("{:?}", fields.iter().position(|field| field.id == *id)),
            Op::Call(function) => function.signature(),
            Op::Let(_) | Op::Named(_) => "named".into(),
            other => format!("{other:?}"),
        };
        parts.push(format!("{operator} {} {}", part.args.len(), part.ty));
    });
    parts.join(", ")
}

impl BoundScope {
    /// Lists the positions of the columns that the condition reads.
    pub fn columns(&self) -> Vec<usize> {
        let read = self.condition.columns();
        self.fields.iter().positions(|field| read.contains(&field.id)).collect()
    }

    /// Returns a text that changes whenever the condition does, also by a variable or the clock.
    pub fn fingerprint(&self) -> String {
        fingerprint(&self.condition, &self.fields)
    }

    /// Returns the condition over `stored`, which are the table's columns for the result's.
    pub fn on_table(&self, stored: &[Field], layout: &Layout) -> Result<Expr> {
        if self.condition.any(&|part| matches!(part.op, Op::Subquery(..) | Op::Routine(_))) {
            let error = Error::project("`scope` can read only the result's columns, constants and variables");
            return Err(error.at(&self.span).hint("compute the value in a variable: `name: {sql: select ...}`"));
        }
        let columns = self.columns().into_iter().map(|position| &stored[position].column);
        if let Some(new) = columns.filter(|_| layout.existing.is_some()).find(|column| layout.added.contains(column)) {
            let error = Error::project(format!("`scope` reads `{}`, which the table does not have yet", new.name));
            return Err(error.at(&self.span).hint("run the flow once without `scope`, or add and fill that column"));
        }
        let meaning = |(given, stored): (&Field, &Field)| {
            let [ours, theirs] = [given, stored].map(|field| field.column.ty.unbounded());
            // Where no cast is needed, the table's index can find the rows.
            let is_alike = ours == theirs || ours.is_integer() && theirs.is_integer();
            (given.id, if is_alike { stored.expr() } else { stored.expr().cast(ours) })
        };
        let meanings: HashMap<_, _> = self.fields.iter().zip(stored).map(meaning).collect();
        let mut condition = self.condition.clone();
        condition.substitute(&meanings);
        Ok(condition)
    }

    /// Decides what it means if the table has a row outside the scope with the key of one of the result's rows.
    pub fn key_elsewhere(&self, result: &Plan, key: &[usize], table_keeps_key_unique: bool) -> KeyInOtherScope {
        let beside_key = self.columns().into_iter().filter(|position| !key.contains(position)).collect_vec();
        let is_the_same_row =
            facts::keys(result).iter().any(|kept| kept.columns.iter().sorted().eq(key.iter().sorted()))
                && !self.varies_result
                && !beside_key.iter().any(|position| facts::is_same_in_every_row(result, *position));
        match table_keeps_key_unique {
            _ if key.is_empty() || beside_key.is_empty() => KeyInOtherScope::Impossible,
            true if is_the_same_row => KeyInOtherScope::HasMoved,
            true => KeyInOtherScope::IsRefused,
            false => KeyInOtherScope::IsAnotherRow,
        }
    }
}
