//! The runs that cannot be kept beside their target: those of files, and those that could not reach their database.
//!
//! They are lines of JSON in the project's folder. A folder may be shared, so no line holds a value from a row.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::runs::{KEPT_FOR, Run, RunDetails};
use crate::error::{Error, Result};
use crate::project::Project;
use crate::report::{Counts, Status};

/// Old runs are dropped whenever the file has grown past a multiple of this size.
const TIDY_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Line {
    /// The table as its flow names it. It is empty for a flow whose targets could not be read.
    target: String,
    started: i64,
    flow: String,
    seconds: f64,
    #[serde(flatten)]
    counts: Counts,
    status: Status,
    error: Option<String>,
    #[serde(default)]
    details: RunDetails,
}

pub struct Journal(PathBuf);

impl Journal {
    /// Each of the project's environments has a journal of its own.
    pub fn of(project: &Project) -> Journal {
        let environment = project.chosen_environment.as_ref().map(|chosen| {
            format!(".{}", percent_encoding::utf8_percent_encode(&chosen.name, percent_encoding::NON_ALPHANUMERIC))
        });
        Journal(project.folder.join(".downflow").join(format!("runs{}.jsonl", environment.unwrap_or_default())))
    }

    pub fn add(&self, target: &str, run: &Run) -> Result<()> {
        let Run { started, counts, status, .. } = *run;
        let error = run.public_error.clone();
        let line = Line {
            target: target.into(),
            started,
            flow: run.flow.clone(),
            seconds: run.elapsed(),
            counts,
            status,
            error,
            details: run.details.clone(),
        };
        let text = serde_json::to_string(&line).map_err(Error::internal)? + "\n";
        let folder = self.0.with_file_name("");
        if !folder.exists() {
            std::fs::create_dir_all(&folder)?;
            std::fs::write(folder.join(".gitignore"), "*\n")?;
        }
        let mut file = File::options().create(true).append(true).read(true).open(&self.0)?;
        file.lock()?;
        let size = file.metadata()?.len();
        file.write_all(text.as_bytes())?;
        if size / TIDY_BYTES < file.metadata()?.len() / TIDY_BYTES {
            file.rewind()?;
            let kept = lines(&file).filter(|line| line.started > started - KEPT_FOR);
            let kept: String = kept.filter_map(|line| Some(serde_json::to_string(&line).ok()? + "\n")).collect();
            file.set_len(0)?;
            file.write_all(kept.as_bytes())?;
        }
        Ok(())
    }

    /// Returns each run with its target, the latest first. A run that was added twice counts as it was added last.
    pub fn runs(&self) -> Vec<(String, Run)> {
        let Ok(file) = File::open(&self.0) else { return vec![] };
        _ = file.lock_shared();
        let oldest = chrono::Utc::now().timestamp_micros() - KEPT_FOR;
        let mut runs: Vec<_> = lines(&file).filter(|line| line.started > oldest).map(Line::into_run).collect();
        runs.reverse();
        itertools::Itertools::unique_by(runs.into_iter(), |(target, run)| (target.clone(), run.started)).collect()
    }
}

/// A line that a killed run has left unfinished is passed over.
fn lines(file: &File) -> impl Iterator<Item = Line> {
    BufReader::new(file)
        .split(b'\n')
        .map_while(std::io::Result::ok)
        .filter_map(|line| serde_json::from_slice(&line).ok())
}

impl Line {
    fn into_run(self) -> (String, Run) {
        let Line { target, started, flow, seconds, counts, status, error, details } = self;
        let position = String::new();
        let public_error = error.clone();
        (target, Run { started, flow, seconds, counts, status, position, public_error, error, details })
    }
}
