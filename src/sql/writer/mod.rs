//! Writes the relational operators. A subquery opens only where the next clause would come before one in use.

mod group;
mod join;
mod row_test;
mod sets;

pub use row_test::row_test;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::dialect::grammar::Recursion;
use super::dialect::{Dialect, Feature, MOST_ROWS, planner};
use super::fragment::{BREAK, Binding, Sql, bracketed, list};
use super::select::{Clause, Select};
use super::{Declined, Rendered};
use crate::plan::catalog::{Table, TableKind};
use crate::plan::rules::decorrelate_subqueries::is_lateral;
use crate::plan::{ColumnId, Direction, Expr, Field, Node, Plan, Subquery, facts};
use crate::value::Column;

/// Where a SELECT's rows go, which decides how its columns are written.
#[derive(Clone, Copy)]
pub enum RowDestination<'a> {
    Read,
    Into(&'a [Column]),
}

/// This length leaves room for a suffix within every database's limit on names.
const LONGEST_NAME: usize = 50;

/// Parsers limit nesting, so a subquery this deep becomes a CTE.
const DEEPEST_SUBQUERY: usize = 100;

pub struct QueryWriter<'a> {
    pub dialect: &'a dyn Dialect,
    /// How each column is written in the SELECT that is being built.
    pub columns: HashMap<ColumnId, Sql>,
    /// The values of the `Let`s around the expression that is being written.
    pub named: Vec<(u32, Sql)>,
    /// The columns that a select list computed, or passed on from one that did.
    computed: HashSet<ColumnId>,
    aliases: TakenNames,
    named_columns: usize,
    /// The name and column names of each CTE.
    defined: HashMap<ColumnId, (String, Vec<String>)>,
    ctes: Vec<String>,
    is_recursive: bool,
    /// The plan's native SQL in lower case, kept so that no CTE hides a table that it names.
    native_sql: String,
    /// Set when the dialect declined only because of where a subquery reads outer columns.
    pub needs_decorrelation: bool,
}

/// The names in use, in lower case, each with the last number that was put after it.
type TakenNames = HashMap<String, usize>;

fn unique_name(name: &str, taken: &mut TakenNames) -> String {
    let name = &name[..name.floor_char_boundary(LONGEST_NAME)];
    let name = if name.trim().is_empty() { "t" } else { name.trim() };
    let mut candidate = name.to_owned();
    while taken.contains_key(&candidate.to_lowercase()) {
        let number = taken.entry(name.to_lowercase()).or_insert(1);
        *number += 1;
        candidate = format!("{name}_{number}");
    }
    taken.insert(candidate.to_lowercase(), 1);
    candidate
}

impl<'a> QueryWriter<'a> {
    pub fn new(dialect: &'a dyn Dialect, plan: &Plan) -> Self {
        let native = |table: &Arc<Table>| {
            if let TableKind::Native(sql) = &table.kind { sql.to_lowercase() } else { String::new() }
        };
        QueryWriter {
            dialect,
            columns: HashMap::new(),
            named: Vec::new(),
            computed: HashSet::new(),
            aliases: TakenNames::new(),
            named_columns: 0,
            defined: HashMap::new(),
            ctes: Vec::new(),
            is_recursive: false,
            native_sql: plan.tables().into_iter().map(native).collect(),
            needs_decorrelation: false,
        }
    }

