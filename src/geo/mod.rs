//! Places on the Earth.

mod reference;
mod wgs84;

pub use reference::GeoReference;
pub use wgs84::Geodetic;
