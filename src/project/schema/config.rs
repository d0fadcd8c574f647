//! The keys of `downflow.yaml`.

use super::ValueSchema::{Choice, Count, Either, Flag, Keyed, List, Named, Text};
use super::flow::DEFAULTS;
use super::{Map, TEXTS};

#[rustfmt::skip]
pub const CONFIG: Map = Map { title: "downflow.yaml", required: &["datastores"], keys: &[
    ("datastores", Named(&Either(&[Text, Keyed(&DATASTORE)])), "The databases and folders, each a URL or a map."),
    ("variables", Named(&Either(&[Text, Keyed(&VARIABLE), Keyed(&SECRET)])), "Values for `$name` in SQL, each a default or a query."),
    ("functions", Named(&Keyed(&FUNCTION)), "Expressions that are inlined where they are called."),
    ("jobs", Named(&Either(&[TEXTS, Keyed(&JOB)])), "Names for sets of flows."),
    ("defaults", Keyed(&DEFAULTS), "Keys for every target that they apply to, except for a target's names and descriptions."),
    ("time_zone", Text, "The zone of `current_date`, `sysdate()` and `systime()`, such as `Europe/Berlin`; UTC by default."),
    ("notify", Keyed(&NOTIFY), "Where to post a run's outcome."),
    ("environments", Named(&Keyed(&ENVIRONMENT)), "Other datastores, variables and schemas, which `--env NAME` applies."),
]};

#[rustfmt::skip]
const NOTIFY: Map = Map { title: "Notification", required: &["webhook"], keys: &[
    ("webhook", Text, "The URL that gets the run's JSON, with a `text` for chat services. It is never shown."),
    ("on", List(&Choice(&["failure", "warning", "success"])), "The runs that are posted; those with a `failure` by default."),
]};

#[rustfmt::skip]
const ENVIRONMENT: Map = Map { title: "Environment", required: &[], keys: &[
    ("datastores", Named(&Either(&[Text, Keyed(&DATASTORE_CHANGES)])), "Other URLs or options for some datastores."),
    ("variables", Named(&Either(&[Text, Keyed(&VARIABLE), Keyed(&SECRET)])), "Other values for some variables."),
    ("schema_prefix", Text, "Each target goes to the schema with this before its name, and nothing else is written."),
]};

const DATASTORE_CHANGES: Map = Map { title: "Datastore in an environment", required: &[], keys: DATASTORE.keys };

#[rustfmt::skip]
const DATASTORE: Map = Map { title: "Datastore", required: &["url"], keys: &[
    ("url", Text, "Where it is. `${NAME}` reads the environment, or else `.env`."),
    ("read_only", Flag, "Nothing is ever created there."),
    ("schema", Text, "Its default schema."),
    ("tables", Named(&Either(&[Text, Keyed(&FILE_TABLE)])), "For a folder: names for its files, with their options."),
    ("zero_dates", Choice(&["fail", "null"]), "For MySQL: what reading `0000-00-00` does."),
    ("nanoseconds", Choice(&["fail", "cut"]), "For HANA, Oracle and SQL Server: what a digit past the microsecond does."),
    ("empty_text", Choice(&["null", "blank"]), "For Oracle: what empty text is stored as."),
    ("catalog", Text, "For PostgreSQL and MySQL: its name on the Trino cluster of `--engine`."),
    ("hash", Text, "For ODBC: a function that hashes a text, or SQL in which `{}` stands for the columns."),
    ("spreadsheet_safe", Flag, "For a folder: the same option of each table that does not set it."),
    ("instance_credentials", Flag, "For S3, Azure and GCS: if the environment has no credentials, the cloud is asked for this machine's own."),
]};

#[rustfmt::skip]
const FILE_TABLE: Map = Map { title: "File table", required: &["path"], keys: &[
    ("path", Text, "A file, or a pattern of files, in the datastore's folder. It may hold a `$variable`."),
    ("format", Choice(&["csv", "parquet", "xlsx", "jsonl", "json"]), "By default, what the file's name says."),
    ("delimiter", Text, "One ASCII character, or `tab`."),
    ("escape", Choice(&["double", "backslash"]), "How a quote is written in a quoted field. The default is `double`."),
    ("decimal", Choice(&[".", ","]), "The decimal mark."),
    ("date_format", Text, "As for strftime, such as `%d.%m.%Y`."),
    ("encoding", Text, "Such as `windows-1252`."),
    ("skip_rows", Count, "How many lines to pass over at the start."),
    ("skip_footer", Either(&[Count, Choice(&["total"])]), "How many rows to pass over at the end; with `total`, the last one if it looks like a total."),
    ("header", Flag, "`false` if no line names the columns; `true` if the first does, whatever it looks like."),
    ("null_if", TEXTS, "The texts that stand for NULL."),
    ("columns", Named(&Text), "The SQL types of columns."),
    ("sheet", Text, "The sheet of a workbook."),
    ("widths", Named(&Count), "For fixed widths: each column's number of characters."),
    ("spreadsheet_safe", Flag, "Whether text that a spreadsheet would run is escaped, or written as it is. Unless this is set, such text fails the load."),
    ("subtotals", Choice(&["skip", "keep"]), "For a workbook: what becomes of rows that sum others. Unless this is set, one fails the load."),
    ("records", TEXTS, "For JSON: the keys that lead to the array of rows, such as `data.items`."),
    ("flatten", Flag, "For JSON: the members of a nested object become columns, such as `at_city`."),
    ("file_column", Text, "The name of a last column that holds each row's file."),
    ("if_none", Choice(&["fail", "skip"]), "With `skip`, the flows that read the table do nothing while it has no file."),
    ("archive", Text, "The subfolder that a file moves to once every flow that reads it has loaded it."),
    ("resent", Choice(&["fail", "replace"]), "With `replace`, a loaded file that has changed replaces its own rows."),
    ("bad_rows", Text, "The CSV file that lists the lines which cannot be read, while the others load."),
    ("max_bad_rows", Count, "With more such lines than this, the run fails; 100 by default."),
]};

#[rustfmt::skip]
const VARIABLE: Map = Map { title: "Query variable", required: &["sql"], keys: &[
    ("sql", Text, "A query that gives one value. It runs once in a run, before its first use."),
]};

#[rustfmt::skip]
const SECRET: Map = Map { title: "Secret variable", required: &["value"], keys: &[
    ("value", Text, "Its default, such as `${SALT}`."),
    ("secret", Flag, "Keeps the value out of every output, site and state."),
]};

#[rustfmt::skip]
const FUNCTION: Map = Map { title: "Function", required: &["sql"], keys: &[
    ("args", TEXTS, "The names of its arguments."),
    ("sql", Text, "An expression over them."),
]};

#[rustfmt::skip]
const JOB: Map = Map { title: "Ordered job", required: &["in_order"], keys: &[
    ("in_order", TEXTS, "Flows that run in this order in any run, and stop at a failure."),
    ("todo", TEXTS, "What `import` left to do. Each entry is an error until it is removed."),
]};
