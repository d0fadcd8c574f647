//! Function calls: the project's, downflow's and a database's own.

use std::sync::Arc;

use itertools::Itertools;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::scope::{Scope, Visible};
use super::{Binder, WrittenFor, aggregate, coerce, refuse, row_hash, unsupported};
use crate::error::{Error, Fault, Result};
use crate::function::{self, Body, Constants, Function};
use crate::plan::catalog::Name;
use crate::plan::naming::LARGEST_EXPRESSION;
use crate::plan::parse::{self, SqlText};
use crate::plan::{Comparison, Expr, Op};
use crate::value::{Column, Type, Value, text};

/// Functions that take arguments of any type or number.
pub const GENERIC: [&str; 18] = [
    "coalesce",
    "nvl",
    "ifnull",
    "nullif",
    "greatest",
    "least",
    "decode",
    "ifthenelse",
    "concat",
    "concat_ws",
    "row_hash",
    "now",
    "date_part",
    "gen_row_num",
    "gen_row_num_by_group",
    "grouping",
    "num_nulls",
    "num_nonnulls",
];

/// These functions read the clock in the project's time zone.
const OF_LOCAL_TIME: [&str; 3] = ["current_date", "sysdate", "systime"];

/// Every function that a query can call without declaring it.
pub fn function_names<'a>() -> impl Iterator<Item = &'a str> {
    let public = function::all().iter().filter(|function| function.public).map(|function| function.name.as_str());
    public.chain(GENERIC).chain(aggregate::names())
}

/// Builds a CASE from arguments that are conditions and values in turn, and then perhaps a default.
pub fn decode(mut args: Vec<Expr>) -> Result<Expr> {
    if args.len().is_multiple_of(2) {
        args.push(Expr::null(Type::Unknown));
    }
    let mut conditions = Vec::new();
    let mut values = Vec::new();
    let last = args.len() - 1;
    for (position, arg) in args.into_iter().enumerate() {
        if position % 2 == 1 || position == last { values.push(arg) } else { conditions.push(coerce::condition(arg)?) }
    }
    let (mut values, ty) = coerce::unify(values)?;
    let default = values.remove(conditions.len());
    Ok(Expr { ty, ..Expr::case(conditions.into_iter().zip(values), default) })
}

fn no_overload(name: &str, types: &[Type]) -> Error {
    let shown = |ty: &Type| ty.unbounded().to_string();
    let operators =
        [("add", "+"), ("subtract", "-"), ("multiply", "*"), ("divide", "/"), ("like", "like"), ("ilike", "ilike")];
    match (operators.iter().find(|(known, _)| *known == name), types) {
        (Some((_, symbol)), [left, right]) => {
            Error::project(format!("there is no operator {} {symbol} {}", shown(left), shown(right)))
                .hint("cast one of its sides")
        }
        _ => Error::project(format!("there is no function {name}({})", types.iter().map(shown).join(", ")))
            .hint(format!("cast the arguments to fit {}", function::named(name).map(Function::signature).join(" or "))),
    }
}

/// Puts a unit of time in lower case and in the singular: `YEARS` becomes `year`.
fn normalise_unit(unit: &mut Expr) -> Result<()> {
    let name = unit
        .constant_text()
        .ok_or_else(|| Error::project("the part of a date must be named by a constant"))?
        .to_lowercase();
    *unit = Expr::text(name.strip_suffix('s').unwrap_or(&name));
    Ok(())
}

pub fn arguments(function: &ast::Function) -> Result<Vec<&ast::Expr>> {
    let list = match &function.args {
        FunctionArguments::None => return Ok(vec![]),
        FunctionArguments::Subquery(_) => return Err(unsupported(format!("{} of a subquery", function.name))),
        FunctionArguments::List(list) => list,
    };
    let is_count = function.name.to_string().eq_ignore_ascii_case("count");
    let args = list.args.iter().filter(|arg| !is_count || **arg != FunctionArg::Unnamed(FunctionArgExpr::Wildcard));
    args.map(|arg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
        other => Err(unsupported(format!("the argument `{other}`"))),
    })
    .collect()
}

