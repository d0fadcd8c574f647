//! One target's load. Its delta says which rows to read, the target gives the steps for them, and the state is saved.

use std::cell::RefMut;
use std::collections::BTreeSet;

use itertools::Itertools;

use super::data_tests::{TestOutcome, Tester};
use super::guard::{self, Loss};
use super::memory;
use crate::compile::{FlowPlan, TargetPlan};
use crate::delta::{self, ChangeDetector, Changed, DeltaContext, FlowContext, Keys, Memory, Saved};
use crate::error::{Error, Result};
use crate::mode::{CurrentRows, KeyInOtherScope, OldRows};
use crate::options::Options;
use crate::place::{Executor, Statement};
use crate::project::{Delta, Mode};
use crate::report::{TargetReport, TestResult, TestStatus};
use crate::sql::dialect::Feature;
use crate::state::{Position, RowCheck, Run, RunHistory, State, StateStore};
use crate::store::Access;
use crate::target::{Feed, LoadRequest, Outcome, Phase, Selection, Step, Target};

pub struct TargetLoad<'a> {
    pub plan: &'a TargetPlan<'a>,
    target: &'a dyn Target,
    detector: RefMut<'a, Box<dyn ChangeDetector>>,
    context: DeltaContext<'a>,
    options: Options,
    /// The steps that are still to run.
    steps: Vec<Step<'a>>,
    changed: Changed,
    before: RowsBefore<'a>,
    outcome: Outcome,
    /// The position to save, once the delta has given it.
    position: Position,
    /// The time of the last load in mode `history` or `changes`, in microseconds.
    moment: Option<i64>,
    /// A user who may only fill an existing table goes without a history of runs.
    has_run_history: bool,
    saves_state: bool,
    /// The state that commits with the rows.
    saved: Option<State>,
    /// What may hide rows of the sources.
    row_security: BTreeSet<String>,
    notes: Vec<String>,
    pub tests: Vec<TestOutcome>,
}

/// What the load has learnt of the rows that the table had.
#[derive(Default)]
struct RowsBefore<'a> {
    is_empty: bool,
    count: Option<u64>,
    /// The recent transactions that wrote the rows, if all of those are known.
    writers: Option<&'a [u64]>,
    /// Set if the saved state did not fit the flow or the rows.
    is_state_stale: bool,
}

impl<'a> TargetLoad<'a> {
    pub fn new(
        plan: &'a TargetPlan,
        target: &'a dyn Target,
        executor: &'a Executor,
        options: Options,
        flow: FlowContext<'a>,
    ) -> Self {
        let state = StateStore::of(executor.datastores, &plan.opened, &plan.layout.table.name);
        TargetLoad {
            plan,
            target,
            detector: plan.delta.detector.borrow_mut(),
            context: DeltaContext {
                placement: &plan.placement,
                key: plan.result_key(),
                key_positions: &plan.key,
                flow,
                executor,
                state,
            },
            options,
            steps: Vec::new(),
            changed: Changed::EVERYTHING,
            before: RowsBefore::default(),
            outcome: Outcome::default(),
            position: Position::default(),
            moment: plan.layout.state.as_ref().and_then(|state| state.moment),
            has_run_history: false,
            saves_state: false,
            saved: None,
            row_security: BTreeSet::new(),
            notes: [plan.placement.notes.clone(), target.notes()].concat(),
            tests: Vec::new(),
        }
    }

    fn saved_position(&self) -> Position {
        self.plan.layout.state.as_ref().map(|state| state.position.clone()).unwrap_or_default()
    }

    fn is_empty(&self) -> Result<bool> {
        // The condition that picks the load's rows may not fit the table until that is altered.
        let can_be_asked = !self.plan.managed.is_partial() || !self.plan.layout.changes_table();
        Ok(self.target.is_new() || can_be_asked && self.target.is_empty()?)
    }

