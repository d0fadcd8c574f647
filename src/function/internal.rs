//! What SQLite and the local engine need to give casts, equality and ordering the contract's meaning.

use itertools::{Itertools, iproduct};

use super::{Function, Library};
use crate::error::Error;
use crate::value::{Type, cast, order};

const TYPES: &str =
    "boolean smallint integer bigint numeric real double text bytea date time timestamp timestamptz interval uuid";

/// Finds the kernel that converts between two types, leaving `to`'s bounds aside.
pub fn cast_function(from: &Type, to: &Type) -> Option<&'static Function> {
    super::named(&format!("{}_to_{}", from.word(), to.word())).next()
}

pub fn define(library: &mut Library) {
    let types = TYPES.split(' ').filter_map(Type::from_word);
    for (from, to) in iproduct!(types.clone(), types).filter(|(from, to)| from != to && cast::exists(from, to)) {
        let signature = format!("_{0}_to_{1}({0}) {1}", from.word(), to.word());
        library.kernel(&signature, move |args| cast::cast(&args[0], &from, &to));
    }
    library.kernel("_fit(numeric, integer, integer) numeric", |args| {
        cast::cast(&args[0], &Type::DECIMAL, &Type::decimal(args[1].int()? as u16, args[2].int()? as u16))
    });
    library.kernel("_places(numeric, integer) numeric", |args| {
        order::canonical(&args[0], &Type::Decimal { precision: None, scale: Some(args[1].int()? as u16) })
    });
    for ty in [Type::Interval, Type::Double] {
        library.kernel(&format!("_canonical({0}) {0}", ty.word()), move |args| order::canonical(&args[0], &ty));
    }
    for ty in [Type::DECIMAL, Type::Interval] {
        let word = ty.word();
        let tagged = ty.clone();
        library.kernel(&format!("_order({word}) text"), move |args| Ok(order::sort_key(&args[0], &ty)?.into()));
        // `min` and `max` pick among tags, which sort as their values do and still hold them.
        library.kernel(&format!("_tag({word}) text"), move |args| {
            Ok(format!("{} {}", order::sort_key(&args[0], &tagged)?, args[0].text()?).into())
        });
    }
    // A database also gives true for a NULL stamp, and compares in its own order. For digits, that is the bytes' order.
    library.kernel("_stamp_from(text, text) boolean", |args| Ok((args[0].text()? >= args[1].text()?).into()));
    library.kernel("_one_row(bigint) boolean", |args| match args[0].int()? {
        ..=1 => Ok(true.into()),
        _ => Err(Error::run("more than one row returned by a subquery used as an expression")),
    });
    library.kernel("_ranked_piece(bigint, text, text) text", |args| {
        let separator = args[1].text()?;
        let text = args[2].text()?;
        Ok(format!("{}:{}:{}:{separator}{text}", args[0].int()?, separator.len(), text.len()).into())
    });
    library.kernel("_in_order(text) text", |args| Ok(in_order(args[0].text()?).into()));
    library.kernel("_untag(text) text", |args| {
        Ok(args[0].text()?.split_once(' ').map(|(_, value)| value.to_owned()).into())
    });
}

/// Joins what `ranked_piece` wrote, by rank. The first piece has no separator before it.
fn in_order(mut rest: &str) -> Option<String> {
    let mut pieces = Vec::new();
    while let Some((rank, separator, text, after)) = rest.splitn(4, ':').collect_tuple() {
        let (separator, after) = after.split_at_checked(separator.parse().ok()?)?;
        let (text, after) = after.split_at_checked(text.parse().ok()?)?;
        pieces.push((rank.parse::<u64>().ok()?, separator, text));
        rest = after;
    }
    Some(pieces.into_iter().sorted().flat_map(|(_, separator, text)| [separator, text]).skip(1).collect())
}
