//! Training: settings, the step, growth, and a run's files.

mod album;
mod allocate;
mod background;
mod bench;
mod checkpoint;
mod config;
mod corrections;
mod evaluate;
mod folder;
mod gaps;
mod growth;
mod identity;
mod loss;
mod optimiser;
mod output;
mod photos;
mod plan;
mod run;
mod schedule;
mod seeds;
mod step;
mod trainer;

pub use album::Album;
pub use background::Background;
pub use bench::bench;
pub use config::{Config, Preset};
pub use evaluate::Evaluator;
pub use folder::{CAMERAS, CONFIG, Existing, Folder, RESULT};
pub use loss::{Comparison, Loss};
pub use plan::Plan;
pub use run::{Event, Report, Request, Run};

#[cfg(test)]
mod tests;