    fn steps_for(&self, selection: Selection, is_empty: bool) -> Result<(Vec<Step<'a>>, i64)> {
        // With the lock held, this time is after every earlier load's. The `max` keeps it so if the clock was put back.
        let moment = chrono::Utc::now().timestamp_micros().max(self.moment.map_or(0, |last| last + 1));
        let rows = self.detector.tapped_rows().unwrap_or_else(|| self.plan.placement.root.clone());
        Ok((self.target.steps(&LoadRequest { rows, selection, is_empty, moment })?, moment))
    }

    /// Returns the statements before and within the transaction that a run would send if some rows had changed.
    /// With `takes_state_as_current`, the target is not asked, and its state is taken to fit.
    pub fn statements(&self, takes_state_as_current: bool, withholds_values: bool) -> Result<[Vec<Statement>; 2]> {
        let is_empty = if takes_state_as_current { self.target.is_new() } else { self.is_empty()? };
        let is_current = takes_state_as_current || memory::why_state_is_stale(self.plan, false).is_none();
        let saved = self.plan.layout.state.as_ref().filter(|_| is_current && !is_empty).map(|state| &state.position);
        let saved = saved.map(|position| if withholds_values { position.without_values() } else { position.clone() });
        let saved = saved.as_ref();
        let is_by_key = saved.is_some() && self.detector.memory() != Memory::Nothing;
        let (steps, _) = self.steps_for(if is_by_key { Selection::Keys } else { Selection::Everything }, is_empty)?;
        let [of_log, of_scan] = self.detector.statements(saved, &self.context)?;
        let preparation = self.target.preparation()?;
        let of = |steps: &[Step], phases: &[Phase]| -> Result<Vec<Statement>> {
            let in_order = phases.iter().flat_map(|phase| steps.iter().filter(|step| step.phase == *phase));
            in_order.map(|step| step.work.statements()).flatten_ok().collect()
        };
        let renaming = self.plan.layout.renaming.iter().flat_map(|renaming| &renaming.statements);
        let renaming =
            renaming.map(|(_, sql)| Statement::new(&self.plan.opened.name, sql, "committed by itself")).collect();
        let before_transaction =
            vec![renaming, of(&preparation, &[Phase::Create])?, of_log, of(&preparation, &[Phase::Alter])?];
        let within_transaction = vec![
            self.context.executor.statements_to_prepare(&self.plan.placement)?,
            of_scan,
            of(
                &steps,
                &[Phase::Stage, Phase::Check, Phase::Write, Phase::WriteLate, Phase::Verify, Phase::AfterCommit],
            )?,
        ];
        Ok([before_transaction, within_transaction].map(|parts| parts.into_iter().flatten().collect()))
    }

    /// Runs the steps of one phase.
    pub fn run(&mut self, phase: Phase) -> Result<()> {
        self.detector.set_reading(true, &self.context)?;
        let mut feed = Feed { keys: self.changed.keys(), tap: &mut |batch| self.detector.tap(&batch) };
        let mut due = self.steps.extract_if(.., |step| step.phase == phase);
        let done = due.try_for_each(|step| step.work.run(&mut feed, &mut self.outcome));
        done.and(self.detector.set_reading(false, &self.context))
    }

    /// Does what must come before the transaction: it creates what is missing, and reads any log.
    pub fn prepare(&mut self) -> Result<()> {
        let why_stale = memory::why_state_is_stale(self.plan, self.options.full);
        let saved = self.saved_position();
        delta::protect_extracted_rows(&saved, why_stale)?;
        self.steps = self.target.preparation()?;
        self.run(Phase::Create)?;
        if let Some(state) = &self.context.state {
            self.row_security = guard::row_security(self.plan, self.context.executor.datastores)?;
            self.saves_state = memory::needs_state(self.plan, self.detector.memory())
                || !self.row_security.is_empty() && state.can_be_kept()?;
            if self.saves_state {
                state.prepare(&self.detector.ledgers())?;
            }
            self.has_run_history = state.keeps_runs() && RunHistory(state).prepare().is_ok();
        }
        self.detector.before_snapshot(&saved, why_stale.is_none(), &self.context)?;
        self.run(Phase::Alter)?;
        self.save_alteration()
    }

