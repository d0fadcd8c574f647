//! `downflow schema` and `completions`: what an editor and a shell need to know.

use std::process::ExitCode;

use clap::{CommandFactory, ValueEnum};
use serde_json::json;

use super::{Cli, output};
use crate::project::schema::{CONFIG, FLOW};

#[derive(Clone, Copy, ValueEnum)]
pub enum FileKind {
    Project,
    Flow,
}

impl FileKind {
    /// Returns the path at which `init` writes the JSON schema for this kind of file.
    pub fn schema_path(self) -> &'static str {
        match self {
            FileKind::Project => "schemas/project.json",
            FileKind::Flow => "schemas/flow.json",
        }
    }

    pub fn schema(self) -> String {
        let file = match self {
            FileKind::Project => CONFIG,
            FileKind::Flow => FLOW,
        };
        format!("{:#}", file.json_schema())
    }
}

pub fn schema(kind: FileKind) -> ExitCode {
    output::print(kind.schema());
    ExitCode::SUCCESS
}

pub fn completions(shell: clap_complete::Shell, json: bool) -> ExitCode {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "downflow", &mut script);
    let script = String::from_utf8_lossy(&script);
    match json {
        true => output::json(&json!({"script": script})),
        false => output::print(script),
    }
    ExitCode::SUCCESS
}
