//! Refining exposures and poses, fitting blur and rolling shutter, and masking transients such as
//! passers-by. Each need is found by comparing the photos with the model as it trains.

mod blur;
mod blur_fit;
mod cells;
pub mod checks;
mod corrections;
mod defocus;
mod exposures;
mod grid;
mod refiner;
mod softness;
mod symptoms;
mod transient_mask;
mod transients;
mod view_update;

pub use blur_fit::BlurFit;
pub use corrections::{Correction, Corrections};
pub use exposures::Predictor;
pub use grid::Grid;
pub use refiner::{RefinementSchedule, Refiner, ResidualSample};
pub use symptoms::BlurTest;
pub use view_update::ViewUpdate;
