//! What one value, or one set of rows, depends on.

use std::collections::BTreeSet;
use std::rc::Rc;

use itertools::Itertools;

use super::ColumnRef;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Input {
    Column(ColumnRef),
    /// An input that cannot be traced, with the reason.
    Unknown(Rc<str>),
}

/// How an input is used. The first three roles make a value, each less directly than the last; the rest pick rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Copied,
    Computed,
    Aggregated,
    Join,
    Filter,
    Group,
    Sort,
    Window,
}

impl Role {
    pub fn is_value(self) -> bool {
        self <= Role::Aggregated
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace(BTreeSet<(Input, Role)>);

impl Trace {
    pub fn of(column: ColumnRef) -> Trace {
        Trace([(Input::Column(column), Role::Copied)].into())
    }

    pub fn unknown(why: impl Into<Rc<str>>) -> Trace {
        Trace([(Input::Unknown(why.into()), Role::Computed)].into())
    }

    /// Adds the inputs of `other`, for a value that is used in `role`. An input that only picked rows keeps its role.
    pub fn add(&mut self, other: &Trace, role: Role) {
        let used = |own: Role| if own.is_value() { own.max(role) } else { own };
        self.0.extend(other.0.iter().map(|(input, own)| (input.clone(), used(*own))));
    }

    pub fn merge(&mut self, other: &Trace) {
        self.add(other, Role::Copied);
    }

    pub fn all<'a>(traces: impl IntoIterator<Item = &'a Trace>, role: Role) -> Trace {
        let mut all = Trace::default();
        traces.into_iter().for_each(|trace| all.add(trace, role));
        all
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Input, Role)> {
        self.0.iter()
    }

    pub fn columns(&self) -> impl Iterator<Item = (ColumnRef, Role)> {
        self.iter()
            .filter_map(|(input, role)| if let Input::Column(column) = input { Some((*column, *role)) } else { None })
    }

    /// Returns the columns that the value is computed from.
    pub fn sources(&self) -> BTreeSet<ColumnRef> {
        self.columns().filter(|(_, role)| role.is_value()).map(|(column, _)| column).collect()
    }

    /// Returns the columns that only pick rows.
    pub fn influences(&self) -> BTreeSet<ColumnRef> {
        let sources = self.sources();
        self.columns().map(|(column, _)| column).filter(|column| !sources.contains(column)).collect()
    }

    pub fn unknowns(&self) -> Vec<&str> {
        let reasons =
            self.iter().filter_map(|(input, _)| if let Input::Unknown(why) = input { Some(&**why) } else { None });
        reasons.dedup().collect()
    }
}

impl FromIterator<(Input, Role)> for Trace {
    fn from_iter<I: IntoIterator<Item = (Input, Role)>>(inputs: I) -> Trace {
        Trace(inputs.into_iter().collect())
    }
}
