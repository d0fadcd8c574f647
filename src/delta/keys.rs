//! Keys as bytes that are equal just when the keys are, and sets of them.
//!
//! Integers, dates, floats and booleans take eight bytes, most significant first. Text and bytes take four for
//! their length, and then their own.

use arrow::array::RecordBatch;
use xxhash_rust::xxh3::xxh3_64;

use super::sorted::{MergedRuns, RunWriter, SortedRun, Sorter, damaged};
use crate::error::{Error, Result};
use crate::place::ChunkConsumer;
use crate::plan::rules::narrow_to_keys;
use crate::plan::{Plan, facts};
use crate::store::{Writer, transfer};
use crate::value::batch::{BatchBuilder, Cells};
use crate::value::{Column, Form, Owned, Type, Value, order, text};

/// A chunk of keys is sent as the text of one statement, which limits its size.
const CHUNK_KEYS: usize = 50_000;
const CHUNK_BYTES: usize = 1 << 20;
/// Reading by key beats reading everything for up to one row in this many, and always for up to `FEW_KEYS`.
const LARGEST_SHARE: u64 = 3;
const FEW_KEYS: u64 = 10_000;
/// If no index has the key, each chunk of keys runs the whole query again.
const MOST_PASSES: u64 = 3;
/// A large window is run only once, for as many keys as this many chunks hold.
const CHUNKS_IN_ONE_PASS: u64 = 4;

/// Encodes the key that is in a row's first cells. Returns `false` if a part of it is NULL.
pub fn encode(cells: &[Cells], row: usize, columns: &[Column], out: &mut Vec<u8>) -> Result<bool> {
    encode_values(cells.iter().map(|cells| cells.get(row)), columns, out)
}

fn encode_values<'a>(values: impl Iterator<Item = Value<'a>>, columns: &[Column], out: &mut Vec<u8>) -> Result<bool> {
    out.clear();
    for (value, column) in values.zip(columns) {
        if !encode_value(value, column, out)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Appends one value to `out`. Returns `false`, and appends nothing, if it is NULL.
#[inline]
pub fn encode_value(value: Value, column: &Column, out: &mut Vec<u8>) -> Result<bool> {
    let has_spellings = matches!(column.ty, Type::Decimal { .. } | Type::Interval | Type::Real | Type::Double);
    let mut sized = |bytes: &[u8]| {
        out.extend((bytes.len() as u32).to_be_bytes());
        out.extend_from_slice(bytes);
    };
    match if has_spellings { order::canonical(&value, &column.ty.unbounded())? } else { value } {
        Value::Null => return Ok(false),
        Value::Text(text) => sized(text.as_bytes()),
        Value::Bytes(bytes) => sized(&bytes),
        Value::Bool(value) => out.extend(i64::from(value).to_be_bytes()),
        Value::Int(value) => out.extend(value.to_be_bytes()),
        Value::Float(value) => out.extend(value.to_be_bytes()),
    }
    Ok(true)
}

/// A date that cannot be written as text would not be found again, and so its row would pass for gone.
pub fn has_unspellable_date(values: &[Value], columns: &[Column]) -> bool {
    values.iter().zip(columns).any(|(value, column)| {
        (column.ty == Type::Date || column.ty.is_timestamp())
            && !value.is_null()
            && text::format(value, &column.ty).is_err()
    })
}

/// Appends the key of a log's entry to `out`. Returns the reason if the entry stands for a change to the whole table.
pub fn encode_logged(values: &[Value], columns: &[Column], out: &mut Vec<u8>) -> Result<Option<&'static str>> {
    if has_unspellable_date(values, columns) {
        return Ok(Some("the log names a date that is too far away to be asked for"));
    }
    for (value, column) in values.iter().zip(columns) {
        if !encode_value(value.clone(), column, out)? {
            return Ok(Some("the log has an entry that names no key"));
        }
    }
    Ok(None)
}

pub fn decode(mut bytes: &[u8], columns: &[Column]) -> Result<Vec<Owned>> {
    columns.iter().map(|column| decode_value(&mut bytes, column).ok_or_else(damaged)).collect()
}

/// Takes one value from the start of `bytes`.
pub fn decode_value(bytes: &mut &[u8], column: &Column) -> Option<Owned> {
    let form = column.ty.form();
    if matches!(form, Form::Text | Form::Bytes) {
        let length = u32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?);
        let part = bytes.split_off(..length as usize)?.to_vec();
        return match form {
            Form::Text => String::from_utf8(part).ok().map(Owned::from),
            _ => Some(Value::Bytes(part.into())),
        };
    }
    let word: [u8; 8] = bytes.split_off(..8)?.try_into().ok()?;
    Some(match form {
        Form::Bool => (word != [0; 8]).into(),
        Form::Float => f64::from_be_bytes(word).into(),
        _ => i64::from_be_bytes(word).into(),
    })
}