    /// Finishes what had to wait for the commit.
    pub fn settle(&mut self) -> Result<()> {
        self.run(Phase::AfterCommit)?;
        let Some(store) = &self.context.state else { return Ok(()) };
        if self.plan.finishes_after_commit() {
            return store.save(&memory::altered(self.plan, store.read()?, &self.target.table_afterwards()?));
        }
        let is_late = !self.plan.attachments.is_empty() && !store.database.dialect().has(Feature::TransactionalDdl);
        match self.saved.take().filter(|_| is_late) {
            Some(saved) => store.save(&memory::with_attachments(self.plan, saved, &self.target.table_afterwards()?)),
            None => Ok(()),
        }
    }

    /// Where DDL commits, the state must say at once which columns are downflow's, since the load may yet fail.
    fn save_alteration(&self) -> Result<()> {
        let Some(store) = self.context.state.as_ref().filter(|_| self.plan.layout.changes_table()) else {
            return Ok(());
        };
        if store.database.dialect().has(Feature::TransactionalDdl) {
            return Ok(());
        }
        store.save(&memory::altered(self.plan, self.plan.layout.state.clone(), &self.target.table_afterwards()?))
    }

    /// Reads what may have changed, and stages it. The target's rows stay as they are.
    pub fn gather(&mut self) -> Result<()> {
        let is_empty = self.is_empty()?;
        self.find_changes(is_empty)?;
        let selection = match &self.changed {
            Changed::Keys(keys) if keys.is_empty() => {
                self.steps = self.target.steps_without_rows()?;
                return Ok(());
            }
            Changed::Keys(_) => Selection::Keys,
            Changed::AllUpdated(kept) => Selection::AllUpdated(*kept),
            Changed::Everything { .. } => Selection::Everything,
        };
        self.stage(selection, is_empty)?;
        if selection == Selection::Keys && !self.detector.accept_rows(self.outcome.rows_staged) {
            self.notes.push("compared every row, since the source gave other rows when it was asked by key".into());
            self.changed = Changed::EVERYTHING;
            self.stage(Selection::Everything, is_empty)?;
        }
        self.run(Phase::Check)
    }

    fn stage(&mut self, selection: Selection, is_empty: bool) -> Result<()> {
        let (steps, moment) = self.steps_for(selection, is_empty)?;
        self.steps = steps;
        self.moment = self.plan.target.mode.keeps_the_past().then_some(moment);
        self.run(Phase::Stage)
    }

    fn find_changes(&mut self, is_empty: bool) -> Result<()> {
        let plan = self.plan;
        let why_stale = memory::why_state_is_stale(plan, self.options.full);
        let state = plan.layout.state.as_ref().filter(|_| why_stale.is_none() && !is_empty);
        let check = state.zip(self.context.state.as_ref());
        let check = check.map(|(state, store)| store.row_check(state, plan.current_rows(store.database.dialect())));
        let saved = state.zip(check.as_ref()).map(|(state, rows)| Saved { position: &state.position, rows });
        self.changed = self.detector.changed(saved, &self.context)?;

        let why_stale = why_stale.or(check.as_ref().and_then(RowCheck::why_not_intact));
        // Current rows that are kept apart are found again from the log.
        let starts_empty = is_empty && plan.shape.current_rows != CurrentRows::Apart;
        self.before = RowsBefore {
            is_empty,
            count: if starts_empty { Some(0) } else { check.as_ref().and_then(RowCheck::rows) },
            writers: if is_empty { Some(&[]) } else { check.as_ref().and_then(RowCheck::confirmed_writers) },
            is_state_stale: why_stale.is_some(),
        };
        let why_all = match &self.changed {
            Changed::Everything { reason } => why_stale.or(reason.as_deref()),
            _ => None,
        };
        let is_unusual = self.detector.memory() != Memory::Nothing && !is_empty;
        self.notes.extend(why_all.filter(|_| is_unusual).map(|why| format!("compared every row, since {why}")));
        Ok(())
    }

