//! The keys of a step that is more than its SQL.

use super::ValueSchema::{Choice, Count, Either, Flag, Keyed, Named, Text};
use super::{Map, TEXTS};

#[rustfmt::skip]
pub const STEP: Map = Map { title: "Step", required: &[], keys: &[
    ("sql", Text, "Its query, or the input of its transform."),
    ("file", Text, "A `.sql` file beside the flow, in place of `sql`."),
    ("from", Text, "The step or table that is the input of its transform."),
    ("numbers", Keyed(&NUMBERS), "Gives a series of numbers."),
    ("dates", Keyed(&DATES), "Gives a series of dates."),
    ("validate", Keyed(&VALIDATE), "Keeps the rows that meet rules."),
    ("lookup", Keyed(&LOOKUP), "Adds columns from at most one row of another table."),
    ("pivot", Keyed(&PIVOT), "Turns rows into columns."),
    ("unpivot", Keyed(&UNPIVOT), "Turns columns into rows."),
    ("hierarchy", Keyed(&HIERARCHY), "Flattens a tree of parents and children."),
    ("native", Text, "The datastore in whose own dialect `sql` is written. It runs there as it is."),
    ("stage", Text, "The datastore in which the rows are put in a scratch table, for later steps to read."),
]};

#[rustfmt::skip]
const NUMBERS: Map = Map { title: "Numbers", required: &["last"], keys: &[
    ("first", Text, "1 by default."),
    ("last", Text, "No number is past this."),
    ("every", Text, "The distance between two; 1 by default."),
    ("column", Text, "The column's name; `n` by default."),
]};

#[rustfmt::skip]
const DATES: Map = Map { title: "Dates", required: &["first", "last"], keys: &[
    ("first", Text, "A date, or an expression."),
    ("last", Text, "No date is after this."),
    ("every", Choice(&["day", "week", "month", "quarter", "year"]), "The distance between two; `day` by default."),
    ("column", Text, "The column's name; `day` by default."),
]};

#[rustfmt::skip]
const VALIDATE: Map = Map { title: "Validation", required: &["rules"], keys: &[
    ("rules", Named(&Either(&[Text, Keyed(&RULE)])), "Conditions that a row must meet."),
    ("failed", Text, "The name of a further step, which has the rows that fail."),
    ("max_failures", Text, "Fails the flow if more rows fail: a number, or a share such as `5%`."),
]};

#[rustfmt::skip]
const RULE: Map = Map { title: "Rule", required: &["check"], keys: &[
    ("check", Text, "The condition."),
    ("send_to", Choice(&["fail", "pass", "both"]), "Where a row that breaks it goes; `fail` by default."),
    ("substitute", Named(&Text), "New values for columns of a row that breaks it and passes."),
]};

#[rustfmt::skip]
const LOOKUP: Map = Map { title: "Lookup", required: &["table", "match", "columns"], keys: &[
    ("table", Text, "The step or table to look in."),
    ("match", Text, "The condition that its row must meet."),
    ("order_by", Text, "Picks the first of several rows that do."),
    ("columns", Either(&[TEXTS, Named(&Either(&[Text, Keyed(&LOOKED_UP)]))]), "The columns to add."),
]};

#[rustfmt::skip]
const LOOKED_UP: Map = Map { title: "Lookup column", required: &[], keys: &[
    ("value", Text, "An expression; by default, the column of this name."),
    ("default", Text, "An expression for where no row matches."),
]};

#[rustfmt::skip]
const PIVOT: Map = Map { title: "Pivot", required: &["label_column", "labels", "values"], keys: &[
    ("group_by", TEXTS, "The columns that tell the new rows apart."),
    ("label_column", Text, "The column whose values become columns."),
    ("labels", Either(&[TEXTS, Named(&Text)]), "Those values, perhaps each under a name."),
    ("values", Either(&[Text, Named(&Text)]), "What the new columns hold."),
]};

#[rustfmt::skip]
const UNPIVOT: Map = Map { title: "Unpivot", required: &["label_column", "values"], keys: &[
    ("label_column", Text, "The new column that says where a row came from."),
    ("labels", TEXTS, "Its values; by default, the names of the first list's columns."),
    ("values", Named(&TEXTS), "For each new column, the columns that it gathers."),
    ("keep_nulls", Flag, "Whether NULLs make rows too; `true` by default."),
]};

#[rustfmt::skip]
const HIERARCHY: Map = Map { title: "Hierarchy", required: &["node", "parent"], keys: &[
    ("node", Text, "The column that names a node."),
    ("parent", Text, "The column that names its parent."),
    ("shape", Choice(&["pairs", "levels"]), "A row for each ancestor and descendant (the default), or a column for each level."),
    ("max_depth", Count, "Fails the flow if a node is deeper. `levels` needs it."),
]};
