//! One of a flow's `targets`.

use std::fmt;

use super::Placed;
use super::applicable::TargetKind;
use super::data_test::{self, DataTest};
use super::flow::{TableNames, dotted, name};
use super::warehouse::{self, Grant, Index, MemberValues, Validity};
use super::yaml::{YamlNode, each};
use crate::error::Result;
use crate::plan::bind::transform::RowLimit;
use crate::plan::catalog::{Name, Path};
use crate::plan::parse::SqlText;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Sync,
    Upsert,
    Replace,
    Append,
    History,
    Changes,
    Apply,
    View,
}

const MODES: [(&str, Mode); 8] = [
    ("sync", Mode::Sync),
    ("upsert", Mode::Upsert),
    ("replace", Mode::Replace),
    ("append", Mode::Append),
    ("history", Mode::History),
    ("changes", Mode::Changes),
    ("apply", Mode::Apply),
    ("view", Mode::View),
];

impl Mode {
    pub fn named(name: &str) -> Option<Mode> {
        MODES.iter().find(|(known, _)| *known == name).map(|(_, mode)| *mode)
    }

    /// Whether the table is to hold this target's rows and no others.
    pub fn owns_table(self) -> bool {
        matches!(self, Mode::Sync | Mode::Replace | Mode::View) || self.keeps_the_past()
    }

    /// Whether the table holds what no reload could bring back.
    pub fn keeps_the_past(self) -> bool {
        matches!(self, Mode::History | Mode::Changes)
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MODES.iter().find(|(_, mode)| mode == self).map_or("", |(name, _)| name))
    }
}

#[derive(Clone, Debug)]
pub enum Delta {
    Hash,
    Compare,
    Cdc,
    Files(Placed<()>),
    Watermark {
        column: Placed<Name>,
        lookback: Option<Placed<String>>,
        ignores_other_tables: bool,
    },
    /// `columns` pairs a key column with its name in the log.
    LogTable {
        log: Placed<Vec<Name>>,
        sequence: Placed<Name>,
        columns: Vec<(Placed<Name>, Placed<Name>)>,
        ignores_other_tables: bool,
    },
}

impl Delta {
    /// Whether the user accepts that a change to a row's other inputs is missed.
    pub fn ignores_other_tables(&self) -> bool {
        matches!(
            self,
            Delta::Watermark { ignores_other_tables: true, .. } | Delta::LogTable { ignores_other_tables: true, .. }
        )
    }
}

/// How much of a load the databases do. The variants are ordered from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Pushdown {
    /// downflow computes something.
    Partial,
    /// Databases compute everything, and downflow only moves rows.
    Source,
    /// No row passes through downflow.
    Full,
}

impl Pushdown {
    pub fn meaning(self) -> &'static str {
        match self {
            Pushdown::Full => "no row passes through downflow",
            Pushdown::Source => "databases compute everything, and downflow only moves rows",
            Pushdown::Partial => "downflow computes some parts",
        }
    }
}

impl fmt::Display for Pushdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone)]
pub struct TargetConfig {
    pub table: Placed<Path>,
    pub from: Placed<Vec<Name>>,
    /// The query that a pattern's table goes through.
    pub sql: Option<SqlText>,
    pub scope: Option<SqlText>,
    pub description: Option<String>,
    pub column_descriptions: Vec<(Placed<Name>, String)>,
    pub mode: Mode,
    pub key: Vec<Placed<Name>>,
    /// The result's columns go into the table's first ones, whatever their names.
    pub by_position: bool,
    pub delta: Delta,
    pub pushdown: Option<Placed<Pushdown>>,
    pub allow_empty: bool,
    pub max_deletes: Option<RowLimit>,
    pub track: Option<Vec<Placed<Name>>>,
    pub effective: Option<Placed<Name>>,
    pub surrogate_key: Option<Placed<Name>>,
    pub overwrite: Vec<Placed<Name>>,
    pub validity: Option<Validity>,
    pub unknown_member: Option<Placed<MemberValues>>,
    pub audit: Vec<Placed<Name>>,
    pub indexes: Vec<Index>,
    /// The columns that a new Delta table is partitioned by.
    pub partition_by: Vec<Placed<Name>>,
    pub grants: Vec<Grant>,
    pub fails_on_schema_change: bool,
    pub tests: Vec<DataTest>,
    /// What a pattern's table is loaded as if its result turns out to have no key.
    pub without_key: Option<Box<TargetConfig>>,
    pub operation: Option<Placed<Name>>,
    pub sequence: Option<Placed<Name>>,
    pub renamed_from: Option<Placed<Path>>,
    /// Each column's old and new name. An empty list says that a column which comes as another goes is a new one.
    pub renamed_columns: Option<Vec<(Placed<Name>, Placed<Name>)>>,
}

