//! Carries out a placement's moves.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;

use itertools::Itertools;

use super::{Fragment, Host, Move, MoveKind, Placement};
use crate::error::Result;
use crate::plan::catalog::{Table, TableKind};
use crate::plan::rules::narrow_to_keys;
use crate::plan::{Expr, Field, Node, Plan, facts};
use crate::project::datastores::Datastores;
use crate::sql::{self, statement};
use crate::store::engine::{DEFAULT_MEMORY_LIMIT, Engine};
use crate::store::transfer::SourceRows;
use crate::store::{Database, Destination, PlanReader, Writer};
use crate::value::batch::{self, Consumer};
use crate::value::{Column, Owned};

const ROWS_PER_CALL: usize = 1000;

/// Takes one part of a result at a time.
type Parts<'a> = &'a mut dyn FnMut(&Fragment) -> Result<()>;
/// Takes one chunk of keys at a time.
pub type ChunkConsumer<'a> = &'a mut dyn FnMut(Vec<Vec<Owned>>) -> Result<()>;
/// Hands each chunk of keys to the consumer that it is given.
type Chunks<'a> = &'a mut dyn FnMut(ChunkConsumer) -> Result<()>;

pub struct Executor<'a> {
    pub datastores: &'a Datastores<'a>,
    memory_limit: usize,
    engine: OnceCell<Rc<Engine>>,
    /// This function is called with the size of each batch of rows that enters downflow.
    progress: Box<dyn Fn(u64) + 'a>,
    pub rows_read: Cell<u64>,
    /// The scratch tables that moves have filled.
    filled: RefCell<HashSet<String>>,
}

impl<'a> Executor<'a> {
    pub fn new(datastores: &'a Datastores<'a>, memory_limit: usize, progress: Box<dyn Fn(u64) + 'a>) -> Self {
        let engine = OnceCell::new();
        Executor { datastores, memory_limit, engine, progress, rows_read: Cell::new(0), filled: RefCell::default() }
    }

    pub fn without_progress(datastores: &'a Datastores<'a>, memory_limit: usize) -> Self {
        Executor::new(datastores, memory_limit, Box::new(|_| ()))
    }

    pub fn engine(&self) -> Result<&Rc<Engine>> {
        if let Some(engine) = self.engine.get() {
            return Ok(engine);
        }
        let engine = Rc::new(Engine::new(self.memory_limit)?);
        Ok(self.engine.get_or_init(|| engine))
    }

    pub fn reader(&self, from: &Fragment) -> Result<Rc<dyn PlanReader>> {
        Ok(match &from.host {
            Host::Engine => self.engine()?.clone(),
            Host::Datastore(name) => self.datastores.get(name)?.store.clone(),
        })
    }

    pub fn read(&self, from: &Fragment, consumer: Consumer) -> Result<()> {
        let outcome = self.reader(from)?.read(&from.plan, consumer);
        self.count_scanned_rows();
        outcome
    }

    /// Counts the rows that the engine has read from files by itself.
    fn count_scanned_rows(&self) {
        let scanned = self.engine.get().map_or(0, |engine| engine.take_rows_scanned());
        if scanned > 0 {
            self.rows_read.set(self.rows_read.get() + scanned);
            self.report(scanned);
        }
    }

    /// Shows progress for work that brings in no whole rows, such as a scan of checksums.
    pub fn report(&self, rows: u64) {
        (self.progress)(rows);
    }

    fn with_rows<T>(&self, from: &Fragment, take: impl FnOnce(SourceRows) -> Result<T>) -> Result<T> {
        let progress = |rows| {
            self.rows_read.set(self.rows_read.get() + if from.host == Host::Engine { 0 } else { rows });
            self.report(rows);
        };
        let outcome = take(SourceRows { reader: &*self.reader(from)?, plan: &from.plan, progress: &progress });
        self.count_scanned_rows();
        outcome
    }

    pub fn is_in(&self, fragment: &Fragment, database: &dyn Database) -> Result<bool> {
        let Some(name) = fragment.host.datastore() else { return Ok(false) };
        Ok(self.datastores.get(name)?.place == *database.identity())
    }

