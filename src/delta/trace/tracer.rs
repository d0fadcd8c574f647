//! One target's route, with the links that it keeps.

use itertools::Itertools;

use super::follow::Follower;
use super::links::{InputLinks, Present};
use super::route::{Input, KeyValue, Route};
use super::router::{self, Obstacle};
use super::rows::{RowCollector, RowSet};
use crate::delta::detector::DeltaContext;
use crate::delta::keys::{self, Changed, KeyCollector, Keys};
use crate::delta::request::DeltaRequest;
use crate::error::{Error, Result};
use crate::place::{Fragment, Statement};
use crate::plan::catalog::Table;
use crate::plan::{Expr, Field, Plan, facts, rules};
use crate::sql;
use crate::state::position::{Buckets, Links};
use crate::state::{LINKS, StateStore};
use crate::store::ledger::Numbers;
use crate::value::{Owned, Type, Value};

/// Links are always kept for this many rows. For more, the result must have one row for each `ROWS_PER_RESULT`.
const FEW_LINKS: u64 = 1_000_000;
const ROWS_PER_RESULT: u64 = 100;
/// The ledger's row with this number holds the token of the links, which the state must have too.
const TOKEN: i64 = -1;

pub struct Tracer {
    datastore: String,
    route: Route,
    pub(super) inputs: Vec<Input>,
    /// Set if row versions name the changes. Only a list of every input's rows can then tell which are gone.
    keeps_every_input: bool,
    /// This query gives the result's key.
    keys: Plan,
    /// This text describes what the links hold.
    pub fingerprint: String,
}

/// What one run's tracing has come to.
pub struct Traced {
    pub changed: Changed,
    pub links: Option<Links>,
}

/// Brings an input's links up to date, and adds the old and the new values of its changed rows to the collector.
type Update<'a> = &'a mut dyn FnMut(&Input, Option<&mut InputLinks>, &mut RowCollector) -> Result<()>;

