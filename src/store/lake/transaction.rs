//! The kernel's transaction that creates or changes a table, and what it is refused for.

use std::sync::Arc;

use delta_kernel::committer::FileSystemCommitter;
use delta_kernel::schema::{StructField, StructType};
use delta_kernel::transaction::create_table::{CreateTableTransaction, create_table};
use delta_kernel::transaction::data_layout::DataLayout;
use delta_kernel::transaction::{CommitResult, Transaction, UpdateTableOperation, WriteState};
use delta_kernel::{Engine, EngineData, FilteredEngineData, KernelResult, SnapshotRef};

use super::data_file::FileLayout;
use super::first_commit::{FirstCommit, PLAIN_TIMESTAMPS};
use super::log::{APPLICATION, Version};
use super::table::LakeTable;
use super::types;
use crate::error::{Error, Result};
use crate::value::Column;

const WRITER: &str = concat!("downflow/", env!("CARGO_PKG_VERSION"));
/// A column's name may have one of these only under column mapping.
const SPECIAL_SIGNS: [char; 10] = [' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '='];

/// A table as a load will leave it.
pub struct Definition<'a> {
    /// The columns that the table has, and then the new ones.
    pub columns: &'a [Column],
    /// This applies only to a new table.
    pub partition_by: &'a [String],
    /// Set unless the load only adds rows.
    pub removes_rows: bool,
}

pub(super) enum Pending {
    Creation(CreateTableTransaction),
    Change(Transaction),
}

pub(super) enum Verdict {
    Committed(Option<SnapshotRef>),
    /// The log has a commit with this one's version already.
    Taken,
}

/// Returns what the table has that a load cannot keep to.
fn obstacle(version: &Version, definition: &Definition) -> Option<String> {
    let properties = version.snapshot.table_properties();
    let against_removing = [
        (properties.enable_change_data_feed, "a change data feed (delta.enableChangeDataFeed)"),
        (properties.enable_row_tracking, "row tracking (delta.enableRowTracking)"),
        (properties.append_only, "delta.appendOnly"),
    ];
    let mut set = against_removing.into_iter().filter(|(is_set, _)| definition.removes_rows && *is_set == Some(true));
    let constraint =
        version.snapshot.metadata_configuration().keys().find_map(|key| key.strip_prefix("delta.constraints."));
    let fields = &version.layout.fields;
    let nested = fields.iter().find(|field| !types::is_plain(field.data_type()));
    let decided = |field: &&StructField| {
        let is_rule = |key: &String| {
            ["delta.generationExpression", "CURRENT_DEFAULT"].contains(&key.as_str())
                || key.starts_with("delta.identity")
        };
        field.metadata().keys().any(is_rule)
    };
    set.next()
        .map(|(_, what)| what.to_owned())
        .or(constraint.map(|name| format!("the CHECK constraint `{name}`")))
        .or(nested.map(|field| format!("the column `{}` of type {}", field.name(), field.data_type())))
        .or(fields.iter().find(decided).map(|field| format!("a generated or default value in `{}`", field.name())))
}

impl Pending {
    /// Writes nothing yet. It also returns how the table's files are laid out.
    pub fn begin(table: &LakeTable, definition: &Definition, commit: i64) -> Result<(Pending, Arc<FileLayout>)> {
        let storage = &table.storage;
        let refusal = |why: String| {
            Error::project(format!("downflow cannot write this Delta table: {why}"))
                .hint("change the table, or load another one")
        };
        if let Some(what) = table.version.as_ref().and_then(|version| obstacle(version, definition)) {
            return Err(refusal(format!("it has {what}")));
        }
        let partition_by = table.partition_by().unwrap_or(definition.partition_by).to_vec();
        let layout = FileLayout { partition_by, ..FileLayout::clone(&table.own_layout(definition.columns)) };
        let pending = match &table.version {
            Some(version) => Self::change(version, &layout, commit),
            None => Self::creation(&layout, commit),
        };
        let pending = pending.map_err(|error| match storage.kernel_error(error) {
            passing if passing.is_transient() => passing,
            _ if table.version.is_none() && table.exists_by_now().unwrap_or(false) => super::table::lost_race(),
            lasting if lasting.problems()[0].message.contains(PLAIN_TIMESTAMPS) => Error::project(format!(
                "this Delta table lacks the feature {PLAIN_TIMESTAMPS}, which a new timestamp needs"
            ))
            .hint("cast the column to timestamptz, or add the feature with the lake's own tools"),
            lasting => refusal(lasting.problems()[0].message.clone()),
        })?;
        let mapping = table.version.as_ref().map_or(layout.mapping, |version| version.layout.mapping);
        Ok((pending, Arc::new(FileLayout { mapping, ..layout })))
    }

    fn creation(layout: &FileLayout, commit: i64) -> KernelResult<Pending> {
        let schema = Arc::new(StructType::try_new(layout.fields.clone())?);
        let needs_mapping = layout.fields.iter().any(|field| field.name().contains(SPECIAL_SIGNS));
        // The kernel insists that a `file:` folder exists, but planning must create none. Only the path reaches the store.
        let place = layout.table.as_str();
        let place = place.strip_prefix("file:").map_or(place.to_owned(), |path| format!("folder:{path}"));
        let mut builder = create_table(place, schema, WRITER, true)
            .with_table_properties(needs_mapping.then_some(("delta.columnMapping.mode", "name")))
            .with_transaction_id(APPLICATION, commit);
        if !layout.partition_by.is_empty() {
            builder = builder.with_data_layout(DataLayout::partitioned(&layout.partition_by));
        }
        builder.build(&*layout.storage.kernel, Box::new(FirstCommit)).map(Pending::Creation)
    }

    fn change(version: &Version, layout: &FileLayout, commit: i64) -> KernelResult<Pending> {
        let builder = version.snapshot.clone().update_table(UpdateTableOperation::Write, WRITER, true);
        let new = layout.fields.iter().filter(|field| version.layout.field(field.name()).is_none());
        let builder = new.cloned().fold(builder, |builder, field| builder.add_column(field));
        let builder = builder.with_transaction_id(APPLICATION, commit);
        builder.build(&*layout.storage.kernel, Box::new(FileSystemCommitter::new())).map(Pending::Change)
    }

    pub fn write_state(&self) -> KernelResult<Arc<WriteState>> {
        match self {
            Pending::Creation(transaction) => transaction.write_state(),
            Pending::Change(transaction) => transaction.write_state(),
        }
    }

    pub fn commit(
        self,
        kernel: &dyn Engine,
        added: Vec<Box<dyn EngineData>>,
        removed: Vec<FilteredEngineData>,
    ) -> KernelResult<Verdict> {
        match self {
            Pending::Creation(transaction) => finish(transaction, kernel, added),
            Pending::Change(mut transaction) => {
                removed.into_iter().for_each(|files| transaction.remove_files(files));
                finish(transaction, kernel, added)
            }
        }
    }
}

fn finish<Kind>(
    mut transaction: Transaction<Kind>,
    kernel: &dyn Engine,
    added: Vec<Box<dyn EngineData>>,
) -> KernelResult<Verdict> {
    added.into_iter().for_each(|file| transaction.add_files(file));
    match transaction.commit(kernel)? {
        CommitResult::Committed(done) => Ok(Verdict::Committed(done.post_commit_snapshot().cloned())),
        CommitResult::Conflicted(_) => Ok(Verdict::Taken),
        CommitResult::Retryable(failed) => Err(failed.error),
    }
}
