//! Plans flows. Nothing here writes to a datastore.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;

use super::checks::PlacedCheck;
use super::files::{self, UnreadTables};
use super::names::ProjectNames;
use super::scope::BoundScope;
use super::target::{BoundInputs, TargetPlan};
use super::{Variables, data_tests, matching, reads, schedule};
use crate::error::{Error, Result, SourceFile, Span};
use crate::options::Options;
use crate::place::{self, Placement};
use crate::plan::bind::Binder;
use crate::plan::catalog::{Name, Path, Table, TableKind};
use crate::plan::parse::SqlText;
use crate::plan::{Field, Op, Origin, Plan, rules};
use crate::project::datastores::{Datastores, Opened};
use crate::project::{Delta, Flow, FlowStep, Mode, Pattern, Placed, TargetConfig, each};
use crate::sql::dialect::postgres;
use crate::store::definitions::Definitions;

#[derive(Default)]
pub struct FlowPlan<'a> {
    pub targets: Vec<TargetPlan<'a>>,
    pub checks: Vec<PlacedCheck>,
    /// The warnings about how the flow is written.
    pub warnings: Vec<Error>,
    /// The warnings about rows that may be wrong, which a run prints too.
    pub hazards: Vec<Error>,
    /// Whether a target's table may also be read, so that all must be read before any is written.
    pub reads_own_target: bool,
}

impl FlowPlan<'_> {
    pub fn placements(&self) -> impl Iterator<Item = &Placement> {
        self.targets.iter().map(|target| &target.placement).chain(self.checks.iter().map(|check| &check.placement))
    }
}

pub struct Planner<'a> {
    pub datastores: &'a Datastores<'a>,
    pub variables: &'a Variables,
    pub options: Options,
    /// Whether a table that another flow loads is taken as that flow would leave it.
    pub(super) looks_ahead: bool,
    /// The variables that are being evaluated for a file's name.
    pub(super) naming: RefCell<HashSet<String>>,
    /// The plans by flow. An entry is `None` while its flow is being planned.
    planned: RefCell<HashMap<String, Option<Result<Rc<FlowPlan<'a>>>>>>,
    /// The targets that each flow's patterns stand for.
    matched: HashMap<&'a str, OnceCell<Result<Vec<TargetConfig>>>>,
    /// Set when a table was not found, which a `before:` statement might still create.
    pub missed_table: Cell<bool>,
    /// The time of the run, in microseconds.
    pub now: i64,
}

impl<'a> Planner<'a> {
    pub fn new(datastores: &'a Datastores<'a>, variables: &'a Variables, options: Options, looks_ahead: bool) -> Self {
        let now = chrono::Utc::now().timestamp_micros();
        let with_patterns = datastores.project.flows.values().filter(|flow| !flow.patterns.is_empty());
        Planner {
            matched: with_patterns.map(|flow| (flow.name.as_str(), OnceCell::new())).collect(),
            datastores,
            variables,
            options,
            looks_ahead,
            naming: RefCell::default(),
            planned: RefCell::default(),
            missed_table: Cell::new(false),
            now,
        }
    }

