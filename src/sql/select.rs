//! One SELECT under construction.

use itertools::Itertools;

use super::fragment::{BREAK, Binding, Sql, list};

/// The clauses, in the order that a database evaluates them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clause {
    #[default]
    Where,
    Having,
    Window,
    Distinct,
    Order,
    Limit,
}

#[derive(Default)]
pub struct Select {
    pub from: Vec<String>,
    /// Whether `from` is, or holds, a join.
    pub is_join: bool,
    pub conditions: Vec<Sql>,
    /// The keys of GROUP BY. An aggregate without keys has an empty list, and any other SELECT has `None`.
    pub groups: Option<Vec<String>>,
    pub having: Vec<Sql>,
    pub distinct: bool,
    pub order: Vec<String>,
    pub limit: Option<String>,
    /// The last clause in use.
    pub reached: Clause,
    /// Some column is an expression, which a later clause would have to repeat.
    pub computes: bool,
    pub reads_work_table: bool,
    /// How deep the subqueries in `from` nest.
    pub depth: usize,
}

impl Select {
    pub fn of(source: String) -> Select {
        Select { from: vec![source], ..Select::default() }
    }

    pub fn text(&self, items: &[String]) -> String {
        let conditions = |parts: &[Sql]| match parts {
            _ if parts.len() > 100 => format!(" {}", Sql::all(parts)),
            [only] => format!(" {only}"),
            _ => list(&parts.iter().map(|part| part.above(Binding::And)).collect_vec(), " AND"),
        };
        let groups = self.groups.as_deref().unwrap_or_default();
        let items = if items.is_empty() { " 1 AS one".into() } else { list(items, ",") };
        let clauses = [
            Some(format!("SELECT{}{items}", if self.distinct { " DISTINCT" } else { "" })),
            (!self.from.is_empty()).then(|| format!("FROM {}", self.from.join(", "))),
            (!self.conditions.is_empty()).then(|| format!("WHERE{}", conditions(&self.conditions))),
            (!groups.is_empty()).then(|| format!("GROUP BY{}", list(groups, ","))),
            (!self.having.is_empty()).then(|| format!("HAVING{}", conditions(&self.having))),
            (!self.order.is_empty()).then(|| format!("ORDER BY{}", list(&self.order, ","))),
            self.limit.clone(),
        ];
        clauses.into_iter().flatten().join(BREAK)
    }
}
