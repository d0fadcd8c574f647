//! The project's datastores, opened when first needed. Those that are one place share one connection.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::hash::Hash;
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;

use super::Project;
use crate::error::{Error, Result};
use crate::plan::catalog::{Name, Path, Table, TableName};
use crate::store::cluster::Cluster;
use crate::store::{self, Database, Identity, Source, StoreKind};

pub struct Opened {
    pub name: String,
    pub store: Rc<dyn Source>,
    pub place: Identity,
    pub read_only: bool,
    /// The `schema:` option, as the database spells it.
    pub schema: Option<String>,
    /// The datastore's name on the cluster of `--engine`.
    pub catalog: Option<String>,
    default_schemas: Vec<String>,
}

impl Opened {
    pub fn cluster(&self) -> Result<&dyn Cluster> {
        self.database()?.cluster().ok_or_else(|| Error::project(format!("`{}` is not a cluster", self.name)))
    }

    pub fn database(&self) -> Result<&dyn Database> {
        self.store.database().ok_or_else(|| self.is_no_database())
    }

    /// Returns the database for reading its own records, also under `explain --dialect`.
    pub fn connection(&self) -> Result<&dyn Database> {
        self.store.connection().ok_or_else(|| self.is_no_database())
    }

    fn is_no_database(&self) -> Error {
        Error::project(format!("`{}` is {}, and this needs a database", self.name, self.store.description()))
    }

    /// Returns the spelling of a new table or schema.
    pub fn new_name(&self, name: &Name) -> String {
        self.store.database().map_or(name.folded(), |database| database.dialect().grammar().new_name(name))
    }

    pub fn change_log(&self) -> Result<&dyn crate::store::changes::ChangeLog> {
        self.store.change_log().ok_or_else(|| {
            Error::project(format!("`{}` keeps no change log, so it cannot have `delta: cdc`", self.name)).hint(
                "`downflow capture` gives a database's table triggers for `delta: {log_table: ...}`; \
                 `delta: hash` needs nothing",
            )
        })
    }

    /// Whether its targets are tables, which have state and whose rows can be changed one by one.
    pub fn holds_tables(&self) -> bool {
        self.store.database().is_some() || self.store.lake().is_some()
    }

    /// Fails if the datastore is `read_only`. `what` completes "so downflow cannot".
    pub fn check_writable(&self, what: &str) -> Result<()> {
        if !self.holds_tables() && self.store.file_writer().is_none() {
            let description = self.store.description();
            return Err(Error::project(format!("`{}` is {description}, so downflow cannot {what}", self.name))
                .hint("a service can only be read"));
        }
        if self.read_only {
            return Err(Error::project(format!("`{}` is read_only, so downflow cannot {what}", self.name))
                .hint("remove `read_only` from it, or use another datastore"));
        }
        Ok(())
    }
}

/// Tells whether two names, perhaps through two datastores, are the same table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableIdentity {
    pub database: String,
    pub table: TableName,
}

impl TableIdentity {
    /// Whether reading this table reads `written`. A name of files may be a pattern that takes many.
    pub fn covers(&self, written: &TableIdentity) -> bool {
        let matches = || {
            self.table.schema.is_none()
                && self.table.name.contains(['*', '?', '['])
                && crate::store::file::paths::pattern_takes(&self.table.name, &written.table.name)
        };
        self == written || self.database == written.database && matches()
    }
}

type Memo<K, V> = RefCell<HashMap<K, V>>;

fn remember<K: Hash + Eq, V: Clone>(memo: &Memo<K, V>, key: K, find: impl FnOnce() -> Result<V>) -> Result<V> {
    if let Some(known) = memo.borrow().get(&key) {
        return Ok(known.clone());
    }
    find().inspect(|found| _ = memo.borrow_mut().insert(key, found.clone()))
}

pub struct Datastores<'a> {
    pub project: &'a Project,
    opened: Memo<String, Result<Rc<Opened>>>,
    listings: Memo<(Identity, Option<String>), Rc<Vec<String>>>,
    tables: Memo<(String, TableName), Option<Arc<Table>>>,
    places: Memo<Path, TableIdentity>,
    /// Whether each user has the rights on a table. This is asked once, and never forgotten.
    rights: Memo<(Identity, TableName), bool>,
    keeps_listings: Cell<bool>,
}

impl<'a> Datastores<'a> {
    pub fn new(project: &'a Project) -> Self {
        Datastores {
            project,
            opened: Memo::default(),
            listings: Memo::default(),
            tables: Memo::default(),
            places: Memo::default(),
            rights: Memo::default(),
            keeps_listings: Cell::new(false),
        }
    }

    /// Returns the datastore's kind, without connecting to it.
    pub fn kind(&self, name: &str) -> Option<StoreKind> {
        StoreKind::of(&self.project.datastores.get(name)?.as_ref().ok()?.settings.url).ok()
    }