    pub fn plan(&'a self, flow: &'a Flow) -> Result<Rc<FlowPlan<'a>>> {
        if let Some(Some(known)) = self.planned.borrow().get(&flow.name) {
            return known.clone();
        }
        self.planned.borrow_mut().insert(flow.name.clone(), None);
        let plan = self.plan_anew(flow).or_else(|error| self.plan_without_files(flow).ok_or(error)).map(Rc::new);
        self.planned.borrow_mut().insert(flow.name.clone(), Some(plan.clone()));
        plan
    }

    /// An idle flow cannot be planned while no file tells its tables' columns, and loads nothing anyway.
    fn plan_without_files(&'a self, flow: &'a Flow) -> Option<FlowPlan<'a>> {
        let why = self.missed_table.get().then(|| self.why_idle(flow)).flatten()?;
        let warning =
            Error::project(format!("`{}` has nothing to load, and its SQL was not checked: {why}", flow.name));
        Some(FlowPlan { warnings: vec![warning.at(&flow.span)], ..FlowPlan::default() })
    }

    /// Plans a flow that will run before the one that is being planned, if this planner looks ahead at all.
    pub(super) fn plan_ahead(&'a self, flow: &'a Flow) -> Option<Result<Rc<FlowPlan<'a>>>> {
        let is_being_planned = matches!(self.planned.borrow().get(&flow.name), Some(None));
        let will_run = !self.options.is_dry_run || self.planned.borrow().contains_key(&flow.name);
        (self.looks_ahead && will_run && !is_being_planned).then(|| self.plan(flow))
    }

    /// Binds the query for a table's rows that meet a condition.
    pub fn rows_where(&'a self, table: &Path, condition: &str) -> Result<Plan> {
        SqlText { text: condition.into(), span: None }.expr()?;
        let parts = [Name::exact(&table.datastore)]
            .iter()
            .chain(&table.schema)
            .chain([&table.name])
            .map(Name::in_sql)
            .join(".");
        self.query(format!("select * from {parts} where (\n{condition}\n)"))
    }

    /// Binds a query that belongs to no flow.
    pub fn query(&'a self, text: String) -> Result<Plan> {
        let names = ProjectNames::new(self);
        Ok(rules::simplify(Binder::new(&names, None, self.now).step(
            "rows",
            &SqlText { text, span: None },
            None,
            None,
        )?))
    }

    pub(super) fn bind_steps<'b>(&self, flow: &Flow, names: &'b ProjectNames) -> (Binder<'b>, Vec<Result<Plan>>) {
        let mut binder = Binder::new(names, flow.datastore.clone(), self.now);
        binder.written_for = flow.written_for;
        binder.expressions = names.keeps_expressions.then(HashMap::new);
        let bind = |step: &FlowStep| {
            let FlowStep { name, sql, native, transform, stage } = step;
            binder.transformed_step(name, sql, native.as_deref(), transform.as_ref(), stage.as_deref())
        };
        let steps = flow.steps.iter().map(bind).collect();
        (binder, steps)
    }

    pub(super) fn bind_source(binder: &mut Binder, from: &Placed<Vec<Name>>) -> Result<Plan> {
        let step = from.value.iter().map(|part| &part.text).join(".").into();
        let origin = Origin { step, span: Some(from.span.clone()), ..Origin::default() };
        binder.source(&from.value, origin).map_err(|error| error.at(&from.span))
    }

    /// Binds a target's tests for its table as that is now. The flow's sources are not needed, unless a test reads them.
    pub fn tests_of(&'a self, flow: &Flow, target: &TargetConfig, table: &Table) -> Result<Vec<data_tests::BoundTest>> {
        let names = ProjectNames::new(self);
        let (mut binder, _) = self.bind_steps(flow, &names);
        data_tests::bind(&mut binder, target, table)
    }

    /// Returns the flow's own targets, and then those that its patterns stand for.
    pub fn targets(&'a self, flow: &'a Flow) -> Result<Vec<&'a TargetConfig>> {
        let of_pattern = |pattern: &Pattern| {
            each(matching::matches(self.datastores, flow, pattern, self.looks_ahead)?, |found| {
                match pattern.source_path(&found.source) {
                    source if self.is_without_files(&source)? => Ok(None),
                    source => found.target(self.datastores, pattern, &*self.table(&source)?),
                }
            })
        };
        let expand = || Ok(each(&flow.patterns, of_pattern)?.into_iter().flatten().flatten().collect());
        let matched = match self.matched.get(flow.name.as_str()).filter(|_| !flow.patterns.is_empty()) {
            Some(matched) => matched.get_or_init(expand).as_deref().map_err(Clone::clone)?,
            None => &[],
        };
        Ok(flow.targets.iter().chain(matched).collect())
    }

    /// Gives the result's columns the names of the target table's.
    fn renamed_by_position(&'a self, result: Plan, table: &Placed<Path>) -> Result<Plan> {
        let in_production =
            |error| self.datastores.unprefixed(&table.value).map_or(Err(error), |path| self.table(&path));
        let columns = &self.table(&table.value).or_else(in_production)?.columns;
        if result.fields.len() > columns.len() {
            let counts = format!("{} columns, and {} only {}", result.fields.len(), table.value, columns.len());
            return Err(Error::project(format!("the result has {counts}")));
        }
        let renamed = result.fields.iter().zip(columns).map(|(field, to)| Field::of(field.column.renamed(&to.name)));
        let renamed: Vec<Field> = renamed.collect();
        Ok(result.known_as(&renamed))
    }

    /// Binds the rows that a target loads, and the scope that has picked them.
    pub(super) fn bind_result(
        &'a self,
        binder: &mut Binder,
        flow: &Flow,
        target: &TargetConfig,
    ) -> Result<(Plan, Option<BoundScope>)> {
        let mut result = Self::bind_source(binder, &target.from)?;
        if let Some(sql) = &target.sql {
            let source = target.from.value.iter().map(|part| &part.text).join(".");
            result = binder.through(result, sql).map_err(|error| error.context(source))?;
        }
        if target.by_position {
            result = self.renamed_by_position(result, &target.table).map_err(|error| error.at(&target.table.span))?;
        }
        let Some(sql) = &target.scope else { return Ok((result, None)) };
        let condition = binder.condition_on(&result, sql)?;
        let scope = BoundScope {
            fields: result.fields.clone(),
            condition: condition.clone(),
            span: sql.span.clone().unwrap_or(target.table.span.clone()),
            varies_result: reads::shares_a_variable(self.datastores.project, flow, target, sql),
        };
        Ok((result.filter([condition]), Some(scope)))
    }

    fn plan_anew(&'a self, flow: &'a Flow) -> Result<FlowPlan<'a>> {
        // Where the file has a mistake, a target may only seem to name a step that is missing.
        let wanted = if flow.mistakes.is_empty() { self.targets(flow) } else { Ok(vec![]) };
        let known = wanted.as_deref().unwrap_or_default();
        each(known, |target| files::check_reader(self.datastores, flow, target))?;
        let mut names = ProjectNames::new(self);
        names.unread = Some(UnreadTables::new(self, flow, known));
        let (mut binder, steps) = self.bind_steps(flow, &names);
        let mut mistakes = flow.mistakes.clone();
        if !flow.postgres_only.is_empty() && !self.runs_on_postgres(flow)? {
            mistakes.extend(flow.postgres_only.clone());
        }
        mistakes.extend(steps.into_iter().filter_map(Result::err));
        for hook in flow.before.iter().chain(&flow.after) {
            let check =
                |opened: Rc<Opened>| opened.database().and(opened.check_writable("run `before:` or `after:` there"));
            let checked = self.datastores.get(&hook.datastore).and_then(check);
            mistakes.extend(checked.err().map(|error| hook.sql.span.iter().fold(error, Error::at)));
        }
        let targets = each(wanted.map_err(|error| mistakes.push(error)).unwrap_or_default(), |target| {
            self.name_file(&target.table.value).map_err(|error| error.at(&target.table.span))?;
            let (mut result, scope) = self.bind_result(&mut binder, flow, target)?;
            if flow.written_for.is_some()
                && target.mode == Mode::Upsert
                && let Ok(table) = self.datastores.table(&target.table.value)
            {
                let stored = Plan::scan(table, result.origin.clone());
                result = binder.with_stored_keys(
                    result,
                    stored,
                    &target.key.iter().map(|name| &name.value).collect_vec(),
                )?;
            }
            let log = match &target.delta {
                Delta::LogTable { log, .. } => Some(Self::bind_source(&mut binder, log)?),
                _ => None,
            };
            TargetPlan::new(target, BoundInputs { result, scope, log }, self)
                .map_err(|error| error.at(&target.table.span))
        });
        mistakes.extend(targets.as_ref().err().cloned());
        let mut targets = Error::all(mistakes).and(targets)?;
        let mut warnings = std::mem::take(&mut binder.warnings);
        if targets.iter().any(|target| !target.target.tests.is_empty()) {
            names.siblings.replace(targets.iter().map(|target| Arc::new(target.layout.table.clone())).collect());
            each(&mut targets, |target| {
                data_tests::bind(&mut binder, target.target, &target.layout.table).map(|tests| target.tests = tests)
            })?;
        }
        warnings.extend(targets.iter().flat_map(TargetPlan::stale_descriptions));
        warnings.extend(targets.iter().filter_map(|target| self.stray_dollar(target.target)));
        warnings.extend(targets.iter().filter_map(|target| target.arrivals.as_ref()?.warning.clone()));
        let checks = each(binder.checks, |check| PlacedCheck::new(check, self))?;
        // The tables of a pattern are loaded one by one, so they are left out here.
        let reads_own_target = self.reads_own_target(&targets[..flow.targets.len()])?;
        let of_target = |target: &TargetPlan| {
            target.layout.warnings.iter().map(|warning| warning.clone().at(&target.target.table.span)).collect_vec()
        };
        let hazards = targets.iter().flat_map(of_target).chain(self.abandoned_inputs(flow, &targets)).collect();
        Ok(FlowPlan { reads_own_target, targets, checks, warnings, hazards })
    }

    fn runs_on_postgres(&self, flow: &Flow) -> Result<bool> {
        let Some(datastore) = &flow.datastore else { return Ok(false) };
        let opened = self.datastores.get(datastore)?;
        Ok(opened.store.connection().is_some_and(|database| database.dialect().name() == postgres::NAME))
    }

    fn reads_own_target(&self, targets: &[TargetPlan]) -> Result<bool> {
        let existing = targets.iter().filter(|target| target.layout.existing.is_some() && target.view.is_none());
        for (reader, written) in itertools::iproduct!(targets, existing) {
            if self.may_read(&reader.placement.root.plan, written)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn may_read(&self, plan: &Plan, written: &TargetPlan) -> Result<bool> {
        let is_there = |datastore: &str| {
            self.datastores.get(datastore).is_ok_and(|opened| opened.place.database == written.opened.place.database)
        };
        let names = [&written.layout.table.name].into_iter().chain(&written.layout.table.shows).collect_vec();
        for table in plan.tables().into_iter().filter(|table| is_there(&table.datastore)) {
            if [&table.name].into_iter().chain(&table.shows).any(|name| names.contains(&name)) {
                return Ok(true);
            }
            if table.is_query() {
                let source = self.datastores.get(&table.datastore)?;
                let definitions = Definitions::of_table(source.connection()?, table)?;
                if definitions.is_none_or(|definitions| definitions.may_read(&names)) {
                    return Ok(true);
                }
            }
        }
        Ok(plan.any_expr(
            |expr| matches!(&expr.op, Op::Routine(routine) if !routine.immutable && is_there(&routine.datastore)),
        ))
    }

    pub fn table(&'a self, path: &Path) -> Result<Arc<Table>> {
        self.name_file(path)?;
        let real = self.datastores.table(path);
        let ahead = if self.looks_ahead { self.as_it_will_be(path, real.is_ok())? } else { None };
        self.missed_table.set(self.missed_table.get() || real.is_err());
        ahead.map_or(real, Ok)
    }

    /// Returns the table as another flow will leave it, or `None` if no other flow creates it or changes its columns.
    fn as_it_will_be(&'a self, path: &Path, exists: bool) -> Result<Option<Arc<Table>>> {
        let copy = self.datastores.own_copy(path);
        let path = copy.as_ref().unwrap_or(path);
        for (flow, written) in schedule::writers(self.datastores, path) {
            // Production's table stands in for the copy of a flow that is not chosen.
            if copy.is_some() && exists && !self.planned.borrow().contains_key(&flow.name) {
                continue;
            }
            let plan = match self.plan_ahead(flow) {
                Some(Err(_)) if exists => continue,
                Some(plan) => plan?,
                None => continue,
            };
            let is_it = |table: &Placed<Path>| {
                table.span.range == written.span.range
                    && (table.value == written.value || path.name.matches(&table.value.name.text))
            };
            let mut changing = plan.targets.iter().filter(|target| target.layout.changes_table());
            if let Some(target) = changing.find(|target| is_it(&target.target.table)) {
                let name = self.datastores.resolve(path)?;
                let planned = Table { name, kind: TableKind::Planned, ..target.layout.table.clone() };
                return Ok(Some(Arc::new(Table { datastore: path.datastore.clone(), ..planned })));
            }
        }
        Ok(None)
    }

    /// Places the query for the first rows of a step, or else of what the flow's first target loads.
    pub fn preview(
        &'a self,
        flow: &'a Flow,
        step: Option<&str>,
        condition: Option<&str>,
        limit: u64,
    ) -> Result<Placement> {
        Error::all(flow.mistakes.clone())?;
        let names = ProjectNames::new(self);
        let (mut binder, mut steps) = self.bind_steps(flow, &names);
        let plan = match (step, self.targets(flow)?.first()) {
            (None, Some(target)) => self.bind_result(&mut binder, flow, target)?.0,
            (step, _) => {
                let step = step.unwrap_or_default();
                let unknown = || {
                    Error::project(format!("flow `{}` has no step `{step}`", flow.name))
                        .suggest(step, flow.steps.iter().map(|step| &step.name))
                };
                let position = flow.steps.iter().position(|known| Name::loose(step).matches(&known.name));
                steps.swap_remove(position.ok_or_else(unknown)?)?
            }
        };
        let condition = condition.map(|text| {
            // With a file of its own, the condition may call the project's functions, and its mistakes are marked.
            let file = Arc::new(SourceFile { path: "--where".into(), text: text.into() });
            binder.condition_on(&plan, &SqlText { text: text.into(), span: Some(Span { file, range: 0..text.len() }) })
        });
        let plan = rules::simplify(plan.filter(condition.transpose()?));
        // A file gets no limit: the caller stops reading it early, which the engine would not do.
        let is_file = plan.picked_columns().is_some_and(|(table, _)| {
            self.datastores.get(&table.datastore).is_ok_and(|opened| opened.store.database().is_none())
        });
        place::for_reading(if is_file { plan } else { plan.first(limit) }, self.datastores, self.options.pushes_down)
    }
}
