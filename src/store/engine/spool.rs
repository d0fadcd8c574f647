//! An input of the engine: rows in a temporary file, with their exact count, so that joins pick their sides well.

use std::fmt;
use std::fs::File;
use std::io::{BufWriter, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result as Planned, Statistics};
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan, Partitioning};

use crate::error::Result;
use crate::store::{Writer, temporary};
use crate::value::{Column, batch};

/// The engine is charged for a whole batch whenever it holds a slice of one, so big ones would keep it from spilling.
const BATCH_BYTES: usize = 256 << 10;

/// The file has no name, so it is gone however the process ends.
#[derive(Clone, Debug)]
pub struct Spool {
    file: Arc<Mutex<File>>,
    schema: SchemaRef,
    projection: Option<Vec<usize>>,
    rows: usize,
    pub bytes: usize,
}

pub struct SpoolWriter<F> {
    out: StreamWriter<BufWriter<File>>,
    schema: SchemaRef,
    rows: usize,
    deliver: F,
}

impl<F: FnOnce(Spool)> SpoolWriter<F> {
    pub fn new(columns: &[Column], deliver: F) -> Result<Self> {
        let schema = batch::schema(columns);
        let file = tempfile::tempfile().map_err(temporary::failure)?;
        let out = StreamWriter::try_new_buffered(file, &schema).map_err(temporary::failure)?;
        Ok(SpoolWriter { out, schema, rows: 0, deliver })
    }
}

impl<F: FnOnce(Spool)> Writer for SpoolWriter<F> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.rows += batch.num_rows();
        let step = batch.num_rows().div_ceil(batch.get_array_memory_size().div_ceil(BATCH_BYTES).max(1)).max(1);
        let slice = |start: usize| batch.slice(start, step.min(batch.num_rows() - start));
        let mut starts = (0..batch.num_rows()).step_by(step);
        starts.try_for_each(|start| self.out.write(&slice(start))).map_err(temporary::failure)
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        let file = self.out.into_inner().map_err(temporary::failure)?.into_inner().map_err(temporary::failure)?;
        let bytes = file.metadata()?.len() as usize;
        let file = Arc::new(Mutex::new(file));
        (self.deliver)(Spool { file, schema: self.schema, projection: None, rows: self.rows, bytes });
        Ok(self.rows as u64)
    }
}

/// One of several readers of the same file, each with its own position.
struct SpoolReader {
    file: Arc<Mutex<File>>,
    position: u64,
}

impl Read for SpoolReader {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.position))?;
        file.read(buffer).inspect(|count| self.position += *count as u64)
    }
}

#[async_trait::async_trait]
impl TableProvider for Spool {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Planned<Arc<dyn ExecutionPlan>> {
        let schema =
            projection.map_or(Ok(self.schema.clone()), |projection| self.schema.project(projection).map(Arc::new))?;
        Ok(DataSourceExec::from_data_source(Spool { schema, projection: projection.map(Into::into), ..self.clone() }))
    }
}

impl DataSource for Spool {
    fn open(&self, _: usize, _: Arc<TaskContext>) -> Planned<SendableRecordBatchStream> {
        let reader = SpoolReader { file: self.file.clone(), position: 0 };
        let batches = StreamReader::try_new_buffered(reader, self.projection.clone())?;
        let stream = futures::stream::iter(batches.map(|batch| Ok(batch?)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), stream)))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} spooled rows", self.rows)
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(1)
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(self.schema.clone())
    }

    fn partition_statistics(&self, _: Option<usize>) -> Planned<Arc<Statistics>> {
        let statistics = Statistics::new_unknown(&self.schema).with_num_rows(Precision::Inexact(self.rows));
        Ok(Arc::new(statistics.with_total_byte_size(Precision::Inexact(self.bytes))))
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn try_swapping_with_projection(&self, _: &ProjectionExprs) -> Planned<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Planned<TreeNodeRecursion>,
    ) -> Planned<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}