    /// Returns the keys that a load would read, unless it would read all. It only asks a watermark or a log table,
    /// since those leave their source as it is.
    pub fn foresee_keys(mut self) -> Result<Option<Keys>> {
        let is_current = memory::why_state_is_stale(self.plan, self.options.full).is_none();
        let asks_a_position = matches!(self.plan.target.delta, Delta::Watermark { .. } | Delta::LogTable { .. })
            && self.detector.memory() == Memory::Position;
        if !is_current || !asks_a_position {
            return Ok(None);
        }
        let saved = self.saved_position();
        self.detector.before_snapshot(&saved, is_current, &self.context)?;
        let datastores = self.context.executor.datastores;
        let used = self.plan.placement.fragments().filter_map(|fragment| fragment.host.datastore());
        let used: Vec<_> =
            used.chain([self.plan.opened.name.as_str()]).map(|name| datastores.get(name)).try_collect()?;
        let mut databases = used.iter().unique_by(|opened| &opened.place).filter_map(|opened| opened.store.database());
        databases.try_for_each(|database| database.begin(Access::Stage, &[]))?;
        self.find_changes(self.is_empty()?)?;
        Ok(self.changed.into_keys().ok())
    }

    /// Checks what the load has done.
    pub fn verify(&mut self) -> Result<()> {
        self.run(Phase::Verify)?;
        if self.options.allow_deletes { Ok(()) } else { self.check_deletes() }
    }

    /// Runs the target's tests. Their outcomes are in `tests`, and none of them is an error here.
    pub fn test(&mut self, flow: &FlowPlan) -> Result<()> {
        let tester = Tester { datastores: self.context.executor.datastores, options: self.options };
        self.tests = tester.in_load(flow, self.plan, self.changed.keys())?;
        Ok(())
    }

    pub fn test_results(&self) -> Vec<TestResult> {
        self.tests.iter().map(|outcome| outcome.result.clone()).collect()
    }

    fn passed_tests(&self) -> BTreeSet<String> {
        let passed =
            self.plan.tests.iter().zip(&self.tests).filter(|(_, outcome)| outcome.result.status == TestStatus::Ok);
        passed.filter_map(|(test, _)| Some(test.of_single_rows.as_ref()?.fingerprint.clone())).collect()
    }

    /// Saves the state and the run.
    pub fn finish(&mut self, run: &Run) -> Result<()> {
        let Some(store) = &self.context.state else { return Ok(()) };
        let memory = self.detector.memory();
        if self.saves_state {
            let table = self.target.table_afterwards()?;
            if self.before.is_state_stale && self.plan.layout.state.as_ref().is_some_and(|state| state.rows.is_some()) {
                drop_other_memory(store, memory)?;
            }
            let read = match std::mem::replace(&mut self.changed, Changed::EVERYTHING) {
                Changed::Keys(keys) => Some(keys),
                _ => None,
            };
            self.position = self.detector.save(read, &self.context)?;
            if self.position.files.is_none() {
                self.position.files = memory::files_of_others(self.plan, self.before.is_empty);
            }
            if self.position.links.is_none() && self.saved_position().links.is_some() {
                store.clear_links()?;
            }
            let described = memory::state_for(self.plan, &table, memory);
            let mut state = State {
                position: self.position.clone(),
                moment: self.moment,
                highest_number: self.highest_number()?,
                row_security: self.row_security.clone(),
                passed_tests: self.passed_tests(),
                ..described
            };
            if memory.has_every_key() {
                let counts = self.outcome.counts();
                let counted = self.before.count.map(|before| (before + counts.inserted).saturating_sub(counts.deleted));
                // A row that moves into the scope counts as an update, and yet adds to the scope's rows.
                let may_have_moved = self.plan.key_in_other_scope == KeyInOtherScope::HasMoved && counts.updated > 0;
                state.rows = Some(counted.filter(|_| !may_have_moved).map_or_else(|| self.target.count(), Ok)?);
                let rows = self.plan.current_rows(store.database.dialect());
                let writers = store.database.row_writers().filter(|_| table.row_version.is_some());
                state.writers =
                    writers.map(|writers| writers.known_after_commit(&rows, self.before.writers)).transpose()?;
            }
            if self.plan.layout.state.as_ref() != Some(&state) {
                store.save(&state)?;
            }
            self.saved = Some(state);
        }
        let run =
            Run { position: self.position.to_string(), ..run.of_target(self.outcome.counts(), &self.test_results()) };
        if self.has_run_history { RunHistory(store).save(&run) } else { Ok(()) }
    }