    /// Keeps the listings during `work`. Listing a schema anew for each of its tables would take quadratic time.
    pub fn keeping_listings(&self, work: impl FnOnce()) {
        self.keeps_listings.set(true);
        work();
        self.keeps_listings.set(false);
    }

    pub fn get(&self, name: &str) -> Result<Rc<Opened>> {
        remember(&self.opened, name.into(), || Ok(self.open(name).map(Rc::new)))?
    }

    pub fn is_open(&self, name: &str) -> bool {
        self.opened.borrow().get(name).is_some_and(Result::is_ok)
    }

    fn all_open(&self) -> Vec<Rc<Opened>> {
        self.opened.borrow().values().flatten().cloned().collect()
    }

    fn open(&self, name: &str) -> Result<Opened> {
        let unknown = || Error::project(format!("unknown datastore `{name}`"));
        let datastore = self.project.datastores.get(name).ok_or_else(unknown)?.as_ref().map_err(Clone::clone)?;
        let failed = |error: Error| error.context(format!("datastore `{name}`")).at(&datastore.span).without_values();
        let mut store = store::open(&datastore.settings, self.project.dialect_override).map_err(failed)?;
        let place = store.identity();
        store::statement_log::name_place(&place, name);
        let mut default_schemas = Vec::new();
        let mut schema = None;
        if let Some(database) = store.database() {
            default_schemas = database.default_schemas();
            if let Some(given) = &datastore.schema {
                let found = given.pick(database.schemas()?, |name| name).pop();
                let new = database.dialect().grammar().new_name(given);
                default_schemas = vec![schema.insert(found.unwrap_or(new)).clone()];
            }
        }
        if let Some(twin) = self.all_open().iter().find(|other| other.place == place) {
            store = twin.store.clone();
        }
        let catalog = datastore.catalog.clone();
        Ok(Opened { name: name.into(), store, place, read_only: datastore.read_only, schema, catalog, default_schemas })
    }

    /// Lists the tables of a schema, or with `None` the schemas.
    pub fn listing(&self, opened: &Opened, schema: Option<&str>) -> Result<Rc<Vec<String>>> {
        let list = || match schema {
            Some(schema) => opened.database()?.table_names(schema).map(Rc::new),
            None => opened.database()?.schemas().map(Rc::new),
        };
        remember(&self.listings, (opened.place.clone(), schema.map(Into::into)), list)
    }

    fn one_of(name: &Name, known: &[String]) -> Result<Option<String>> {
        if let Some(folded) = Some(name.folded()).filter(|folded| known.contains(folded)) {
            return Ok(Some(folded));
        }
        name.pick(known, |name| name).into_iter().cloned().at_most_one().map_err(|mut several| {
            Error::project(format!("`{name}` could be \"{}\"", several.join("\" or \"")))
                .hint("put the one that you mean in double quotes")
        })
    }

    /// Lists the schemas in which a path's table or function is looked for.
    pub fn schemas(&self, path: &Path) -> Result<Vec<String>> {
        let opened = self.get(&path.datastore)?;
        match &path.schema {
            Some(schema) => {
                Ok(vec![Self::one_of(schema, &self.listing(&opened, None)?)?.unwrap_or(opened.new_name(schema))])
            }
            None if opened.default_schemas.is_empty() => {
                Err(Error::project(format!("the URL of `{}` names no database", opened.name))
                    .hint("add one, or write DATASTORE.DATABASE.TABLE"))
            }
            None => Ok(opened.default_schemas.clone()),
        }
    }

    /// Returns the name that the table has, or would get if it were created.
    pub fn resolve(&self, path: &Path) -> Result<TableName> {
        let opened = self.get(&path.datastore)?;
        if let Some(name) = opened.store.table_name(path) {
            return Ok(name);
        }
        let schemas = self.schemas(path)?;
        for schema in &schemas {
            if let Some(name) = Self::one_of(&path.name, &self.listing(&opened, Some(schema))?)? {
                return Ok(TableName { schema: Some(schema.clone()), name });
            }
        }
        Ok(TableName { schema: schemas.into_iter().next(), name: opened.new_name(&path.name) })
    }

    pub fn has_table(&self, opened: &Opened, name: &TableName) -> Result<bool> {
        let is_listed = || Ok::<_, Error>(self.listing(opened, name.schema.as_deref())?.contains(&name.name));
        if self.keeps_listings.get() && !is_listed()? {
            self.listings.borrow_mut().remove(&(opened.place.clone(), name.schema.clone()));
        }
        is_listed()
    }

    /// Whether the user has the rights on one of downflow's own tables, which `ask` finds out the first time.
    pub fn has_rights(&self, opened: &Opened, name: &TableName, ask: impl FnOnce() -> Result<bool>) -> Result<bool> {
        remember(&self.rights, (opened.place.clone(), name.clone()), ask)
    }

