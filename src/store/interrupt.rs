//! Ctrl-C, SIGTERM or a timeout: the servers are told to stop their statements, and then the process ends, which rolls everything back.

use std::sync::{Arc, Mutex, PoisonError, Weak};

type Cancel = dyn Fn() + Send + Sync;

static RUNNING: Mutex<Vec<Weak<Cancel>>> = Mutex::new(Vec::new());
static IS_INTERRUPTED: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);

thread_local! {
    static IS_WINDING_UP: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Lets Ctrl-C cancel a connection's running statement, for as long as this value lives.
pub struct Cancellable {
    _cancel: Arc<Cancel>,
}

impl Cancellable {
    pub fn new<F: Future<Output = ()>>(cancel: impl Fn() -> F + Send + Sync + 'static) -> Cancellable {
        let cancel: Arc<Cancel> = Arc::new(move || {
            if let Ok(runtime) = super::connection_runtime() {
                _ = runtime.block_on(async { tokio::time::timeout(std::time::Duration::from_secs(3), cancel()).await });
            }
        });
        let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        running.retain(|other| other.strong_count() > 0);
        running.push(Arc::downgrade(&cancel));
        Cancellable { _cancel: cancel }
    }
}

/// Lets this thread go on after the interruption, to record and report it.
pub fn wind_up_here() {
    IS_WINDING_UP.set(true);
}

/// Cancels every running statement. No load is committed after this call.
pub fn cancel_all() {
    wind_up_here();
    IS_INTERRUPTED.store(true, std::sync::atomic::Ordering::SeqCst);
    let running: Vec<_> =
        RUNNING.lock().unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade).collect();
    running.iter().for_each(|cancel| cancel());
}

pub fn is_interrupted() -> bool {
    IS_INTERRUPTED.load(std::sync::atomic::Ordering::SeqCst)
}

/// Never returns once the run is interrupted, since the process is about to end.
pub fn stop_if_interrupted() {
    while is_interrupted() && !IS_WINDING_UP.get() {
        std::thread::park();
    }
}