    /// Returns the highest surrogate key that has been given out, for a table that may lose the row which has it.
    fn highest_number(&self) -> Result<Option<i64>> {
        if self.plan.target.mode.keeps_the_past() {
            return Ok(None);
        }
        Ok(self.target.highest_number()?.map(|highest| highest.max(self.plan.numbers_given_out().unwrap_or(0))))
    }

    fn check_deletes(&self) -> Result<()> {
        let counts = self.outcome.counts();
        let target = self.plan.target;
        let check_loss = |loss: &Loss| {
            guard::check_hidden(loss, &self.row_security, self.plan.layout.state.as_ref())?;
            guard::check_loss(target, target.allow_empty || self.plan.holds_rejects, loss)
        };
        let count_back = || Ok((self.target.count()? + counts.deleted).saturating_sub(counts.inserted));
        let is_cleared = self.plan.shape.old_rows == OldRows::Cleared;
        if is_cleared || self.plan.changes_keys() || self.plan.resent().is_some() {
            // A table that was filled in bulk cannot always be read before the commit.
            let loss = Loss {
                rows: counts.deleted.saturating_sub(counts.inserted),
                leaves_nothing: &|| Ok(counts.inserted == 0 && (is_cleared || self.target.is_empty()?)),
                rows_before: &|| if is_cleared { Ok(counts.deleted) } else { count_back() },
            };
            return check_loss(&loss);
        }
        let loss = Loss {
            rows: counts.deleted,
            leaves_nothing: &|| self.target.is_empty(),
            rows_before: &|| self.before.count.map_or_else(count_back, Ok),
        };
        check_loss(&loss)?;
        match target.mode {
            Mode::Sync => guard::check_takeover(target, &loss, &|| self.was_ever_loaded()),
            _ => Ok(()),
        }
    }

    fn was_ever_loaded(&self) -> Result<bool> {
        let history = self.context.state.as_ref().filter(|_| self.has_run_history).map(RunHistory);
        let runs = history.map_or(Ok(vec![]), |history| history.latest(usize::MAX))?;
        Ok(self.plan.layout.state.as_ref().is_some_and(|state| !state.mode.is_empty())
            || runs.iter().any(|run| run.error.is_none()))
    }

    /// Lets the source forget its log, after the commit. The rows are in by now, so a failure is only worth a note.
    pub fn confirm(mut self) -> TargetReport {
        let executor = self.context.executor;
        if let Err(error) = delta::confirm_subscription(&self.saved_position(), &self.position, &self.context) {
            self.notes.push(format!(
                "the source could not be told to release its change log: {}",
                error.problems()[0].message
            ));
        }
        let table = self.plan.target.table.value.to_string();
        let rows_read = executor.rows_read.get();
        TargetReport {
            table,
            counts: self.outcome.counts(),
            rows_read,
            tests: self.test_results(),
            notes: self.notes,
            loaded: Some(self.plan.target.table.value.clone()),
            is_recorded: self.has_run_history,
            ..TargetReport::default()
        }
    }

    pub fn explain_error(&self, error: Error) -> Error {
        self.target.advise(error).in_table(&self.plan.target.table.value)
    }
}

/// Drops what an earlier delta has saved, unless the present one keeps the same.
fn drop_other_memory(store: &StateStore, kept: Memory) -> Result<()> {
    if kept != Memory::Signatures {
        store.drop_signatures()?;
    }
    if kept == Memory::Digests { Ok(()) } else { store.clear_digests() }
}
