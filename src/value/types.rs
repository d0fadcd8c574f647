//! The type system: PostgreSQL's, less what downflow only carries.

use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// A NULL or a quoted literal that its context has not typed yet.
    Unknown,
    Bool,
    SmallInt,
    Int,
    BigInt,
    /// A computed decimal often has a known scale but no precision.
    Decimal {
        precision: Option<u16>,
        scale: Option<u16>,
    },
    Real,
    Double,
    Text(Option<u32>),
    /// Text of a fixed length, whose values travel without their trailing blanks.
    Char(u32),
    Bytes,
    Date,
    Time,
    Timestamp,
    TimestampTz,
    Interval,
    Uuid,
    /// A type that is carried as text and never computed on, under its database's name for it.
    Other(Arc<str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Bool,
    Int,
    Float,
    Text,
    Bytes,
}

impl Type {
    pub const TEXT: Type = Type::Text(None);
    pub const DECIMAL: Type = Type::Decimal { precision: None, scale: None };

    pub fn decimal(precision: u16, scale: u16) -> Type {
        Type::Decimal { precision: Some(precision), scale: Some(scale) }
    }

    pub fn form(&self) -> Form {
        match self {
            Type::Bool => Form::Bool,
            Type::SmallInt | Type::Int | Type::BigInt => Form::Int,
            Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz => Form::Int,
            Type::Real | Type::Double => Form::Float,
            Type::Bytes => Form::Bytes,
            _ => Form::Text,
        }
    }

    /// The type without its length, precision or scale.
    pub fn unbounded(&self) -> Type {
        match self {
            Type::Decimal { .. } => Type::DECIMAL,
            Type::Text(_) | Type::Char(_) => Type::TEXT,
            other => other.clone(),
        }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Type::SmallInt | Type::Int | Type::BigInt)
    }

    pub fn is_decimal(&self) -> bool {
        matches!(self, Type::Decimal { .. })
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Type::Real | Type::Double)
    }

    pub fn is_number(&self) -> bool {
        self.is_integer() || self.is_decimal() || self.is_float()
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Type::Text(_) | Type::Char(_) | Type::Unknown)
    }

    pub fn is_timestamp(&self) -> bool {
        matches!(self, Type::Timestamp | Type::TimestampTz)
    }

    /// Returns the number of digits after the point, if every value has the same number.
    pub fn scale(&self) -> Option<u16> {
        match self {
            Type::Decimal { scale, .. } => *scale,
            other => other.is_integer().then_some(0),
        }
    }

    /// The most digits that a value can have before the point.
    pub fn whole_digits(&self) -> Option<u16> {
        match self {
            Type::SmallInt => Some(5),
            Type::Int => Some(10),
            Type::BigInt => Some(19),
            Type::Decimal { precision, scale } => Some(precision.as_ref()?.saturating_sub((*scale)?)),
            _ => None,
        }
    }

    /// The type's family and its rank there. A value converts by itself to a higher rank.
    fn rank(&self) -> Option<(u8, u8)> {
        Some(match self {
            Type::SmallInt => (0, 0),
            Type::Int => (0, 1),
            Type::BigInt => (0, 2),
            Type::Decimal { .. } => (0, 3),
            Type::Real => (0, 4),
            Type::Double => (0, 5),
            Type::Date => (1, 0),
            Type::Timestamp => (1, 1),
            Type::TimestampTz => (1, 2),
            _ => return None,
        })
    }

    /// How many ranks up `to` is, if a value converts to it without a written cast.
    pub fn distance_to(&self, to: &Type) -> Option<u8> {
        if self.unbounded() == to.unbounded() {
            return Some(0);
        }
        let (family, rank) = self.rank()?;
        let (to_family, to_rank) = to.rank()?;
        (family == to_family && rank < to_rank).then(|| to_rank - rank)
    }

    /// The type that holds values of both, as for the branches of a CASE or a UNION.
    pub fn common(&self, other: &Type) -> Option<Type> {
        let wider = match (self, other) {
            _ if self == other => return Some(self.clone()),
            (Type::Unknown, known) | (known, Type::Unknown) => return Some(known.unbounded()),
            _ if self.distance_to(other).is_some() => other,
            _ if other.distance_to(self).is_some() => self,
            _ => return None,
        };
        let scale = self.scale().filter(|_| self.scale() == other.scale());
        Some(if wider.is_decimal() { Type::Decimal { precision: None, scale } } else { wider.unbounded() })
    }

    /// Whether every value of `source` is also one of this type.
    pub fn holds(&self, source: &Type) -> bool {
        match (self, source) {
            _ if self == source => true,
            (Type::Text(None), _) => true,
            (Type::Text(Some(room)), Type::Text(Some(length)) | Type::Char(length)) => room >= length,
            (Type::Char(room), Type::Char(length)) => room >= length,
            (Type::Decimal { precision: None, .. }, _) => source.is_integer() || source.is_decimal(),
            (Type::Decimal { .. }, _) => {
                let fits = |ours: Option<u16>, theirs: Option<u16>| theirs.is_some() && ours >= theirs;
                fits(self.scale(), source.scale()) && fits(self.whole_digits(), source.whole_digits())
            }
            (Type::Int | Type::BigInt, _) => source.is_integer() && source.distance_to(self).is_some(),
            (Type::Double, Type::Real | Type::SmallInt | Type::Int) => true,
            (Type::Timestamp | Type::TimestampTz, Type::Date | Type::Timestamp | Type::TimestampTz) => true,
            _ => false,
        }
    }

    /// One word for the type, without its bounds.
    pub fn word(&self) -> &'static str {
        match self {
            Type::Unknown | Type::Text(_) | Type::Char(_) | Type::Other(_) => "text",
            Type::Bool => "boolean",
            Type::SmallInt => "smallint",
            Type::Int => "integer",
            Type::BigInt => "bigint",
            Type::Decimal { .. } => "numeric",
            Type::Real => "real",
            Type::Double => "double",
            Type::Bytes => "bytea",
            Type::Date => "date",
            Type::Time => "time",
            Type::Timestamp => "timestamp",
            Type::TimestampTz => "timestamptz",
            Type::Interval => "interval",
            Type::Uuid => "uuid",
        }
    }

    /// The type that `word` stands for.
    pub fn from_word(word: &str) -> Option<Type> {
        use Type::*;
        let numbers = [SmallInt, Int, BigInt, Type::DECIMAL, Real, Double];
        let others = [Bool, Type::TEXT, Bytes, Date, Time, Timestamp, TimestampTz, Interval, Uuid];
        numbers.into_iter().chain(others).find(|ty| ty.word() == word)
    }
}

