//! The values of a target's keys for facts and dimensions: `validity`, `unknown_member`, `indexes` and `grants`.

use super::Placed;
use super::flow::name;
use super::target::{column, columns};
use super::yaml::{Content, YamlNode, each};
use crate::error::Result;
use crate::plan::catalog::Name;
use crate::value::time;

const PRIVILEGES: [&str; 4] = ["select", "insert", "update", "delete"];

/// A `history` table's own names and values, where they are not the usual ones.
#[derive(Clone, Default)]
pub struct Validity {
    pub from: Option<Name>,
    pub to: Option<Name>,
    pub current: Option<Name>,
    /// The time at which a current version ends, in microseconds.
    pub open_end: Option<i64>,
    /// What `current` holds for a current version, and then for any other.
    pub flags: Option<Placed<[String; 2]>>,
}

/// Each column with its value as it is written. `None` is NULL.
pub type MemberValues = Vec<(Placed<Name>, Placed<Option<String>>)>;

#[derive(Clone)]
pub struct Index {
    pub columns: Vec<Placed<Name>>,
    pub is_unique: bool,
}

#[derive(Clone)]
pub struct Grant {
    /// The privilege as SQL spells it, such as `SELECT`.
    pub privilege: String,
    pub role: Placed<Name>,
}

pub fn validity(node: &YamlNode) -> Result<Validity> {
    let mut fields = node.fields(&["from", "to", "open_end", "current", "flags"]);
    let validity = Validity {
        from: fields.optional("from", name),
        to: fields.optional("to", name),
        current: fields.optional("current", name),
        open_end: fields.optional("open_end", open_end).flatten(),
        flags: fields.optional("flags", flags),
    };
    fields.finish(Some(validity))
}

fn open_end(node: &YamlNode) -> Result<Option<i64>> {
    if matches!(node.content, Content::Null) {
        return Ok(None);
    }
    let end = time::parse(node.text()?).and_then(|written| written.utc());
    match end.filter(|end| time::is_finite(*end) && *end > chrono::Utc::now().timestamp_micros()) {
        Some(end) => Ok(Some(end)),
        None => Err(node.mistake("`open_end` must be a date in the future").hint("write one such as 9999-12-31")),
    }
}

fn flags(node: &YamlNode) -> Result<Placed<[String; 2]>> {
    match node.items() {
        [current, closed] if current.text()? != closed.text()? => {
            Ok(node.placed([current.string()?, closed.string()?]))
        }
        _ => Err(node
            .mistake("`flags` takes two different values")
            .hint("write that of a current version first, as in `flags: [Y, N]`")),
    }
}

pub fn unknown_member(node: &YamlNode) -> Result<Placed<MemberValues>> {
    let value = |node: &YamlNode| match node.content {
        Content::Null => Ok(node.placed(None)),
        _ => node.string().map(|text| node.placed(Some(text))),
    };
    Ok(node.placed(node.each_entry(|name, written| Ok((column(name)?, value(written)?)))?))
}

pub fn index(node: &YamlNode) -> Result<Index> {
    let some_columns = |node: &YamlNode| match columns(node)? {
        none if none.is_empty() => Err(node.mistake("an index needs a column")),
        some => Ok(some),
    };
    if !node.is_map() {
        return Ok(Index { columns: some_columns(node)?, is_unique: false });
    }
    let mut fields = node.fields(&["columns", "unique"]);
    let columns = fields.required("columns", some_columns);
    let is_unique = fields.or_default("unique", YamlNode::flag);
    fields.finish(columns.map(|columns| Index { columns, is_unique }))
}

pub fn grants(node: &YamlNode) -> Result<Vec<Grant>> {
    let mut fields = node.fields(&PRIVILEGES);
    let mut grants = Vec::new();
    for privilege in PRIVILEGES {
        let grant = |role: &YamlNode| match column(role)? {
            name if name.value.text.is_empty() => Err(role.mistake("a name cannot be empty")),
            role => Ok(Grant { privilege: privilege.to_uppercase(), role }),
        };
        grants.extend(fields.or_default(privilege, |roles| each(roles.items(), grant)));
    }
    fields.finish(Some(grants))
}
