//! Hierarchy flattening, as recursive queries over rows that each name a node and its parent.

use itertools::Itertools;

use super::{ColumnName, Demand, INPUT, StepCheck, named, scope_of};
use crate::error::Result;
use crate::plan::Plan;
use crate::plan::bind::{Binder, coerce};

#[derive(Clone, Copy)]
pub enum HierarchyShape {
    /// A row for each ancestor and descendant.
    Pairs,
    /// A row for each node, with a column for each level.
    Levels,
}

#[derive(Clone)]
pub struct Hierarchy {
    pub node: ColumnName,
    pub parent: ColumnName,
    pub shape: HierarchyShape,
    pub max_depth: u16,
}

/// A root may have no row of its own, no parent, or itself as its parent.
const NODES: &str = "with recursive
    links as (select distinct parent, node from input where parent <> node),
    nodes as (
        select n.node, c.node is null as is_root, p.parent is null as is_leaf
        from (select node from input where node is not null union select parent from links) n
        left join (select distinct node from links) c on c.node = n.node
        left join (select distinct parent from links) p on p.parent = n.node)";

fn pairs(max_depth: u16) -> String {
    format!(
        "{NODES}, pairs (ancestor, descendant, depth) as (
            select node, node, 0 from nodes
            union
            select p.ancestor, l.node, p.depth + 1 from pairs p join links l on l.parent = p.descendant
            where p.depth < {max_depth})
        select p.ancestor, p.descendant, p.depth, a.is_root, d.is_leaf
        from (select ancestor, descendant, min(depth) as depth from pairs group by ancestor, descendant) p
        join nodes a on a.node = p.ancestor
        join nodes d on d.node = p.descendant"
    )
}

fn levels(max_depth: u16) -> String {
    let below = |level: fn(u16) -> String| (1..=max_depth).map(level).join(", ");
    format!(
        "{NODES}, paths (node, depth, level_0, {names}) as (
            select node, 0, node, {nulls} from nodes where is_root
            union all
            select l.node, p.depth + 1, p.level_0, {next} from paths p join links l on l.parent = p.node
            where p.depth < {max_depth})
        select p.node, p.depth, n.is_leaf, level_0, {names} from paths p join nodes n on n.node = p.node",
        names = below(|level| format!("level_{level}")),
        nulls = below(|_| "nullif(node, node)".into()),
        next = below(|level| format!("case when p.depth + 1 = {level} then l.node else p.level_{level} end")),
    )
}

/// Writes a query for a node below `max_depth`. It starts at every node, since no root leads to a cycle.
fn too_deep(max_depth: u16) -> String {
    format!(
        "{NODES}, reached (node, depth) as (
            select node, 1 from links
            union
            select l.node, r.depth + 1 from reached r join links l on l.parent = r.node where r.depth <= {max_depth})
        select node from reached where depth > {max_depth} order by node limit 1"
    )
}

impl Binder<'_> {
    pub(super) fn hierarchy(&mut self, hierarchy: &Hierarchy, input: Plan) -> Result<Plan> {
        let scope = scope_of(&[(INPUT, &input)]);
        let ends = vec![hierarchy.node.find(&scope)?.expr.clone(), hierarchy.parent.find(&scope)?.expr.clone()];
        let (ends, _) = coerce::unify(ends).map_err(|error| error.at(&hierarchy.parent.span))?;
        let links = input.project(["node", "parent"].into_iter().zip(ends).map(|(name, end)| named(name, end)));
        let plan = self.over_input(links.clone(), too_deep(hierarchy.max_depth))?;
        self.checks.push(StepCheck { plan, demand: Demand::NoDeeperThan(hierarchy.max_depth) });
        let query = if let HierarchyShape::Pairs = hierarchy.shape { pairs } else { levels };
        self.over_input(links, query(hierarchy.max_depth))
    }
}
