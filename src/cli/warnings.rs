//! Prints the warnings that downflow's lower layers give through `tracing`.

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

pub struct Warnings;

impl Subscriber for Warnings {
    /// A driver's own events may quote a statement or a password, so they are left out.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && *metadata.level() <= Level::WARN && metadata.target().starts_with("downflow")
    }

    fn event(&self, event: &Event) {
        event.record(&mut |_: &Field, message: &dyn std::fmt::Debug| {
            eprintln!("warning: {}", crate::secret::hidden(format!("{message:?}")));
        });
    }

    // No span is enabled, so the rest is never called.
    fn new_span(&self, _span: &Attributes) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _span: &Id, _values: &Record) {}
    fn record_follows_from(&self, _span: &Id, _follows: &Id) {}
    fn enter(&self, _span: &Id) {}
    fn exit(&self, _span: &Id) {}
}
