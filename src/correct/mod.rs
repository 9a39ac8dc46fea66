//! Faults of a capture, found by comparing each photo with the model as it trains: exposures that
//! differ, poses that are off, and things that pass through.

mod cells;
pub mod checks;
mod corrector;
mod exposures;
mod finding;
mod fitted;
mod grid;
mod passers_by;
mod veil;

pub use corrector::{Corrector, Look, Remit};
pub use exposures::{Exposures, Predictor};
pub use finding::Finding;
pub use fitted::{Correction, Fitted};
