//! Cameras, lenses, poses and similarities; what a set of cameras says of a scene; and geodesy.

mod camera;
pub mod camera_files;
pub mod crs;
mod distortion;
mod exposure;
mod frame;
mod geo_reference;
mod layout;
mod lens;
pub mod orbit;
mod placement;
mod plot;
mod pose;
mod projection;
mod region;
mod similarity;
pub mod sphere;
mod survey;
pub mod up;
mod wgs84;

pub use camera::Camera;
pub use camera_files::NamedCameras;
pub use distortion::{Distortion, Projection};
pub use exposure::{Exposure, Exposures};
pub use frame::{FrameMark, SceneFrame};
pub use geo_reference::GeoReference;
pub use layout::{Extent, circled_point, point_of_attention};
pub use lens::{Lens, LensModel, Measure};
pub use placement::Placement;
pub use plot::Plot;
pub use pose::{Pose, angle_of, outer, poses_agree, rigid, rotation_from, rotation_vector};
pub use projection::equidistant;
pub use region::{Region, rotation_from_degrees};
pub use similarity::{Similarity, best_rotation};
pub use survey::{common_direction, survey_axis};
pub use wgs84::Geodetic;
