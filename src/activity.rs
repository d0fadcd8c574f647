//! What a thread is doing, told through `tracing`: its flow, its phases and statements, and what it waits for.

use std::cell::RefCell;
use std::fmt::Display;
use std::time::Instant;

thread_local! {
    static FLOW: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Returns the flow that this thread works for.
pub fn flow() -> Option<String> {
    FLOW.with_borrow(Clone::clone)
}

pub fn set_flow(name: Option<String>) {
    FLOW.set(name);
}

/// Whether phases and statements are being logged.
pub fn is_verbose() -> bool {
    tracing::enabled!(tracing::Level::DEBUG)
}

pub fn seconds_since(start: Instant) -> f64 {
    start.elapsed().as_millis() as f64 / 1000.0
}

/// Does one phase of a run, and logs how long it took.
pub fn phase<T>(name: impl Display, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let done = work();
    tracing::debug!(seconds = seconds_since(start), "{name}");
    done
}

/// Tells the user why nothing is happening.
pub fn waiting_for(what: impl Display) {
    let who = flow().map_or("downflow".into(), |flow| format!("`{flow}`"));
    tracing::warn!("{}", format!("{who} is waiting for {what}").replace(char::is_control, " "));
}
