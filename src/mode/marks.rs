//! The columns and values by which a `history` table says when a version is valid.

use crate::error::Result;
use crate::plan::{Comparison, Expr, Field};
use crate::value::{Column, Owned, Type, Value, cast, time};

/// A key's first version starts on 1900-01-01.
pub(super) const BEGINNING: i64 = -25_567 * time::DAY;
/// Other programs end a current version in a year such as 9000. Any time from 2999 on is taken for such an open end.
pub const FAR_FUTURE: i64 = 375_835 * time::DAY;
pub const VALID_FROM: &str = "valid_from";
pub const IS_CURRENT: &str = "is_current";

#[derive(Clone)]
pub struct ValidityColumns {
    pub from: String,
    pub to: String,
    pub flag: Option<Column>,
}

impl Default for ValidityColumns {
    fn default() -> Self {
        ValidityColumns {
            from: VALID_FROM.into(),
            to: "valid_to".into(),
            flag: Some(Column::new(IS_CURRENT, Type::Bool)),
        }
    }
}

/// How a current version is told from the others.
#[derive(Clone, Default, PartialEq)]
pub enum CurrentMark {
    #[default]
    TrueFlag,
    /// Its flag holds the first of these values, and that of any other version the second.
    Flags([Owned; 2]),
    /// The table has no flag, so only the end shows it.
    OpenEnd,
}

/// In each method, `own` are the mode's own columns: the start, the end, and then any flag.
#[derive(Clone, Default)]
pub struct Marks {
    pub current: CurrentMark,
    /// The time at which a current version ends, in microseconds. `None` stands for NULL.
    pub open_end: Option<i64>,
    /// The open end that the stored versions have, if the flow now gives another.
    pub former_open_end: Option<Option<i64>>,
}

impl Marks {
    /// Returns the time from which on an end counts as open.
    pub(super) fn far_future(&self) -> i64 {
        self.open_end.map_or(FAR_FUTURE, |end| (end - end.rem_euclid(time::DAY)).min(FAR_FUTURE))
    }

    pub fn is_open(&self, own: &[Field]) -> Expr {
        let end = own[1].expr().cast(Type::Timestamp);
        let far_future = Expr::literal(self.far_future(), Type::Timestamp);
        Expr::or([end.clone().missing(), end.compare(Comparison::GreaterOrEqual, far_future)])
    }

    pub fn is_current(&self, own: &[Field]) -> Expr {
        match &self.current {
            CurrentMark::TrueFlag if own[2].column.ty.is_number() => {
                own[2].expr().cast(Type::Int).compare(Comparison::NotEqual, Expr::literal(0, Type::Int))
            }
            CurrentMark::TrueFlag => own[2].expr().cast(Type::Bool),
            CurrentMark::Flags([current, _]) => {
                own[2].expr().compare(Comparison::Equal, Expr::literal(current.clone(), own[2].column.ty.unbounded()))
            }
            CurrentMark::OpenEnd => self.is_open(own),
        }
    }

    /// Returns the start, the end and any flag of a version that has always been valid and still is.
    pub fn of_lasting_version(&self, own: &[Column]) -> Result<Vec<Owned>> {
        let stored = |time: Option<i64>, column: &Column| match time {
            Some(micros) => cast::cast(&micros.into(), &Type::Timestamp, &column.ty),
            None => Ok(Value::Null),
        };
        let flag = match &self.current {
            CurrentMark::TrueFlag if own[2].ty == Type::Bool => Some(true.into()),
            CurrentMark::TrueFlag => Some(cast::cast(&1.into(), &Type::Int, &own[2].ty)?),
            CurrentMark::Flags([current, _]) => Some(current.clone()),
            CurrentMark::OpenEnd => None,
        };
        Ok([stored(Some(BEGINNING), &own[0])?, stored(self.open_end, &own[1])?].into_iter().chain(flag).collect())
    }
}
