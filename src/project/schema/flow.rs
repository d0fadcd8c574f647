//! The keys of a flow's file.

use super::ValueSchema::{Choice, Count, Either, Flag, Keyed, List, Named, Text};
use super::step::STEP;
use super::testing::{DATA_TEST, UNIT_TEST};
use super::{Map, TEXTS};

#[rustfmt::skip]
pub const FLOW: Map = Map { title: "Flow", required: &["targets"], keys: &[
    ("description", Text, "What the flow is for."),
    ("tags", TEXTS, "Words by which `tag:NAME` chooses the flow."),
    ("datastore", Text, "Where tables and functions without a datastore's name are."),
    ("steps", Named(&Either(&[Text, Keyed(&STEP)])), "Named queries, each of which can read those before it."),
    ("targets", List(&Keyed(&TARGET)), "The tables to load."),
    ("unit_tests", List(&Keyed(&UNIT_TEST)), "Rows that the flow must give for made-up input."),
    ("before", List(&Keyed(&STATEMENT)), "Statements to run first."),
    ("after", List(&Keyed(&STATEMENT)), "Statements to run on success."),
    ("needs", TEXTS, "Flows that must load first, though this one's SQL does not show it."),
    ("todo", TEXTS, "What `import` left to do. Each entry is an error until it is removed."),
    ("postgres_only", TEXTS, "What `import` read as PostgreSQL's SQL. Each entry is an error on any other `datastore`."),
    ("written_for", Choice(&["oracle", "hana", "mssql"]), "The database whose rules an imported flow follows where a column's type decides."),
]};

#[rustfmt::skip]
const STATEMENT: Map = Map { title: "Statement", required: &["sql"], keys: &[
    ("datastore", Text, "Where it runs; by default, in the flow's `datastore`."),
    ("sql", Text, "SQL in that datastore's own dialect. It commits by itself."),
]};

const MODES: &[&str] = &["sync", "upsert", "replace", "append", "history", "changes", "apply", "view"];

#[rustfmt::skip]
const TARGET: Map = Map { title: "Target", required: &["table"], keys: &[
    ("table", Text, "`DATASTORE.TABLE` or `DATASTORE.SCHEMA.TABLE`. With a `*`, one table for each that `from` matches."),
    ("from", Text, "A step or a table. With one target, the default is the last step."),
    ("description", Text, "What the table holds, for `docs`."),
    ("columns", Named(&Text), "What each column holds, for `docs`."),
    ("renamed_from", Text, "The table's former name. The next run renames the table and its state."),
    ("renamed_columns", Named(&Text), "For each renamed column, its old name and its new one. `{}` says that none is."),
    ("mode", Choice(MODES), "What a run leaves in the table; `sync` by default."),
    ("key", TEXTS, "The columns that tell rows apart; by default, a source's primary key that the result keeps, or what it is grouped by."),
    ("by_position", Flag, "Fills an existing table's columns in their order, whatever the result's are named."),
    ("delta", Either(&[Choice(&["hash", "compare", "cdc", "files"]), Keyed(&WATERMARK), Keyed(&LOG_TABLE)]),
        "How changed rows are found; `hash` by default."),
    ("pushdown", Choice(&["full", "source", "partial"]), "Fails, before anything is written, if less than this is pushed down."),
    ("allow_empty", Flag, "Lets a run empty the table."),
    ("max_deletes", Text, "The most rows that a run may delete: a number, or a share such as `20%`."),
    ("scope", Text, "For `sync` and `replace`: a condition. Rows that do not meet it are neither read nor changed."),
    ("surrogate_key", Text, "For `sync`, `upsert` and `history`: a new column that numbers the rows."),
    ("unknown_member", Named(&Text), "The values of a row that the table always has."),
    ("audit", TEXTS, "The columns that are written with a row, and never compared."),
    ("indexes", List(&Either(&[TEXTS, Keyed(&INDEX)])), "Indexes to create where they are missing, each a list of columns or a map."),
    ("partition_by", TEXTS, "The columns that a new Delta table is partitioned by."),
    ("grants", Keyed(&GRANTS), "Rights to give where they are missing."),
    ("on_schema_change", Choice(&["add", "fail"]), "With `fail`, a load that would add or retype a column fails instead."),
    ("tests", List(&Keyed(&DATA_TEST)), "What must hold of the table before the load commits."),
    ("track", TEXTS, "For `history`: the columns whose change starts a version."),
    ("effective", Text, "For `history`: the column that says when a version starts."),
    ("overwrite", TEXTS, "For `history`: the columns that start no version, and change in every version of their key."),
    ("validity", Keyed(&VALIDITY), "For `history`: the table's own names and values for when a version is valid."),
    ("operation", Text, "For `apply`: the column that holds `I`, `U` or `D`."),
    ("sequence", Text, "For `apply`: the column whose highest value picks a key's last change."),
    ("sql", Text, "With a `*`: a query that each table goes through, in which it is named `source`."),
    ("except", TEXTS, "With a `*`: patterns of the tables to leave out."),
    ("at_once", Count, "With a `*`: how many tables load at the same time."),
]};

/// A target's keys after the first six, which belong to it alone.
pub const DEFAULTS: Map = Map { title: "Defaults", required: &[], keys: TARGET.keys.split_at(6).1 };

#[rustfmt::skip]
const VALIDITY: Map = Map { title: "Validity", required: &[], keys: &[
    ("from", Text, "The column for a version's start; `valid_from` by default."),
    ("to", Text, "The column for its end; `valid_to` by default."),
    ("open_end", Text, "The end of a current version, such as `9000-12-31`; NULL by default."),
    ("current", Text, "The column that flags a current version; `is_current` by default, unless an existing table has none."),
    ("flags", TEXTS, "What that column holds for a current version, and then for any other."),
]};

#[rustfmt::skip]
const INDEX: Map = Map { title: "Index", required: &["columns"], keys: &[
    ("columns", TEXTS, "Its columns, in order."),
    ("unique", Flag, "No two rows may have the same values in them."),
]};

#[rustfmt::skip]
const GRANTS: Map = Map { title: "Grants", required: &[], keys: &[
    ("select", TEXTS, "The roles or users that may read the table."),
    ("insert", TEXTS, "Those that may add rows."),
    ("update", TEXTS, "Those that may change rows."),
    ("delete", TEXTS, "Those that may delete rows."),
]};

#[rustfmt::skip]
const WATERMARK: Map = Map { title: "Watermark", required: &["watermark"], keys: &[
    ("watermark", Text, "A column of the result that rises when a row changes."),
    ("lookback", Text, "How far back to read again, such as `10 minutes`, or a number for a sequence."),
    ("other_tables", Choice(&["follow", "ignore"]),
        "Where a row depends on other rows: `follow` their changes with `hash` (the default), or `ignore` them."),
]};

#[rustfmt::skip]
const LOG_TABLE: Map = Map { title: "Log table", required: &["log_table", "sequence"], keys: &[
    ("log_table", Text, "A table or a step that names the changed keys."),
    ("sequence", Text, "Its column that numbers the entries."),
    ("columns", Named(&Text), "For each key column, its name in the log, where that differs."),
    ("other_tables", Choice(&["follow", "ignore"]),
        "Where a row depends on other rows: `follow` their changes with `hash` (the default), or `ignore` them."),
]};
