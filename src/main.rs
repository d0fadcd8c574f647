//! The `downflow` command.

use std::process::ExitCode;

/// Under glibc's allocator, small Arrow buffers that outlive large ones make memory grow with the table.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let worker = std::thread::Builder::new().stack_size(downflow::STACK_BYTES).spawn(downflow::cli::main);
    worker.ok().and_then(|worker| worker.join().ok()).unwrap_or(ExitCode::FAILURE)
}
