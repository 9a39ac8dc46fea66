//! Refining exposures and poses, and masking transients such as passers-by. Each need is found by
//! comparing the photos with the model as it trains.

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
pub use exposures::Predictor;
pub use grid::Grid;
pub use refiner::{RefinementSchedule, Refiner, ResidualSample};
pub use view_update::ViewUpdate;
