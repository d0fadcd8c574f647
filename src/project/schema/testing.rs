//! The keys of a target's tests, and of a flow's unit tests.

use super::ValueSchema::{self, Choice, List, Named, Text};
use super::{Map, TEXTS};

const ROWS: ValueSchema = List(&Named(&Text));

#[rustfmt::skip]
pub const DATA_TEST: Map = Map { title: "Test", required: &[], keys: &[
    ("unique", TEXTS, "No two rows have the same values in these columns."),
    ("not_null", TEXTS, "None of these columns is NULL."),
    ("accepted", Named(&TEXTS), "For each column, the values that it may have."),
    ("references", Named(&Text), "For each column, the `DATASTORE.TABLE.COLUMN` in which its value must be."),
    ("fresh", Named(&Text), "For each column, how old its newest value may be, such as `26 hours`."),
    ("check", Text, "A condition that is false for no row."),
    ("sql", Text, "A query that must give no row. It reads the target as `this`."),
    ("name", Text, "What messages call the test."),
    ("severity", Choice(&["error", "warn"]), "With `warn`, a failure is only reported, and the rows are loaded."),
]};

#[rustfmt::skip]
pub const UNIT_TEST: Map = Map { title: "Unit test", required: &["expect"], keys: &[
    ("name", Text, "What messages call the test."),
    ("given", Named(&ROWS), "The rows of each table or step. Other columns are NULL, and other tables empty."),
    ("expect", ROWS, "The rows that must come out, in any order. Only the columns that they name are compared."),
    ("step", Text, "The step whose rows are expected."),
    ("table", Text, "The target whose rows are expected, if the flow has several."),
]};