pub fn missing_key(columns: &[Column], values: &[Value]) -> Error {
    Error::run(format!("the result has a row whose key is NULL: {}", text::show_key(columns, values)))
        .hint("filter such rows out, or choose another `key`")
}

pub fn repeated_key(columns: &[Column], values: &[Value]) -> Error {
    Error::run(format!("the result has several rows with the key {}", text::show_key(columns, values)))
        .hint("add a column to `key`, or keep one row for each key in the flow")
}

/// Returns how many keys can be read for less than all `total` rows, if an index finds them.
pub fn most_worth_reading(total: u64) -> u64 {
    FEW_KEYS.max(total / LARGEST_SHARE)
}

/// A result, and the positions of its key.
#[derive(Clone, Copy)]
pub struct KeyedResult<'a> {
    pub plan: &'a Plan,
    pub key: &'a [usize],
}

/// What a delta has found.
pub enum Changed {
    /// Any key may have changed. If that is unusual, the reason is shown to the user.
    Everything {
        reason: Option<String>,
    },
    /// No row is unchanged. The number counts the keys that are in both the result and the table.
    AllUpdated(u64),
    Keys(Keys),
}

impl Changed {
    pub const EVERYTHING: Changed = Changed::Everything { reason: None };

    /// Returns the keys, or else any reason why every key may have changed.
    pub fn into_keys(self) -> Result<Keys, Option<String>> {
        match self {
            Changed::Keys(keys) => Ok(keys),
            Changed::Everything { reason } => Err(reason),
            Changed::AllUpdated(_) => Err(None),
        }
    }

    pub fn keys(&mut self) -> Option<&mut Keys> {
        if let Changed::Keys(keys) = self { Some(keys) } else { None }
    }
}

/// A sorted set of keys. A load gets them with empty values, which among digests say that a key is gone.
pub struct Keys {
    pub(super) run: SortedRun,
    count: u64,
    bytes: u64,
    /// Set if all keys are to be asked for in one statement.
    is_one_chunk: bool,
}

impl Keys {
    pub(super) fn new(writer: RunWriter) -> Result<Keys> {
        Ok(Keys { count: writer.entries, bytes: writer.key_bytes, is_one_chunk: false, run: writer.finish()? })
    }

    /// Takes each key of the runs once, and drops the values.
    pub(super) fn distinct(mut runs: Vec<SortedRun>) -> Result<Keys> {
        let mut distinct = RunWriter::new();
        let mut keys = MergedRuns::new(&mut runs)?;
        while let Some(entry) = keys.peek() {
            distinct.push(entry.key.bytes, &[])?;
            keys.next_key()?;
        }
        Keys::new(distinct)
    }

    /// Whether reading these keys is likely to cost less than reading all `total` rows of the result. Where each
    /// statement would run a large window again, it has the keys go into a single one.
    pub(super) fn plan_reading(&mut self, total: u64, result: KeyedResult) -> bool {
        let chunks = self.count.div_ceil(CHUNK_KEYS as u64).max(self.bytes.div_ceil(CHUNK_BYTES as u64));
        let rows_in_windows = || narrow_to_keys::rows_in_whole_windows(result.plan, result.key);
        self.is_one_chunk = chunks > 1 && rows_in_windows() > total / LARGEST_SHARE;
        let is_few = self.count <= most_worth_reading(total);
        is_few
            && match self.is_one_chunk {
                true => chunks <= CHUNKS_IN_ONE_PASS,
                false => chunks <= MOST_PASSES || !facts::keys(result.plan).is_empty(),
            }
    }

    /// Returns the keys if it pays to read only their rows, and otherwise `Changed::Everything`.
    pub(super) fn if_worth_reading(mut self, result: KeyedResult) -> Changed {
        let total = facts::estimated_rows(result.plan).unwrap_or(u64::MAX);
        if self.plan_reading(total, result) { Changed::Keys(self) } else { Changed::EVERYTHING }
    }

