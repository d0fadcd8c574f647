//! `string_agg`. Each row becomes a *piece* with its sort key, so the pieces can be gathered in any order.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, StringViewArray};
use arrow::row::{RowConverter, SortField};
use itertools::Itertools;

use super::sort;
use crate::error::Result;
use crate::plan::Direction;

/// `columns` are the text, the separator, and a sort key for each of `order`. A NULL text gives no piece.
pub fn pieces(columns: &[ArrayRef], order: &[Direction]) -> Result<ArrayRef> {
    let texts = columns[0].as_string_view();
    let separators = columns[1].as_string_view();
    let field = |(key, direction): (&ArrayRef, &Direction)| {
        SortField::new_with_options(key.data_type().clone(), sort::options(*direction))
    };
    let converter = RowConverter::new(columns[2..].iter().zip(order).map(field).collect())?;
    let keys = (!order.is_empty()).then(|| converter.convert_columns(&columns[2..])).transpose()?;
    let mut pieces = BinaryBuilder::new();
    let mut piece = Vec::new();
    for (row, (text, separator)) in texts.iter().zip(separators).enumerate() {
        let key = keys.as_ref().map_or(&[][..], |keys| keys.row(row).data());
        piece.clear();
        for part in [key, separator.unwrap_or("").as_bytes(), text.unwrap_or("").as_bytes()] {
            piece.extend((part.len() as u32).to_le_bytes());
            piece.extend(part);
        }
        pieces.append_option(text.and(Some(&piece)));
    }
    Ok(Arc::new(pieces.finish()))
}

/// Makes each row's text of its pieces. The first one has no separator before it.
pub fn joined(gathered: &ArrayRef) -> ArrayRef {
    let text = |mut rest: &[u8]| {
        let parts = std::iter::from_fn(|| {
            let (length, after) = rest.split_first_chunk()?;
            let (part, after) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            rest = after;
            Some(part)
        });
        let pieces = parts.tuples().sorted_by_key(|(key, _, _)| *key);
        pieces
            .flat_map(|(_, separator, text)| [separator, text])
            .skip(1)
            .map(String::from_utf8_lossy)
            .collect::<String>()
    };
    Arc::new(gathered.as_binary::<i32>().iter().map(|pieces| pieces.map(text)).collect::<StringViewArray>())
}
