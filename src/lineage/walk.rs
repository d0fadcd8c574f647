//! Follows the graph: through views, back to the sources, and forward.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexSet;
use itertools::Itertools;

use super::{ColumnRef, Graph, Input, Role, TableDerivation, TableId, Trace};

/// The graph in reverse: what uses each column and each table.
#[derive(Default)]
pub struct Uses<'g> {
    /// For each column, the columns that it is an input of, with its role in each.
    columns: HashMap<ColumnRef, Vec<(ColumnRef, Role, &'g TableDerivation)>>,
    /// For each column, the tables whose rows it picks.
    picks: HashMap<ColumnRef, Vec<(TableId, Role, &'g TableDerivation)>>,
    readers: HashMap<TableId, Vec<(TableId, &'g TableDerivation)>>,
}

impl<'g> Uses<'g> {
    pub fn new(graph: &'g Graph) -> Uses<'g> {
        let mut uses = Uses::default();
        for table in graph.tables_by_name() {
            for derivation in &graph.tables[table].derivations {
                for (position, trace) in &derivation.columns {
                    let column = ColumnRef { table, position: *position };
                    for (input, role) in trace.columns() {
                        uses.columns.entry(input).or_default().push((column, role, derivation));
                    }
                }
                for (input, role) in derivation.rows.columns() {
                    uses.picks.entry(input).or_default().push((table, role, derivation));
                }
                for read in &derivation.reads {
                    uses.readers.entry(*read).or_default().push((table, derivation));
                }
            }
        }
        uses
    }

    pub fn columns(&self, of: ColumnRef) -> &[(ColumnRef, Role, &'g TableDerivation)] {
        self.columns.get(&of).map_or(&[], Vec::as_slice)
    }

    pub fn picks(&self, of: ColumnRef) -> &[(TableId, Role, &'g TableDerivation)] {
        self.picks.get(&of).map_or(&[], Vec::as_slice)
    }

    pub fn readers(&self, of: TableId) -> &[(TableId, &'g TableDerivation)] {
        self.readers.get(&of).map_or(&[], Vec::as_slice)
    }
}

/// Returns the items of `start`, and all that `next` leads to from them in any number of steps.
pub fn reach<T: Copy + Eq + std::hash::Hash, I: IntoIterator<Item = T>>(
    start: impl IntoIterator<Item = T>,
    mut next: impl FnMut(T) -> I,
) -> IndexSet<T> {
    let mut reached: IndexSet<T> = start.into_iter().collect();
    let mut done = 0;
    while let Some(item) = reached.get_index(done).copied() {
        reached.extend(next(item));
        done += 1;
    }
    reached
}

impl Graph {
    /// Returns the table's derivation if it is a view that no flow loads.
    fn definition(&self, table: TableId) -> Option<&TableDerivation> {
        match &self.tables[table].derivations[..] {
            [only] if only.flow.is_none() && self.tables[table].kind == super::DatasetKind::View => Some(only),
            _ => None,
        }
    }

    /// Returns the tables and views that a derivation reads, directly or through views.
    pub fn all_reads(&self, derivation: &TableDerivation) -> IndexSet<TableId> {
        reach(derivation.reads.iter().copied(), |table| {
            self.definition(table).into_iter().flat_map(|view| view.reads.iter().copied())
        })
    }

    /// Returns the trace with each view's column replaced by the table columns behind it.
    pub fn through_views(&self, trace: &Trace) -> Trace {
        let mut flat = Vec::new();
        let mut waiting = trace.iter().cloned().collect::<Vec<_>>();
        let mut seen = BTreeSet::new();
        while let Some((input, role)) = waiting.pop() {
            let behind = match &input {
                Input::Column(column) => {
                    self.definition(column.table).and_then(|view| view.columns.get(&column.position))
                }
                Input::Unknown(_) => None,
            };
            match behind {
                Some(behind) if seen.insert((input.clone(), role)) => {
                    waiting.extend(Trace::all([behind], role).iter().cloned())
                }
                Some(_) => {}
                None => flat.push((input, role)),
            }
        }
        flat.into_iter().collect()
    }

    /// Returns the inputs that pick a derivation's rows, including those in the views that it reads.
    pub fn rows_through_views(&self, derivation: &TableDerivation) -> Trace {
        let views = self.all_reads(derivation).into_iter().filter_map(|table| self.definition(table));
        self.through_views(&Trace::all(views.chain([derivation]).map(|derivation| &derivation.rows), Role::Copied))
    }

    /// Lists what is not traced. That may use any column, so no list of uses is sure to be whole while there is any.
    pub fn gaps(&self) -> Vec<String> {
        let of_table = |table: TableId| {
            let derivations = self.tables[table].derivations.iter();
            let traces = derivations.flat_map(|derivation| derivation.columns.values().chain([&derivation.rows]));
            traces.flat_map(Trace::unknowns).unique().map(move |why| format!("{}: {why}", self.tables[table].name))
        };
        self.tables_by_name().into_iter().flat_map(of_table).collect()
    }

    /// Returns these columns, and all the columns that their values come from.
    pub fn upstream(&self, columns: &[ColumnRef]) -> IndexSet<ColumnRef> {
        reach(columns.iter().copied(), |column| self.traces(column).flat_map(|(_, trace)| trace.sources()))
    }

    /// Returns these columns, and all that a change to them may affect, through values or through the rows picked.
    pub fn downstream(&self, columns: &[ColumnRef]) -> IndexSet<ColumnRef> {
        let uses = Uses::new(self);
        let fed = reach(columns.iter().copied(), |column| uses.columns(column).iter().map(|(fed, ..)| *fed));
        let picked = fed.iter().flat_map(|column| uses.picks(*column)).map(|(table, ..)| *table);
        let tables = reach(picked, |table| uses.readers(table).iter().map(|(reader, _)| *reader));
        fed.iter().copied().chain(tables.into_iter().flat_map(|table| self.columns(table))).collect()
    }
}