    pub fn len(&self) -> u64 {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    fn picked(&mut self, pick: impl Fn(&[u8], &[u8], &mut RunWriter) -> Result<()>) -> Result<Keys> {
        let mut keys = MergedRuns::new([&mut self.run])?;
        let mut picked = RunWriter::new();
        while let Some(entry) = keys.peek() {
            pick(entry.key.bytes, entry.value, &mut picked)?;
            keys.next_key()?;
        }
        Keys::new(picked)
    }

    /// Returns about `count` of the entries, picked by a hash so that no pattern in the keys is followed.
    pub(super) fn sample(&mut self, count: u64) -> Result<Keys> {
        let limit = u64::MAX / self.count.max(count) * count;
        self.picked(|key, value, sample| if xxh3_64(key) <= limit { sample.push(key, value) } else { Ok(()) })
    }

    pub(super) fn without_values(&mut self) -> Result<Keys> {
        Ok(Keys { is_one_chunk: self.is_one_chunk, ..self.picked(|key, _, keys| keys.push(key, &[]))? })
    }

    pub(super) fn for_each(&mut self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut keys = MergedRuns::new([&mut self.run])?;
        while let Some(entry) = keys.peek() {
            take(entry.key.bytes)?;
            keys.next_key()?;
        }
        Ok(())
    }

    pub fn for_each_chunk(&mut self, columns: &[Column], take: ChunkConsumer) -> Result<()> {
        self.decode_chunks(|bytes| decode(bytes, columns), take)
    }

    pub(super) fn decode_chunks(
        &mut self,
        decode: impl Fn(&[u8]) -> Result<Vec<Owned>>,
        take: ChunkConsumer,
    ) -> Result<()> {
        let mut keys = MergedRuns::new([&mut self.run])?;
        let mut chunk = Vec::new();
        let mut bytes = 0;
        while let Some(entry) = keys.peek() {
            chunk.push(decode(entry.key.bytes)?);
            bytes += entry.key.bytes.len();
            keys.next_key()?;
            let is_full = chunk.len() == CHUNK_KEYS || bytes >= CHUNK_BYTES;
            if is_full && !self.is_one_chunk || keys.peek().is_none() {
                bytes = 0;
                take(std::mem::take(&mut chunk))?;
            }
        }
        Ok(())
    }

    /// Writes the keys as the `stored` columns. A key that their types cannot hold is left out, since no row of the target has it.
    pub fn write(&mut self, columns: &[Column], mut writer: Box<dyn Writer + '_>, stored: &[Column]) -> Result<()> {
        let mut write = |batch: RecordBatch| match transfer::convert(&batch, columns, stored) {
            Ok(converted) => writer.write(&converted),
            Err(_) => (0..batch.num_rows())
                .filter_map(|row| transfer::convert(&batch.slice(row, 1), columns, stored).ok())
                .try_for_each(|one| writer.write(&one)),
        };
        let mut builder = BatchBuilder::new(columns, &mut write);
        self.for_each_chunk(columns, &mut |chunk| chunk.iter().try_for_each(|key| builder.push_row(key)))?;
        builder.flush()?;
        writer.finish().map(drop)
    }
}

/// Collects keys that come in any order and any number of times, and gives each once.
pub struct KeyCollector {
    columns: Vec<Column>,
    /// The sorter is dropped once any key at all may have changed.
    sorter: Option<Sorter>,
    why: Option<String>,
    bytes: Vec<u8>,
}

impl KeyCollector {
    pub fn new(columns: Vec<Column>) -> KeyCollector {
        KeyCollector { columns, sorter: Some(Sorter::default()), why: None, bytes: Vec::new() }
    }

    /// Records that any key may have changed. If that is unusual, `why` is shown to the user.
    pub fn name_every_key(&mut self, why: Option<String>) {
        self.sorter = None;
        self.why = self.why.take().or(why);
    }

    /// Adds one key. Returns `false` if it has a NULL.
    fn take<'a>(&mut self, values: impl Iterator<Item = Value<'a>>) -> Result<bool> {
        let Some(sorter) = &mut self.sorter else { return Ok(true) };
        Ok(encode_values(values, &self.columns, &mut self.bytes)? && sorter.push(&self.bytes, &[]).map(|()| true)?)
    }

    /// Adds the key of a log's entry. An entry without a key stands for a change to the whole table.
    pub fn add_logged<'a>(&mut self, values: impl Iterator<Item = Value<'a>>) -> Result<()> {
        let values: Vec<Value> = values.collect();
        self.bytes.clear();
        match (encode_logged(&values, &self.columns, &mut self.bytes)?, &mut self.sorter) {
            (Some(reason), _) => self.name_every_key(Some(reason.into())),
            (None, Some(sorter)) => sorter.push(&self.bytes, &[])?,
            (None, None) => {}
        }
        Ok(())
    }

    /// Adds the keys of these rows, which must start with their key columns.
    pub fn add_rows(&mut self, batch: &RecordBatch) -> Result<()> {
        let cells = Cells::of(batch)?;
        for values in (0..batch.num_rows()).map(|row| cells.iter().map(move |cells| cells.get(row))) {
            if !self.take(values.clone())? {
                return Err(missing_key(&self.columns, &values.collect::<Vec<_>>()));
            }
        }
        Ok(())
    }

    /// Returns the keys if it pays to read only their rows, and otherwise `Changed::Everything`.
    pub fn finish(self, result: KeyedResult) -> Result<Changed> {
        Ok(match self.finish_however_many()? {
            Changed::Keys(keys) => keys.if_worth_reading(result),
            changed => changed,
        })
    }

    pub fn finish_however_many(self) -> Result<Changed> {
        let Some(sorter) = self.sorter else { return Ok(Changed::Everything { reason: self.why }) };
        Keys::distinct(sorter.finish()?).map(Changed::Keys)
    }
}
