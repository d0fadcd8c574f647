//! What the names in native SQL stand for.

use sqlparser::ast;

use crate::lineage::{Role, Trace};
use crate::plan::catalog::Name;
use crate::plan::parse;

/// A table or a query's result.
#[derive(Clone, Default, PartialEq)]
pub struct NativeRelation {
    pub columns: Vec<(String, Trace)>,
    /// What any further column comes from, where their names and number are not known, as of a function in FROM.
    pub others: Option<Trace>,
    pub rows: Trace,
}

impl NativeRelation {
    pub fn open(others: Trace) -> NativeRelation {
        NativeRelation { others: Some(others), ..NativeRelation::default() }
    }

    /// As after `t.*`. Once there are columns without a number, none after them has a known position.
    pub fn append(&mut self, more: &NativeRelation) {
        self.columns.extend(more.columns.iter().cloned());
        if let Some(others) = &more.others {
            self.others.get_or_insert_default().merge(others);
        }
    }

    /// What a whole row of it comes from.
    pub fn whole(&self, role: Role) -> Trace {
        Trace::all(self.columns.iter().map(|(_, trace)| trace).chain(&self.others), role)
    }

    /// Its columns by position, given that it has this many.
    pub fn widened(&self, width: usize) -> Vec<Trace> {
        match &self.others {
            None if self.columns.len() == width => self.columns.iter().map(|(_, trace)| trace.clone()).collect(),
            Some(others) if self.columns.is_empty() => vec![others.clone(); width],
            _ => {
                let mut any = self.whole(Role::Computed);
                any.merge(&Trace::unknown("it cannot be told which column of `*` this is"));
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

    /// MySQL and SQLite ignore a column's letter case even in quotes.
    pub fn column(&self, name: &Name) -> Option<&Trace> {
        let folded = name.folded();
        let loose = Name::loose(&name.text);
        let exact = self.columns.iter().find(|(known, _)| *known == folded);
        exact.or_else(|| self.columns.iter().find(|(known, _)| loose.matches(known))).map(|(_, trace)| trace)
    }
}

/// What a FROM clause gives.
#[derive(Clone, Default)]
pub struct Sources {
    /// Each by its alias, and by its schema if it has no alias.
    pub named: Vec<(Option<String>, String, NativeRelation)>,
    /// What `*` gives.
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

    /// Innermost first.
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
            let of_table = self.table(qualifier).and_then(|table| table.column(name).or(table.others.as_ref()));
            // Or else it is a field of a column.
            return of_table.cloned().or_else(|| {
                self.table(qualifier)
                    .is_none()
                    .then(|| self.column(qualifier))?
                    .map(|whole| Trace::all([&whole], Role::Computed))
            });
        }
        let named = self.levels().find_map(|sources| sources.all.column(name)).cloned();
        let row = || self.table(parts).map(|table| table.whole(Role::Computed));
        named.or_else(row).or_else(|| self.levels().find_map(|sources| sources.all.others.clone()))
    }
}
