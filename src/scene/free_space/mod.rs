//! Free space: the air between the cameras and what they see.

mod carve;
pub mod octree;

pub use carve::FreeSpace;