/// Spells the type as PostgreSQL does.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Decimal { precision: Some(precision), scale: Some(scale) } => {
                write!(f, "numeric({precision},{scale})")
            }
            Type::Text(Some(length)) => write!(f, "varchar({length})"),
            Type::Char(length) => write!(f, "char({length})"),
            Type::Double => f.write_str("double precision"),
            Type::Other(name) => f.write_str(name),
            other => f.write_str(other.word()),
        }
    }
}

/// What a database's catalog says of a column beyond its [`Type`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Native {
    /// The name of the dialect that `declaration` is written in.
    pub dialect: &'static str,
    pub declaration: String,
    /// Digits kept after the second, where they are fewer than six.
    pub second_digits: Option<u8>,
    /// The datastore's option has the digits past the microsecond cut off, where they would otherwise fail the run.
    pub is_cut_to_micros: bool,
    /// The column's collation is not the one that the dialect's SQL takes for granted.
    pub odd_collation: bool,
    /// The column's collation, in a database where comparing columns of two collations is an error.
    pub collation: Option<String>,
    /// The column is declared as an ordinary integer, in a database that lets it hold 64 bits.
    pub loose_integer: bool,
    /// The database does not enforce the column's type.
    pub may_hold_any_type: bool,
    /// An enum that the column, or its array, holds: its name and its labels.
    pub enumeration: Option<(String, Vec<String>)>,
    /// The values may read differently after a change to the catalog alone, such as an enum's label being renamed.
    pub shows_catalog: bool,
    /// The database computes the column, so nothing may be written to it.
    pub generated: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    /// What the catalog says of a stored column. A column that is computed or changed has `None`.
    pub native: Option<Arc<Native>>,
}

impl Column {
    pub fn new(name: impl Into<String>, ty: Type) -> Column {
        Column { name: name.into(), ty, native: None }
    }

    pub fn renamed(&self, name: impl Into<String>) -> Column {
        Column { name: name.into(), ..self.clone() }
    }

    pub fn native_in(&self, dialect: &str) -> Option<&Native> {
        self.native.as_deref().filter(|native| native.dialect == dialect)
    }

    pub fn is(&self, trait_of: impl Fn(&Native) -> bool) -> bool {
        self.native.as_deref().is_some_and(trait_of)
    }
}
