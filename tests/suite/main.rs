//! The `downflow` binary, run against real databases. `scripts/test` starts them.
//!
//! This is one test program with a module for each topic, because every further program would be linked anew.

mod support;

mod any_database;
mod certificates;
mod changes;
mod changing;
mod commands;
mod connecting;
mod constraints;
mod csv;
mod dataflows;
mod deltas;
mod doctor;
mod duckdb;
mod editor;
mod engine;
mod file_snapshots;
mod file_targets;
mod files;
mod fitting;
mod flows;
mod foreign_files;
mod formats;
mod guards;
mod http_services;
mod imports;
mod interruptions;
mod lakes;
mod layers;
mod limits;
mod lineage;
mod manual;
mod meaning;
mod misreads;
mod mistakes;
mod modelling;
mod modes;
mod mysql_settings;
mod mysql_types;
mod odata;
#[cfg(feature = "odbc")]
mod odbc;
mod operating;
mod parameters;
mod placement;
mod postgres_settings;
mod postgres_types;
mod random_changes;
mod rebuilding;
mod remote_files;
mod rights;
mod routines;
mod schemas;
mod script_dialects;
mod servers;
mod statements;
mod targets;
mod transforms;
mod tutorial;
mod two_databases;
mod unusual_tables;
mod variables;
mod vendors;
