//! Ctrl-C and SIGTERM. Either cancels the statements on the servers, and ends the process.

/// A shell reports these for a process that SIGINT or SIGTERM has ended.
const INTERRUPTED: i32 = 130;
const TERMINATED: i32 = 143;

fn stop(status: i32) {
    crate::store::interrupt::cancel_all();
    eprintln!("\nInterrupted. Each flow that had not committed leaves its targets as they were.");
    std::process::exit(status);
}

/// If a handler cannot be set, its signal still ends the process, and the servers notice a little later.
pub fn watch() {
    _ = ctrlc::set_handler(|| stop(INTERRUPTED));
    #[cfg(unix)]
    if let Ok(mut signals) = signal_hook::iterator::Signals::new([signal_hook::consts::SIGTERM]) {
        std::thread::spawn(move || signals.forever().for_each(|_| stop(TERMINATED)));
    }
}
