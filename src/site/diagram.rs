//! The cards of a flow's diagram, and the links between them.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Site, SiteFlow, health, kind};
use crate::lineage::{Loaded, Reads, TableId};

pub struct Card {
    pub id: String,
    /// The ids of the cards that feed this one, separated by blanks.
    pub inputs: String,
    pub classes: String,
    pub name: String,
    pub href: String,
    pub remark: String,
    /// The mark of a table whose last load failed or was skipped.
    pub trouble: Option<&'static str>,
}

/// Where a step runs.
pub struct Place {
    pub class: String,
    pub label: String,
}

fn ids(reads: &Reads) -> String {
    let steps = reads.steps.iter().map(|step| format!("s{step}"));
    steps.chain(reads.tables.iter().map(|table| format!("t{table}"))).join(" ")
}

fn table_card(site: &Site, table: TableId) -> Card {
    let dataset = &site.graph.tables[table];
    let outcomes = site.writers(table).into_iter().map(|flow| site.load_outcome(&flow.name, table)).collect_vec();
    let trouble = [health::FAILED, health::SKIPPED].into_iter().find(|mark| outcomes.contains(mark));
    let classes = [site.colour(&dataset.datastore)].into_iter().chain(trouble.map(|mark| format!("has-{mark}")));
    Card {
        id: format!("t{table}"),
        inputs: String::new(),
        classes: classes.collect_vec().join(" "),
        name: dataset.name.clone(),
        href: format!("../{}", site.table_links[table].path),
        remark: kind(dataset).into(),
        trouble,
    }
}

/// Returns the cards of a flow's sources, steps and targets.
pub fn of_flow(site: &Site, flow: &SiteFlow, places: &[Place]) -> Vec<Card> {
    let wiring = &site.graph.flows[&flow.flow.name];
    let all_reads = wiring.steps.iter().chain(wiring.targets.iter().map(|target| &target.reads));
    let sources: BTreeSet<TableId> = all_reads.flat_map(|reads| &reads.tables).copied().collect();
    let steps =
        itertools::izip!(0.., &flow.flow.steps, &wiring.steps, places).map(|(position, step, reads, place)| Card {
            id: format!("s{position}"),
            inputs: ids(reads),
            classes: format!("step {}", place.class),
            name: step.name.clone(),
            href: format!("#step-{position}"),
            remark: place.label.clone(),
            trouble: None,
        });
    let targets = wiring.targets.iter().enumerate().map(|(position, Loaded { table, reads, .. })| Card {
        id: format!("target{position}"),
        inputs: ids(reads),
        remark: "target".into(),
        ..table_card(site, *table)
    });
    sources.into_iter().map(|table| table_card(site, table)).chain(steps).chain(targets).collect()
}

/// Returns where each of a flow's steps runs, judged by the fragments that hold its operators.
pub fn places(site: &Site, flow: &SiteFlow) -> Vec<Place> {
    let Some(plan) = &flow.plan else {
        return flow.flow.steps.iter().map(|_| Place { class: "idle".into(), label: "not planned".into() }).collect();
    };
    let fragments = plan.targets.iter().flat_map(|target| target.placement.fragments());
    let hosts = fragments
        .flat_map(|fragment| {
            fragment.plan.operators().into_iter().map(|operator| (&*operator.origin.step, fragment.host.datastore()))
        })
        .unique()
        .into_group_map();
    let left_over: BTreeSet<&str> =
        plan.targets.iter().flat_map(|target| &target.placement.left_over).map(|left| left.step.as_str()).collect();
    let place = |step: &str| {
        let hosts = hosts.get(step).map_or(&[][..], Vec::as_slice);
        let datastores = hosts.iter().flatten().collect_vec();
        let (class, label) = match (left_over.contains(step), datastores.first()) {
            (true, None) => ("local".into(), "runs in downflow".into()),
            (true, Some(_)) => {
                ("local".into(), format!("runs in downflow, reading {}", datastores.iter().join(" and ")))
            }
            (false, Some(first)) => (site.colour(first), format!("runs in {}", datastores.iter().join(" and "))),
            (false, None) if hosts.is_empty() => ("idle".into(), "no target loads its rows".into()),
            (false, None) => ("local".into(), "passes through downflow".into()),
        };
        Place { class, label }
    };
    flow.flow.steps.iter().map(|step| place(&step.name)).collect()
}
