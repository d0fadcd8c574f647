//! A file format's options for rows, dates and encodings.

use super::conversions::DateFormat;
use super::dataflow::DataflowBuilder;
use super::model::{ObjectOptions, View};
use crate::import::draft::FileTable;

const LINE_FEEDS: [&str; 6] = ["", "\n", r"\n", "/10", "{new line}", "{unix new line}"];
const WINDOWS_LINE_ENDS: [&str; 4] = ["\r\n", r"\r\n", "/13/10", "{windows new line}"];
const CLOCK: &str = "%H:%M:%S";

impl DataflowBuilder<'_, '_> {
    pub fn spell_file(&mut self, table: &mut FileTable, view: &View, options: &ObjectOptions, is_target: bool) {
        let mut unconverted = Vec::new();
        let row_end = options.get("row_delimiter").to_lowercase();
        if !LINE_FEEDS.contains(&row_end.as_str()) && (is_target || !WINDOWS_LINE_ENDS.contains(&row_end.as_str())) {
            unconverted.push("row_delimiter");
        }
        if !["", "\"", "none", "{none}"].contains(&options.get("text_delimiter")) {
            unconverted.push("text_delimiter");
        }
        let codepage = options.get("locale_codepage").to_lowercase();
        match encoding_rs::Encoding::for_label_no_replacement(codepage.as_bytes()) {
            Some(encoding) if encoding == encoding_rs::UTF_8 => {}
            Some(encoding) => _ = table.options.insert("encoding", encoding.name().into()),
            None if ["", "default", "<default>"].contains(&codepage.as_str()) => {}
            None => unconverted.push("locale_codepage"),
        }
        let mut format_of = |ty: &str, option: &'static str| {
            let is_used = view.columns.iter().any(|column| column.ty == ty) && !options.get(option).is_empty();
            let format = DateFormat::read(options.get(option));
            let is_exact = |format: &DateFormat| {
                if is_target {
                    !format.sql.contains("US") && !format.sql.contains("MON")
                } else {
                    !format.has_short_year()
                }
            };
            unconverted.extend((is_used && !format.as_ref().is_some_and(is_exact)).then_some(option));
            format.filter(|_| is_used).map(|format| format.strftime)
        };
        let date = format_of("date", "date_format");
        let moment = format_of("timestamp", "datetime_format");
        if format_of("time", "time_format").is_some_and(|time| time.trim_end_matches("%.f") != CLOCK) {
            unconverted.push("time_format");
        }
        // A table has one format, and a time may follow a date in it.
        let both = date.as_ref().zip(moment.as_ref());
        if both.is_some_and(|(date, moment)| moment.trim_end_matches("%.f") != format!("{date} {CLOCK}")) {
            unconverted.push("datetime_format");
        }
        table.options.extend(date.or(moment).map(|format| ("date_format", format.into())));
        for option in unconverted {
            let value = options.get(option).escape_debug();
            self.todo(format!("the `{option}` of the format `{}`, which is `{value}`, is not converted", view.name));
        }
    }
}
