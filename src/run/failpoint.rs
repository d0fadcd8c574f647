//! Named points between a load's phases, at which tests kill a run or cut its connections.

use std::sync::atomic::{AtomicBool, Ordering};

/// In a debug build, waits for a line of input when the point that `DOWNFLOW_FAILPOINT` names is first reached.
pub fn reach(name: &str) {
    static WAS_REACHED: AtomicBool = AtomicBool::new(false);
    if cfg!(debug_assertions)
        && std::env::var("DOWNFLOW_FAILPOINT").is_ok_and(|wanted| wanted == name)
        && !WAS_REACHED.swap(true, Ordering::SeqCst)
    {
        eprintln!("failpoint {name}");
        _ = std::io::stdin().read_line(&mut String::new());
    }
    crate::store::interrupt::stop_if_interrupted();
}
