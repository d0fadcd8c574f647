//! `downflow doctor`.

use std::process::ExitCode;

use serde_json::json;

use super::{Context, output};
use crate::doctor::{self, Status};
use crate::error::Result;

pub fn doctor(context: &Context, datastore: &str, writes: bool) -> Result<ExitCode> {
    if writes {
        context.project.check_may_write_anywhere("doctor --write")?;
    }
    let checks = doctor::examine(&context.project, datastore, writes)?;
    if context.json {
        output::json(&json!({"version": env!("CARGO_PKG_VERSION"), "checks": checks}));
    } else {
        for check in &checks {
            let status = match check.status {
                Status::Ok => "ok",
                Status::Failed => "FAILED",
                Status::Skipped => "skipped",
            };
            let detail = if check.detail.is_empty() { String::new() } else { format!(" ({})", check.detail) };
            output::print(output::printable(&format!("{status:8}{}{detail}", check.name)));
        }
    }
    let [passed, failed, skipped] = [Status::Ok, Status::Failed, Status::Skipped]
        .map(|status| checks.iter().filter(|check| check.status == status).count());
    output::note(format!("{passed} ok, {failed} failed, {skipped} skipped."));
    Ok(if failed > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
