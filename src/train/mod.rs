//! The optimisation: settings, the initial splats, the step, densification, refinement and scores.

mod auto;
mod background;
mod bench;
pub mod checkpoint;
pub(crate) mod checks;
mod config;
mod densify;
mod depths;
mod distil;
pub mod eval;
mod free_space;
mod guides;
mod halve;
pub mod identity;
mod images;
mod init;
pub mod loss;
mod memory;
pub mod ops;
mod optimiser;
mod or_auto;
mod parameters;
mod plateau;
mod prepare;
pub mod refine;
mod regularisation;
mod rounds;
mod schedule;
mod state;
mod step;
mod summary;
mod surface;
mod trainer;
mod warm_up;

#[cfg(test)]
mod tests;

pub(crate) use auto::Plan;
pub use background::Background;
pub(crate) use bench::bench;
pub use config::{Config, Preset};
pub(crate) use distil::Distillation;
pub(crate) use init::Initial;
pub(crate) use memory::splats_within;
pub(crate) use prepare::{CACHE_BYTES, Prepared, Start};
pub(crate) use state::{Exporter, PendingState};
pub(crate) use summary::DatasetSummary;
pub(crate) use trainer::Counters;
pub use trainer::{Progress, Trainer};
