//! The threads and the memory of one query, and the passage of rows through DataFusion's operators.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use datafusion_common::DataFusionError;
use datafusion_execution::config::SessionConfig;
use datafusion_execution::disk_manager::DiskManagerBuilder;
use datafusion_execution::runtime_env::RuntimeEnvBuilder;
use datafusion_execution::{SendableRecordBatchStream, TaskContext};
use datafusion_physical_expr::PhysicalExpr;
use datafusion_physical_expr::expressions::Column;
use datafusion_physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion_physical_plan::repartition::RepartitionExec;
use datafusion_physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion_physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::runtime::Handle;

use super::rows::{Batches, Rows};
use crate::error::{Error, Result};
use crate::store::engine::expr::Layout;
use crate::store::engine::files::SpillFiles;
use crate::store::engine::memory::Memory;
use crate::store::engine::spool::{PIECE_BYTES, Spool};
use crate::store::temporary;
use crate::value::batch::{BATCH_ROWS, Consumer};

pub type Stage = Arc<dyn ExecutionPlan>;

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Error {
        match error.find_root() {
            DataFusionError::External(cause) if let Some(own) = cause.downcast_ref::<Error>() => own.clone(),
            DataFusionError::ResourcesExhausted(cause) => {
                tracing::debug!("{cause}");
                Error::run("downflow's engine ran out of memory in an operation that cannot spill to disk")
                    .hint("raise --memory-limit, or use `stage:` to have a database do this part")
            }
            // DataFusion has no files but temporary ones.
            DataFusionError::IoError(cause) => temporary::failure(cause),
            DataFusionError::ArrowError(cause, _) if let ArrowError::IoError(_, cause) = &**cause => {
                temporary::failure(cause)
            }
            other => Error::run(format!("downflow's engine failed: {}", other.strip_backtrace())),
        }
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> DataFusionError {
        DataFusionError::External(Box::new(error))
    }
}

pub struct Resources {
    pub runtime: Handle,
    pub memory: Memory,
    /// Into how many parts an operator's rows are divided at most.
    pub parts: usize,
    pub batch_rows: usize,
    pub rows_scanned: Arc<AtomicU64>,
    context: Arc<TaskContext>,
}

/// A sort cuts each input into batches, and counts all the input's texts for each of them. So an input must be small.
fn most_sorted_at_once(batch_rows: usize) -> usize {
    batch_rows * 256
}

impl Resources {
    pub fn new(runtime: Handle, memory_limit: usize, rows_scanned: Arc<AtomicU64>) -> Result<Arc<Resources>> {
        // Each part keeps buffers that cannot spill, so a small limit gets few and small ones.
        let parts = runtime.metrics().num_workers().min(memory_limit >> 27).max(2);
        let batch_rows = (memory_limit >> 17).clamp(128, BATCH_ROWS);
        let memory = Memory::new(memory_limit, parts);
        let config = SessionConfig::new()
            .with_batch_size(batch_rows)
            .with_sort_spill_reservation_bytes(memory_limit / 64)
            .with_sort_in_place_threshold_bytes(most_sorted_at_once(batch_rows).min(1 << 20));
        let files = DiskManagerBuilder::default().with_temp_file_factory(Arc::new(SpillFiles));
        let environment =
            RuntimeEnvBuilder::new().with_memory_pool(memory.pool.clone()).with_disk_manager_builder(files);
        let context =
            Arc::new(TaskContext::default().with_session_config(config).with_runtime(environment.build_arc()?));
        Ok(Arc::new(Resources { runtime, memory, parts, batch_rows, rows_scanned, context }))
    }

    /// The size of the batches that an operator gets if it holds on to them.
    pub fn piece_bytes(&self) -> usize {
        (self.memory.limit >> 9).max(PIECE_BYTES)
    }

    pub fn input_of_sort(&self, rows: Rows) -> Result<Stage> {
        stage_of(rows.in_pieces(self.piece_bytes().min(most_sorted_at_once(self.batch_rows))))
    }

    /// Runs a stage of DataFusion, once its rows are asked for. It must give the columns of `layout`.
    pub fn rows_of(&self, stage: Stage, layout: Layout) -> Rows {
        let part = |number| {
            let stage = stage.clone();
            let context = self.context.clone();
            stream::once(async move { stage.execute(number, context) }).try_flatten().map_err(Error::from).boxed()
        };
        Rows { layout, parts: (0..stage.output_partitioning().partition_count()).map(part).collect() }
    }

    /// Computes the parts on all threads, and gives their batches as they come.
    pub fn merge(&self, mut rows: Rows) -> Result<Batches> {
        if rows.parts.len() > 1 {
            let layout = rows.layout.clone();
            rows = self.rows_of(Arc::new(CoalescePartitionsExec::new(stage_of(rows)?)), layout);
        }
        Ok(rows.parts.remove(0))
    }

    pub fn drain(&self, rows: Rows, consumer: Consumer) -> Result<()> {
        let mut batches = self.merge(rows)?;
        // The consumer may wait for a connection's runtime, which it cannot do from within this one.
        while let Some(batch) = self.runtime.block_on(batches.try_next())? {
            if batch.num_rows() > 0 {
                consumer(batch)?;
            }
        }
        Ok(())
    }

    pub fn spool(&self, schema: SchemaRef) -> Spool {
        Spool::new(schema, Some(self.memory.allowance()))
    }

    /// Computes all the rows now, and keeps them.
    pub fn hold(&self, rows: Rows) -> Result<Spool> {
        let mut spool = self.spool(rows.layout.schema.clone());
        self.drain(rows.in_pieces(self.piece_bytes()), &mut |batch| spool.push(batch))?;
        Ok(spool)
    }

    /// Divides the rows anew, so that those with equal values at these positions are in one part.
    pub fn divide(&self, stage: Stage, keys: impl IntoIterator<Item = usize>) -> Result<Stage> {
        let keys = keys.into_iter().map(|position| column(&stage.schema(), position)).collect();
        Ok(Arc::new(RepartitionExec::try_new(stage, Partitioning::Hash(keys, self.parts))?))
    }
}

pub fn column(schema: &SchemaRef, position: usize) -> Arc<dyn PhysicalExpr> {
    Arc::new(Column::new(schema.field(position).name(), position))
}

/// Makes the rows the input of a stage of DataFusion.
pub fn stage_of(rows: Rows) -> Result<Stage> {
    let schema = rows.layout.schema;
    let feed =
        |part| Arc::new(Feed { schema: schema.clone(), part: Mutex::new(Some(part)) }) as Arc<dyn PartitionStream>;
    let parts = rows.parts.into_iter().map(feed).collect();
    Ok(Arc::new(StreamingTableExec::try_new(schema, parts, None, [], false, None)?))
}

struct Feed {
    schema: SchemaRef,
    part: Mutex<Option<Batches>>,
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("computed rows")
    }
}

impl PartitionStream for Feed {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let part = self.part.lock().unwrap_or_else(PoisonError::into_inner).take();
        let part = part.unwrap_or_else(|| stream::iter([Err(Error::internal("rows were asked for twice"))]).boxed());
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), part.map_err(DataFusionError::from)))
    }
}
