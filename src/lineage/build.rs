//! Gathers the tables that flows read and load into one graph.

use std::collections::HashMap;
use std::rc::Rc;

use itertools::Itertools;

use super::{
    Attribute, ColumnRef, Dataset, DatasetKind, Graph, TableDerivation, TableId, Trace, flow, name_part, native,
};
use crate::compile::Planner;
use crate::error::{Error, Result};
use crate::plan::bind::path_of;
use crate::plan::catalog::{Name, Path, Table, TableKind, TableName};
use crate::plan::parse::dotted_name;
use crate::project::Flow;
use crate::project::datastores::TableIdentity;
use crate::store::notes::{self, Notes, Topic};
use crate::value::Column;

pub struct GraphBuilder<'a> {
    pub planner: &'a Planner<'a>,
    pub graph: Graph,
    /// The tables at each place. Two datastores may name one table, and two tables may differ only in letter case.
    by_place: HashMap<(String, TableName), Vec<TableId>>,
    /// The tables that flows load.
    loaded: Vec<(TableIdentity, TableId)>,
    /// The partitioned tables and patterns of files, each with the tables or files whose rows it shows.
    showing: Vec<(TableId, Vec<TableIdentity>)>,
    notes: HashMap<(String, String, Topic), Rc<Notes>>,
}

