//! The small steps that formulas are made of, where a public function would carry needless guards. Only a formula can
//! call them. A database that `takes_formulas` spells each; see `sql::emulate::portable`.

use super::Library;
use crate::error::{Error, Result};
use crate::value::interval::Interval;
use crate::value::{Owned, Value, time};

/// The characters that separate the pieces of a date or a time.
pub const SEPARATORS: &str = "-./:, ";

pub(super) fn define(library: &mut Library) {
    // This marks a value for which the formula has ruled out the edges, so that the database's own function is right.
    for ty in ["text", "integer", "double"] {
        library.kernel(&format!("_checked({ty}) {ty}"), |args| Ok(args[0].clone().into_owned()));
    }
    // This is `substr`, for ASCII text that reaches as far as the start.
    library.kernel("_slice(text, integer, integer) text", |args| {
        let characters = args[0].text()?.chars().skip(count(&args[1])?.saturating_sub(1));
        Ok(characters.take(count(&args[2])?).collect::<String>().into())
    });
    library.kernel("_piece(text, integer) text", |args| {
        let mut pieces = args[0].text()?.split(|mark| SEPARATORS.contains(mark)).filter(|piece| !piece.is_empty());
        Ok(pieces.nth(count(&args[1])?.saturating_sub(1)).map(String::from).into())
    });
    library.kernel("_nth_position(text, text, integer) integer", |args| {
        let text = args[0].text()?;
        let found = text.match_indices(args[1].text()?).nth(count(&args[2])?.saturating_sub(1));
        Ok(found.map_or(0, |(at, _)| text[..at].chars().count() as i64 + 1).into())
    });
    library.kernel("_iso_text(timestamp) text", |args| {
        Ok(super::date_format::format(args[0].int()?, "YYYY-MM-DD HH24:MI:SS.US")?.into())
    });
    library.kernel("_plus_months(timestamp, integer) timestamp", |args| {
        later(&args[0], Interval { months: args[1].int()? as i32, ..Interval::default() })
    });
    library.kernel("_plus_days(timestamp, integer) timestamp", |args| {
        later(&args[0], Interval { days: args[1].int()? as i32, ..Interval::default() })
    });
    library.kernel("_plus_micros(timestamp, bigint) timestamp", |args| {
        later(&args[0], Interval { micros: args[1].int()?, ..Interval::default() })
    });
}

fn count(value: &Value) -> Result<usize> {
    value.int()?.try_into().map_err(|_| Error::internal("a formula has a negative count"))
}

fn later(moment: &Value, by: Interval) -> Result<Owned> {
    Ok(Some(by.after(moment.int()?)?).filter(|moment| time::is_finite(*moment)).ok_or_else(time::out_of_range)?.into())
}
