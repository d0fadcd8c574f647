//! Writes `docs/reference.md` from the command line's definition and the files' schema.

use clap::{Arg, Command, CommandFactory};
use itertools::Itertools;

use super::Cli;
use crate::project::schema::{CONFIG, FLOW, Map, ValueSchema};

const INTRODUCTION: &str = "# Reference

Every command and option, and every key of the project's files. [Commands](commands.md) and [Projects](projects.md)
explain them. This page is generated from the code, by `DOWNFLOW_UPDATE_DOCS=1 cargo test reference`.
";

fn argument(argument: &Arg) -> String {
    let values = argument.get_possible_values();
    let choices = (argument.get_action().takes_values() && !values.is_empty())
        .then(|| format!("One of {}", values.iter().map(|value| format!("`{}`", value.get_name())).join(", ")));
    let default = argument.get_default_values().first().filter(|_| argument.get_action().takes_values());
    let remarks = argument.get_help().map(ToString::to_string).into_iter().chain(choices);
    let remarks =
        remarks.chain(default.map(|value| format!("The default is `{}`", value.to_string_lossy()))).join(". ");
    format!("| `{argument}` | {remarks} |\n")
}

fn command(command: &mut Command, is_root: bool) -> String {
    let usage = command.render_usage().to_string().replace("Usage: ", "");
    let own = command.get_arguments().filter(|own| own.get_id() != "help" && (is_root || !own.is_global_set()));
    let rows = own.map(argument).join("");
    let table = if rows.is_empty() { rows } else { format!("\n| argument | meaning |\n| --- | --- |\n{rows}") };
    let level = if is_root { "##" } else { "###" };
    let about = command.get_about().unwrap().to_string();
    format!("\n{level} {}\n\n{}.\n\n```\n{usage}\n```\n{table}", command.get_name(), about.trim_end_matches('.'))
}

fn form(value: &ValueSchema) -> String {
    match value {
        ValueSchema::Text => "value".into(),
        ValueSchema::Flag => "`true`, `false`".into(),
        ValueSchema::Count => "number".into(),
        ValueSchema::Choice(choices) => choices.iter().map(|choice| format!("`{choice}`")).join(", "),
        ValueSchema::List(item) => format!("[{}, ...]", form(item)),
        ValueSchema::Named(value) => format!("{{NAME: {}}}", form(value)),
        ValueSchema::Keyed(map) => format!("[{}](#{})", map.title, map.title.to_lowercase().replace(' ', "-")),
        ValueSchema::Either(values) => values.iter().map(form).join(" or "),
    }
}

fn map(map: &Map) -> String {
    let row = |(key, value, meaning): &(&str, ValueSchema, &str)| {
        let mark = if map.required.contains(key) { " (required)" } else { "" };
        format!("| `{key}`{mark} | {} | {meaning} |\n", form(value))
    };
    let rows = map.keys.iter().map(row).join("");
    format!("\n### {}\n\n| key | takes | meaning |\n| --- | --- | --- |\n{rows}", map.title)
}

fn page() -> String {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let root = command(&mut cli, true);
    let commands = cli.get_subcommands_mut().map(|each| command(each, false)).join("");
    let files = [ValueSchema::Keyed(&CONFIG), ValueSchema::Keyed(&FLOW)];
    let maps = files
        .iter()
        .flat_map(ValueSchema::parts)
        .filter_map(|part| if let ValueSchema::Keyed(keyed) = part { Some(map(keyed)) } else { None });
    format!("{INTRODUCTION}{root}{commands}\n## Files\n{}", maps.unique().join(""))
}

#[test]
fn the_reference_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference.md");
    let page = page();
    if std::env::var_os("DOWNFLOW_UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page, "{path} is stale: run this with DOWNFLOW_UPDATE_DOCS=1");
}
