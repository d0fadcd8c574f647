//! Every scalar function and operator, each defined once.
//!
//! A *kernel* is Rust code: the local engine and SQLite run it, and each other dialect spells it or declines.
//! A *formula* is SQL over other functions, inlined by the binder, so it runs wherever those do.

mod arithmetic;
mod data_services;
pub mod date_format;
mod dates;
pub mod helpers;
mod internal;
mod math;
pub mod number_format;
pub mod number_spelling;
pub mod regexp;
mod sap;
pub mod sum;
mod text;
mod zones;

use std::fmt;
use std::sync::LazyLock;

use itertools::Itertools;

pub use arithmetic::checked_float;
pub use internal::cast_function;

use crate::error::{Cause, Result};
use crate::value::{Owned, Type, Value};

/// A kernel never sees a NULL, since any NULL argument gives NULL.
type Kernel = Box<dyn Fn(&[Value]) -> Result<Owned> + Send + Sync>;

/// Writes SQL over the arguments `a`, `b`, `c` and `d`, given the text of those that are constants.
type Formula = Box<dyn Fn(&Constants) -> Result<String> + Send + Sync>;

pub struct Constants(pub Vec<Option<String>>);

impl Constants {
    fn get(&self, index: usize) -> Result<&str> {
        self.0.get(index).and_then(Option::as_deref).ok_or_else(|| {
            crate::error::Error::project(format!("argument {} must be a constant", index + 1))
                .hint("write it as a literal or a variable")
        })
    }
}

pub enum Body {
    Kernel(Kernel),
    Formula(Formula),
}

pub struct Function {
    pub name: String,
    pub params: Vec<Type>,
    pub returns: Type,
    pub body: Body,
    /// The function's name in SQLite and the local engine, which have no overloading.
    pub id: String,
    /// Whether users call it by name, unlike an operator or a helper of the dialects.
    pub public: bool,
}

impl Function {
    /// Returns `name(type, type)`. Dialects find a spelling by this, or by the bare name for all overloads.
    pub fn signature(&self) -> String {
        format!("{}({})", self.name, self.params.iter().map(Type::word).join(", "))
    }

    pub fn call(&self, args: &[Value]) -> Result<Owned> {
        match &self.body {
            _ if args.iter().any(Value::is_null) => Ok(Value::Null),
            Body::Kernel(kernel) => kernel(args).map_err(|error| error.caused_by(Some(Cause::BadValue))),
            Body::Formula(_) => Err(crate::error::Error::internal(format!("{} was not inlined", self.name))),
        }
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.signature())
    }
}

#[derive(Default)]
struct Library(Vec<Function>);

impl Library {
    /// `signature` reads `name(type, type) type`; a leading `_` keeps the function from users.
    fn add(&mut self, signature: &str, body: Body) {
        let ty = |word| Type::from_word(word).expect("a type's word");
        let (name, params, returns) = signature.split(['(', ')']).collect_tuple().expect("a signature");
        self.0.push(Function {
            name: name.trim_start_matches('_').into(),
            params: params.split(", ").filter(|word| !word.is_empty()).map(ty).collect(),
            returns: ty(returns.trim()),
            body,
            id: String::new(),
            public: !name.starts_with('_'),
        });
    }

    fn kernel(&mut self, signature: &str, kernel: impl Fn(&[Value]) -> Result<Owned> + Send + Sync + 'static) {
        self.add(signature, Body::Kernel(Box::new(kernel)));
    }

    fn formula(&mut self, signature: &str, sql: &str) {
        let sql = sql.to_owned();
        self.formula_of(signature, move |_| Ok(sql.clone()));
    }

    fn formula_of(&mut self, signature: &str, write: impl Fn(&Constants) -> Result<String> + Send + Sync + 'static) {
        self.add(signature, Body::Formula(Box::new(write)));
    }
}

pub fn all() -> &'static [Function] {
    static ALL: LazyLock<Vec<Function>> = LazyLock::new(|| {
        let mut library = Library::default();
        for define in [
            arithmetic::define,
            math::define,
            text::define,
            regexp::define,
            dates::define,
            zones::define,
            date_format::define,
            number_format::define,
            data_services::define,
            sap::define,
            number_spelling::define,
            helpers::define,
            internal::define,
        ] {
            define(&mut library);
        }
        let overloads = library.0.iter().counts_by(|function| function.name.clone());
        for function in &mut library.0 {
            let types = function.params.iter().filter(|_| overloads[&function.name] > 1).map(Type::word);
            function.id = format!("df_{}{}", function.name, types.map(|word| format!("_{word}")).join(""));
        }
        library.0
    });
    &ALL
}

pub fn kernels() -> impl Iterator<Item = &'static Function> {
    all().iter().filter(|function| matches!(function.body, Body::Kernel(_)))
}

pub fn named(name: &str) -> impl Iterator<Item = &'static Function> {
    all().iter().filter(move |function| function.name == name)
}

/// Picks the overload as PostgreSQL does: most exact matches, then each family's preferred type, then the nearest.
pub fn resolve(name: &str, args: &[Type]) -> Option<&'static Function> {
    let other = args.iter().find(|ty| **ty != Type::Unknown).map(Type::unbounded);
    let cost = |function: &Function| {
        let mut narrowed = 0;
        let mut inexact = 0;
        let mut unpreferred = 0;
        let mut distance = 0;
        for (arg, param) in args.iter().zip(&function.params) {
            let preferred = matches!(param, Type::Double | Type::TimestampTz | Type::Text(_));
            let steps = match arg.distance_to(param) {
                _ if *arg == Type::Unknown => u8::from(Some(param) != other.as_ref()),
                Some(steps) if steps == 0 || *param != Type::Real => steps,
                // Lengths and positions are `integer`, while every integer in SQLite is a `bigint`.
                None if *arg == Type::BigInt && *param == Type::Int => {
                    narrowed += 1;
                    1
                }
                _ => return None,
            };
            inexact += u8::from(steps > 0);
            unpreferred += u8::from(steps > 0 && !preferred);
            distance += steps;
        }
        Some((narrowed, inexact, unpreferred, distance))
    };
    let candidates = named(name).filter(|function| function.params.len() == args.len());
    candidates
        .filter_map(|function| Some((cost(function)?, function)))
        .min_by_key(|(cost, _)| *cost)
        .map(|(_, best)| best)
}

/// Returns the call's type, with a decimal's scale where the arguments' scales and constants fix it.
pub fn result_type(function: &Function, args: &[Type], constants: &[Option<&Owned>]) -> Type {
    if !function.returns.is_decimal() {
        return function.returns.clone();
    }
    let scale = || match (function.name.as_str(), args, constants) {
        ("add" | "subtract" | "mod", [left, right], _) => Some(left.scale()?.max(right.scale()?)),
        ("multiply", [left, right], _) => left.scale()?.checked_add(right.scale()?),
        ("negate" | "abs", [only], _) => only.scale(),
        ("round" | "trunc" | "ceil" | "floor" | "sign", [_], _) | ("div", ..) => Some(0),
        ("round" | "trunc", _, [_, Some(Value::Int(places))]) => Some((*places).clamp(0, 1000) as u16),
        ("extract", _, [Some(Value::Text(field)), _]) => dates::is_whole(field).then_some(0),
        _ => None,
    };
    Type::Decimal { precision: None, scale: scale() }
}

/// Quotes a constant for the SQL of a formula.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
