//! The `downflow` binary, run against real databases. `scripts/test` starts them.
//!
//! This is one test program with a module for each topic, because every further program would be linked anew.

mod support;

mod any_database;
mod changes;
mod commands;
mod connecting;
mod csv;
mod deltas;
mod editor;
mod file_snapshots;
mod file_targets;
mod files;
mod fitting;
mod flows;
mod formats;
mod guards;
mod imports;
mod interruptions;
mod layers;
mod limits;
mod lineage;
mod meaning;
mod misreads;
mod mistakes;
mod modes;
mod mysql_types;
mod odata;
#[cfg(feature = "odbc")]
mod odbc;
mod placement;
mod postgres_types;
mod random_changes;
mod rebuilding;
mod routines;
mod schemas;
mod servers;
mod statements;
mod targets;
mod transforms;
mod tutorial;
mod two_databases;
mod unusual_tables;
mod variables;
mod vendors;
