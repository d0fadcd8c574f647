//! downflow loads warehouses. This library exists so that tests and benchmarks can call each stage. It is no public
//! API, and changes freely.
//!
//! A flow passes through these stages:
//!
//! 1. [`project::Project::load`] reads the files into a typed model, in which every value knows its line.
//! 2. [`compile::Planner::plan`] makes a [`compile::TargetPlan`] for each target, and writes nothing. For that:
//!    - [`plan`] binds the target's SQL into one typed tree,
//!    - [`place::place`] decides what runs where, and keeps the reasons,
//!    - [`mode::shape`] says what the table must look like, and
//!    - [`delta::choose`] picks the quickest way to find changes that is proved right.
//! 3. [`run::run`] loads it. The [`delta::ChangeDetector`] names the keys that may have changed, [`mode::changes`] says
//!    what to do with their rows, and the [`target::Target`] turns that into steps. The rows commit together with
//!    their [`state`]. [`run::explain`] prints the same steps.
//!
//! [`lineage`] reads the same plans, and [`site`] shows them as pages. [`doctor`] takes made-up rows through all stages.
//!
//! All of these rest on [`store`] (rows in and out), [`sql`] (plans to text), [`function`] and [`value`], which know
//! nothing of flows.

pub mod activity;
pub mod cli;
pub mod compile;
pub mod delta;
pub mod doctor;
pub mod error;
pub mod function;
pub mod import;
pub mod lineage;
pub mod mode;
pub mod options;
pub mod place;
pub mod plan;
pub mod project;
pub mod report;
pub mod run;
pub mod secret;
pub mod site;
pub mod sql;
pub mod state;
pub mod store;
pub mod target;
pub mod value;

/// The stack size of each thread. Plans are walked by recursion, and only the part that is used takes memory.
pub const STACK_BYTES: usize = 1 << 30;
