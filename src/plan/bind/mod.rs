//! The binder: names become columns, and every expression gets PostgreSQL's type for it.

mod aggregate;
mod call;
mod coerce;
mod collation;
mod expr;
mod formula;
mod from;
mod group;
mod literal;
mod nesting;
mod predicate;
mod query;
pub mod row_hash;
mod scope;
mod select;
mod series;
mod syntax;
pub mod transform;
mod try_cast;
mod written_for;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use sqlparser::ast::Spanned;

use super::catalog::{Name, Path, Routine, Table};
use super::parse::SqlText;
use super::{ColumnId, Expr, Node, Origin, Plan, SharedStep};
use crate::error::{Error, Result};
use crate::value::Type;
pub use call::function_names;
pub use formula::{EmptyProject, formula};
pub use literal::{named_type, number};
use scope::Scope;
use transform::{StepCheck, Transform};
pub use written_for::WrittenFor;

/// The name under which a pattern's query reads each table.
pub const SOURCE: &str = "source";

/// Everything outside a query that it can name.
pub trait NameResolver {
    fn datastores(&self) -> Vec<String>;
    fn table(&self, path: &Path) -> Result<Arc<Table>>;
    fn routine(&self, path: &Path, args: &[Type]) -> Result<Option<Routine>>;
    /// Describes the result of SQL in a datastore's own dialect.
    fn native(&self, datastore: &str, sql: &str) -> Result<Arc<Table>>;
    fn variable(&self, name: &str) -> Result<Expr>;
    fn functions(&self) -> &IndexMap<String, Result<FunctionDefinition>>;

    /// Returns how far the project's time zone is ahead of UTC at this time. Both are in microseconds.
    fn utc_offset(&self, _time: i64) -> i64 {
        0
    }
}

/// A project's own function.
#[derive(Clone, Debug)]
pub struct FunctionDefinition {
    pub args: Vec<String>,
    pub sql: SqlText,
}

#[derive(Clone)]
enum Relation {
    Shared(Arc<SharedStep>),
    /// A CTE that reads columns or rows of the query around it, so each reader gets its own copy.
    Copied(Plan),
    Broken(Error),
}

pub struct Binder<'a> {
    catalog: &'a dyn NameResolver,
    default_datastore: Option<String>,
    now: i64,
    /// Steps and the CTEs in reach, innermost last.
    relations: Vec<(String, Relation)>,
    text: Arc<SqlText>,
    origin: Origin,
    nesting: nesting::Nesting,
    /// The project functions being inlined.
    inlining: Vec<String>,
    /// Set within one of downflow's own formulas, which may call functions that users cannot.
    is_in_formula: bool,
    /// Columns that hold 64 bits but sum like `integer`; see `Native::loose_integer`.
    loose_integers: HashSet<ColumnId>,
    /// Set once a file has been read, whose columns' types are only guessed.
    reads_files: bool,
    /// A warning for each `column_N` of the current step.
    unnamed: HashMap<String, Error>,
    /// Mistakes after which binding went on, to find more.
    mistakes: Vec<Error>,
    pub written_for: Option<WrittenFor>,
    pub warnings: Vec<Error>,
    pub checks: Vec<StepCheck>,
    /// If this is set, it gets each selected column's expression as the user wrote it.
    pub expressions: Option<HashMap<ColumnId, WrittenExpression>>,
}

pub struct WrittenExpression {
    pub column: String,
    pub sql: String,
    /// Set if it only names another column.
    pub is_copy: bool,
}

/// Splits a name into its datastore, schema and last part. A first part that names a datastore is one.
pub fn path_of(parts: &[Name], datastores: &[String], default: Option<&str>) -> Result<Path> {
    let named = parts.first().filter(|_| parts.len() > 1).and_then(|first| first.pick(datastores, |name| name).pop());
    let (datastore, rest) = match (named, default, parts) {
        (Some(named), ..) => (named.as_str(), &parts[1..]),
        (None, Some(default), [_] | [_, _]) => (default, parts),
        (None, _, [first, _, ..]) => {
            return Err(Error::project(format!("unknown datastore `{first}`")).suggest(&first.text, datastores));
        }
        _ => {
            let error = Error::project(format!("`{}` names no datastore", itertools::join(parts, ".")));
            return Err(error.hint("write DATASTORE.TABLE, or give the flow a `datastore:`"));
        }
    };
    match rest {
        [name] => Ok(Path { datastore: datastore.into(), schema: None, name: name.clone() }),
        [schema, name] => Ok(Path { datastore: datastore.into(), schema: Some(schema.clone()), name: name.clone() }),
        _ => Err(Error::project(format!("`{}` has too many parts", itertools::join(parts, ".")))
            .hint("write DATASTORE.SCHEMA.TABLE")),
    }
}

