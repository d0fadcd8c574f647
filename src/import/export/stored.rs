//! The tables and files that a dataflow reads and loads.

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;

use super::dataflow::{DataflowBuilder, step_name};
use super::expression::identifier;
use super::model::{ExportedField, ObjectOptions, Stored};
use crate::import::draft::{DraftDatastore, DraftStep, DraftTarget, FileTable, plain_name, unused};
use crate::store::file::paths;

/// Returns whether an option changes which rows or values are loaded.
fn has_logic(name: &str, options: &ObjectOptions) -> bool {
    let with_text = [
        "loader_pre_load",
        "loader_post_load",
        "loader_insert_map",
        "loader_update_map",
        "loader_delete_map",
        "ignore_columns_value",
    ];
    let switches = [
        "ignore_columns_null",
        "use_overflow_file",
        "loader_update_key_columns",
        "reader_is_db2cdc_table",
        "reader_include_filename",
    ];
    with_text.iter().any(|start| name.starts_with(start)) || switches.contains(&name) && options.is_on(name)
}

fn delimiter(written: &str) -> Option<String> {
    let names = [("comma", ","), ("semicolon", ";"), ("tab", "\t"), ("space", " ")];
    let named = names.iter().find(|(name, _)| name.eq_ignore_ascii_case(written)).map(|(_, sign)| (*sign).to_owned());
    let coded = || written.strip_prefix('/')?.parse::<u8>().ok().map(|code| char::from(code).to_string());
    named.or_else(coded).or((written.len() == 1).then(|| written.into()))
}

impl DataflowBuilder<'_, '_> {
    fn check_options(&mut self, table: &str, options: &ObjectOptions) {
        for name in options.names().filter(|name| has_logic(name, options)) {
            self.todo(format!("the option `{name}` of {table} is not converted"));
        }
    }

    /// Converts a file format. Data Services reads its columns by position, so a source's header is skipped.
    fn file_table(&mut self, format: &str, path: &str, is_target: bool) -> FileTable {
        let mut table = FileTable { path: path.replace('\\', "/"), ..FileTable::default() };
        if paths::leads_out(&table.path) {
            self.todo(format!("the file of the format `{format}` is outside its folder; set its `path`"));
        }
        if path.is_empty() || path.contains(['$', ',']) {
            self.todo(format!("the file of the format `{format}` is a list or has a variable; set its `path`"));
        }
        let Some((view, options)) = self.conversion.export.format(format) else { return table };
        let says_fixed =
            |name| ["fixed", "positional"].iter().any(|kind| options.get(name).to_lowercase().contains(kind));
        if says_fixed("file_type") || says_fixed("file_format") {
            self.todo(format!("the format `{format}` has fixed widths; give its table `widths`"));
        }
        match (options.get("column_delimiter"), delimiter(options.get("column_delimiter"))) {
            ("", _) => {}
            (_, Some(sign)) => _ = table.options.insert("delimiter", sign.into()),
            _ => self.todo(format!("the delimiter of the format `{format}` is not one character")),
        }
        self.spell_file(&mut table, view, options, is_target);
        if !options.get("null_indicator").is_empty() {
            table.options.insert("null_if", options.get("null_indicator").into());
        }
        let typed = |column: &ExportedField| {
            (step_name(&column.name), if column.ty.is_empty() { "text".into() } else { column.ty.clone() })
        };
        table.columns = view.columns.iter().map(typed).collect::<IndexMap<_, _>>();
        match options.flag(if is_target { "write_row_header" } else { "skip_row_header" }) {
            Some(has_header) if !is_target => {
                // What is no number, such as a variable, stays as it is, so that `check` points at it.
                let given = Some(options.get("skip_rows")).filter(|given| !given.is_empty()).unwrap_or("0");
                let skipped =
                    given.parse::<u32>().map_or(given.into(), |rows| rows.saturating_add(has_header.into()).into());
                table.options.extend([("header", Value::from(false)), ("skip_rows", skipped)]);
            }
            Some(false) => _ = table.options.insert("header", false.into()),
            _ => {}
        }
        table
    }

