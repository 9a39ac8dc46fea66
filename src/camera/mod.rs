//! Pinhole cameras, what a set of them says about a scene, and paths to film it along.

mod exposure;
pub(crate) mod files;
mod ground;
mod layout;
pub(crate) mod paths;
mod pinhole;
mod plot;
mod similarity;
pub mod sphere;
mod survey;

pub use exposure::Exposure;
pub(crate) use ground::ground_normal;
pub(crate) use layout::{Extent, circled_point, point_of_attention, upward};
pub use pinhole::Camera;
pub(crate) use pinhole::pose_from_opengl;
pub(crate) use plot::Plot;
pub use similarity::{Similarity, best_rotation};
pub(crate) use survey::{above_survey, survey_axis};
