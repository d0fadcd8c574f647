//! What a plan needs to know of files, beyond their columns: their names, and which of them are new.

mod arrivals;
mod feeding;
mod loaded;
mod names;
mod readers;
mod table;

pub use arrivals::Arrivals;
pub(super) use arrivals::{ArrivalRequest, UnreadTables};
pub(super) use feeding::FedTables;
pub use loaded::LoadedList;
pub(super) use readers::check_reader;
pub use readers::{Reader, readers};
pub use table::FileTable;