    /// Returns the WITH clause, which may be empty, and the SELECT.
    pub fn statement(&mut self, plan: &Plan, output: RowDestination) -> Rendered<[String; 2]> {
        let mut select = self.select(plan)?;
        let mut values = self.values_of(&plan.fields)?;
        if let RowDestination::Into(columns) = output {
            let stored = |values: Vec<Sql>| {
                values.into_iter().zip(columns).map(|(value, column)| self.dialect.storing(value, column)).collect_vec()
            };
            if select.distinct
                && stored(values.clone()).iter().zip(&values).any(|(stored, value)| stored.text != value.text)
            {
                select = self.wrap(select, plan)?;
                values = self.values_of(&plan.fields)?;
            }
            values =
                values.into_iter().zip(columns).map(|(value, column)| self.dialect.storing(value, column)).collect();
        } else if select.reached == Clause::Where && self.dialect.has(Feature::ReadsBareColumns) {
            values
                .iter_mut()
                .for_each(|value| *value = value.bare.as_ref().map_or(value.clone(), |bare| Sql::atom(&bare.0)));
        }
        let names = self.names(&plan.fields);
        let (with, ending) = match self.dialect.grammar().recursion {
            Recursion::Standard if self.is_recursive => ("WITH RECURSIVE", ""),
            Recursion::Plain { ending } if self.is_recursive => ("WITH", ending),
            _ => ("WITH", ""),
        };
        let body = select.text(&self.items(&values, &names)) + ending;
        let ctes = if self.ctes.is_empty() { String::new() } else { format!("{with} {}{BREAK}", self.ctes.join(", ")) };
        [&ctes, &body].into_iter().try_for_each(|part| self.dialect.check_limits(part))?;
        Ok([ctes, body])
    }

    fn alias(&mut self, wanted: &str) -> String {
        self.dialect
            .quote(&unique_name(if self.dialect.has(Feature::GivenNames) { wanted } else { "t" }, &mut self.aliases))
    }

    fn names(&mut self, fields: &[Field]) -> Vec<String> {
        let mut taken = TakenNames::new();
        let dialect = self.dialect;
        let name = |field: &Field| {
            self.named_columns += 1;
            match dialect.has(Feature::GivenNames) {
                true => unique_name(&field.column.name, &mut taken),
                false => format!("v{}", self.named_columns),
            }
        };
        fields.iter().map(name).map(|name| dialect.quote(&name)).collect()
    }

    fn values_of(&mut self, fields: &[Field]) -> Rendered<Vec<Sql>> {
        fields.iter().map(|field| self.expr(&field.expr())).collect()
    }

    fn items(&self, values: &[Sql], names: &[String]) -> Vec<String> {
        let item = |(value, name): (&Sql, &String)| {
            let has_name = value
                .text
                .strip_suffix(name)
                .and_then(|rest| rest.strip_suffix('.'))
                .is_some_and(|rest| !rest.contains([' ', '(']));
            if has_name && value.binding == Binding::Atom && self.dialect.has(Feature::GivenNames) {
                value.text.clone()
            } else {
                format!("{value} AS {name}")
            }
        };
        values.iter().zip(names).map(item).collect()
    }

    fn bind(&mut self, fields: &[Field], values: impl IntoIterator<Item = Sql>) {
        self.columns.extend(fields.iter().map(|field| field.id).zip(values));
    }

    /// Starts a SELECT from `source`, whose columns have these names.
    fn read(&mut self, source: &str, alias: &str, fields: &[Field], names: &[String]) -> Select {
        let alias = self.alias(alias);
        self.read_as(source, &alias, fields, names)
    }

    fn read_as(&mut self, source: &str, alias: &str, fields: &[Field], names: &[String]) -> Select {
        self.bind(fields, names.iter().map(|name| Sql::atom(format!("{alias}.{name}"))));
        Select::of(format!("{source}{}{alias}", self.dialect.grammar().alias))
    }

    /// Undoes `Dialect::equatable` for these columns, and says whether there was anything to undo.
    fn restore(&mut self, fields: &[Field]) -> bool {
        let restored = |field: &Field| {
            Some((field.id, self.dialect.after_equating(self.columns.get(&field.id)?, &field.column.ty)?))
        };
        let restored = fields.iter().filter_map(restored).collect_vec();
        self.columns.extend(restored.iter().cloned());
        !restored.is_empty()
    }

