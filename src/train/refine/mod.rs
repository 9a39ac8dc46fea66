//! Faults of a capture, found by comparing each photo with the model as it trains: exposures that
//! differ, poses that are off, and things that pass through.

mod cells;
pub mod checks;
mod corrections;
mod exposures;
mod grid;
mod refiner;
mod transient_mask;
mod transients;
mod view_update;

pub use corrections::{Correction, Corrections};
pub use exposures::{Exposures, Predictor};
pub use refiner::{RefinementSchedule, Refiner, ResidualSample};
pub use view_update::ViewUpdate;