    fn path(&mut self, stored: &Stored, options: &ObjectOptions, is_target: bool) -> String {
        let (format, name) = match stored {
            Stored::File { format, name } => (format, name),
            Stored::Table(table) => return self.conversion.table_path(table),
        };
        let table = self.file_table(format, name, is_target);
        let conversion = &mut *self.conversion;
        let of_format = conversion.export.format(format).map_or("", |(_, options)| options.get("root_dir"));
        let folder = Some(options.get("root_dir")).filter(|folder| !folder.is_empty()).unwrap_or(of_format);
        let datastores = &mut conversion.draft.config.datastores;
        let datastore = conversion.folders.entry(folder.into()).or_insert_with(|| {
            let name = unused("files", |name| datastores.contains_key(name));
            let note = format!("The files of `{folder}` are expected in the project's folder `{name}`.");
            conversion.draft.notes.insert(note);
            let url = format!("file:{name}");
            datastores.insert(name.clone(), DraftDatastore { url, ..DraftDatastore::default() });
            name
        });
        let tables = &mut datastores[&*datastore].tables;
        let name = unused(&plain_name(format), |name| tables.get(name).is_some_and(|known| *known != table));
        tables.insert(name.clone(), table);
        format!("{datastore}.{}", identifier(&name))
    }

    pub fn source(&mut self, stored: &Stored, options: &ObjectOptions) -> String {
        let table = self.path(stored, options, false);
        self.check_options(&table, options);
        if let Stored::File { format, .. } = stored
            && let Some((_, of_format)) = self.conversion.export.format(format)
        {
            self.check_options(&table, of_format);
        }
        table
    }

    pub fn target(&mut self, stored: &Stored, input: &str, options: &ObjectOptions) {
        let table = self.path(stored, options, true);
        self.check_options(&table, options);
        let choice = options.get("loader_load_choice").to_lowercase();
        let recreates = options.is_on("loader_drop_and_create_table");
        let deciding = ["loader_load_choice", "loader_drop_and_create_table", "loader_auto_correct"];
        if deciding.iter().any(|name| options.varies(name)) || !["", "append", "replace"].contains(&choice.as_str()) {
            self.todo(format!("{table} is not loaded in one known way; check its `mode`"));
        }
        let mode = match (recreates || choice == "replace", options.is_on("loader_auto_correct")) {
            (true, _) => "replace",
            _ if let Some(shown) = self.modes.get(&input.to_lowercase()) => *shown,
            (false, true) => "upsert",
            (false, false) => "append",
        };
        let given = self.columns(input);
        let own = self.conversion.export.columns_of(stored);
        let key_of = |columns: &[ExportedField]| {
            columns.iter().filter(|column| column.is_key).map(|column| step_name(&column.name)).collect_vec()
        };
        let is_compared = self.modes.contains_key(&input.to_lowercase()) && !key_of(&given).is_empty();
        let uses_input_key = is_compared || options.is_on("loader_use_user_defined_keys") || key_of(own).is_empty();
        let key = if ["upsert", "history"].contains(&mode) {
            key_of(if uses_input_key { &given } else { own })
        } else {
            vec![]
        };
        let by_position = options.get("loader_compare_column").contains("position") && !recreates;
        // Data Services leaves out the columns that a table lacks, where downflow would add them.
        let is_taken = |column: &&ExportedField| own.iter().any(|own| own.name.eq_ignore_ascii_case(&column.name));
        let taken = given.iter().filter(is_taken).collect_vec();
        let mut from = identifier(input);
        if matches!(stored, Stored::Table(_)) && !recreates && !by_position && (1..given.len()).contains(&taken.len()) {
            let sql = format!("select {} from {from}", taken.iter().map(|column| identifier(&column.name)).join(", "));
            from = unused(&format!("{}_loaded", plain_name(input)), |name| self.flow.steps.contains_key(name));
            self.flow.steps.insert(from.clone(), DraftStep::Sql(sql));
        }
        self.flow.targets.push(DraftTarget { table, from, mode, key, by_position });
    }
}