    /// Wraps stored columns in the dialect's checks and conversions, and remembers their bare form.
    fn convert_stored<'c>(&mut self, fields: &[Field], stored: impl IntoIterator<Item = Option<&'c Column>>) {
        for (field, column) in fields.iter().zip(stored) {
            if let (Some(column), Some(sql)) = (column, self.columns.get_mut(&field.id)) {
                let guarded = self.dialect.stored(sql.clone(), column);
                *sql = Sql {
                    bare: (guarded.text != sql.text).then(|| Arc::new((sql.text.clone(), column.clone()))),
                    ..guarded
                };
            }
        }
    }

    fn check_nesting(&mut self, plan: &Plan, reads_work_table: bool) -> Rendered<()> {
        if !self.dialect.has(Feature::CorrelatedFrom) && !plan.outer_columns().is_empty() {
            self.needs_decorrelation = true;
            return Err(self.dialect.lacks("subqueries in FROM that read columns of an outer query"));
        }
        if reads_work_table && !self.dialect.has(Feature::NestedRecursion) {
            return Err(self.dialect.lacks("recursive queries that read themselves inside a subquery"));
        }
        Ok(())
    }

    /// Turns `select`, which computes `plan`, into a subquery, and starts a new SELECT from it.
    fn wrap(&mut self, mut select: Select, plan: &Plan) -> Rendered<Select> {
        self.check_nesting(plan, select.reads_work_table)?;
        if let Some(deepest) = planner::deepest_subquery(self.dialect).filter(|deepest| select.depth >= *deepest) {
            let reason = format!("{} gets subqueries nested at most {deepest} deep", self.dialect.name());
            return Err(Declined::new(reason).hint("give one of the steps in the middle `stage: DATASTORE`"));
        }
        if select.limit.is_none() {
            select.order.clear();
        }
        let mut values = self.values_of(&plan.fields)?;
        let names = self.names(&plan.fields);
        let is_plain = select.groups.is_none() && !select.distinct;
        let bare = values
            .iter()
            .map(|value| value.bare.clone().filter(|bare| is_plain && self.dialect.passes_bare(&bare.1)))
            .collect_vec();
        values.iter_mut().zip(&bare).for_each(|(value, bare)| bare.iter().for_each(|bare| *value = Sql::atom(&bare.0)));
        let mut source = bracketed(&select.text(&self.items(&values, &names)));
        let mut depth = select.depth + 1;
        if depth > DEEPEST_SUBQUERY && !select.reads_work_table && plan.outer_columns().is_empty() {
            let name = self.cte_name("earlier_steps");
            self.ctes.push(format!("{name} AS {source}"));
            source = name;
            depth = 0;
        }
        let outer = self.read(&source, &plan.origin.step, &plan.fields, &names);
        self.convert_stored(&plan.fields, bare.iter().map(|bare| bare.as_deref().map(|bare| &bare.1)));
        Ok(Select { reads_work_table: select.reads_work_table, depth, ..outer })
    }

    /// Writes `plan` so that a clause after `last` can evaluate `exprs` over it, in a subquery if need be.
    fn input(&mut self, plan: &Plan, last: Clause, exprs: &[&Expr]) -> Rendered<Select> {
        let select = self.select(plan)?;
        // An aggregate or a window function that moved into a subquery would read that subquery's rows.
        let has_calls = select.groups.is_some() || select.reached >= Clause::Window;
        let can_nest = !select.reads_work_table || self.dialect.has(Feature::NestedRecursion);
        let is_computed = |id: &ColumnId| self.computed.contains(id) && plan.position(*id).is_some();
        let repeats = can_nest && select.computes && exprs.iter().any(|expr| expr.columns().iter().any(is_computed));
        let mixes = select.reached > Clause::Where && !self.dialect.has(Feature::ClausesAfterGrouping);
        let correlates = has_calls
            && exprs
                .iter()
                .any(|expr| expr.any(&|part| part.subquery().is_some_and(|inner| !inner.outer_columns().is_empty())));
        if select.reached > last || repeats || mixes || correlates { self.wrap(select, plan) } else { Ok(select) }
    }

    /// Writes a subquery of an expression, with `form` applied to each column.
    pub fn subquery(
        &mut self,
        kind: Subquery,
        plan: &Plan,
        form: &dyn Fn(Sql, &Field) -> Rendered,
    ) -> Rendered<String> {
        let mut select = self.select(plan)?;
        if select.reads_work_table {
            return Err(self.dialect.lacks("recursive queries that read themselves inside a subquery"));
        }
        // MySQL takes no LIMIT directly after IN.
        let is_after_in = !self.dialect.has(Feature::CorrelatedFrom) && matches!(kind, Subquery::Any(_));
        if select.limit.is_some() && is_after_in
            || select.reached >= Clause::Order && !self.dialect.grammar().orders_subqueries
        {
            select = self.wrap(select, plan)?;
        }
        let values: Vec<Sql> = self
            .values_of(&plan.fields)?
            .into_iter()
            .zip(&plan.fields)
            .map(|(value, field)| form(value, field))
            .try_collect()?;
        Ok(bracketed(&select.text(&values.iter().map(Sql::to_string).collect_vec())))
    }

    fn select(&mut self, plan: &Plan) -> Rendered<Select> {
        match &plan.node {
            Node::Scan { table, alias, columns } => self.scan(plan, table, alias, columns),
            Node::Values { rows } => self.values(plan, rows),
            Node::Filter { input, predicate } => self.filter(input, predicate),
            Node::Project { input, exprs } => self.project(plan, input, exprs),
            Node::Join { kind, left, right, on } => self.join(*kind, left, right, on, is_lateral(plan)),
            Node::Aggregate { input, groups, sets, calls } => {
                self.aggregate(plan, input, groups, sets.as_deref(), calls)
            }
            Node::Window { input, calls } => {
                let select = self.input(input, Clause::Having, &plan.exprs())?;
                let values = self.exprs(calls)?;
                self.bind(&plan.fields[input.fields.len()..], values);
                Ok(Select { reached: Clause::Window, ..select })
            }
            Node::Distinct { input } => {
                let select = self.input(input, Clause::Window, &[])?;
                let values = self.equatables(&input.columns_as_exprs())?;
                let is_altered = |(value, field): (&Sql, &Field)| self.dialect.after_equating(value, &field.column.ty);
                let is_altered = values.iter().zip(&plan.fields).find_map(is_altered).is_some();
                self.bind(&plan.fields, values);
                let select = Select { distinct: true, reached: Clause::Distinct, ..select };
                if !is_altered {
                    return Ok(select);
                }
                let select = self.wrap(select, plan)?;
                Ok(Select { computes: self.restore(&plan.fields), ..select })
            }
            Node::Sort { input, keys, limit: None, offset: 0, .. } if keys.is_empty() => self.fence(input),
            Node::Sort { input, keys, directions, limit, offset } => {
                self.sort(input, keys, directions, *limit, *offset)
            }
            Node::Set { operator, all, inputs } => self.set(plan, *operator, *all, inputs),
            Node::Shared { step, columns } => self.shared(plan, step, columns),
            Node::Recursive { id, name, all, anchor, next } => self.recursive(plan, *id, name, *all, [anchor, next]),
            Node::WorkTable { id } => {
                let (name, columns) =
                    self.defined.get(id).cloned().ok_or_else(|| Declined::new("it is a part of a recursive query"))?;
                Ok(Select { reads_work_table: true, ..self.read(&name, "previous", &plan.fields, &columns) })
            }
            Node::Stage { .. } => Err(Declined::new("its rows are not staged yet")),
        }
    }

    fn scan(&mut self, plan: &Plan, table: &Table, alias: &str, columns: &[usize]) -> Rendered<Select> {
        let source = match &table.kind {
            TableKind::Native(sql) => bracketed(sql),
            _ => self.dialect.table(table),
        };
        let stored = columns.iter().map(|position| &table.columns[*position]);
        let names = stored.clone().map(|column| self.dialect.quote(&column.name)).collect_vec();
        let alias = self.alias(alias);
        let select = self.read_as(&source, &alias, &plan.fields, &names);
        self.convert_stored(&plan.fields, stored.clone().map(Some));
        let pseudo = |(field, column): (&Field, _)| Some((field.id, self.dialect.pseudo_column(&alias, column)?));
        let pseudo = plan.fields.iter().zip(stored).filter_map(pseudo).collect_vec();
        if pseudo.is_empty() {
            return Ok(select);
        }
        // A join would hide the pseudo columns, so a subquery gives them names.
        self.columns.extend(pseudo);
        self.wrap(select, plan)
    }

    fn values(&mut self, plan: &Plan, rows: &[Vec<Expr>]) -> Rendered<Select> {
        if plan.fields.is_empty() {
            let one_row = self.dialect.grammar().one_row;
            return Ok(one_row.map_or_else(Select::default, |table| self.read(table, "one_row", &[], &[])));
        }
        let rows: Vec<String> =
            rows.iter().map(|row| Ok(Sql::call("", self.outputs(row)?).text)).collect::<Rendered<_>>()?;
        let (name, first) = self.dialect.grammar().values_column;
        let names = (first..first + plan.fields.len()).map(|number| format!("{name}{number}")).collect_vec();
        Ok(self.read(&bracketed(&format!("VALUES{}", list(&rows, ","))), "given", &plan.fields, &names))
    }

    fn filter(&mut self, input: &Plan, predicate: &Expr) -> Rendered<Select> {
        let mut select = self.input(input, Clause::Having, &[predicate])?;
        if !self.dialect.has(Feature::ShortCircuit) && !select.conditions.is_empty() {
            select = self.wrap(select, input)?;
        }
        let conditions = self.conditions(predicate)?;
        if select.groups.is_some() { &mut select.having } else { &mut select.conditions }.extend(conditions);
        Ok(select)
    }

    fn project(&mut self, plan: &Plan, input: &Plan, exprs: &[Expr]) -> Rendered<Select> {
        let computed = exprs.iter().filter(|expr| expr.column().is_none()).collect_vec();
        let mut select =
            if computed.is_empty() { self.select(input)? } else { self.input(input, Clause::Limit, &computed)? };
        let used = if select.distinct || select.groups.is_some() { plan.columns_named() } else { Default::default() };
        let changes_distinct =
            select.distinct && (!computed.is_empty() || input.fields.iter().any(|field| !used.contains(&field.id)));
        // Without one of its aggregates, a SELECT that has no GROUP BY would not aggregate.
        let loses_aggregate = select.groups.as_ref().is_some_and(Vec::is_empty)
            && (select.computes || input.fields.iter().all(|field| !used.contains(&field.id)));
        if changes_distinct || loses_aggregate {
            select = self.wrap(select, input)?;
        }
        let values = self.outputs(exprs)?;
        self.bind(&plan.fields, values);
        for (field, expr) in plan.fields.iter().zip(exprs) {
            if expr.column().is_none_or(|id| self.computed.contains(&id)) {
                self.computed.insert(field.id);
            }
        }
        select.computes |= !computed.is_empty();
        Ok(select)
    }

    fn fence(&mut self, input: &Plan) -> Rendered<Select> {
        let mut select = self.input(input, Clause::Distinct, &[])?;
        select.limit = planner::fence(self.dialect)?;
        self.wrap(select, input)
    }

    fn sort(
        &mut self,
        input: &Plan,
        keys: &[Expr],
        directions: &[Direction],
        limit: Option<u64>,
        offset: u64,
    ) -> Rendered<Select> {
        let last = if keys.is_empty() { Clause::Distinct } else { Clause::Window };
        let mut select = self.input(input, last, &keys.iter().collect_vec())?;
        for (key, direction) in keys.iter().zip(directions).filter(|(key, _)| !key.columns().is_disjoint(&input.ids()))
        {
            // A key has no NULLs, so they may stay where the database's indexes have them.
            let nulls_first = match self.dialect.has(Feature::NullsHigh) || !is_never_null(key, input) {
                true => direction.nulls_first,
                false => !direction.descending,
            };
            select.order.push(self.sort_key(key, Direction { nulls_first, ..*direction })?);
        }
        let limit = limit.map(|rows| rows.min(MOST_ROWS));
        let offset = offset.min(MOST_ROWS);
        select.limit = (limit.is_some() || offset > 0)
            .then(|| self.dialect.limit(limit, offset, !select.order.is_empty()))
            .transpose()?;
        Ok(Select { reached: if select.limit.is_some() { Clause::Limit } else { Clause::Order }, ..select })
    }
}

fn is_never_null(key: &Expr, input: &Plan) -> bool {
    let position = key.column().and_then(|id| input.position(id));
    facts::keys(input).iter().any(|known| known.is_sure && position.is_some_and(|at| known.columns.contains(&at)))
}
