//! Errors, classed by whose fault they are, with the place in a project file that caused them.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::secret;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The data, a database or the machine is at fault.
    Run,
    /// The command line or the project's files have a mistake.
    Project,
    /// The failure may pass on another try, as with a lost connection or a deadlock.
    Transient,
}

/// What a database has objected to, for the errors that downflow can do something about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    UniqueIndex,
    ForeignKey,
    MissingRight,
    /// The server has run out of disk, or into its limit on temporary files.
    NoRoom,
    /// A value could not be converted, or computed with.
    BadValue,
    /// Another writer has committed the version that this load was to make.
    LostRace,
    /// `check --offline` has needed a datastore, or a variable that is not set.
    Offline,
}

#[derive(Debug)]
pub struct SourceFile {
    pub path: String,
    pub text: String,
}

/// A range of bytes in a project file.
#[derive(Clone)]
pub struct Span {
    pub file: Arc<SourceFile>,
    pub range: Range<usize>,
}

impl Span {
    pub fn line(&self) -> usize {
        let before = self.file.text.bytes().take(self.range.start);
        1 + before.filter(|byte| *byte == b'\n').count()
    }

    /// Returns the column at which the span starts, counted in characters from 1.
    pub fn column(&self) -> usize {
        let before = &self.file.text[..self.file.text.floor_char_boundary(self.range.start)];
        1 + before.chars().rev().take_while(|character| *character != '\n').count()
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.path, self.line())
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// One problem, or several that were found together.
#[derive(Clone, Debug)]
pub struct Error {
    problems: Vec<Problem>,
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub fault: Fault,
    pub message: String,
    pub hint: Option<String>,
    pub span: Option<Span>,
    /// A few of the rows that the message is about. They are only printed, and never stored or sent.
    pub rows: Vec<String>,
    /// The target and the column that the message already names.
    table: Option<String>,
    column: Option<String>,
    /// Set if the hint only says to make room for a value, so that a more exact one may replace it.
    is_misfit: bool,
    cause: Option<Cause>,
    /// Set if the message and the hint are known to hold no value from a row.
    is_public: bool,
}

impl Error {
    fn new(fault: Fault, message: String) -> Self {
        let problem = Problem {
            fault,
            message: secret::hidden(message),
            hint: None,
            span: None,
            rows: vec![],
            table: None,
            column: None,
            is_misfit: false,
            cause: None,
            is_public: fault == Fault::Project,
        };
        Error { problems: vec![problem] }
    }

    pub fn project(message: impl Into<String>) -> Self {
        Self::new(Fault::Project, message.into())
    }

    pub fn run(message: impl Into<String>) -> Self {
        Self::new(Fault::Run, message.into())
    }

    pub fn internal(message: impl fmt::Display) -> Self {
        Self::run(format!("internal error: {message}")).hint("this is a bug in downflow; please report it")
    }

    /// Joins the errors into one, or returns `Ok` if there are none. A problem that was found twice is kept once.
    pub fn all(errors: impl IntoIterator<Item = Error>) -> Result<()> {
        let problems = errors.into_iter().flat_map(|error| error.problems);
        let problems: Vec<Problem> = itertools::Itertools::unique_by(problems, Problem::to_string).collect();
        if problems.is_empty() { Ok(()) } else { Err(Error { problems }) }
    }

    fn each(mut self, change: impl Fn(&mut Problem)) -> Self {
        self.problems.iter_mut().for_each(change);
        self
    }

    /// Adds a hint unless there is one, since the innermost caller knows most.
    pub fn hint(self, hint: impl Into<String>) -> Self {
        let hint = secret::hidden(hint.into());
        self.each(|problem| _ = problem.hint.get_or_insert_with(|| hint.clone()))
    }

    /// Replaces any hint, for a caller that knows better.
    pub fn instead(self, hint: impl Into<String>) -> Self {
        self.each(|problem| problem.hint = None).hint(hint)
    }

    /// Hints at the statements that would give the user the rights that it lacks, if there are any.
    pub fn hint_at_grants(self, grants: &[String]) -> Self {
        if grants.is_empty() {
            self
        } else {
            self.instead(format!("have an administrator run: {};", grants.join("; ")))
        }
    }

    /// Adds a place in the project's files unless there is one, since the innermost is the most exact.
    pub fn at(self, span: &Span) -> Self {
        self.each(|problem| _ = problem.span.get_or_insert_with(|| span.clone()))
    }

    pub fn context(self, context: impl fmt::Display) -> Self {
        self.each(|problem| problem.message = secret::hidden(format!("{context}: {}", problem.message)))
    }

    /// Puts the target's name before the message, unless it is there already.
    pub fn in_table(self, table: impl fmt::Display) -> Self {
        self.each(|problem| {
            if problem.table.replace(table.to_string()).is_none() {
                problem.message = format!("{table}: {}", problem.message);
            }
        })
    }

    pub fn in_column(self, column: &str) -> Self {
        self.in_cell(column, None)
    }

    /// Puts the column's name and the row's key before the message.
    pub fn in_cell(self, column: &str, key: Option<&str>) -> Self {
        let place = key.map(|key| format!(", where {key}")).unwrap_or_default();
        self.context(format!("column {column}{place}")).each(|problem| {
            problem.column = Some(column.into());
            problem.is_public &= key.is_none();
        })
    }

