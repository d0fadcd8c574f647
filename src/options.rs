//! What the command line says of how to plan and run.

#[derive(Clone, Copy)]
pub struct Options {
    /// Set to ignore the saved state.
    pub full: bool,
    pub allow_deletes: bool,
    /// Set to count what a run would change, and change nothing.
    pub is_dry_run: bool,
    pub pushes_down: bool,
    pub memory_limit: usize,
    /// How many flows may run at once.
    pub jobs: usize,
}
