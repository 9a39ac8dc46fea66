//! Scoring a model against photos.

mod colour_fit;
mod lpips;
mod scores;

pub use lpips::Lpips;
pub use scores::{EvalOptions, Evaluation, Scorer, Scores, ViewScore};
