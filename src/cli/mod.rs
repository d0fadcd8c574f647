//! The command line. Data goes to standard output, and everything else to standard error.

mod check;
mod docs;
mod doctor;
mod editor;
mod explain;
mod import;
mod init;
mod lineage;
mod log;
mod output;
mod preview;
#[cfg(test)]
mod reference;
mod run;
mod selection;
mod signals;
mod summary;
mod terminal;
mod test;
mod upkeep;
mod verify;
mod webhook;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

use crate::compile::Variables;
use crate::error::Result;
use crate::options::Options;
use crate::project::Project;
use crate::store::DialectOverride;
use crate::store::engine::DEFAULT_MEMORY_LIMIT;
use selection::{FlowNames, FlowSelection};

const LEAST_MEMORY: u64 = 8_000_000;

/// Loads warehouses: runs every flow in the database, or says why not, and loads only what changed.
#[derive(Parser)]
#[command(
    name = "downflow",
    version,
    after_help = "Exit status: 0 done; 1 a load or a test failed, a datastore was unreachable or verify found a difference; 2 the command line or the project is wrong."
)]
struct Cli {
    /// The project's folder
    #[arg(short = 'C', value_name = "DIR", default_value = ".", global = true)]
    folder: PathBuf,
    /// Print one JSON document on standard output
    #[arg(long, global = true)]
    json: bool,
    /// Apply one of the project's `environments`; by default, the one that DOWNFLOW_ENV names
    #[arg(long, value_name = "NAME", global = true)]
    env: Option<String>,
    /// Log each phase and statement with its time, on standard error
    #[arg(short, long, global = true)]
    verbose: bool,
    /// How messages are written on standard error
    #[arg(long, value_name = "FORMAT", default_value = "text", global = true)]
    log: log::LogFormat,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a small project that runs with no server
    Init {
        /// The folder of the new project
        #[arg(value_name = "DIR", default_value = ".")]
        dir: PathBuf,
    },
    /// Convert a SQL script, or a Data Services export in XML or ATL (experimental), into a project
    Import {
        /// The script or the export
        file: PathBuf,
        /// The folder of the new project
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// The database that the script was written for
        #[arg(long)]
        dialect: Option<crate::import::ScriptDialect>,
    },
    /// Plan everything, write nothing, and report every mistake
    Check {
        #[command(flatten)]
        selection: FlowSelection,
        /// Find only what can be found with no database and no URL
        #[arg(long)]
        offline: bool,
    },
    /// Load the targets
    Run(run::RunArguments),
    /// Run the unit tests, and test the targets as they are
    Test(FlowSelection),
    /// List flows in their running order, with their needs, tags and targets
    List(FlowNames),
    /// Show the SQL that each database gets, and why anything else runs in downflow
    Explain {
        #[command(flatten)]
        selection: FlowSelection,
        /// Plan as if every database were of this kind
        #[arg(long, value_name = "KIND")]
        dialect: Option<DialectOverride>,
    },
    /// Print the first rows of a step, and write nothing
    Preview {
        /// The name of a flow
        flow: String,
        /// By default, what the flow's first target loads
        step: Option<String>,
        /// How many rows to print
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: u64,
        /// Only the rows that meet this condition on the step's columns
        #[arg(long = "where", value_name = "CONDITION", allow_hyphen_values = true)]
        condition: Option<String>,
        #[command(flatten)]
        planning: Planning,
    },
    /// Compare targets with a fresh result, and name the keys that differ
    Verify(FlowSelection),
    /// List each target's last runs, state and replication slot
    Status {
        #[command(flatten)]
        names: FlowNames,
        /// How many runs of each target to list
        #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
        runs: u32,
    },
    /// Drop a target's state and what `cdc` made for it; its rows stay
    Reset {
        /// The target, as DATASTORE.TABLE
        table: String,
    },
    /// Delete a target's matching rows with all their versions, and every trace of them in its state and runs
    Erase {
        /// The target, as DATASTORE.TABLE
        table: String,
        /// A condition on the table's columns, in the SQL of flows
        #[arg(long = "where", value_name = "CONDITION", allow_hyphen_values = true)]
        condition: String,
    },
    /// Print the SQL for triggers that log a table's changed keys
    Capture {
        /// The source, as DATASTORE.TABLE
        table: String,
        /// The table to log them in
        #[arg(long, value_name = "LOG")]
        log_table: String,
        /// Run the SQL
        #[arg(long)]
        install: bool,
    },
    /// Delete the entries of a log table that every target of this project has loaded
    Prune {
        /// The log table, as DATASTORE.TABLE
        #[arg(value_name = "LOG")]
        log_table: String,
    },
    /// Test a database: its settings, the user's rights, its catalog, and each function that is pushed to it
    Doctor {
        /// The name of a datastore
        datastore: String,
        /// Also take every type, mode and delta through scratch tables, and drop them
        #[arg(long)]
        write: bool,
    },
    /// Show where columns come from, or what they feed
    Lineage {
        /// DATASTORE.TABLE.COLUMN, or a table for all its columns; by default, every column that a flow loads
        column: Option<String>,
        /// Go forward, to what the column feeds
        #[arg(long)]
        impact: bool,
        /// Show the expression that makes each column
        #[arg(long)]
        sql: bool,
        #[command(flatten)]
        planning: Planning,
    },
    /// Write the project's documentation as a static site
    Docs {
        /// The folder to write to
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        #[command(flatten)]
        planning: Planning,
    },
    /// Print the JSON Schema of `downflow.yaml` or of a flow's file
    Schema { kind: editor::FileKind },
    /// Print the script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args, Default)]
struct Planning {
    /// Override a variable
    #[arg(long = "var", value_name = "NAME=VALUE")]
    variables: Vec<String>,
    /// Compute every step in downflow
    #[arg(long)]
    no_pushdown: bool,
    /// Have this Trino datastore compute what downflow would, and carry the rows to the target
    #[arg(long, value_name = "DATASTORE")]
    engine: Option<String>,
    /// How much memory downflow's engine may use before it spills to disk [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = memory_size)]
    memory_limit: Option<usize>,
}

fn memory_size(text: &str) -> Result<usize, String> {
    match text.parse::<bytesize::ByteSize>().map_err(|_| "expected a size such as 500MB or 2GiB")?.as_u64() {
        ..LEAST_MEMORY => Err("the engine needs at least 8MB".into()),
        bytes => Ok(bytes as usize),
    }
}

/// What every command on a project starts from.
struct Context {
    project: Project,
    variables: Variables,
    options: Options,
    json: bool,
}

impl Cli {
    fn context(&self, planning: &Planning) -> Result<Context> {
        let mut project = Project::load_in(&self.folder, self.env.as_deref())?;
        if matches!(self.command, Command::Check { offline: true, .. }) {
            project.disconnect();
        } else {
            project.move_into_environment();
            planning.engine.iter().try_for_each(|name| project.choose_engine(name))?;
        }
        let memory_limit = planning.memory_limit.unwrap_or(DEFAULT_MEMORY_LIMIT);
        planning.memory_limit.iter().for_each(|bytes| _ = crate::store::temporary::GIVEN_MEMORY_LIMIT.set(*bytes));
        let options = Options {
            full: false,
            allow_deletes: false,
            is_dry_run: false,
            pushes_down: !planning.no_pushdown,
            memory_limit,
            jobs: 1,
        };
        Ok(Context { variables: Variables::new(&project, &planning.variables)?, project, options, json: self.json })
    }

