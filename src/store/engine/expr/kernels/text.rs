//! Array kernels for text.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, StringViewArray, StringViewBuilder};
use itertools::Itertools;
use memchr::memmem::Finder;

use super::{ArrayKernel, Operand, constant_integer, constant_text};
use crate::function::Function;
use crate::value::Type;

pub(super) fn kernel(function: &Function) -> Option<ArrayKernel> {
    use Type::{Int, Text};
    Some(match (function.name.as_str(), function.params.as_slice()) {
        ("like", _) => |args, _| like(texts(args)?, constant_text(&args[1])?),
        ("length", [Text(_)]) => {
            |args, _| Some(Arc::new(Int64Array::from_unary(texts(args)?, |text| text.chars().count() as i64)))
        }
        ("left", [Text(_), Int]) => |args, _| {
            let count = constant_integer(&args[1])?.try_into().ok()?;
            parts(args, |text| &text[..end_of(text, count)])
        },
        ("substr", [Text(_), Int, ..]) => |args, _| {
            let skipped = constant_integer(&args[1])?.checked_sub(1)?.try_into().ok()?;
            let count = args.get(2).map_or(Some(usize::MAX), |count| constant_integer(count)?.try_into().ok())?;
            parts(args, |text| {
                let rest = &text[end_of(text, skipped)..];
                &rest[..end_of(rest, count)]
            })
        },
        ("ltrim", [Text(_)]) => |args, _| parts(args, |text| text.trim_start_matches(' ')),
        ("rtrim", [Text(_)]) => |args, _| parts(args, |text| text.trim_end_matches(' ')),
        ("btrim", [Text(_)]) => |args, _| parts(args, |text| text.trim_matches(' ')),
        ("upper", [Text(_)]) => |args, _| in_other_case(args, str::make_ascii_uppercase),
        ("lower", [Text(_)]) => |args, _| in_other_case(args, str::make_ascii_lowercase),
        _ => return None,
    })
}

fn texts(args: &[Operand]) -> Option<&StringViewArray> {
    args[0].array.as_string_view_opt()
}

/// Returns the length in bytes of the text's first `count` characters.
fn end_of(text: &str, count: usize) -> usize {
    if count >= text.len() { text.len() } else { text.char_indices().nth(count).map_or(text.len(), |(end, _)| end) }
}

/// Takes a part of each text. Any further arguments must be constants.
fn parts(args: &[Operand], part: impl Fn(&str) -> &str) -> Option<ArrayRef> {
    Some(Arc::new(texts(args)?.iter().map(|text| text.map(&part)).collect::<StringViewArray>()))
}

fn in_other_case(args: &[Operand], change: fn(&mut str)) -> Option<ArrayRef> {
    let mut results = StringViewBuilder::with_capacity(args[0].array.len());
    let mut changed = String::new();
    for text in texts(args)? {
        changed.clear();
        changed.push_str(Some(text.unwrap_or("")).filter(|text| text.is_ascii())?);
        change(&mut changed);
        results.append_option(text.and(Some(&changed)));
    }
    Some(Arc::new(results.finish()))
}

/// Matches a pattern whose only special character is `%`.
fn like(texts: &StringViewArray, pattern: &str) -> Option<ArrayRef> {
    if pattern.contains(['_', '\\']) {
        return None;
    }
    let pieces = pattern.split('%').collect_vec();
    let [start, middle @ .., end] = pieces.as_slice() else {
        return Some(Arc::new(BooleanArray::from_unary(texts, |text| text == pattern)));
    };
    let finders = middle.iter().map(Finder::new).collect_vec();
    let find_pieces = |text: &str| {
        let mut rest = text.as_bytes();
        if !start.is_empty() {
            rest = rest.strip_prefix(start.as_bytes())?;
        }
        if !end.is_empty() {
            rest = rest.strip_suffix(end.as_bytes())?;
        }
        finders.iter().try_fold(rest, |rest, piece| Some(&rest[piece.find(rest)? + piece.needle().len()..])).map(drop)
    };
    Some(Arc::new(BooleanArray::from_unary(texts, |text| find_pieces(text).is_some())))
}