    /// Lists the tables and views in the path's schema, or else in the default one.
    pub fn beside(&self, path: &Path) -> Result<Vec<String>> {
        let opened = self.get(&path.datastore)?;
        if let Some(names) = opened.store.pattern_candidates(path) {
            return names;
        }
        if let Some(absence) = opened.database()?.absence() {
            return Err(absence.context(format!("datastore `{}`", opened.name)));
        }
        let schema = self.schemas(path)?.into_iter().next().unwrap_or_default();
        let mut names = self.listing(&opened, Some(&schema))?.to_vec();
        let copies = self.own_copies_beside(path)?.into_iter().filter(|copy| !names.contains(copy)).collect_vec();
        names.extend(copies);
        Ok(names)
    }

    pub fn table_identity(&self, path: &Path) -> Result<TableIdentity> {
        remember(&self.places, path.clone(), || self.identity_of(&path.datastore, self.resolve(path)?))
    }

    pub fn identity_of(&self, datastore: &str, mut table: TableName) -> Result<TableIdentity> {
        let opened = self.get(datastore)?;
        table.name = opened.store.location(&table);
        Ok(TableIdentity { database: opened.place.database.clone(), table })
    }

    pub fn describe(&self, datastore: &str, name: &TableName) -> Result<Option<Arc<Table>>> {
        remember(&self.tables, (datastore.into(), name.clone()), || self.describe_afresh(datastore, name))
    }

    fn describe_afresh(&self, datastore: &str, name: &TableName) -> Result<Option<Arc<Table>>> {
        let table = self.get(datastore)?.store.describe(name)?;
        Ok(table.map(|table| Arc::new(Table { datastore: datastore.into(), ..table })))
    }

    /// Describes a table that must exist. Under `schema_prefix`, that is the environment's own copy if there is one.
    pub fn table(&self, path: &Path) -> Result<Arc<Table>> {
        let opened = self.get(&path.datastore)?;
        if let Some(copy) = self.own_copy(path)
            && self.has_table(&opened, &self.resolve(&copy)?)?
        {
            return self.table(&copy);
        }
        let name = self.resolve(path)?;
        let is_named = |table: &Arc<Table>| path.name.matches(&table.name.name) || opened.store.database().is_none();
        let described = self.describe(&path.datastore, &name)?.filter(is_named);
        described.ok_or_else(|| self.missing(&opened, path, &name).unwrap_or_else(|error| error))
    }

    fn missing(&self, opened: &Opened, path: &Path, name: &TableName) -> Result<Error> {
        if let Some(error) = opened.store.missing(path, name) {
            return Ok(error);
        }
        if let Some(absence) = opened.database()?.absence() {
            return Ok(absence.context(format!("datastore `{}`", opened.name)));
        }
        let error = Error::project(format!("unknown table `{path}`"));
        let schemas = self.listing(opened, None)?;
        if let Some(schema) = path.schema.as_ref().filter(|schema| !schemas.iter().any(|known| schema.matches(known))) {
            return Ok(error.suggest(&schema.text, schemas.iter()));
        }
        let tables = self.listing(opened, name.schema.as_deref())?;
        Ok(error.suggest(&path.name.text, tables.iter().filter(|name| !name.starts_with("_downflow_"))))
    }

    /// Waits until no other run is loading the table, and keeps them out until its place is released.
    pub fn lock(&self, table: &Path) -> Result<()> {
        let opened = self.get(&table.datastore)?;
        match opened.store.lake() {
            Some(lake) => lake.lock(&self.resolve(table)?),
            None => opened.database()?.lock(&self.table_identity(table)?.table.to_string()),
        }
    }

    /// Drops what is known of the catalogs.
    pub fn forget(&self) {
        if !self.keeps_listings.get() {
            self.listings.take();
        }
        self.tables.take();
        self.places.take();
        self.all_open().iter().for_each(|opened| opened.store.forget());
    }

    /// Lets the datastores that could not be reached be tried again, and says whether there were any.
    pub fn forget_failures(&self) -> bool {
        let mut opened = self.opened.borrow_mut();
        opened.extract_if(|_, opened| opened.as_ref().is_err_and(|error| !error.is_mistake())).count() > 0
    }

    /// Ends a place's transaction. A connection that cannot is closed, and opened again when it is next needed.
    pub fn release(&self, opened: &Opened) {
        if opened.store.release().is_err() {
            let mut all = self.opened.borrow_mut();
            all.retain(|_, other| !other.as_ref().is_ok_and(|other| other.place == opened.place));
        }
    }

    pub fn release_all(&self) {
        self.all_open().iter().unique_by(|opened| opened.place.clone()).for_each(|opened| self.release(opened));
        self.forget();
    }
}
