//! The optimisation alone: settings, the initial splats, the step and densification.

mod auto;
mod background;
mod bench;
pub(crate) mod checks;
mod config;
mod densify;
mod depths;
mod guides;
mod halve;
mod images;
mod imitate;
mod init;
mod memory;
mod optimiser;
mod or_auto;
mod parameters;
mod prepare;
mod rehearsal;
mod restraint;
mod rounds;
mod schedule;
mod shed;
mod state;
mod step;
mod summary;
mod surface;
mod trainer;

#[cfg(test)]
mod tests;

pub(crate) use auto::Plan;
pub use background::Background;
pub(crate) use bench::bench;
pub use config::{Config, Preset};
pub(crate) use imitate::Imitation;
pub(crate) use init::Initial;
pub(crate) use memory::splats_within;
pub(crate) use prepare::{CACHE_BYTES, Prepared, Start};
pub(crate) use state::{Exporter, PendingState, State};
pub(crate) use summary::DatasetSummary;
pub(crate) use trainer::Counters;
pub use trainer::{Progress, Trainer};
