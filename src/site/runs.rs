//! Recent runs, and their plots.

use std::collections::HashMap;

use indicatif::HumanCount;

use crate::error::Error;
use crate::lineage::{Dataset, Graph};
use crate::project::datastores::Datastores;
use crate::state::{Run, RunHistory, StateStore};
use crate::value::time;

const MOST_SHOWN: usize = 30;
/// A plot's size, in the units of its SVG view box.
const PLOT_WIDTH: f64 = 400.0;
const PLOT_HEIGHT: f64 = 100.0;

/// Returns each table's recent runs, and warnings about those that could not be read.
pub fn read(graph: &Graph, datastores: &Datastores) -> (Vec<Vec<Run>>, Vec<Error>) {
    let mut ledgers = HashMap::new();
    let mut warnings = Vec::new();
    let mut runs_of = |table: &Dataset| {
        let is_loaded = table.derivations.iter().any(|derivation| derivation.flow.is_some());
        let opened = datastores.get(&table.datastore).ok().filter(|_| is_loaded)?;
        let store = StateStore::of(datastores, &opened, &table.table)?;
        let all = ledgers.entry((opened.place.clone(), table.table.schema.clone())).or_insert_with(|| {
            let all = RunHistory(&store).latest_of_all(MOST_SHOWN);
            all.map_err(|error| warnings.push(error.context(format!("the runs in `{}`", opened.name))))
                .unwrap_or_default()
        });
        all.remove(&table.table.name)
    };
    (graph.tables.iter().map(|table| runs_of(table).unwrap_or_default()).collect(), warnings)
}

pub fn started(run: &Run) -> String {
    time::format_timestamp(run.started / time::SECOND * time::SECOND, "").unwrap_or_default()
}

pub fn count(rows: &u64) -> String {
    HumanCount(*rows).to_string()
}

pub struct Plot {
    pub title: &'static str,
    /// The value at the plot's upper edge.
    pub top: String,
    pub bar_width: f64,
    pub bars: Vec<Bar>,
    pub legend: &'static [&'static str],
}

pub struct Bar {
    pub x: f64,
    pub y: f64,
    pub height: f64,
    pub class: &'static str,
    pub label: String,
}

type BarParts = fn(&Run) -> Vec<(&'static str, f64)>;

/// Draws one stack of bars for each run, with the latest on the right.
fn plot(
    title: &'static str,
    legend: &'static [&'static str],
    runs: &[Run],
    parts: BarParts,
    show: fn(f64) -> String,
) -> Plot {
    let top = runs.iter().map(|run| parts(run).iter().map(|(_, value)| value).sum()).fold(0.0, f64::max);
    let step = PLOT_WIDTH / runs.len().max(10) as f64;
    let mut bars = Vec::new();
    for (age, run) in runs.iter().enumerate() {
        let x = PLOT_WIDTH - step * (age as f64 + 0.9);
        let mut y = PLOT_HEIGHT;
        // A failure is shown even if it took no time.
        for (class, value) in parts(run).into_iter().filter(|(class, value)| *value > 0.0 || *class == "failed") {
            let height = (PLOT_HEIGHT * value / top).max(1.5);
            y -= height;
            bars.push(Bar { x, y, height, class, label: format!("{}: {} {class}", started(run), show(value)) });
        }
    }
    Plot { title, top: show(top), bar_width: step * 0.8, bars, legend }
}

pub fn plots(runs: &[Run]) -> [Plot; 2] {
    let seconds: BarParts = |run| vec![(if run.error.is_some() { "failed" } else { "done" }, run.seconds)];
    let rows: BarParts = |Run { counts, .. }| {
        vec![
            ("inserted", counts.inserted as f64),
            ("updated", counts.updated as f64),
            ("deleted", counts.deleted as f64),
        ]
    };
    [
        plot("Time", &["done", "failed"], runs, seconds, |seconds| format!("{seconds:.2} s")),
        plot("Changed rows", &["inserted", "updated", "deleted"], runs, rows, |rows| count(&(rows as u64))),
    ]
}