impl TargetConfig {
    /// Whether rows are matched with the table's by key.
    pub fn needs_key(&self) -> bool {
        !matches!(
            (self.mode, &self.delta),
            (Mode::Replace | Mode::View, _) | (Mode::Append, Delta::Hash | Delta::Files(_))
        )
    }

    /// Returns the `flags` of `validity` as they are written, or none.
    pub fn written_flags(&self) -> Vec<String> {
        self.validity.iter().flat_map(|validity| &validity.flags).flat_map(|flags| flags.value.clone()).collect()
    }

    /// Returns the names of the steps or tables that the target reads: its `from`, and any log table.
    pub fn sources(&self) -> impl Iterator<Item = &Vec<Name>> {
        let log = if let Delta::LogTable { log, .. } = &self.delta { Some(&log.value) } else { None };
        [&self.from.value].into_iter().chain(log)
    }
}

/// Reads a list of columns. `key: a, b` means the same as `key: [a, b]`.
pub fn columns(node: &YamlNode) -> Result<Vec<Placed<Name>>> {
    match node.text() {
        Ok(text) if text.contains(',') && !text.contains('"') => {
            Ok(text.split(',').map(|part| node.placed(Name::loose(part.trim()))).collect())
        }
        _ => each(node.items(), column),
    }
}

pub fn column(node: &YamlNode) -> Result<Placed<Name>> {
    Ok(node.placed(name(node)?))
}

fn delta(node: &YamlNode) -> Result<Delta> {
    if !node.is_map() {
        let needs_more = |key: &str, example: &str| {
            node.mistake(format!("`{key}` needs further settings")).hint(format!("write `delta: {example}`"))
        };
        let kinds = ["hash", "compare", "cdc", "files", "watermark", "log_table"].map(|name| (name, name));
        return match node.choice("delta", &kinds)? {
            "hash" => Ok(Delta::Hash),
            "compare" => Ok(Delta::Compare),
            "cdc" => Ok(Delta::Cdc),
            "files" => Ok(Delta::Files(node.placed(()))),
            "watermark" => Err(needs_more("watermark", "{watermark: COLUMN}")),
            other => Err(needs_more(other, "{log_table: TABLE, sequence: COLUMN}")),
        };
    }
    let other_tables = |node: &YamlNode| node.choice("other_tables", &[("follow", false), ("ignore", true)]);
    if node.get("log_table").is_none() && node.get("sequence").is_none() {
        let mut fields = node.fields(&["watermark", "lookback", "other_tables", "log_table"]);
        let column = fields.required("watermark", column);
        let lookback = fields.optional("lookback", |node| Ok(node.placed(node.string()?)));
        let ignores_other_tables = fields.or_default("other_tables", other_tables);
        return fields.finish(column.map(|column| Delta::Watermark { column, lookback, ignores_other_tables }));
    }
    let mut fields = node.fields(&["log_table", "sequence", "columns", "other_tables"]);
    let ignores_other_tables = fields.or_default("other_tables", other_tables);
    let log = fields.required("log_table", |node| Ok(node.placed(dotted(node)?)));
    let sequence = fields.required("sequence", column);
    let columns = fields.or_default("columns", |node| node.each_entry(|key, name| Ok((column(key)?, column(name)?))));
    let delta = |(log, sequence)| Delta::LogTable { log, sequence, columns, ignores_other_tables };
    fields.finish(log.zip(sequence).map(delta))
}

pub fn row_limit(node: &YamlNode) -> Result<RowLimit> {
    let text = node.text()?;
    let limit = match text.strip_suffix('%') {
        Some(share) => share.trim().parse().ok().filter(|share| (0.0..=100.0).contains(share)).map(RowLimit::Percent),
        None => text.parse().ok().map(RowLimit::Rows),
    };
    limit.ok_or_else(|| node.mistake("expected a number of rows, or a share such as 20%"))
}