impl<'a> GraphBuilder<'a> {
    /// Traces the lineage of these flows.
    pub fn of(planner: &'a Planner<'a>, flows: &[&'a Flow]) -> GraphBuilder<'a> {
        let graph = Graph::default();
        let mut builder = GraphBuilder {
            planner,
            graph,
            by_place: HashMap::new(),
            loaded: vec![],
            showing: vec![],
            notes: HashMap::new(),
        };
        // Targets are added first, so that a table gets the name that its writer gives it.
        for flow in flows {
            flow::written(&builder, flow).into_iter().for_each(|path| _ = builder.target(path));
        }
        flows.iter().for_each(|flow| flow::trace(&mut builder, flow));
        builder.link_shown();
        builder
    }

    /// Returns a schema's notes on a topic. They are read once, and serve all of the schema's tables.
    pub fn notes(&mut self, datastore: &str, schema: Option<&str>, topic: Topic) -> Rc<Notes> {
        let (Ok(opened), Some(schema)) = (self.planner.datastores.get(datastore), schema) else { return Rc::default() };
        let read = || {
            // A view's query is shown with the names that the connection's own path would find.
            let database = opened.store.database().filter(|database| database.use_schema(None).is_ok());
            Rc::new(database.map(|database| notes::read(database, schema, topic)).unwrap_or_default())
        };
        self.notes.entry((opened.place.database.clone(), schema.into(), topic)).or_insert_with(read).clone()
    }

    /// Returns the graph, with the databases' comments wherever the project gives no description.
    pub fn described(mut self) -> Graph {
        let mut graph = std::mem::take(&mut self.graph);
        for table in &mut graph.tables {
            let comments = self.notes(&table.datastore, table.table.schema.as_deref(), Topic::Comments);
            let columns = table.columns.iter_mut().map(|column| (column.name.as_str(), &mut column.description));
            for (column, description) in columns.chain([("", &mut table.description)]) {
                let comment = || comments.get(&(table.table.name.clone(), column.into())).cloned();
                *description = description.take().or_else(comment);
            }
        }
        graph
    }

    fn table_identity(&self, datastore: &str, name: &TableName) -> TableIdentity {
        let unreached = |_| TableIdentity { database: datastore.into(), table: name.clone() };
        self.planner.datastores.identity_of(datastore, name.clone()).unwrap_or_else(unreached)
    }

    /// Adds the table that a flow loads, which need not exist yet.
    pub fn target(&mut self, path: &Path) -> TableId {
        let datastores = self.planner.datastores;
        // A file is not described, since that would read all of it, and the flow tells its columns anyway.
        let is_database = datastores.get(&path.datastore).is_ok_and(|opened| opened.store.database().is_some());
        let described = is_database.then(|| self.planner.table(path).ok()).flatten();
        let as_typed = |_| TableName { schema: path.schema.as_ref().map(Name::folded), name: path.name.folded() };
        let table = described.unwrap_or_else(|| {
            let name = datastores.resolve(path).unwrap_or_else(as_typed);
            Table { datastore: path.datastore.clone(), name, kind: TableKind::Planned, ..Table::default() }.into()
        });
        let known = self.graph.tables.len();
        let id = self.table(&table);
        if id >= known {
            self.loaded.push((self.table_identity(&table.datastore, &table.name), id));
        }
        id
    }

    pub fn table(&mut self, table: &Table) -> TableId {
        let place = self.table_identity(&table.datastore, &table.name);
        let id = self.graph.tables.len();
        let is_file =
            self.planner.datastores.get(&table.datastore).is_ok_and(|opened| opened.store.database().is_none());
        let alike = self.by_place.entry((place.database.clone(), place.table.clone())).or_default();
        let same = alike.iter().find(|known| self.graph.tables[**known].table == table.name);
        if let Some(known) = same.or(alike.first().filter(|_| is_file || table.kind == TableKind::Planned)) {
            return *known;
        }
        alike.push(id);
        let may_be_view = matches!(table.kind, TableKind::View | TableKind::Special);
        let views = self.notes(&table.datastore, table.name.schema.as_deref().filter(|_| may_be_view), Topic::Views);
        let query = views.get(&(table.name.name.clone(), String::new())).filter(|query| !query.is_empty());
        let kind = match table.kind {
            _ if is_file => DatasetKind::File,
            TableKind::View => DatasetKind::View,
            _ if query.is_some() => DatasetKind::View,
            _ => DatasetKind::Table,
        };
        let attribute = |(position, column): (usize, &Column)| Attribute {
            is_key: table.key.contains(&position),
            ..Attribute::of(column)
        };
        self.graph.tables.push(Dataset {
            name: self.name(table),
            datastore: table.datastore.clone(),
            table: table.name.clone(),
            kind,
            description: None,
            columns: table.columns.iter().enumerate().map(attribute).collect(),
            derivations: vec![],
        });
        match kind {
            DatasetKind::View => {
                let native::Traced { columns, rows, reads } = native::view(self, table, query.map(String::as_str));
                let columns = columns.into_iter().enumerate().collect();
                self.graph.tables[id].derivations.push(TableDerivation { flow: None, columns, rows, reads });
            }
            DatasetKind::File => self.showing.push((id, vec![place])),
            DatasetKind::Table if table.shows.is_empty() => {}
            DatasetKind::Table => {
                let shown = table.shows.iter().map(|name| self.table_identity(&table.datastore, name)).collect();
                self.showing.push((id, shown));
            }
        }
        id
    }

    fn name(&self, table: &Table) -> String {
        let unqualified = Path { datastore: table.datastore.clone(), schema: None, name: Name::exact("") };
        let default = self.planner.datastores.schemas(&unqualified).ok().and_then(|schemas| schemas.into_iter().next());
        let schema = table.name.schema.iter().filter(|schema| default.as_ref() != Some(schema));
        [&table.datastore].into_iter().chain(schema).chain([&table.name.name]).map(|part| name_part(part)).join(".")
    }

    /// Returns the position of a table's column. A column that the table does not have yet is added.
    pub fn column(&mut self, table: TableId, column: &Column) -> usize {
        let known = self.position(table, &Name::exact(&column.name));
        known.or_else(|| self.position(table, &Name::loose(&column.name))).unwrap_or_else(|| {
            self.graph.tables[table].columns.push(Attribute::of(column));
            self.graph.tables[table].columns.len() - 1
        })
    }

    pub fn position(&self, table: TableId, name: &Name) -> Option<usize> {
        let columns = &self.graph.tables[table].columns;
        let spelled = columns.iter().position(|column| column.name == name.text);
        spelled.or_else(|| columns.iter().position(|column| name.matches(&column.name)))
    }

    /// A flow that loads a partition, or a file that a pattern finds, feeds the readers of the whole.
    fn link_shown(&mut self) {
        for (whole, shown) in std::mem::take(&mut self.showing) {
            let is_shown = |loaded: &TableIdentity| shown.iter().any(|place| place.covers(loaded));
            let parts = self.loaded.iter().filter(|(loaded, part)| *part != whole && is_shown(loaded));
            let reads = parts.map(|(_, part)| *part).collect();
            let mut derivation = TableDerivation { reads, ..TableDerivation::default() };
            for (column, part) in self.graph.columns(whole).cartesian_product(&derivation.reads) {
                if let Some(position) = self.position(*part, &Name::loose(&self.graph.attribute(column).name)) {
                    let original = Trace::of(ColumnRef { table: *part, position });
                    derivation.columns.entry(column.position).or_default().merge(&original);
                }
            }
            if !derivation.reads.is_empty() {
                self.graph.tables[whole].derivations.push(derivation);
            }
        }
    }

    fn named_table(&mut self, parts: &[Name]) -> Result<TableId> {
        let path = path_of(parts, &self.planner.datastores.project.datastores.keys().cloned().collect_vec(), None)?;
        let name = self.planner.datastores.resolve(&path)?;
        let place = self.table_identity(&path.datastore, &name);
        match (self.planner.table(&path), self.by_place.get(&(place.database, place.table))) {
            (Ok(table), _) => Ok(self.table(&table)),
            (Err(_), Some(alike)) => Ok(alike[0]),
            (Err(error), None) => Err(error),
        }
    }

    /// Returns the column that a user names, or all columns if the name is a table's.
    pub fn find(&mut self, text: &str) -> Result<Vec<ColumnRef>> {
        let parts = dotted_name(text).filter(|parts| parts.len() > 1);
        let Some((name, of_table)) = parts.as_ref().and_then(|parts| parts.split_last()) else {
            let columns = (0..self.graph.tables.len()).flat_map(|table| self.graph.columns(table));
            let namesakes = columns.filter(|column| Name::loose(text).matches(&self.graph.attribute(*column).name));
            let error = Error::project(format!("`{text}` is not the name of a column"));
            return Err(error.suggest(text, self.graph.names(namesakes)).hint("write DATASTORE.TABLE.COLUMN"));
        };
        let owner = self.named_table(of_table);
        if let Ok(table) = owner
            && let Some(position) = self.position(table, name)
        {
            return Ok(vec![ColumnRef { table, position }]);
        }
        match (self.named_table(&[of_table, std::slice::from_ref(name)].concat()), owner) {
            (Ok(table), _) => Ok(self.graph.columns(table).collect()),
            (_, Ok(table)) => {
                let Dataset { name: table, columns, .. } = &self.graph.tables[table];
                let error = Error::project(format!("{table} has no column `{name}`"));
                Err(error.suggest(&name.text, columns.iter().map(|column| &column.name)))
            }
            (Err(as_table), Err(as_column)) => Err(if of_table.len() == 1 { as_table } else { as_column }),
        }
    }
}

impl Attribute {
    fn of(column: &Column) -> Attribute {
        Attribute { name: column.name.clone(), ty: column.ty.to_string(), is_key: false, description: None }
    }
}