    /// Adds a fragment's rows to a table. Where they come from elsewhere, the columns beyond the table's go to `tap`.
    pub fn insert(&self, from: &Fragment, database: &dyn Database, to: Destination, tap: Consumer) -> Result<u64> {
        match self.is_in(from, database)? {
            true => database.execute(&statement::load(database.dialect(), to.table, to.columns, &from.plan)?),
            false => self.with_rows(from, |rows| rows.into_table(database, to, tap)),
        }
    }

    /// Creates a scratch table with a fragment's rows.
    pub fn create(&self, from: &Fragment, database: &dyn Database, table: &Table, tap: Consumer) -> Result<u64> {
        if self.is_in(from, database)? {
            let statements = statement::create_from(database.dialect(), table, &from.plan)?;
            let created = database.create_table(table, &statements[0])?;
            return statements[1..].iter().try_fold(created, |_, fill| database.execute(fill));
        }
        database.create_table(table, &statement::create(database.dialect(), table, false))?;
        self.insert(from, database, Destination { table, columns: &table.columns, is_new: false }, tap)
    }

    pub fn write(&self, from: &Fragment, writer: Box<dyn Writer + '_>, columns: &[Column]) -> Result<u64> {
        self.with_rows(from, |rows| rows.into_writer(writer, columns, &mut |_| Ok(())))
    }

    /// Gives a writer the fragment's rows as `columns`. Any further columns go to `tap`.
    pub fn add_to(&self, from: &Fragment, writer: &mut dyn Writer, columns: &[Column], tap: Consumer) -> Result<()> {
        self.with_rows(from, |rows| rows.add_to(writer, columns, tap))
    }

    /// Returns the queries for the fragment's rows that have these keys, in as few parts as its database allows.
    pub fn by_keys(&self, from: &Fragment, columns: &[Expr], keys: Vec<Vec<Owned>>) -> Result<Vec<Fragment>> {
        let most = self.reader(from)?.database().map_or(usize::MAX, |database| database.dialect().most_keys());
        let chunks = keys.into_iter().chunks(most);
        chunks.into_iter().map(|chunk| self.having_keys(from, columns, chunk.collect())).collect()
    }

    /// Returns one query for the rows that have these keys, in which groups and windows get only the rows they need.
    pub(super) fn having_keys(&self, from: &Fragment, columns: &[Expr], keys: Vec<Vec<Owned>>) -> Result<Fragment> {
        let narrowed = |keys: Vec<Vec<Owned>>| {
            let mut narrowed = from.clone();
            narrow_to_keys::apply(&mut narrowed.plan, columns, &keys)
                .then(|| narrowed.having_keys(columns.to_vec(), keys))
        };
        let reader = self.reader(from)?;
        let sample = reader.database().zip(narrowed(keys.iter().take(1).cloned().collect()));
        let can_narrow = sample.is_some_and(|(database, sample)| sql::query(database.dialect(), &sample.plan).is_ok());
        let narrowed = (can_narrow && !keys.is_empty()).then(|| narrowed(keys.clone())).flatten();
        Ok(narrowed.unwrap_or_else(|| from.having_keys(columns.to_vec(), keys)))
    }

    /// Reads all rows into memory, so it is only for results that are known to be small.
    pub fn collect(&self, from: &Fragment) -> Result<Vec<Vec<Owned>>> {
        let mut rows = Vec::new();
        self.read(from, &mut |batch| batch::rows(&batch).map(|more| rows.extend(more)))?;
        Ok(rows)
    }

    /// Makes the moves that have not been made yet. After this, the placement's root can be read.
    pub fn prepare(&self, placement: &Placement) -> Result<()> {
        let is_due = |step: &&Move| self.filled.borrow_mut().insert(step.into.name.name.clone());
        placement.moves.iter().filter(is_due).try_for_each(|step| self.carry_out(step))
    }

