//! Turns the fields of one column of one file into values.

use super::evidence::Undecided;
use super::record::FieldMark;
use super::spelling::{ISO, Spelling};
use crate::error::{Error, Result};
use crate::value::usual::Shortcut;
use crate::value::{Column, Type, Value};

pub struct Decoder<'a> {
    pub column: &'a Column,
    /// Where the file has the column, if it has it.
    pub position: Option<usize>,
    pub spelling: Spelling,
    pub undecided: Undecided,
    /// The shortcut that gives what `spelling` would.
    pub shortcut: Shortcut,
}

impl<'a> Decoder<'a> {
    pub fn new(column: &'a Column, position: Option<usize>, spelling: Spelling, undecided: Undecided) -> Self {
        let shortcut = match (&spelling, &column.ty) {
            _ if undecided == Undecided::All => Shortcut::None,
            (Spelling::Number(mark), Type::Decimal { .. }) if *mark != '.' || undecided.includes(".") => {
                Shortcut::Decimal { places: Some(0) }
            }
            (Spelling::Moment(format), _) if format != ISO => Shortcut::None,
            (_, ty) => Shortcut::of(ty),
        };
        Decoder { column, position, spelling, undecided, shortcut }
    }

    /// Reads a field in any spelling.
    pub fn read<'t>(&self, text: &'t str, mark: FieldMark) -> Result<Value<'t>> {
        match mark {
            FieldMark::Broken => Err(Error::run(format!("the cell holds {text}"))
                .hint("correct it in Excel, or name it in `null_if` under the datastore's `tables:`")),
            FieldMark::Typed => Spelling::own(&self.column.ty).read(text, self.column),
            _ => self.spelling.read(text, self.column),
        }
    }
}