impl<'a> Binder<'a> {
    pub fn new(catalog: &'a dyn NameResolver, default_datastore: Option<String>, now: i64) -> Self {
        Binder {
            catalog,
            default_datastore,
            now,
            relations: Vec::new(),
            text: Arc::new(SqlText { text: String::new(), span: None }),
            origin: Origin::default(),
            nesting: nesting::Nesting::default(),
            inlining: Vec::new(),
            is_in_formula: false,
            loose_integers: HashSet::new(),
            reads_files: false,
            unnamed: HashMap::new(),
            mistakes: Vec::new(),
            written_for: None,
            warnings: Vec::new(),
            checks: Vec::new(),
            expressions: None,
        }
    }

    /// Binds a step, which later ones can then read. A step with a mistake passes it on to its readers.
    pub fn step(&mut self, name: &str, sql: &SqlText, native: Option<&str>, stage: Option<&str>) -> Result<Plan> {
        self.transformed_step(name, sql, native, None, stage)
    }

    pub fn transformed_step(
        &mut self,
        name: &str,
        sql: &SqlText,
        native: Option<&str>,
        transform: Option<&Transform>,
        stage: Option<&str>,
    ) -> Result<Plan> {
        self.origin = Origin {
            step: name.into(),
            span: sql.span.clone(),
            role: transform.map(Transform::role).unwrap_or_default(),
        };
        self.text = Arc::new(sql.clone());
        let known = self.relations.len();
        let bound = match native {
            Some(datastore) => self.catalog.native(datastore, &sql.text).map(|table| self.scan(table, name)),
            None => sql.query().and_then(|query| self.query(&query, &Scope::default())),
        };
        let bound = match transform {
            Some(transform) => bound.and_then(|input| {
                let input = coerce::settle(input).from(&self.origin);
                self.transform(transform, input)
            }),
            None => bound,
        };
        self.relations.truncate(known);
        let mistakes = std::mem::take(&mut self.mistakes).into_iter().chain(bound.as_ref().err().cloned());
        let bound =
            Error::all(mistakes).and(bound).map_err(|error| sql.blame(error, sqlparser::tokenizer::Span::empty()));
        let step = bound.map(|plan| {
            let plan = coerce::settle(plan);
            let mut unnamed = std::mem::take(&mut self.unnamed);
            self.warnings.extend(plan.fields.iter().filter_map(|field| unnamed.remove(&field.column.name)));
            let fields = plan.fields.clone();
            match stage {
                Some(datastore) => plan.under(fields, |input| Node::Stage { input, datastore: datastore.into() }),
                None => plan,
            }
            .share(name)
        });
        self.relations.push((name.into(), step.clone().map_or_else(Relation::Broken, Relation::Shared)));
        step.map(|step| Plan::read(&step))
    }

    /// Binds what a target's `from` names: a step or a table.
    pub fn source(&mut self, parts: &[Name], origin: Origin) -> Result<Plan> {
        self.origin = origin;
        self.relation(parts)
    }

    /// Binds a pattern's query, which reads one table under the name `source`, and no step.
    pub fn through(&mut self, source: Plan, sql: &SqlText) -> Result<Plan> {
        let name = source.origin.step.clone();
        let only_source = vec![(SOURCE.into(), Relation::Shared(source.share(SOURCE)))];
        let steps = std::mem::replace(&mut self.relations, only_source);
        let bound = self.step(&name, sql, None, None);
        self.relations = steps;
        bound
    }

    /// Runs `bind`, in which `rows` can be read under this name. Any steps that it binds are forgotten afterwards.
    pub fn with_relation<T>(&mut self, name: &str, rows: Plan, bind: impl FnOnce(&mut Self) -> T) -> T {
        let known = self.relations.len();
        self.relations.push((name.into(), Relation::Shared(rows.share(name))));
        let bound = bind(self);
        self.relations.truncate(known);
        bound
    }

    fn path(&self, parts: &[Name]) -> Result<Path> {
        path_of(parts, &self.catalog.datastores(), self.default_datastore.as_deref())
    }

    /// Points an error at `node`, unless a part of it was blamed already.
    fn at<T>(&self, node: &impl Spanned, result: Result<T>) -> Result<T> {
        result.map_err(|error| {
            let is_placed = error.problems().iter().all(|problem| problem.span.is_some());
            if is_placed || self.text.span.is_none() { error } else { self.text.blame(error, node.span()) }
        })
    }
}

fn unsupported(what: impl std::fmt::Display) -> Error {
    let what: String = what.to_string().chars().take(80).collect();
    Error::project(format!("downflow's SQL does not have {what}"))
        .hint("a step with `native:` runs a database's own SQL as it is written")
}

/// Fails on the first clause that is present.
fn refuse(clauses: &[(bool, &str)]) -> Result<()> {
    clauses.iter().find(|(present, _)| *present).map_or(Ok(()), |(_, clause)| Err(unsupported(clause)))
}