    fn execute(&self) -> Result<ExitCode> {
        match &self.command {
            Command::Init { dir } => init::init(&self.folder.join(dir), self.json),
            Command::Import { file, out, dialect } => {
                import::import(&self.folder.join(file), &self.folder.join(out), *dialect, self.json)
            }
            Command::Check { selection, offline } => {
                check::check(&self.context(&selection.planning)?, &selection.names, *offline)
            }
            Command::Test(selection) => test::test(&self.context(&selection.planning)?, &selection.names),
            Command::List(names) => selection::list(&self.context(&Planning::default())?, names),
            Command::Explain { selection, dialect } => {
                let mut context = self.context(&selection.planning)?;
                context.project.dialect_override = *dialect;
                explain::explain(&context, &selection.names)
            }
            Command::Preview { flow, step, limit, condition, planning } => {
                preview::preview(&self.context(planning)?, flow, step.as_deref(), condition.as_deref(), *limit)
            }
            Command::Verify(selection) => verify::verify(&self.context(&selection.planning)?, &selection.names),
            Command::Status { names, runs } => upkeep::status(&self.context(&Planning::default())?, names, *runs),
            Command::Reset { table } => upkeep::reset(&self.context(&Planning::default())?, table),
            Command::Erase { table, condition } => {
                upkeep::erase(&self.context(&Planning::default())?, table, condition)
            }
            Command::Capture { table, log_table, install } => {
                upkeep::capture(&self.context(&Planning::default())?, table, log_table, *install)
            }
            Command::Prune { log_table } => upkeep::prune(&self.context(&Planning::default())?, log_table),
            Command::Doctor { datastore, write } => {
                doctor::doctor(&self.context(&Planning::default())?, datastore, *write)
            }
            Command::Lineage { column, impact, sql, planning } => {
                lineage::lineage(&self.context(planning)?, column.as_deref(), *impact, *sql)
            }
            Command::Docs { out, planning } => docs::docs(&self.context(planning)?, &self.folder, out),
            Command::Schema { kind } => Ok(editor::schema(*kind)),
            Command::Completions { shell } => Ok(editor::completions(*shell, self.json)),
            Command::Run(arguments) => run::run(self, arguments),
        }
    }
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    log::start(log::Log { format: cli.log, is_verbose: cli.verbose });
    signals::watch();
    let outcome = cli.execute();
    crate::store::interrupt::stop_if_interrupted();
    let status = outcome.unwrap_or_else(|error| {
        output::report("error", &error);
        if cli.json {
            output::json(&serde_json::json!({"flows": [], "errors": error.problems()}));
        }
        output::exit_code([&error])
    });
    match output::failure() {
        Some(error) if status == ExitCode::SUCCESS => output::report_errors([error]),
        _ => status,
    }
}
