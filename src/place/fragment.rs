//! A part of a plan, and where it runs.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::plan::catalog::{Table, TableKind};
use crate::plan::{Expr, Op, Plan};
use crate::value::{Owned, Type};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Host {
    /// downflow's own engine.
    Engine,
    Datastore(String),
}

impl Host {
    pub fn of(table: &Table) -> Host {
        if table.kind == TableKind::Held { Host::Engine } else { Host::Datastore(table.datastore.clone()) }
    }

    pub fn datastore(&self) -> Option<&str> {
        if let Host::Datastore(name) = self { Some(name) } else { None }
    }
}

/// A plan that one host runs whole.
#[derive(Clone)]
pub struct Fragment {
    pub host: Host,
    pub plan: Plan,
}

impl Fragment {
    pub fn in_datastore(name: impl Into<String>, plan: Plan) -> Fragment {
        Fragment { host: Host::Datastore(name.into()), plan }
    }

    pub fn in_engine(plan: Plan) -> Fragment {
        Fragment { host: Host::Engine, plan }
    }

    /// Returns the datastore that runs the fragment. The caller must have ruled out the engine.
    pub fn datastore(&self) -> Result<&str> {
        self.host.datastore().ok_or_else(|| Error::internal("the engine was taken for a datastore"))
    }

    pub fn with(&self, change: impl FnOnce(Plan) -> Plan) -> Fragment {
        Fragment { host: self.host.clone(), plan: change(self.plan.clone()) }
    }

    pub fn having_keys(&self, columns: Vec<Expr>, keys: Vec<Vec<Owned>>) -> Fragment {
        if keys.is_empty() {
            return self.with(|plan| plan.filter([Expr::bool(false)]));
        }
        self.with(|plan| plan.filter([Expr::new(Op::InKeys(Arc::new(keys)), columns, Type::Bool)]))
    }
}
