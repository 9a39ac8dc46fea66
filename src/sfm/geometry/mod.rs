//! Multiple-view geometry on unit rays, so that every lens is served. A file a solver.

mod absolute;
mod five_point;
mod lens;
mod p3p;
mod polynomial;
mod pose;
mod ransac;
mod relative;
mod similarity;
mod triangulate;

#[cfg(test)]
mod tests;

pub use absolute::absolute_pose;
pub use lens::{Lens, LensKind, equidistant};
pub use pose::{Pose, angle_of, rotation_from, rotation_vector};
pub use relative::{RelativePose, relative_pose, rotation_alone};

pub use crate::camera::Similarity;
pub use triangulate::{Ray, intersect};
