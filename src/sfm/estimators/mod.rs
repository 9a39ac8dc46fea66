//! Multiple-view geometry on unit rays, so that every lens is served. Each solver has a file.

mod absolute;
mod five_point;
mod p3p;
mod polynomial;
mod ransac;
mod relative;
mod similarity;
mod triangulate;

#[cfg(test)]
mod tests;

pub use absolute::absolute_pose;
pub use relative::{RelativePose, relative_pose, rotation_alone};

pub use triangulate::{Ray, intersect};
