//! How one `history` table names its own columns, and how it marks its current versions.

use itertools::Itertools;

use super::conversion;
use super::layout::{self, Layout};
use crate::error::{Error, Result};
use crate::mode::marks::{CurrentMark, FAR_FUTURE, IS_CURRENT, Marks, ValidityColumns};
use crate::place;
use crate::plan::catalog::{Name, Table};
use crate::plan::{Expr, Field, Op, Plan};
use crate::project::datastores::Datastores;
use crate::project::{TargetConfig, Validity};
use crate::value::{Column, Owned, Type, text};

/// Returns the type of a new column for these flags.
fn flag_type(flags: &[String; 2]) -> Type {
    match flags {
        _ if flags.iter().all(|flag| ["true", "false"].contains(&flag.to_lowercase().as_str())) => Type::Bool,
        _ if flags.iter().all(|flag| flag.parse::<i16>().is_ok_and(|number| number.to_string() == *flag)) => {
            Type::SmallInt
        }
        _ => Type::Text(flags.iter().map(|flag| flag.chars().count().max(1) as u32).max()),
    }
}

/// An existing table needs no flag, if `validity` says nothing of one.
pub fn columns(target: &TargetConfig, existing: Option<&Table>) -> ValidityColumns {
    let usual = ValidityColumns::default();
    let Some(Validity { from, to, current, flags, .. }) = &target.validity else { return usual };
    let lacks_flag = existing.is_some_and(|table| table.column_for(IS_CURRENT).is_none());
    let flag = Column::new(
        current.as_ref().map_or(IS_CURRENT.into(), Name::folded),
        flags.as_ref().map_or(Type::Bool, |flags| flag_type(&flags.value)),
    );
    ValidityColumns {
        from: from.as_ref().map_or(usual.from, Name::folded),
        to: to.as_ref().map_or(usual.to, Name::folded),
        flag: (!lacks_flag || current.is_some() || flags.is_some()).then_some(flag),
    }
}

/// A `history` table whose layout has `loaded` columns before its own.
pub struct HistoryTable<'a> {
    pub target: &'a TargetConfig,
    pub layout: &'a Layout,
    pub loaded: usize,
    /// This is `None` where no row can be read.
    pub datastores: Option<&'a Datastores<'a>>,
}

impl HistoryTable<'_> {
    pub fn marks(&self) -> Result<Marks> {
        let open_end = self.target.validity.as_ref().and_then(|validity| validity.open_end);
        let mut marks = Marks { current: self.current_mark()?, open_end, former_open_end: None };
        let Some(versions) = self.versions().filter(|_| self.datastores.is_some()) else { return Ok(marks) };
        let state = self.layout.state.as_ref();
        if state.map_or(self.target.validity.is_some(), |state| state.flags != self.target.written_flags()) {
            self.check_flags(&marks, &versions)?;
        }
        let former = state.and_then(|state| state.open_end);
        if open_end.is_none() {
            marks.open_end = self.stored_open_end(&marks, versions)?;
        }
        marks.former_open_end = (former != open_end && former != marks.open_end).then_some(former);
        Ok(marks)
    }

    fn current_mark(&self) -> Result<CurrentMark> {
        let Some(wanted) = columns(self.target, self.layout.existing.as_deref()).flag else {
            return Ok(CurrentMark::OpenEnd);
        };
        let column = &self.layout.columns[self.loaded + 2];
        match self.target.validity.as_ref().map(|validity| &validity.flags) {
            Some(Some(flags)) => {
                let value = |flag: &String| {
                    conversion::written_value(flag, &wanted.ty, column).map_err(|error| error.at(&flags.span))
                };
                Ok(CurrentMark::Flags([value(&flags.value[0])?, value(&flags.value[1])?]))
            }
            Some(None) if column.ty.is_text() => {
                let error = Error::project(format!("`{}` holds text, and `validity` does not say which", column.name));
                Err(error.hint("add the values for a current version and for any other, as in `flags: [Y, N]`"))
            }
            _ => Ok(CurrentMark::TrueFlag),
        }
    }

    /// Returns the mode's own columns of the stored rows, if there is a table.
    fn versions(&self) -> Option<Plan> {
        let table = self.layout.existing.as_ref()?;
        let rows = self.layout.renaming.as_ref().map_or(table, |renaming| &renaming.stored).scan();
        let stored = |column: &Column| table.column_for(&column.name).map(|position| rows.fields[position].clone());
        let own: Vec<Field> = self.layout.columns[self.loaded..].iter().map(stored).collect::<Option<_>>()?;
        Some(rows.select(&own))
    }

    fn first_value(&self, rows: Plan) -> Result<Option<Owned>> {
        let Some(datastores) = self.datastores else { return Ok(None) };
        Ok(place::rows_in(datastores, &self.layout.table.datastore, rows.limit(1))?.concat().pop())
    }

    /// Fails if the stored rows are flagged in another way. Each key would then get a second current version.
    fn check_flags(&self, marks: &Marks, versions: &Plan) -> Result<()> {
        let own = &versions.fields;
        let first = |rows: Plan| self.first_value(rows.select(&own[2..3]));
        let foreign = match &marks.current {
            CurrentMark::OpenEnd => return Ok(()),
            CurrentMark::TrueFlag => None,
            CurrentMark::Flags(flags) => {
                let known = flags.iter().map(|flag| Expr::literal(flag.clone(), own[2].column.ty.unbounded()));
                let is_known =
                    Expr::new(Op::InList, [own[2].expr()].into_iter().chain(known).collect_vec(), Type::Bool);
                first(versions.clone().filter([is_known.negated()]))?
            }
        };
        let open = versions.clone().filter([marks.is_open(own)]);
        let found = match foreign {
            None if first(open.clone().filter([marks.is_current(own)]))?.is_none() => first(open)?,
            foreign => foreign,
        };
        let Some(flag) = found else { return Ok(()) };
        let message = format!(
            "{} has a version with {} in `{}`, which does not go with the `flags` of `validity`",
            self.target.table.value,
            text::show(&flag, &own[2].column.ty),
            own[2].column.name
        );
        Err(Error::run(message)
            .hint("write the table's own two values, that of a current version first, or update its rows"))
    }

    /// Returns the time at which another program has let the current versions end, if it has.
    fn stored_open_end(&self, marks: &Marks, versions: Plan) -> Result<Option<i64>> {
        let layout = self.layout;
        let valid_to = &layout.columns[self.loaded + 1];
        if layout.existing.as_ref().is_some_and(|table| layout::is_ours(valid_to, table, layout.state.as_ref())) {
            return Ok(None);
        }
        let end = versions.fields[1].expr().cast(Type::Timestamp);
        let is_current = marks.is_current(&versions.fields);
        let ends = versions.filter([is_current]).project([(Field::new("valid_to", Type::Timestamp), end)]);
        let found = self.first_value(ends)?;
        Ok(found.and_then(|end| end.int().ok()).filter(|end| *end >= FAR_FUTURE))
    }
}