    /// Gives `take` those of `rows` that have one of the keys. `rows` is the placement's root, or has further columns.
    pub fn for_rows_of_keys(
        &self,
        placement: &Placement,
        rows: &Fragment,
        key: &[usize],
        chunks: Chunks,
        take: Parts,
    ) -> Result<()> {
        let for_parts = |from: &Fragment, key: &[usize], chunks: Chunks, take: Parts| {
            let columns = key.iter().map(|position| from.plan.fields[*position].expr()).collect_vec();
            chunks(&mut |chunk| self.by_keys(from, &columns, chunk)?.iter().try_for_each(&mut *take))
        };
        // The engine cannot be asked by key, so the keys filter its input instead.
        let Some((Move { from, into, .. }, key_in_input)) = placement.engine_input(key) else {
            self.prepare(placement)?;
            return for_parts(rows, key, chunks, take);
        };
        let engine = self.engine()?;
        let mut writer = engine.writer(into)?;
        for_parts(from, &key_in_input, chunks, &mut |part| {
            self.add_to(part, &mut *writer, &into.columns, &mut |_| Ok(()))
        })?;
        writer.finish()?;
        take(rows)
    }

    fn carry_out(&self, Move { from, into, how }: &Move) -> Result<()> {
        if into.kind != TableKind::Held {
            let opened = self.datastores.get(&into.datastore)?;
            let database = opened.database()?;
            self.create(from, database, into, &mut |_| Ok(()))?;
            return database.dialect().after_filling(into).map_or(Ok(()), |sql| database.execute(&sql).map(drop));
        }
        let engine = self.engine()?;
        if matches!(how, MoveKind::Copy)
            && let Some(input) = self.reader(from)?.as_input(&from.plan)?
        {
            engine.attach(into, input);
            return Ok(());
        }
        let writer = engine.writer(into)?;
        match how {
            MoveKind::Copy => self.write(from, writer, &into.columns).map(drop),
            MoveKind::Matching { keys, columns, most } => {
                let keys = self.collect(&Fragment::in_engine(keys.clone()))?;
                let filtered = (keys.len() as u64 <= *most).then(|| from.having_keys(columns.clone(), keys));
                let opened = self.datastores.get(from.datastore()?)?;
                let dialect = opened.database()?.dialect();
                let filtered = filtered.filter(|filtered| sql::query(dialect, &filtered.plan).is_ok());
                self.write(filtered.as_ref().unwrap_or(from), writer, &into.columns).map(drop)
            }
            MoveKind::Calling { datastore, results } => self.call(from, datastore, results, writer),
        }
    }

    fn call(
        &self,
        arguments: &Fragment,
        datastore: &str,
        results: &[Expr],
        mut writer: Box<dyn Writer + '_>,
    ) -> Result<()> {
        let store = &self.datastores.get(datastore)?.store;
        self.read(arguments, &mut |batch| {
            let call = |rows| store.read(&calls(arguments, rows, results), &mut |answers| writer.write(&answers));
            batch::rows(&batch)?.chunks(ROWS_PER_CALL).try_for_each(call)
        })?;
        writer.finish().map(drop)
    }
}

/// Runs a query that reads only the tables of this datastore. The result must be small.
pub fn rows_in(datastores: &Datastores, datastore: &str, query: Plan) -> Result<Vec<Vec<Owned>>> {
    if let Some(database) = datastores.get(datastore)?.store.connection() {
        return database.rows_of(&query);
    }
    let placement = super::for_reading(query, datastores, true)?;
    let executor = Executor::without_progress(datastores, DEFAULT_MEMORY_LIMIT);
    executor.prepare(&placement)?;
    executor.collect(&placement.root)
}

/// Returns the query that computes `results` for these rows of `arguments`.
pub fn calls(arguments: &Fragment, rows: &[Vec<Owned>], results: &[Expr]) -> Plan {
    let fields = arguments.plan.fields.clone();
    let literals = |row: &Vec<Owned>| {
        row.iter().zip(&fields).map(|(value, field)| Expr::literal(value.clone(), field.column.ty.clone())).collect()
    };
    let node = Node::Values { rows: rows.iter().map(literals).collect() };
    let values = Plan { node, fields, origin: arguments.plan.origin.clone() };
    let named = ["number", "result"].into_iter().zip(results);
    values.project(named.map(|(name, result)| (Field::new(name, result.ty.clone()), result.clone())))
}

impl Placement {
    /// If the engine only filters and maps one input, returns the move that brings it and the key's positions in it.
    pub fn engine_input(&self, key: &[usize]) -> Option<(&Move, Vec<usize>)> {
        let [only] = &self.moves[..] else { return None };
        let (_, positions) = facts::carried(&self.root.plan, key).filter(|_| only.into.kind == TableKind::Held)?;
        Some((only, positions))
    }
}