/// The keys that belong to one target, and so can have no default.
const OWN_KEYS: [&str; 6] = ["table", "from", "description", "columns", "renamed_from", "renamed_columns"];

pub const KEYS_WITH_DEFAULTS: [&str; 25] = [
    "mode",
    "key",
    "by_position",
    "delta",
    "pushdown",
    "allow_empty",
    "max_deletes",
    "scope",
    "surrogate_key",
    "unknown_member",
    "audit",
    "indexes",
    "partition_by",
    "grants",
    "on_schema_change",
    "tests",
    "track",
    "overwrite",
    "effective",
    "validity",
    "operation",
    "sequence",
    "sql",
    "except",
    "at_once",
];

/// `default_step` is what `from` stands for when it is left out. A pattern reads `except` and `at_once` itself.
pub fn read(node: &YamlNode, names: &TableNames, default_step: Option<&YamlNode>) -> Result<TargetConfig> {
    let mut fields = node.fields(&[&OWN_KEYS[..], &KEYS_WITH_DEFAULTS].concat());
    let kind = TargetKind::of(node, names);
    let entries = node.entries().into_iter().flatten();
    fields.mistakes.extend(entries.filter_map(|(key, value)| kind.check(key.text().ok()?, value).err()));
    let table = fields.required("table", |node| names.table(node));
    let from = match default_step.filter(|_| node.get("from").is_none()) {
        Some(step) => step.text().ok().map(|name| step.placed(vec![Name::exact(name)])),
        None => fields.required("from", |node| Ok(node.placed(dotted(node)?))),
    };
    let description = fields.optional("description", YamlNode::string);
    let column_descriptions =
        fields.or_default("columns", |node| node.each_entry(|name, text| Ok((column(name)?, text.string()?))));
    let mode = fields.optional("mode", |node| node.choice("mode", &MODES)).unwrap_or(Mode::Sync);
    let key = fields.or_default("key", columns);
    let by_position = fields.or_default("by_position", YamlNode::flag);
    let delta = fields.optional("delta", delta);
    let sql = fields.optional("sql", YamlNode::sql);
    let scope = fields.optional("scope", |node| node.sql().and_then(|sql| sql.expr().map(|_| sql)));
    let track = fields.optional("track", columns);
    let overwrite = fields.or_default("overwrite", columns);
    let effective = fields.optional("effective", column);
    let validity = fields.optional("validity", warehouse::validity);
    let surrogate_key = fields.optional("surrogate_key", column);
    let unknown_member = fields.optional("unknown_member", warehouse::unknown_member);
    let audit = fields.or_default("audit", columns);
    let indexes = fields.or_default("indexes", |node| each(node.items(), warehouse::index));
    let partition_by = fields.or_default("partition_by", columns);
    let grants = fields.or_default("grants", warehouse::grants);
    let fails_on_schema_change =
        fields.or_default("on_schema_change", |node| node.choice("choice", &[("add", false), ("fail", true)]));
    let tests = fields.or_default("tests", |node| each(node.items(), data_test::read));
    let operation = fields.optional("operation", column);
    let sequence = fields.optional("sequence", column);
    if mode == Mode::Apply {
        fields.required("operation", |_| Ok(()));
    }
    let levels = [("full", Pushdown::Full), ("source", Pushdown::Source), ("partial", Pushdown::Partial)];
    let pushdown = fields.optional("pushdown", |node| Ok(node.placed(node.choice("pushdown", &levels)?)));
    let allow_empty = fields.or_default("allow_empty", YamlNode::flag);
    let max_deletes = fields.optional("max_deletes", row_limit);
    let renamed_from = fields.optional("renamed_from", |node| names.table(node));
    let renamed_columns =
        fields.optional("renamed_columns", |node| node.each_entry(|old, new| Ok((column(old)?, column(new)?))));
    let delta = delta.unwrap_or(Delta::Hash);
    fields.finish(table.zip(from).map(|(table, from)| TargetConfig {
        table,
        from,
        sql,
        scope,
        description,
        column_descriptions,
        mode,
        key,
        by_position,
        delta,
        pushdown,
        allow_empty,
        max_deletes,
        track,
        effective,
        surrogate_key,
        overwrite,
        validity,
        unknown_member,
        audit,
        indexes,
        partition_by,
        grants,
        fails_on_schema_change,
        tests,
        without_key: None,
        operation,
        sequence,
        renamed_from,
        renamed_columns,
    }))
}
