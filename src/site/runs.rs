//! How runs are shown: their times, durations and plots.

use std::borrow::Borrow;

use indicatif::HumanCount;

use crate::report::Status;
use crate::state::Run;
use crate::value::time;

/// A plot's size, in the units of its SVG view box.
const PLOT_WIDTH: f64 = 400.0;
const PLOT_HEIGHT: f64 = 100.0;
/// How many runs the small plot of a flow's trend has room for.
const TREND_RUNS: usize = 15;

/// Spells a time in microseconds since 1970, to the second.
pub fn moment(micros: impl Borrow<i64>) -> String {
    time::format_timestamp(micros.borrow() / time::SECOND * time::SECOND, "").unwrap_or_default()
}

pub fn duration(seconds: impl Borrow<f64>) -> String {
    let seconds = *seconds.borrow();
    match seconds.round() as u64 {
        ..10 => format!("{seconds:.2} s"),
        whole @ 10..60 => format!("{whole} s"),
        whole @ 60..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
    }
}

/// Returns the latest run that got as far as its tests.
pub fn last_tested(runs: &[Run]) -> Option<&Run> {
    runs.iter().find(|run| !run.details.tests.is_empty())
}

/// Returns the CSS class of a run's bar.
pub fn bar_class(status: Status) -> &'static str {
    match status {
        Status::Ok => "done",
        Status::Failed => "failed",
        Status::Skipped => "skipped",
    }
}

pub fn count(rows: &u64) -> String {
    HumanCount(*rows).to_string()
}

pub struct Plot {
    pub title: &'static str,
    /// The value at the plot's upper edge.
    pub top: String,
    pub bars: Vec<Bar>,
    pub legend: &'static [&'static str],
}

pub struct Bar {
    pub x: f64,
    pub y: f64,
    pub width: f64,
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
        // A run that failed or was skipped is shown even if it took no time.
        let is_shown = |(class, value): &(&str, f64)| *value > 0.0 || matches!(*class, "failed" | "skipped");
        for (class, value) in parts(run).into_iter().filter(is_shown) {
            let height = (PLOT_HEIGHT * value / top).max(1.5);
            y -= height;
            let label = format!("{}: {} {class}", moment(run.started), show(value));
            bars.push(Bar { x, y, width: step * 0.8, height, class, label });
        }
    }
    Plot { title, top: show(top), bars, legend }
}

pub fn plots(runs: &[Run]) -> [Plot; 2] {
    let seconds: BarParts = |run| vec![(bar_class(run.status), run.seconds)];
    let rows: BarParts = |Run { counts, .. }| {
        vec![
            ("inserted", counts.inserted as f64),
            ("updated", counts.updated as f64),
            ("deleted", counts.deleted as f64),
        ]
    };
    [
        plot("Time", &["done", "failed", "skipped"], runs, seconds, duration),
        plot("Changed rows", &["inserted", "updated", "deleted"], runs, rows, |rows| count(&(rows as u64))),
    ]
}

/// Draws a bar for each class and duration, which are given with the latest first.
pub fn trend(runs: impl Iterator<Item = (&'static str, f64)> + Clone) -> Vec<Bar> {
    let runs = runs.take(TREND_RUNS);
    let top = runs.clone().map(|(_, seconds)| seconds).fold(0.0, f64::max);
    let step = PLOT_WIDTH / TREND_RUNS as f64;
    let bar = |(age, (class, seconds)): (usize, (&'static str, f64))| {
        // The plot is tiny, so a lower bar could not be seen.
        let height = (PLOT_HEIGHT * seconds / top).max(PLOT_HEIGHT / 8.0);
        let x = PLOT_WIDTH - step * (age + 1) as f64;
        Bar { x, y: PLOT_HEIGHT - height, width: step * 0.75, height, class, label: String::new() }
    };
    runs.enumerate().map(bar).collect()
}
