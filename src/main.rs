//! The `downflow` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    let worker = std::thread::Builder::new().stack_size(downflow::STACK_BYTES).spawn(downflow::cli::main);
    worker.ok().and_then(|worker| worker.join().ok()).unwrap_or(ExitCode::FAILURE)
}
