//! Messages, with a snippet of the file that they are about, and tables.

use std::io::{ErrorKind, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::OnceLock;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::log::{self, without_secrets};
use crate::error::{Error, Problem};
use crate::project::quotable_text;
use crate::secret;

const LONGEST_MESSAGE: usize = 2000;

static FAILURE: OnceLock<Error> = OnceLock::new();

/// Prints a line. It is no failure if a reader such as `head` has gone away.
pub fn print(text: impl std::fmt::Display) {
    print_as_it_is(&secret::hidden(text.to_string()));
}

fn print_as_it_is(text: &str) {
    let mut output = std::io::stdout().lock();
    let written = writeln!(output, "{text}").and_then(|()| output.flush());
    if let Some(error) = written.err().filter(|error| error.kind() != ErrorKind::BrokenPipe) {
        _ = FAILURE.set(Error::from(error).context("cannot write the output"));
    }
}

/// Returns why some output could not be written, if any could not.
pub fn failure() -> Option<&'static Error> {
    FAILURE.get()
}

pub fn json(document: &impl serde::Serialize) {
    let text = match serde_json::to_value(document).ok().filter(|_| secret::are_any()) {
        Some(value) => serde_json::to_string_pretty(&without_secrets(value)),
        None => serde_json::to_string_pretty(document),
    };
    print_as_it_is(&text.unwrap_or_default());
}

/// Prints a document on one line.
pub fn json_line(document: Json) {
    print_as_it_is(&without_secrets(document).to_string());
}

/// Tells the user something on standard error.
pub fn note(text: impl std::fmt::Display) {
    match log::is_json() {
        true => log::write_json("info", json!({"message": text.to_string().trim()})),
        false => log::write_line(&secret::hidden(text.to_string())),
    }
}

pub fn exit_code<'a>(errors: impl IntoIterator<Item = &'a Error>) -> ExitCode {
    ExitCode::from(errors.into_iter().map(|error| if error.is_mistake() { 2 } else { 1 }).max().unwrap_or(0))
}

/// Escapes control characters, since text from a database must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|character| if character.is_control() { character.escape_default().to_string() } else { character.into() })
        .collect()
}

fn render(level: &str, problem: &Problem) -> String {
    let is_coloured = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let message = &problem.message[..problem.message.floor_char_boundary(LONGEST_MESSAGE)];
    let mut group =
        Group::with_title(if level == "error" { Level::ERROR } else { Level::WARNING }.primary_title(message));
    let text = problem.span.as_ref().and_then(quotable_text);
    if let Some((span, text)) = problem.span.as_ref().zip(text.as_ref()) {
        // One line is enough to find the place by.
        let start = text.floor_char_boundary(span.range.start);
        let line_end = text[start..].find(['\r', '\n']).map_or(text.len(), |length| start + length);
        let end = text.floor_char_boundary(span.range.end).clamp(start, line_end);
        let marked = AnnotationKind::Primary.span(start..end);
        group = group.element(Snippet::source(text).path(&span.file.path).annotation(marked));
    } else if let Some(span) = &problem.span {
        group = group.element(Origin::path(&span.file.path).line(span.line()).char_column(span.column()));
    }
    let rendered = if is_coloured { Renderer::styled() } else { Renderer::plain() }.render(&[group]);
    let rows = problem.rows.iter().map(|row| format!("\n  {}", printable(row)));
    let hint = problem.hint.iter().map(|hint| format!("\nhint: {}", printable(hint)));
    rendered + &rows.chain(hint).join("") + "\n"
}

pub fn report_problem(level: &str, problem: &Problem) {
    if log::is_json() { log::write_json(level, json!(problem)) } else { log::write_line(&render(level, problem)) }
}

pub fn report(level: &str, error: &Error) {
    error.problems().iter().for_each(|problem| report_problem(level, problem));
}

/// Prints the errors, and returns the exit code that they call for.
pub fn report_errors<'a>(errors: impl IntoIterator<Item = &'a Error>) -> ExitCode {
    exit_code(errors.into_iter().inspect(|error| report("error", error)))
}

/// Lays out rows as a table. The columns for which `is_number` holds are aligned to the right.
pub fn table(rows: &[Vec<String>], is_number: &dyn Fn(usize) -> bool) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let widths = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect_vec();
    let cell = |(column, cell): (usize, &String)| {
        if is_number(column) { format!("{cell:>0$}", widths[column]) } else { format!("{cell:0$}", widths[column]) }
    };
    rows.iter().map(|row| row.iter().enumerate().map(cell).join("  ").trim_end().to_owned()).join("\n")
}

pub fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}
