//! From matches to cameras and points, in f64 on the CPU. It places all photos at once (as in Pan
//! et al. 2024, Global Structure-from-Motion Revisited), grows by any that are left, and audits.

mod anchors;
mod audit;
mod averaging;
mod baselines;
mod bundle;
mod calibrate;
mod calibration;
mod cuts;
mod deskew;
mod folds;
mod global;
mod graph;
mod grow;
mod laplacian;
mod lenses;
mod model;
mod order;
mod pan;
mod positions;
mod readout;
mod reconstruct;
mod refine;
mod residual;
mod rotations;
mod schur;
mod shake;
mod skyline;
mod sparse;
mod ties;
mod tracks;

#[cfg(test)]
mod tests;

pub use anchors::{Anchor, Anchors, MISMARKED};
pub use calibrate::{LensGroup, calibrate};
pub use graph::{Edge, parts, verify};
pub use model::{Cameras, Capture, Keypoint, Model, Observation, Photo, Point, Timing};
pub use pan::{Motion, motion};
pub use reconstruct::{Reconstructed, reconstruct};
pub use refine::{anchor, hold};
pub use ties::weakest_ties;