    /// Replaces the rows that are shown below the message.
    pub fn with_rows(self, rows: &[String]) -> Self {
        self.each(|problem| problem.rows = rows.iter().cloned().map(secret::hidden).collect())
    }

    /// Marks the error as holding no value from a row, so that it may be published.
    pub fn without_values(self) -> Self {
        self.each(|problem| problem.is_public = true)
    }

    /// Returns the error as the site and events may show it. Any message that could hold a row's value is left out.
    pub fn public(&self) -> Error {
        self.clone().with_rows(&[]).each(|problem| {
            if !std::mem::replace(&mut problem.is_public, true) {
                let what = match problem.cause {
                    _ if problem.is_misfit => "a value does not fit",
                    Some(Cause::BadValue) => "a value cannot be converted or computed with",
                    Some(Cause::UniqueIndex) => "a unique value is repeated",
                    Some(Cause::ForeignKey) => "a foreign key is violated",
                    _ => "an error occurred",
                };
                let column = problem.column.as_ref().map(|column| format!("column {column}"));
                problem.message =
                    itertools::join(problem.table.iter().chain(&column).map(String::as_str).chain([what]), ": ");
                problem.hint = Some("the message is left out here, since it may hold a value from a row; see the run's own output, or `downflow status`".into());
            }
        })
    }

    /// Returns the target that the error is about, if it is about a bad value and names no column yet.
    pub fn table_of_unplaced_value(&self) -> Option<&str> {
        let unplaced = |problem: &&Problem| problem.cause == Some(Cause::BadValue) && problem.column.is_none();
        self.problems.iter().find(unplaced)?.table.as_deref()
    }

    /// Puts a column's name between the target's and the message.
    pub fn behind_table(self, column: &str) -> Self {
        self.each(|problem| {
            let table = problem.table.as_ref().map(|table| format!("{table}: ")).unwrap_or_default();
            problem.message = problem.message.replacen(&table, &format!("{table}column {column}: "), 1);
            problem.column = Some(column.into());
        })
    }

    /// Marks the error as being about a value for which its column has no room.
    pub fn of_misfit(self) -> Self {
        self.each(|problem| problem.is_misfit = true)
    }

    /// Returns the column that the error names, unless its hint shows another cause than a lack of room.
    pub fn column_that_may_be_too_narrow(&self) -> Option<&str> {
        let mut unexplained = self.problems.iter().filter(|problem| problem.is_misfit || problem.hint.is_none());
        unexplained.find_map(|problem| problem.column.as_deref())
    }

    pub fn caused_by(self, cause: Option<Cause>) -> Self {
        self.each(|problem| {
            problem.cause = cause;
            problem.is_public |= matches!(cause, Some(Cause::MissingRight | Cause::NoRoom));
        })
    }

    pub fn is_caused_by(&self, cause: Cause) -> bool {
        self.problems.iter().any(|problem| problem.cause == Some(cause))
    }

    /// Returns the problems that have another cause, if there are any.
    pub fn without_cause(mut self, cause: Cause) -> Option<Error> {
        self.problems.retain(|problem| problem.cause != Some(cause));
        (!self.problems.is_empty()).then_some(self)
    }

    pub fn blame(self, fault: Fault) -> Self {
        self.each(|problem| {
            problem.fault = fault;
            problem.is_public |= fault == Fault::Project;
        })
    }

    /// Hints at the candidate that `typed` is most likely a slip for, or else lists a few.
    pub fn suggest<S: AsRef<str>>(self, typed: &str, candidates: impl IntoIterator<Item = S>) -> Self {
        let candidates: Vec<String> = candidates.into_iter().map(|name| name.as_ref().to_owned()).collect();
        let typed = typed.to_lowercase();
        let distances = candidates.iter().map(|name| (strsim::damerau_levenshtein(&typed, &name.to_lowercase()), name));
        match distances.filter(|(distance, _)| *distance <= typed.len().div_ceil(3)).min() {
            Some((_, name)) => self.hint(format!("did you mean `{name}`?")),
            None if (1..=15).contains(&candidates.len()) => {
                self.hint(format!("choose from: {}", candidates.join(", ")))
            }
            None => self,
        }
    }

    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    pub fn is_transient(&self) -> bool {
        self.problems.iter().all(|problem| problem.fault == Fault::Transient)
    }

    pub fn is_mistake(&self) -> bool {
        self.problems.iter().any(|problem| problem.fault == Fault::Project)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(span) = &self.span {
            write!(f, "{span}: ")?;
        }
        f.write_str(&self.message)?;
        self.rows.iter().try_for_each(|row| write!(f, "\n  {row}"))?;
        self.hint.iter().try_for_each(|hint| write!(f, "\nhint: {hint}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&itertools::join(&self.problems, "\n"))
    }
}

impl std::error::Error for Error {}

impl serde::Serialize for Error {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl serde::Serialize for Problem {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (file, line) = self.span.as_ref().map(|span| (&span.file.path, span.line())).unzip();
        serde_json::json!({"file": file, "line": line, "message": self.message, "hint": self.hint})
            .serialize(serializer)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Error::run(error.to_string())
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Error::run(error.to_string())
    }
}