impl Tracer {
    /// The caller must have proved that the result depends on nothing but the rows of its tables.
    pub fn new(request: &DeltaRequest, keeps_every_input: bool) -> Result<Result<Tracer, Obstacle>> {
        let root = &request.placement.root;
        let (route, inputs) = match router::of(&root.plan, request.key) {
            Ok(found) => found,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        let key = request.key.iter().map(|position| &root.plan.fields[*position]);
        let keys =
            rules::simplify(root.plan.clone().unordered().project(key.map(|part| (part.renewed(), part.expr()))));
        let source = request.datastores.get(root.datastore()?)?;
        let dialect = source.database()?.dialect();
        let fingerprint =
            match inputs.iter().map(|input| sql::query(dialect, &input.rows)).try_collect::<_, Vec<_>, _>() {
                Ok(queries) => queries.join("\n"),
                Err(declined) => return Ok(Err(declined.reason)),
            };
        let tracer = Tracer { datastore: source.name.clone(), route, inputs, keeps_every_input, keys, fingerprint };
        Ok(tracer.obstacle(request)?.map_or(Ok(tracer), Err))
    }

    fn obstacle(&self, request: &DeltaRequest) -> Result<Option<Obstacle>> {
        let source = request.datastores.get(&self.datastore)?;
        let dialect = source.database()?.dialect();
        let queries = self.queries().into_iter().map(|(query, _)| query.plan);
        if let Some(declined) = queries.chain([self.null_key()]).find_map(|query| sql::query(dialect, &query).err()) {
            return Ok(Some(declined.reason));
        }
        if !self.keeps_links() {
            return Ok(None);
        }
        let target = request.datastores.get(&request.target.table.value.datastore)?;
        let hidden = self.kept().find_map(|(_, input)| Some((&input.table.name, input.hidden_column.as_ref()?)));
        if let Some((table, column)) = hidden.filter(|_| source.place.database != target.place.database) {
            return Ok(Some(format!(
                "the values of {table}.{column}, which the target lacks, would be kept beside it"
            )));
        }
        let state = StateStore::of(request.datastores, &target, &request.table.name);
        let may_keep = state.map_or(Ok(false), |state| state.may_use(&LINKS))?;
        Ok((!may_keep).then(|| format!("this user may not create or write {}", LINKS.name)))
    }

    fn is_kept(&self, input: &Input) -> bool {
        self.keeps_every_input || input.from_key.is_none()
    }

    fn kept(&self) -> impl Iterator<Item = (usize, &Input)> {
        self.inputs.iter().enumerate().filter(|(_, input)| self.is_kept(input))
    }

    pub fn keeps_links(&self) -> bool {
        self.kept().next().is_some()
    }

    /// Whether every change that the snapshot shows must be named in the same run. Otherwise a later run will do.
    pub fn needs_every_change(&self) -> bool {
        self.keeps_links() || self.route.has_pair()
    }

    pub(super) fn fragment(&self, plan: &Plan) -> Fragment {
        Fragment::in_datastore(&self.datastore, plan.clone())
    }

    /// Lists the queries that are asked for listed values, each with its purpose.
    fn queries(&self) -> Vec<(Fragment, &'static str)> {
        let by_first = |plan: &Plan, width: usize| {
            self.fragment(plan).having_keys(plan.columns_as_exprs()[..width].to_vec(), vec![vec![Value::Null; width]])
        };
        let named = self.kept().filter(|_| !self.keeps_every_input).map(|(_, input)| input);
        let named =
            named.map(|input| (by_first(&input.rows, input.table.key.len()), "what the changed rows are joined by"));
        let joined = self.route.sides().into_iter();
        named
            .chain(joined.map(|side| (by_first(&side.others, side.width), "the rows joined to changed ones")))
            .collect()
    }

    pub fn statements(&self, context: &DeltaContext) -> Result<Vec<Statement>> {
        let statements =
            self.queries().into_iter().map(|(query, note)| context.executor.statements_to_read(&query, note));
        statements.flatten_ok().collect()
    }

    fn null_key(&self) -> Plan {
        let has_null = Expr::or(self.keys.columns_as_exprs().into_iter().map(Expr::missing));
        self.keys.clone().filter([has_null]).limit(1)
    }

    /// Traces the changed primary keys of each of `tables`. Without `named`, any row may have changed.
    pub fn of_logged(
        &self,
        tables: &[Table],
        mut named: Option<Vec<Keys>>,
        saved: Option<&Links>,
        context: &DeltaContext,
    ) -> Result<Traced> {
        let is_named = named.is_some();
        let mut update = |input: &Input, links: Option<&mut InputLinks>, changed: &mut RowCollector| {
            let position = tables.iter().position(|table| table.name == input.table.name);
            let keys = position.and_then(|position| named.as_mut()?.get_mut(position));
            let keys = keys.ok_or_else(|| Error::internal("the log was not read for an input"))?;
            match links {
                Some(links) => links.update(self.read_by_key(input, keys, context)?, changed),
                None => keys.for_each_chunk(&input.key(), &mut |chunk| {
                    chunk.iter().try_for_each(|key| changed.add(values_of_key(input, key)))
                }),
            }
        };
        self.trace(is_named.then_some(&mut update as Update), saved, context)
    }

    fn read_by_key(&self, input: &Input, keys: &mut Keys, context: &DeltaContext) -> Result<Present> {
        let rows = self.fragment(&input.rows);
        let key = &input.rows.columns_as_exprs()[..input.table.key.len()];
        let mut present = Present::new(input);
        present.ask_for(keys)?;
        keys.for_each_chunk(&input.key(), &mut |chunk| {
            let parts = context.executor.by_keys(&rows, key, chunk)?;
            parts.iter().try_for_each(|part| context.executor.read(part, &mut |batch| present.add(&batch)))
        })?;
        Ok(present)
    }

    pub(super) fn read_whole(&self, input: &Input, context: &DeltaContext) -> Result<Present> {
        let mut present = Present::new(input);
        context.executor.read(&self.fragment(&input.rows), &mut |batch| {
            context.executor.report(batch.num_rows() as u64);
            present.add(&batch)
        })?;
        Ok(present)
    }

    /// Names the keys that the changes reach. Without `update`, or without sound links, it makes the links anew.
    pub(super) fn trace(
        &self,
        update: Option<Update>,
        saved: Option<&Links>,
        context: &DeltaContext,
    ) -> Result<Traced> {
        let everything = |links| Traced { changed: Changed::EVERYTHING, links };
        let ledger = context.state()?.links();
        let mut links = match saved.filter(|_| self.keeps_links()) {
            Some(Links::TooMany { rows }) if self.estimated_links().abs_diff(*rows) <= rows / 2 => {
                return Ok(everything(saved.cloned()));
            }
            Some(Links::Kept { token, inputs }) if update.is_some() && has_token(*token, context)? => inputs.clone(),
            _ => vec![],
        };
        let Some(update) = update.filter(|_| links.len() == self.kept().count()) else {
            return self.keep_anew(context).map(everything);
        };
        let mut changed = Vec::new();
        let mut kept = links.iter_mut();
        for (number, input) in self.inputs.iter().enumerate() {
            let buckets = self.is_kept(input).then(|| kept.next()).flatten();
            let mut links = buckets.map(|buckets| InputLinks { ledger: &ledger, number, buckets });
            let mut values = RowCollector::new(input.values());
            update(input, links.as_mut(), &mut values)?;
            changed.push(values.finish()?);
            if let Some(mut links) = links.filter(|links| links.buckets.are_overfull()) {
                *links.buckets = Buckets::for_rows(links.buckets.rows);
                links.rebuild(self.read_whole(input, context)?)?;
            }
        }
        let links = match saved {
            _ if !self.keeps_links() => None,
            Some(saved) if changed.iter().all(|rows| rows.len() == 0) => Some(saved.clone()),
            _ => Some(with_new_token(links, context)?),
        };
        Ok(Traced { changed: self.follow(changed, context)?, links })
    }

    fn estimated_links(&self) -> u64 {
        self.kept().map(|(_, input)| input.table.estimated_rows.unwrap_or(0)).sum()
    }

    /// Links do not pay for a small result of large tables: either few of their rows count, or its groups are large.
    fn keep_anew(&self, context: &DeltaContext) -> Result<Option<Links>> {
        if !self.keeps_links() {
            return Ok(None);
        }
        let ledger = context.state()?.links();
        ledger.delete()?;
        let rows = self.estimated_links();
        if rows > FEW_LINKS
            && self.count(self.keys.clone().limit(rows / ROWS_PER_RESULT), context)? < rows / ROWS_PER_RESULT
        {
            return Ok(Some(Links::TooMany { rows }));
        }
        let mut inputs = Vec::new();
        for (number, input) in self.kept() {
            let mut buckets = Buckets::for_rows(input.table.estimated_rows.unwrap_or(0));
            InputLinks { ledger: &ledger, number, buckets: &mut buckets }.rebuild(self.read_whole(input, context)?)?;
            inputs.push(buckets);
        }
        with_new_token(inputs, context).map(Some)
    }

    pub(super) fn counting(&self, rows: Plan) -> Fragment {
        self.fragment(&rules::simplify(
            rows.aggregate(vec![], vec![(Field::new("count", Type::BigInt), Expr::count_rows())]),
        ))
    }

    pub(super) fn count(&self, rows: Plan, context: &DeltaContext) -> Result<u64> {
        let counts = context.executor.collect(&self.counting(rows))?.concat();
        counts.first().map_or(Ok(0), |count| count.int().map(i64::unsigned_abs))
    }

    fn follow(&self, changed: Vec<RowSet>, context: &DeltaContext) -> Result<Changed> {
        let most_rows = keys::most_worth_reading(facts::estimated_rows(&self.keys).unwrap_or(u64::MAX));
        let executor = context.executor;
        let mut follower = Follower { executor, datastore: &self.datastore, changed, most_rows, has_given_up: false };
        let mut named = KeyCollector::new(context.key.clone());
        let mut has_null = false;
        follower.follow(&self.route, &mut |key| {
            let is_null = key.iter().any(Owned::is_null);
            has_null |= is_null;
            if is_null { Ok(()) } else { named.add_logged(key.iter().cloned()) }
        })?;
        // A NULL is mostly a false alarm. If the result has one, reading it whole gives the error that a reload would.
        if follower.has_given_up || has_null && !executor.collect(&self.fragment(&self.null_key()))?.is_empty() {
            return Ok(Changed::EVERYTHING);
        }
        named.finish(context.result())
    }
}

fn values_of_key<'a>(input: &'a Input, key: &'a [Owned]) -> impl Iterator<Item = Owned> {
    input.from_key.iter().flatten().map(|value| match value {
        KeyValue::Part(position) => key[*position].clone(),
        KeyValue::Constant(constant) => constant.clone(),
    })
}

/// Whether the ledger has the links that the state was saved with, and not those of a backup, or none.
fn has_token(token: u64, context: &DeltaContext) -> Result<bool> {
    let mut is_there = false;
    context.state()?.links().read_numbered(Numbers::Listed(&[TOKEN]), &mut |batch| {
        is_there |= crate::value::batch::rows(&batch)?
            .iter()
            .any(|row| row[1].bytes().is_ok_and(|bytes| bytes == token.to_be_bytes()));
        Ok(())
    })?;
    Ok(is_there)
}

fn with_new_token(inputs: Vec<Buckets>, context: &DeltaContext) -> Result<Links> {
    let token = uuid::Uuid::new_v4().as_u64_pair().1;
    let ledger = context.state()?.links();
    ledger.delete_numbered(Numbers::Listed(&[TOKEN]))?;
    ledger.insert(&mut [Ok(vec![TOKEN.into(), Value::Bytes(token.to_be_bytes().to_vec().into())])].into_iter())?;
    Ok(Links::Kept { token, inputs })
}
