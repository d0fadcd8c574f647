//! One thing that a load does, which can be printed or run.

use crate::delta::Keys;
use crate::error::Result;
use crate::mode::Effect;
use crate::place::Statement;
use crate::report::Counts;
use crate::value::batch::Consumer;

/// All of a flow's targets go through one phase before any starts the next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Creates schemas and types, before the transaction.
    Create,
    /// Alters the table before the transaction, in a database where DDL would commit a transaction.
    Alter,
    /// Reads the source. The target's rows stay as they are.
    Stage,
    /// Checks the staged rows.
    Check,
    Write,
    /// Makes the deletes that a foreign key would have prevented so far. The targets do this in reverse order.
    WriteLate,
    /// Checks the table as the load leaves it.
    Verify,
    /// Finishes the table's alteration, in a database where DDL would commit a transaction.
    AfterCommit,
}

pub struct Step<'a> {
    pub phase: Phase,
    pub work: Box<dyn Work + 'a>,
}

/// The part of a step that depends on the kind of target.
pub trait Work {
    /// Returns the statements that `run` would send, for `explain` to print.
    fn statements(&self) -> Result<Vec<Statement>>;

    fn run(&self, feed: &mut Feed, outcome: &mut Outcome) -> Result<()>;
}

/// What passes between the delta and a step that reads the source.
pub struct Feed<'a> {
    /// The keys to read, unless every row is read.
    pub keys: Option<&'a mut Keys>,
    /// Receives the delta's own columns, which follow the result's in each batch.
    pub tap: Consumer<'a>,
}

/// What the steps have done so far.
#[derive(Default)]
pub struct Outcome {
    counts: Counts,
    superseded: u64,
    pub rows_staged: u64,
    /// Set if rows were written while foreign keys were not checked.
    pub has_unchecked_links: bool,
}

impl Outcome {
    pub fn add(&mut self, effect: Effect, rows: u64) {
        match effect {
            Effect::Inserts => self.counts.inserted += rows,
            Effect::Updates => self.counts.updated += rows,
            Effect::Deletes => self.counts.deleted += rows,
            Effect::Supersedes => self.superseded += rows,
            Effect::Nothing => {}
        }
    }

    /// Counts up to `rows` of the rows that were deleted and inserted again as updates.
    pub fn count_as_updated(&mut self, rows: u64) {
        let rows = rows.min(self.counts.inserted).min(self.counts.deleted);
        self.counts.deleted -= rows;
        self.superseded += rows;
    }

    pub fn counts(&self) -> Counts {
        Counts {
            inserted: self.counts.inserted.saturating_sub(self.superseded),
            updated: self.counts.updated + self.superseded,
            deleted: self.counts.deleted,
        }
    }
}
