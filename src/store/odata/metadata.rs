//! Entity sets and their types, from `$metadata`.

use indexmap::IndexMap;
use itertools::Itertools;
use roxmltree::{Document, Node};

use super::extractor::is_queue_field;
use crate::error::{Error, Result};
use crate::plan::catalog::{Table, TableKind, TableName};
use crate::plan::parse::DEEPEST_NESTING;
use crate::value::{Column, Native, Type};

pub const NAME: &str = "OData";
const DEEPEST_INHERITANCE: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum ProtocolVersion {
    /// Version 2, and also version 3, which answers as version 2 does when asked to.
    Two,
    Four,
}

pub struct Metadata {
    pub version: ProtocolVersion,
    pub sets: IndexMap<String, Table>,
}

/// Returns the column's type as the service names it, such as `Edm.Int32`.
pub fn edm_type(column: &Column) -> &str {
    column.native_in(NAME).map_or("", |native| &native.declaration)
}

fn named<'a, 'x>(parent: Node<'a, 'x>, tag: &'static str) -> impl Iterator<Item = Node<'a, 'x>> {
    parent.descendants().filter(move |node| node.tag_name().name() == tag)
}

/// Returns a property's column, or `None` for a stream. Enums become text, and structures and collections JSON text.
fn column(property: Node) -> Option<Column> {
    let name = property.attribute("Name")?;
    let declaration = property.attribute("Type")?;
    let number = |facet| property.attribute(facet).and_then(|number| number.parse::<u16>().ok());
    let is_day = property.attributes().any(|given| given.name() == "display-format" && given.value() == "Date");
    let ty = match declaration.strip_prefix("Edm.").unwrap_or("") {
        "Stream" => return None,
        "Boolean" => Type::Bool,
        "Byte" | "SByte" | "Int16" => Type::SmallInt,
        "Int32" => Type::Int,
        "Int64" => Type::BigInt,
        "Single" => Type::Real,
        "Double" => Type::Double,
        "Decimal" => match number("Precision").zip(number("Scale")) {
            Some((precision @ 1..=1000, scale)) if scale <= precision => Type::decimal(precision, scale),
            _ => Type::DECIMAL,
        },
        "Date" => Type::Date,
        "DateTime" if is_day => Type::Date,
        "DateTime" => Type::Timestamp,
        "DateTimeOffset" => Type::TimestampTz,
        "Time" | "TimeOfDay" => Type::Time,
        "Guid" => Type::Uuid,
        "Binary" => Type::Bytes,
        "String" => Type::Text(number("MaxLength").filter(|length| *length > 0).map(u32::from)),
        _ => Type::TEXT,
    };
    let native = Native { dialect: NAME, declaration: declaration.into(), ..Native::default() };
    Some(Column { name: name.into(), ty, native: Some(native.into()) })
}

pub fn read(xml: &str) -> Result<Metadata> {
    if !crate::store::xml::is_shallow(xml) {
        let message = format!("$metadata is nested more than {DEEPEST_NESTING} levels deep, which is the limit");
        return Err(Error::run(message));
    }
    let document = Document::parse(xml).map_err(|error| {
        Error::run(format!("$metadata is not XML that downflow reads: {error}"))
            .hint("the URL must be the service's root")
    })?;
    let root = document.root_element();
    let is_four = root.attribute("Version").is_some_and(|version| version.starts_with('4'));
    let version = if is_four { ProtocolVersion::Four } else { ProtocolVersion::Two };
    let mut types = std::collections::HashMap::new();
    for schema in named(root, "Schema") {
        for prefix in ["Namespace", "Alias"].into_iter().filter_map(|name| schema.attribute(name)) {
            for entity in named(schema, "EntityType") {
                types.insert(format!("{prefix}.{}", entity.attribute("Name").unwrap_or("")), entity);
            }
        }
    }
    let table = |set: Node| {
        let name = set.attribute("Name")?;
        let own = types.get(set.attribute("EntityType")?);
        let family = std::iter::successors(own, |entity| types.get(entity.attribute("BaseType")?));
        let family = family.take(DEEPEST_INHERITANCE).copied().collect_vec();
        let all = |tag| family.iter().rev().flat_map(move |entity| named(*entity, tag));
        let columns = all("Property").filter_map(column).collect_vec();
        let position = |part: Node| columns.iter().position(|column| Some(&*column.name) == part.attribute("Name"));
        // A key that holds the queue's fields tells images apart, and not rows.
        let of_row = |part: Node| position(part).filter(|at| !is_queue_field(&columns[*at].name));
        let key = all("PropertyRef").map(of_row).collect::<Option<_>>().unwrap_or_default();
        let name = TableName { schema: None, name: name.into() };
        let table = Table { name, kind: TableKind::Stored, columns, key, ..Table::default() };
        (!table.columns.is_empty()).then(|| (table.name.name.clone(), table))
    };
    Ok(Metadata { version, sets: named(root, "EntitySet").filter_map(table).collect() })
}
