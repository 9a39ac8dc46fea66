//! Changing splats: cropping, moving, cleaning and thinning them.

mod edits;
mod region;

pub use edits::Edits;
pub use region::{Region, turn_of};
