//! Confirmed depths: those that the photos bear out. Maps, clouds and meshes are all made of them.
//!
//! Each view's depths start as the splats render them, are refined by matching patches between
//! photos, and count only where other views agree.

pub mod checks;
mod matching;
mod neighbours;
mod paint;
mod plain;
mod points;
mod seed;
mod source;
mod stages;
mod stash;
mod texel;
mod votes;

pub use paint::{Colours, Spot};
pub use points::Point;
pub use source::Source;
pub use stages::Depths;
pub use texel::{LEAST_FACING, MATCHED, Sighting, Texel, normal_code, normal_from};
