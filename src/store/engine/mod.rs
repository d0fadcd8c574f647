//! The local engine. It computes on whole Arrow arrays, on several cores, and spills to files past its memory limit.
//!
//! `planner` turns a plan into `operator`s and orders its joins. `run` makes streams of those, and `expr` computes
//! their expressions. DataFusion sorts and groups. It is given only columns that are already computed, so its own
//! typing and arithmetic, which differ from the contract's, never come into play.

mod decimals;
mod expr;
pub(super) mod files;
mod forms;
mod input;
mod memory;
mod operator;
mod planner;
mod pruning;
mod run;
mod spool;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::RecordBatch;
use tokio::runtime::Runtime;

pub use input::{BatchIterator, Input};
pub use spool::Spool;

use super::{PlanReader, Writer};
use crate::error::Result;
use crate::plan::Plan;
use crate::plan::catalog::Table;
use crate::value::batch::{self, Consumer};
use run::{Execution, Resources};

pub const DEFAULT_MEMORY_LIMIT: usize = 1 << 30;
/// Expressions and operators nest deeply, and are computed by recursion.
const STACK_BYTES: usize = 256 << 20;

type Inputs = HashMap<String, Arc<dyn Input>>;

pub struct Engine {
    runtime: Runtime,
    memory_limit: usize,
    inputs: RefCell<Inputs>,
    rows_scanned: Arc<AtomicU64>,
}

impl Engine {
    pub fn new(memory_limit: usize) -> Result<Engine> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()?;
        Ok(Engine { runtime, memory_limit, inputs: RefCell::default(), rows_scanned: Arc::default() })
    }

    /// Takes a table's rows into a temporary file. The table can be read once the writer has finished.
    pub fn writer(&self, table: &Table) -> Result<Box<dyn Writer + '_>> {
        let spool = Spool::new(batch::schema(&table.columns), None);
        Ok(Box::new(TableWriter { engine: self, table: table.clone(), spool }))
    }

    /// Has the engine read a table's rows from where they are.
    pub fn attach(&self, table: &Table, input: Arc<dyn Input>) {
        self.inputs.borrow_mut().insert(table.name.name.clone(), input);
    }

    /// Returns how many rows the engine has read from external inputs since this was last called.
    pub fn take_rows_scanned(&self) -> u64 {
        self.rows_scanned.swap(0, Ordering::Relaxed)
    }

    fn compute(&self, plan: &Plan, consumer: Consumer) -> Result<()> {
        let root = planner::plan(plan, &self.inputs.borrow())?;
        let resources = Resources::new(self.runtime.handle().clone(), self.memory_limit, self.rows_scanned.clone())?;
        let rows = Execution::new(resources.clone()).open_relation(&root)?;
        let schema = batch::schema(&plan.columns());
        let layout = rows.layout.clone();
        resources.drain(rows.map(layout, move |batch| forms::convert_batch(&batch, &schema)), consumer)
    }
}

impl PlanReader for Engine {
    fn read(&self, plan: &Plan, consumer: Consumer) -> Result<()> {
        let input_of = |table: &Arc<Table>| self.inputs.borrow().get(&table.name.name).cloned();
        let inputs: Vec<_> = plan.tables().into_iter().filter_map(input_of).collect();
        let check_unchanged = || inputs.iter().try_for_each(|input| input.check_unchanged());
        check_unchanged()?;
        let outcome = self.compute(plan, consumer);
        // A change also explains whatever went wrong with the rows.
        check_unchanged().and(outcome)
    }
}

struct TableWriter<'a> {
    engine: &'a Engine,
    table: Table,
    spool: Spool,
}

impl Writer for TableWriter<'_> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.spool.push(batch.clone())
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        let rows = self.spool.rows() as u64;
        self.engine.attach(&self.table, Arc::new(self.spool));
        Ok(rows)
    }
}
