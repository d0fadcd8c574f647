//! The columns that tell a target's rows apart.

use itertools::Itertools;

use super::alter;
use super::layout::FoundTarget;
use crate::error::{Error, Result};
use crate::plan::catalog::Table;
use crate::plan::facts::{self, KeptKey};
use crate::plan::{Plan, keys};
use crate::project::{Mode, Placed, TargetConfig, each};

/// What a key is chosen from. Every number is a position in `result`.
pub struct KeyRequest<'a> {
    pub target: &'a TargetConfig,
    pub result: &'a Plan,
    pub loaded: usize,
    pub found: &'a FoundTarget,
    pub audited: &'a [usize],
    /// The columns that the target's `scope` reads.
    pub scoped: &'a [usize],
}

impl KeyRequest<'_> {
    /// Returns the key, and whether the sources guarantee that it is never repeated or NULL.
    pub fn choose(&self) -> Result<(Vec<usize>, bool)> {
        let target = self.target;
        let key = match self.given()? {
            _ if target.mode == Mode::View || target.mode == Mode::Append && !target.needs_key() => vec![],
            given if given.is_empty() => self.by_default(),
            given => given,
        };
        if key.is_empty() && (target.needs_key() || target.unknown_member.is_some()) {
            let what = if target.needs_key() { format!("mode `{}`", target.mode) } else { "`unknown_member`".into() };
            let message = format!("{what} needs a key, and the result does not keep a source's primary key");
            let hint = "name the columns that tell its rows apart in `key: [...]`, or use `mode: replace`";
            return Err(Error::project(message).hint(hint));
        }
        let is_sure = is_sure(&facts::keys(self.result), &key) || is_sure(&keys::implied(self.result), &key);
        Ok((key, is_sure))
    }

    /// A key from `defaults` applies only to a result that has all of its columns.
    fn given(&self) -> Result<Vec<usize>> {
        let columns = &self.result.columns()[..self.loaded];
        match each(&self.target.key, |name| name.position_in(columns)) {
            Err(_) if self.target.key.iter().all(Placed::is_default) => Ok(vec![]),
            given => Ok(given?.into_iter().unique().collect()),
        }
    }

    /// Returns a source's key that the result keeps, or else the one that the query implies or that the table has.
    fn by_default(&self) -> Vec<usize> {
        let target = self.target;
        let existing = self.found.existing.as_deref();
        let sets_key = existing.is_none_or(|table| alter::owns_key(table, self.found.state.as_ref()));
        let uses_key = target.needs_key() || target.scope.is_some() || target.unknown_member.is_some();
        if let Some(kept) = facts::keys(self.result).first().filter(|_| uses_key || sets_key) {
            return self.for_table(kept);
        }
        // A table that needs no key does not get one that a NULL could break.
        let can_serve = |key: &&KeptKey| target.needs_key() || key.is_sure && uses_key;
        let implied = keys::implied(self.result).iter().find(can_serve).map(|key| self.for_table(key));
        let implied = implied.filter(|key| !key.is_empty());
        let of_table = existing.filter(|_| uses_key).and_then(|table| self.of_table(table));
        if sets_key { implied.or(of_table) } else { of_table.or(implied) }.unwrap_or_default()
    }

    /// A column that is the same in the whole result adds nothing to the key, unless it tells one scope from another.
    fn for_table(&self, key: &KeptKey) -> Vec<usize> {
        let is_constant = |position: &usize| facts::is_same_in_every_row(self.result, *position);
        let is_telling = |part: &usize| *part < self.loaded && !is_constant(part) && !self.audited.contains(part);
        let of_scope = self.scoped.iter().copied().filter(is_constant);
        let own = key.columns.iter().copied().filter(is_telling).collect_vec();
        if own.is_empty() && key.is_sure { own } else { own.into_iter().chain(of_scope).collect() }
    }

    fn of_table(&self, table: &Table) -> Option<Vec<usize>> {
        let columns = &self.result.columns()[..self.loaded];
        let in_result = |part: &usize| columns.iter().position(|column| table.column_for(&column.name) == Some(*part));
        table.key.iter().map(in_result).collect::<Option<Vec<_>>>().filter(|key| !key.is_empty())
    }
}

fn is_sure(known: &[KeptKey], key: &[usize]) -> bool {
    known.iter().any(|known| known.is_sure && known.columns.iter().sorted().eq(key.iter().sorted()))
}
