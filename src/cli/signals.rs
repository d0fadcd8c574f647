//! Ctrl-C and SIGTERM. Either cancels the statements on the servers, and ends the process.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use super::output;
use crate::store::interrupt;

/// Why the process ends before its work is done.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    Interrupted,
    Terminated,
    TimedOut,
}

impl Stop {
    /// A shell reports 130 and 143 for a process that SIGINT or SIGTERM has ended.
    pub fn exit(self) -> ! {
        std::process::exit(match self {
            Stop::Interrupted => 130,
            Stop::Terminated => 143,
            Stop::TimedOut => 1,
        })
    }

    pub fn cause(self) -> &'static str {
        match self {
            Stop::Interrupted => "Ctrl-C",
            Stop::Terminated => "SIGTERM",
            Stop::TimedOut => "--timeout",
        }
    }

    /// Cancels what is running, lets `wind_up` record and report that, and ends the process.
    fn carry_out(self, wind_up: impl FnOnce(Stop)) -> ! {
        interrupt::cancel_all();
        let cause = self.cause();
        output::note(format!(
            "\nInterrupted by {cause}. Each flow that had not committed leaves its targets as they were."
        ));
        wind_up(self);
        self.exit()
    }
}

/// The first signal goes here, while some work wants to wind up before the process ends.
static LISTENER: Mutex<Option<Sender<Stop>>> = Mutex::new(None);

fn receive(stop: Stop) {
    let listener = LISTENER.lock().unwrap_or_else(PoisonError::into_inner).take();
    if listener.is_none_or(|listener| listener.send(stop).is_err()) {
        stop.carry_out(|_| ());
    }
}

/// If a handler cannot be set, its signal still ends the process, and the servers notice a little later.
pub fn watch() {
    _ = ctrlc::set_handler(|| receive(Stop::Interrupted));
    #[cfg(unix)]
    if let Ok(mut signals) = signal_hook::iterator::Signals::new([signal_hook::consts::SIGTERM]) {
        std::thread::spawn(move || signals.forever().for_each(|_| receive(Stop::Terminated)));
    }
}

/// Makes the listener's thread end, also after a panic.
struct Listening;

impl Drop for Listening {
    fn drop(&mut self) {
        LISTENER.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

/// Does `work`, unless a signal or the deadline comes first. Then another thread calls `wind_up`, and the process ends.
pub fn stoppable<T>(deadline: Option<Instant>, wind_up: impl FnOnce(Stop) + Send, work: impl FnOnce() -> T) -> T {
    let (sender, receiver) = mpsc::channel();
    *LISTENER.lock().unwrap_or_else(PoisonError::into_inner) = Some(sender);
    let listen = move || {
        let received = match deadline {
            Some(deadline) => receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())),
            None => receiver.recv().map_err(RecvTimeoutError::from),
        };
        match received {
            Ok(stop) => stop.carry_out(wind_up),
            Err(RecvTimeoutError::Timeout) => Stop::TimedOut.carry_out(wind_up),
            Err(RecvTimeoutError::Disconnected) => {}
        }
    };
    std::thread::scope(|scope| {
        let _listening = Listening;
        scope.spawn(listen);
        work()
    })
}
