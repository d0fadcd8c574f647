//! The local engine, DataFusion. Its inputs wait in temporary files, and it spills to more past its memory limit.

mod functions;
mod memory;
mod spool;

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::StreamExt;
use tokio::runtime::Runtime;

use super::{PlanReader, Writer, temporary};
use crate::error::{Error, Result};
use crate::plan::catalog::Table;
use crate::plan::{Node, Plan};
use crate::sql;
use crate::value::batch::{self, Consumer};
use spool::{Spool, SpoolWriter};

pub const DEFAULT_MEMORY_LIMIT: usize = 1 << 30;
/// Expressions nest deeply, and DataFusion recurses through them.
const STACK_BYTES: usize = 256 << 20;
/// DataFusion's rules that paste one operator's expressions into another, in logical plans and then in physical ones.
const MERGING_RULES: [&str; 2] = ["push_down_filter", "optimize_projections"];
const MERGING_PHYSICAL_RULES: [&str; 3] = ["ProjectionPushdown", "FilterPushdown", "FilterPushdown(Post)"];

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Error {
        match error.find_root() {
            DataFusionError::External(cause) if let Some(own) = cause.downcast_ref::<Error>() => own.clone(),
            DataFusionError::ResourcesExhausted(_) => {
                Error::run("downflow's engine ran out of memory in an operation that cannot spill to disk")
                    .hint("raise --memory-limit, or use `stage:` to have a database do this part")
            }
            // The engine has no files but temporary ones.
            DataFusionError::IoError(cause) => temporary::failure(cause),
            DataFusionError::ArrowError(cause, _) if let ArrowError::IoError(_, cause) = &**cause => {
                temporary::failure(cause)
            }
            other => Error::run(format!("downflow's engine failed: {}", other.strip_backtrace())),
        }
    }
}

pub struct Engine {
    runtime: Runtime,
    memory_limit: usize,
    tables: RefCell<Vec<(String, Arc<Spool>)>>,
}

impl Engine {
    pub fn new(memory_limit: usize) -> Result<Engine> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()?;
        Ok(Engine { runtime, memory_limit, tables: RefCell::default() })
    }

    /// The table can be read once the writer has finished.
    pub fn writer(&self, table: &Table) -> Result<Box<dyn Writer + '_>> {
        let name = table.name.name.clone();
        let deliver = move |spool| self.tables.borrow_mut().push((name, Arc::new(spool)));
        Ok(Box::new(SpoolWriter::new(&table.columns, deliver)?))
    }

    fn session(&self, hash_joins: bool, must_stay_nested: bool) -> Result<SessionContext> {
        // Each partition keeps buffers that cannot spill, so a small limit gets few and small ones.
        let partitions =
            std::thread::available_parallelism().map_or(2, usize::from).min(self.memory_limit >> 27).max(2);
        let mut config = SessionConfig::new()
            .with_target_partitions(partitions)
            .with_batch_size((self.memory_limit >> 17).clamp(128, batch::BATCH_ROWS))
            .with_sort_spill_reservation_bytes(self.memory_limit / 64);
        let options = config.options_mut();
        options.optimizer.prefer_hash_join = hash_joins;
        options.sql_parser.map_string_types_to_utf8view = false;
        options.execution.skip_physical_aggregate_schema_check = true;
        options.set("datafusion.sql_parser.recursion_limit", "100000")?;
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(memory::Pool::new(self.memory_limit, partitions)))
            .with_disk_manager_builder(DiskManagerBuilder::default().with_max_temp_directory_size(u64::MAX));
        let mut physical_rules = PhysicalOptimizer::new().rules;
        physical_rules.retain(|rule| !must_stay_nested || !MERGING_PHYSICAL_RULES.contains(&rule.name()));
        let state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(runtime.build_arc()?)
            .with_default_features()
            .with_physical_optimizer_rules(physical_rules);
        let session = SessionContext::new_with_state(state.build());
        if must_stay_nested {
            MERGING_RULES.iter().for_each(|rule| _ = session.remove_optimizer_rule(rule));
        }
        functions::register(&session);
        for (name, spool) in self.tables.borrow().iter() {
            session.register_table(name, spool.clone())?;
        }
        Ok(session)
    }
}

fn has_window(plan: &LogicalPlan) -> Result<bool> {
    let stop_at_window = |node: &LogicalPlan| {
        Ok(if let LogicalPlan::Window(_) = node { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    Ok(plan.apply_with_subqueries(stop_at_window)? == TreeNodeRecursion::Stop)
}

impl PlanReader for Engine {
    /// Hash joins are faster, but cannot spill. If they run out of memory, the plan is run with sorting joins.
    fn read(&self, plan: &Plan, consumer: Consumer) -> Result<()> {
        let sql::EngineQuery { sql, must_stay_nested } = sql::engine_query(plan)?;
        let schema = batch::schema(&plan.columns());
        let has_begun = Cell::new(false);
        let mut attempt = |hash_joins: bool| -> Result<Result<(), DataFusionError>> {
            let session = self.session(hash_joins, must_stay_nested)?;
            let logical = self.runtime.block_on(session.state().create_logical_plan(&sql))?;
            // This rule can rename one copy of a key that two windows share, which DataFusion then asserts against.
            if has_window(&logical)? {
                session.remove_optimizer_rule("common_sub_expression_eliminate");
            }
            let mut stream =
                self.runtime.block_on(async { session.execute_logical_plan(logical).await?.execute_stream().await })?;
            while let Some(next) = self.runtime.block_on(stream.next()) {
                let Ok(batch) = next else { return Ok(next.map(drop)) };
                has_begun.set(has_begun.get() || batch.num_rows() > 0);
                let columns = batch.columns().iter().zip(schema.fields());
                let arrays = columns.map(|(array, field)| arrow::compute::cast(array, field.data_type()));
                consumer(RecordBatch::try_new(schema.clone(), arrays.collect::<Result<_, _>>()?)?)?;
            }
            Ok(Ok(()))
        };
        // Rows that were handed on cannot be taken back, and a union hands some on before its later joins start.
        let is_large = self.tables.borrow().iter().map(|(_, spool)| spool.bytes).sum::<usize>() > self.memory_limit / 4;
        let has_union = plan.operators().iter().any(|plan| matches!(plan.node, Node::Set { .. }));
        Ok(match attempt(!(is_large && has_union))? {
            Err(error) if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) && !has_begun.get() => {
                attempt(false)?
            }
            outcome => outcome,
        }?)
    }
}
