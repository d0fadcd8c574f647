//! Casts, written and implied.

use crate::error::{Error, Fault, Result};
use crate::plan::{Comparison, Expr, Op, Plan};
use crate::value::{Type, Value, cast};

/// Casts `expr`. A constant is converted at once, and a quoted one that does not convert is a mistake.
fn convert(expr: Expr, to: &Type, implicit: bool) -> Result<Expr> {
    if let Some(value) = expr.constant() {
        match cast::cast(value, &expr.ty, to) {
            Ok(value) => {
                let scale = value.text().ok().map(|number| crate::value::decimal::split(number).2.len() as u16);
                let ty = if *to == Type::DECIMAL { Type::Decimal { precision: None, scale } } else { to.clone() };
                return Ok(Expr::literal(value, ty));
            }
            Err(error) if expr.ty == Type::Unknown => return Err(error.blame(Fault::Project)),
            Err(_) => {}
        }
    }
    let ty = if *to == Type::DECIMAL { Type::Decimal { precision: None, scale: expr.ty.scale() } } else { to.clone() };
    Ok(if expr.ty == ty { expr } else { Expr::new(Op::Cast { implicit }, vec![expr], ty) })
}

pub fn explicit(expr: Expr, to: &Type) -> Result<Expr> {
    if !cast::exists(&expr.ty, to) && expr.constant() != Some(&Value::Null) {
        return Err(Error::project(format!("{} cannot be cast to {to}", expr.ty)));
    }
    convert(expr, to, false)
}

/// Gives `expr` the family of `to`; its own bounds stay. The caller has checked that it converts.
pub fn implicit(expr: Expr, to: &Type) -> Result<Expr> {
    match (&expr.ty, to) {
        (Type::Unknown, _) => convert(expr, &to.unbounded(), true),
        // PostgreSQL would pad for some operators, so this cast is always written.
        (Type::Char(_), Type::Text(_)) => convert(expr, &Type::TEXT, false),
        (from, _) if from.unbounded() == to.unbounded() => Ok(expr),
        (from, _) => {
            let by_itself = from.distance_to(to).is_some();
            convert(expr, &to.unbounded(), by_itself)
        }
    }
}

pub fn condition(expr: Expr) -> Result<Expr> {
    match expr.ty {
        Type::Bool | Type::Unknown => implicit(expr, &Type::Bool),
        // MySQL's BOOLEAN is a small integer.
        Type::SmallInt => explicit(expr, &Type::Bool),
        // Data Services' checks give 1 or 0.
        Type::Int if matches!(expr.op, Op::Cast { .. }) && expr.args[0].ty == Type::Bool => Ok({ expr }.args.remove(0)),
        other => {
            Err(Error::project(format!("a condition must be boolean, not {other}")).hint("compare it with something"))
        }
    }
}

pub fn common_type<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Result<Type> {
    let mut common: Option<Type> = None;
    let mut has_quoted = false;
    for expr in exprs {
        if expr.ty == Type::Unknown {
            has_quoted |= expr.constant() != Some(&Value::Null);
            continue;
        }
        let so_far = common.unwrap_or(expr.ty.clone());
        let mismatch = || {
            Error::project(format!("{so_far} and {} cannot be matched", expr.ty)).hint("cast one to the other's type")
        };
        common = Some(so_far.common(&expr.ty).ok_or_else(mismatch)?);
    }
    Ok(common.map_or(Type::TEXT, |ty| if has_quoted { ty.unbounded() } else { ty }))
}

/// Brings the branches of a CASE, or the like, to one type.
pub fn unify(exprs: Vec<Expr>) -> Result<(Vec<Expr>, Type)> {
    let ty = common_type(&exprs)?;
    let exprs = exprs.into_iter().map(|expr| {
        if expr.constant() == Some(&Value::Null) { Ok(Expr::null(ty.clone())) } else { implicit(expr, &ty) }
    });
    Ok((exprs.collect::<Result<_>>()?, ty))
}

/// Brings values to the type that they are compared in.
pub fn comparable(exprs: Vec<Expr>) -> Result<Vec<Expr>> {
    let padded = exprs.iter().map(|expr| expr.ty.clone()).find(|ty| matches!(ty, Type::Char(_)));
    // In a comparison with `char`, the trailing blanks of a constant or a `varchar` are ignored.
    let takes_padding = |expr: &Expr| matches!(expr.ty, Type::Char(_) | Type::Unknown | Type::Text(Some(_)));
    if let Some(ty) = padded.filter(|_| exprs.iter().all(takes_padding)) {
        // A `char` column gets no cast, so that its indexes stay usable.
        let unpadded = |expr: Expr| match expr.ty {
            Type::Text(Some(length)) => convert(expr, &Type::Char(length), false),
            Type::Unknown => {
                Ok(Expr::literal(expr.constant_text().map(|text| text.trim_end_matches(' ').to_owned()), ty.clone()))
            }
            _ => Ok(expr),
        };
        return exprs.into_iter().map(unpadded).collect();
    }
    if exprs.iter().any(|expr| expr.ty == Type::Bool) {
        return exprs.into_iter().map(condition).collect();
    }
    let ty = match common_type(&exprs)? {
        Type::Real if exprs.iter().any(|expr| !matches!(expr.ty, Type::Real | Type::Unknown)) => Type::Double,
        ty => ty.unbounded(),
    };
    exprs.into_iter().map(|expr| implicit(expr, &ty)).collect()
}

pub fn compare(left: Expr, comparison: Comparison, right: Expr) -> Result<Expr> {
    Ok(Expr::new(Op::Compare(comparison), comparable(vec![left, right])?, Type::Bool))
}

pub fn as_text(expr: Expr) -> Result<Expr> {
    if expr.ty.is_text() { implicit(expr, &Type::TEXT) } else { explicit(expr, &Type::TEXT) }
}

/// Makes text of a quoted constant or NULL that nothing has given a type.
pub fn settled(expr: Expr) -> Expr {
    if expr.ty == Type::Unknown { Expr { ty: Type::TEXT, ..expr } } else { expr }
}

pub fn settle(mut plan: Plan) -> Plan {
    if let crate::plan::Node::Project { exprs, .. } = &mut plan.node {
        for (field, expr) in plan.fields.iter_mut().zip(exprs).filter(|(field, _)| field.column.ty == Type::Unknown) {
            *expr = settled(expr.take());
            field.column.ty = Type::TEXT;
        }
    }
    plan
}