impl Binder<'_> {
    pub(super) fn function(&mut self, function: &ast::Function, scope: &Scope) -> Result<Expr> {
        let parts = parse::names(&function.name);
        let name = if let [only] = parts.as_slice() { only.folded() } else { String::new() };
        let is_ranked = name == "mode" || name.starts_with("percentile_");
        refuse(&[
            (!function.within_group.is_empty() && !is_ranked, "WITHIN GROUP after this function"),
            (function.null_treatment.is_some(), "IGNORE NULLS"),
        ])?;
        // Built-in formulas, which have no span, must not call a project's function of the same name.
        let own = self
            .catalog
            .functions()
            .iter()
            .find(|(own, _)| self.text.span.is_some() && parts.len() == 1 && parts[0].matches(own));
        let args = self.exprs(arguments(function)?, scope)?;
        if own.is_none() && (function.over.is_some() || aggregate::is_known(&name)) {
            let call = self.aggregate_or_window(&name, args, function, scope)?;
            return self.collated_call(call);
        }
        let is_plain = !matches!(&function.args, FunctionArguments::List(list) if list.duplicate_treatment.is_some() || !list.clauses.is_empty());
        if !is_plain || function.filter.is_some() || function.over.is_some() {
            return Err(Error::project(format!("`{}` is not an aggregate", function.name)));
        }
        let types = args.iter().map(|arg| arg.ty.clone()).collect_vec();
        let is_public = function::named(&name).any(|function| function.public || self.is_in_formula);
        let is_isnull = name == "isnull" && self.written_for == Some(WrittenFor::Mssql);
        match own {
            Some((name, definition)) => self.project_function(name, definition.as_ref().map_err(Clone::clone)?, args),
            None if GENERIC.contains(&name.as_str()) || is_isnull => self.generic(&name, args),
            None if is_public && function::resolve(&name, &types).is_some() => self.call(&name, args),
            None => match self.routine(&parts, args)? {
                Some(call) => Ok(call),
                None if is_public => Err(no_overload(&name, &types)),
                None => self.at(&function.name, Err(self.unknown_function(&parts))),
            },
        }
    }

    fn unknown_function(&self, parts: &[Name]) -> Error {
        let known = function_names().chain(self.catalog.functions().keys().map(String::as_str));
        let typed = parts.iter().join(".");
        Error::project(format!("unknown function `{typed}`"))
            .suggest(&typed, known)
            .hint("a database's own function is written DATASTORE.NAME(...)")
    }

    fn routine(&mut self, parts: &[Name], args: Vec<Expr>) -> Result<Option<Expr>> {
        if parts.len() == 1 && self.default_datastore.is_none() {
            return Ok(None);
        }
        let types = args.iter().map(|arg| arg.ty.clone()).collect_vec();
        let Some(routine) = self.catalog.routine(&self.path(parts)?, &types)? else { return Ok(None) };
        let args = args
            .into_iter()
            .zip(&routine.params)
            .map(|(arg, ty)| if arg.ty == Type::Unknown { coerce::implicit(arg, ty) } else { Ok(arg) });
        let args = args.try_collect()?;
        let ty = routine.returns.clone();
        Ok(Some(Expr::new(Op::Routine(Arc::new(routine)), args, ty)))
    }

    fn project_function(
        &mut self,
        name: &str,
        definition: &super::FunctionDefinition,
        args: Vec<Expr>,
    ) -> Result<Expr> {
        if self.inlining.iter().any(|outer| outer == name) {
            return Err(Error::project(format!("function `{name}` calls itself")));
        }
        if args.len() != definition.args.len() {
            return Err(Error::project(format!(
                "`{name}({})` is given {} arguments",
                definition.args.join(", "),
                args.len()
            )));
        }
        self.inlining.push(name.into());
        let body = self.inline(definition.sql.clone(), definition.args.iter().map(String::as_str).zip(args));
        self.inlining.pop();
        body
    }

    pub(super) fn inline<'n>(&mut self, sql: SqlText, args: impl Iterator<Item = (&'n str, Expr)>) -> Result<Expr> {
        let columns = args.map(|(name, expr)| Visible {
            table: None,
            column: Column::new(name, expr.ty.clone()),
            expr,
            merged: false,
        });
        let scope = Scope { columns: columns.collect(), ..Scope::default() };
        let parsed = sql.expr()?;
        let caller = std::mem::replace(&mut self.text, Arc::new(sql));
        let body = self.expr(&parsed, &scope);
        self.text = caller;
        match body? {
            body if body.size() <= LARGEST_EXPRESSION => Ok(body),
            _ => Err(Error::project(format!("with its functions inlined, the expression has more than {LARGEST_EXPRESSION} parts, which is the limit"))
                .hint("compute the inner calls in an earlier step")),
        }
    }

    /// Calls one of the library's functions or operators.
    pub(super) fn call(&mut self, name: &str, mut args: Vec<Expr>) -> Result<Expr> {
        let types = args.iter().map(|arg| arg.ty.clone()).collect_vec();
        let function = function::resolve(name, &types).ok_or_else(|| no_overload(name, &types))?;
        if matches!(name, "extract" | "date_trunc") {
            normalise_unit(&mut args[0])?;
            let sample = if function.params[1] == Type::Interval { "1 day".into() } else { Value::Int(0) };
            function
                .call(&[args[0].constant().cloned().unwrap_or(Value::Null), sample])
                .map_err(|error| error.blame(Fault::Project))?;
        }
        let args: Vec<Expr> =
            args.into_iter().zip(&function.params).map(|(arg, param)| coerce::implicit(arg, param)).try_collect()?;
        match &function.body {
            Body::Formula(write) => {
                let spelled = |arg: &Expr| {
                    Some(text::format(arg.constant().filter(|value| !value.is_null())?, &arg.ty).ok()?.into_owned())
                };
                let sql = write(&Constants(args.iter().map(spelled).collect()))
                    .map_err(|error| error.blame(Fault::Project))?;
                let utc = self.now;
                self.now += if OF_LOCAL_TIME.contains(&name) { self.catalog.utc_offset(utc) } else { 0 };
                let body = self.formula(sql, args);
                self.now = utc;
                let body = body?;
                if body.ty.unbounded() == function.returns {
                    Ok(body)
                } else {
                    coerce::explicit(body, &function.returns)
                }
            }
            Body::Kernel(_) => {
                // Operators on constants are worked out here, so that databases see a constant beside their index.
                let constants: Option<Vec<_>> = args.iter().map(|arg| arg.constant().cloned()).collect();
                let folded =
                    constants.filter(|_| !function.public).and_then(|constants| function.call(&constants).ok());
                let call = Expr::of_function(function, args);
                Ok(folded.map_or(call.clone(), |value| Expr::literal(value, call.ty)))
            }
        }
    }

    fn generic(&mut self, name: &str, mut args: Vec<Expr>) -> Result<Expr> {
        let unified = |op, args| {
            coerce::unify(args)
                .map(|(mut args, ty)| if args.len() == 1 { args.remove(0) } else { Expr::new(op, args, ty) })
        };
        let texts = |args: Vec<Expr>| args.into_iter().map(concat_text).collect::<Result<Vec<_>>>();
        match (name, args.len()) {
            ("now", 0) => Ok(Expr::new(Op::Now(self.now), vec![], Type::TimestampTz)),
            ("coalesce", 1..) | ("nvl" | "ifnull", 2) => unified(Op::Coalesce, args),
            ("greatest", 1..) => unified(Op::Greatest, args),
            ("least", 1..) => unified(Op::Least, args),
            ("isnull", 2) => self.in_first_type(args.remove(0), args.remove(0)),
            ("nullif", 2) if self.collates(&args[0].ty) => {
                let is_equal = coerce::compare(args[0].clone(), Comparison::Equal, args[1].take())?;
                Ok(Expr::case([(self.collated(is_equal)?, Expr::null(args[0].ty.clone()))], args[0].take()))
            }
            ("nullif", 2) => {
                let own = args[0].ty.clone();
                let pair = coerce::comparable(args)?;
                let compared = pair[0].ty.clone();
                // PostgreSQL compares these types without a cast, so the result has the first one's.
                let keeps_own = own.is_integer() && compared.is_integer()
                    || own.is_float()
                    || own == Type::Date
                    || own.is_timestamp();
                let result = Expr::new(Op::NullIf, pair, compared);
                if keeps_own { coerce::explicit(result, &own) } else { Ok(result) }
            }
            ("decode", 3..) if args[0].ty != Type::Bool => decode(args).map_err(|error| {
                error.instead(
                    "`decode` takes conditions, as in Data Services, while Oracle's DECODE compares its first argument \
                     with each value; write `decode(code = 0, 'new', 'other')`, or `case code when 0 then ...`",
                )
            }),
            ("decode", 2..) | ("ifthenelse", 3) => decode(args),
            ("concat", 1..) => {
                let parts = args.into_iter().map(|arg| self.spelled(arg)).try_collect()?;
                Ok(Expr::concat(texts(parts)?.into_iter().map(or_empty)))
            }
            ("concat_ws", 2..) => {
                let separator = coerce::as_text(args.remove(0))?;
                let joined = Expr::concat(
                    texts(args)?.into_iter().map(|text| or_empty(Expr::concat([separator.clone(), text]))),
                );
                let length = self.call("length", vec![separator])?;
                let start = self.call("add", vec![length, Expr::literal(1, Type::Int)])?;
                self.call("substr", vec![joined, start])
            }
            ("row_hash", 1..) => row_hash::of(args),
            ("date_part", 2) => self.date_part(args),
            ("gen_row_num", 0) | ("gen_row_num_by_group", 1..) => {
                Ok(Expr::row_number(args.into_iter().map(coerce::settled).collect(), vec![]))
            }
            ("num_nulls" | "num_nonnulls", 1..) => {
                let test = if name == "num_nulls" { Expr::missing } else { Expr::present };
                let mut counts = args.into_iter().map(|arg| test(coerce::settled(arg)).cast(Type::Int));
                counts.try_fold(Expr::literal(0, Type::Int), |sum, count| Expr::call("add", vec![sum, count]))
            }
            ("grouping", 1..=31) => Ok(Expr::new(Op::Grouping, args, Type::Int)),
            _ => Err(Error::project(format!("`{name}` does not take {} arguments", args.len()))),
        }
    }
}

/// `concat` writes a boolean as one letter, unlike a cast.
fn concat_text(arg: Expr) -> Result<Expr> {
    match arg.ty {
        Type::Bool => Expr::call("left", vec![coerce::as_text(arg)?, Expr::literal(1, Type::Int)]),
        _ => coerce::as_text(arg),
    }
}

fn or_empty(text: Expr) -> Expr {
    if text.constant_text().is_some() { text } else { Expr { ty: Type::TEXT, ..text.or_else(Expr::text("")) } }
}
