//! What the names in native SQL stand for.

use sqlparser::ast;

use crate::lineage::{Role, Trace};
use crate::plan::catalog::Name;
use crate::plan::parse;

/// A table or a query's result.
#[derive(Clone, Default, PartialEq)]
pub struct NativeRelation {
    pub columns: Vec<(String, Trace)>,
    /// The trace of any further columns whose names and number are unknown, such as those of a function in FROM.
    pub others: Option<Trace>,
    pub rows: Trace,
}

impl NativeRelation {
    pub fn open(others: Trace) -> NativeRelation {
        NativeRelation { others: Some(others), ..NativeRelation::default() }
    }

    /// Adds the columns of `more`, as `t.*` does. Once `others` is set, no column's position is known.
    pub fn append(&mut self, more: &NativeRelation) {
        self.columns.extend(more.columns.iter().cloned());
        if let Some(others) = &more.others {
            self.others.get_or_insert_default().merge(others);
        }
    }

    /// Returns the trace of a whole row, that is of all the columns together.
    pub fn whole(&self, role: Role) -> Trace {
        Trace::all(self.columns.iter().map(|(_, trace)| trace).chain(&self.others), role)
    }

    /// Returns the trace of each column by position, given that the relation has `width` columns.
    pub fn widened(&self, width: usize) -> Vec<Trace> {
        match &self.others {
            None if self.columns.len() == width => self.columns.iter().map(|(_, trace)| trace.clone()).collect(),
            Some(others) if self.columns.is_empty() => vec![others.clone(); width],
            _ => {
                let mut any = self.whole(Role::Computed);
                any.merge(&Trace::unknown("downflow cannot tell which column of `*` this is"));
                vec![any; width]
            }
        }
    }

    /// Gives the first columns the names in an alias's list.
    pub fn renamed(mut self, alias: Option<&ast::TableAlias>) -> NativeRelation {
        let given = alias.map_or(&[][..], |alias| &alias.columns);
        if self.others.is_some() && !given.is_empty() {
            let mut traces = self.widened(given.len());
            self.others = Some(self.whole(Role::Copied)).filter(|_| !self.columns.is_empty());
            self.columns = traces.drain(..).map(|trace| (String::new(), trace)).collect();
        }
        self.columns.iter_mut().zip(given).for_each(|((name, _), given)| *name = parse::name(&given.name).folded());
        self
    }

    /// Finds a column by its exact name, or else in any letter case, which MySQL and SQLite ignore even in quotes.
    pub fn column(&self, name: &Name) -> Option<&Trace> {
        let folded = name.folded();
        let loose = Name::loose(&name.text);
        let exact = self.columns.iter().find(|(known, _)| *known == folded);
        exact.or_else(|| self.columns.iter().find(|(known, _)| loose.matches(known))).map(|(_, trace)| trace)
    }
}

/// The tables and columns that a FROM clause brings into scope.
#[derive(Clone, Default)]
pub struct Sources {
    /// Each table with its schema and name. A table with an alias has that as its name, and no schema.
    pub named: Vec<(Option<String>, String, NativeRelation)>,
    /// The columns that `*` selects.
    pub all: NativeRelation,
}

#[derive(Clone, Copy, Default)]
pub struct NativeScope<'s> {
    pub sources: Option<&'s Sources>,
    pub windows: &'s [ast::NamedWindowDefinition],
    pub outer: Option<&'s NativeScope<'s>>,
}

impl<'s> NativeScope<'s> {
    pub fn within(outer: &'s NativeScope<'s>, sources: &'s Sources) -> NativeScope<'s> {
        NativeScope { sources: Some(sources), windows: outer.windows, outer: Some(outer) }
    }

    /// Returns the sources of this scope and of the scopes around it, innermost first.
    fn levels(&self) -> impl Iterator<Item = &Sources> {
        std::iter::successors(Some(self), |scope| scope.outer).filter_map(|scope| scope.sources)
    }

    pub fn table(&self, parts: &[Name]) -> Option<&NativeRelation> {
        let (name, schemas) = parts.split_last()?;
        let is_it = |(schema, known, _): &&(Option<String>, String, NativeRelation)| {
            Name::loose(&name.text).matches(known)
                && schemas.last().zip(schema.as_ref()).is_none_or(|(given, own)| Name::loose(&given.text).matches(own))
        };
        self.levels().find_map(|sources| sources.named.iter().find(is_it)).map(|(.., relation)| relation)
    }

    pub fn column(&self, parts: &[Name]) -> Option<Trace> {
        let (name, qualifier) = parts.split_last()?;
        if !qualifier.is_empty() {
            return match self.table(qualifier) {
                Some(table) => table.column(name).or(table.others.as_ref()).cloned(),
                // If the qualifier names no table, it may name a column, of which this is a field.
                None => self.column(qualifier).map(|whole| Trace::all([&whole], Role::Computed)),
            };
        }
        let named = self.levels().find_map(|sources| sources.all.column(name)).cloned();
        let row = || self.table(parts).map(|table| table.whole(Role::Computed));
        named.or_else(row).or_else(|| self.levels().find_map(|sources| sources.all.others.clone()))
    }
}
