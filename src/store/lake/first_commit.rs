//! A new table's first commit. It declares the feature that a `timestamp` column needs, even if there is none yet.
//!
//! The kernel can add such a column later, but not the feature. It also has no option to ask for it at the start.

use arrow::error::ArrowError;
use arrow::json::ReaderBuilder;
use delta_kernel::actions::Protocol;
use delta_kernel::committer::{CommitMetadata, CommitResponse, Committer, FileSystemCommitter, PublishMetadata};
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::{Engine, FilteredEngineData, KernelResult, KernelResultIterator};
use serde_json::{Value, json};

pub const PLAIN_TIMESTAMPS: &str = "timestampNtz";

pub struct FirstCommit;

/// Leaves any action but the protocol as it is.
fn with_plain_timestamps(action: FilteredEngineData, protocol: &Protocol) -> KernelResult<FilteredEngineData> {
    let (data, selection) = action.into_parts();
    let data = ArrowEngineData::try_from_engine_data(data)?;
    let schema = data.record_batch().schema();
    if schema.fields().find("protocol").is_none() {
        return FilteredEngineData::try_new(data, selection);
    }
    let mut declared = serde_json::to_value(protocol)?;
    for list in ["readerFeatures", "writerFeatures"] {
        if let Value::Array(features) = &mut declared[list]
            && !features.contains(&PLAIN_TIMESTAMPS.into())
        {
            features.push(PLAIN_TIMESTAMPS.into());
        }
    }
    let mut decoder = ReaderBuilder::new(schema).build_decoder()?;
    decoder.serialize(&[json!({"protocol": declared})])?;
    let batch = decoder.flush()?.ok_or_else(|| ArrowError::JsonError("the protocol is missing".into()))?;
    Ok(FilteredEngineData::with_all_rows_selected(Box::new(ArrowEngineData::new(batch))))
}

impl Committer for FirstCommit {
    fn commit(
        &self,
        engine: &dyn Engine,
        actions: KernelResultIterator<'_, FilteredEngineData>,
        metadata: CommitMetadata,
    ) -> KernelResult<CommitResponse> {
        let protocol = metadata.effective_protocol()?.clone();
        let actions = actions.map(move |action| with_plain_timestamps(action?, &protocol));
        FileSystemCommitter.commit(engine, Box::new(actions), metadata)
    }

    fn is_catalog_committer(&self) -> bool {
        false
    }

    fn publish(&self, engine: &dyn Engine, metadata: PublishMetadata) -> KernelResult<()> {
        FileSystemCommitter.publish(engine, metadata)
    }
}
