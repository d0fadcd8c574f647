//! The `downflow` command.

use std::process::ExitCode;

/// Under glibc's allocator, small Arrow buffers that outlive large ones make memory grow with the table.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A limit on the process's memory counts all of a stack, and the gigabyte that the allocator sets aside.
const STACK_BYTES_UNDER_A_LIMIT: usize = downflow::STACK_BYTES / 4;

fn main() -> ExitCode {
    let start = |stack_bytes| std::thread::Builder::new().stack_size(stack_bytes).spawn(downflow::cli::main);
    match start(downflow::STACK_BYTES).or_else(|_| start(STACK_BYTES_UNDER_A_LIMIT)) {
        Ok(worker) => worker.join().unwrap_or(ExitCode::FAILURE),
        Err(error) => {
            eprintln!("error: cannot start a thread: {error}\nhint: raise the limits of `ulimit -d` and `ulimit -v`");
            ExitCode::FAILURE
        }
    }
}
