//! Lineage as trees of text.

use std::collections::HashSet;

use itertools::Itertools;

use super::expressions::Expressions;
use super::walk::Uses;
use super::{ColumnRef, DatasetKind, Graph, Role, TableDerivation, TableId, Trace};

pub struct Tree {
    label: String,
    children: Vec<Tree>,
}

impl Tree {
    fn leaf(label: String) -> Tree {
        Tree { label, children: vec![] }
    }

    pub fn is_leaf(&self) -> bool {
        self.children.is_empty()
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![self.label.clone()];
        self.branches(&mut String::new(), &mut lines);
        lines
    }

    fn branches(&self, margin: &mut String, lines: &mut Vec<String>) {
        for (position, child) in self.children.iter().enumerate() {
            let (twig, stem) =
                if position + 1 == self.children.len() { ("└── ", "    ") } else { ("├── ", "│   ") };
            lines.push(format!("{margin}{twig}{}", child.label));
            margin.push_str(stem);
            child.branches(margin, lines);
            margin.truncate(margin.len() - stem.len());
        }
    }
}

/// Builds one tree, in which a repeated branch says "see above".
pub struct Grower<'g> {
    graph: &'g Graph,
    columns_shown: HashSet<ColumnRef>,
    tables_shown: HashSet<TableId>,
    /// Each column that has an expression here is shown with it.
    expressions: &'g Expressions,
}

fn labelled(name: String, remarks: impl IntoIterator<Item = String>) -> String {
    let remarks = remarks.into_iter().join(", ");
    if remarks.is_empty() { name } else { format!("{name}  ({remarks})") }
}

fn verb(role: Role) -> &'static str {
    match role {
        Role::Copied => "copied",
        Role::Computed => "computed",
        Role::Aggregated => "aggregated",
        Role::Join => "joined",
        Role::Filter => "filtered",
        Role::Group => "grouped",
        Role::Sort => "sorted",
        Role::Window => "windowed",
    }
}

impl<'g> Grower<'g> {
    pub fn new(graph: &'g Graph, expressions: &'g Expressions) -> Self {
        Grower { graph, columns_shown: HashSet::new(), tables_shown: HashSet::new(), expressions }
    }

    fn name_with_sql(&self, column: ColumnRef) -> String {
        let flows = self.graph.traces(column).filter_map(|(derivation, _)| derivation.flow.clone());
        let written = flows.filter_map(|flow| self.expressions.get(&(column, flow))).unique().join(" | ");
        let name = self.graph.name(column);
        if written.is_empty() { name } else { format!("{name} = {written}") }
    }

    fn maker(&self, table: TableId, derivation: &TableDerivation) -> String {
        match (&derivation.flow, self.graph.tables[table].kind) {
            (Some(flow), _) => format!("flow {flow}"),
            (None, DatasetKind::View) => "view".into(),
            (None, _) => "made of other tables or files".into(),
        }
    }

    /// Returns the tree from a column back to its sources.
    pub fn back(&mut self, column: ColumnRef) -> Tree {
        let graph = self.graph;
        let name = self.name_with_sql(column);
        let makers = graph.traces(column).map(|(derivation, _)| self.maker(column.table, derivation)).collect_vec();
        if !self.columns_shown.insert(column) && !makers.is_empty() {
            return Tree::leaf(labelled(name, ["see above".into()]));
        }
        let all =
            Trace::all(graph.traces(column).flat_map(|(derivation, trace)| [trace, &derivation.rows]), Role::Copied);
        let sources = all.sources().into_iter().sorted_by_key(|source| graph.name(*source));
        let mut children = sources.map(|source| self.back(source)).collect_vec();
        if children.is_empty() && all.unknowns().is_empty() && !makers.is_empty() {
            children.push(Tree::leaf("made from no column".into()));
        }
        children.extend(all.unknowns().into_iter().map(|why| Tree::leaf(format!("unknown: {why}"))));
        let influences = graph.names(all.influences());
        children
            .extend((!influences.is_empty()).then(|| Tree::leaf(format!("rows picked by {}", influences.join(", ")))));
        Tree { label: labelled(name, makers), children }
    }

    /// Returns the tree from a column forward, to the columns that it feeds and the tables whose rows it picks.
    pub fn forward(&mut self, column: ColumnRef, remarks: Vec<String>, uses: &Uses) -> Tree {
        let name = self.name_with_sql(column);
        let is_used = !uses.columns(column).is_empty() || !uses.picks(column).is_empty();
        if !self.columns_shown.insert(column) && is_used {
            return Tree::leaf(labelled(name, remarks.into_iter().chain(["see above".into()])));
        }
        let mut children = Vec::new();
        for (fed, role, derivation) in
            uses.columns(column).iter().dedup_by(|one, other| one.0 == other.0 && std::ptr::eq(one.2, other.2))
        {
            let how = if role.is_value() { verb(*role).into() } else { format!("{} by it", verb(*role)) };
            children.push(self.forward(*fed, vec![self.maker(fed.table, derivation), how], uses));
        }
        for roles in uses.picks(column).chunk_by(|one, other| std::ptr::eq(one.2, other.2)) {
            let (table, _, derivation) = roles[0];
            let how = format!("{} by it", roles.iter().map(|(_, role, _)| verb(*role)).join(" and "));
            children.push(self.rows(table, vec![self.maker(table, derivation), how], uses));
        }
        Tree { label: labelled(name, remarks), children }
    }

    /// Returns the tree of a table whose rows may change, and of the tables that read it.
    fn rows(&mut self, table: TableId, remarks: Vec<String>, uses: &Uses) -> Tree {
        let name = format!("the rows of {}", self.graph.tables[table].name);
        if !self.tables_shown.insert(table) && !uses.readers(table).is_empty() {
            return Tree::leaf(labelled(name, remarks.into_iter().chain(["see above".into()])));
        }
        let reader = |(reader, derivation): &(TableId, &TableDerivation)| {
            self.rows(*reader, vec![self.maker(*reader, derivation)], uses)
        };
        Tree { label: labelled(name, remarks), children: uses.readers(table).iter().map(reader).collect() }
    }
}
