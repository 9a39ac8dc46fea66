//! Orthophotos and height maps.

mod geokeys;
mod geotiff;
mod options;
mod ortho;
mod sheet;

#[cfg(test)]
mod tests;

pub use options::{Map, MapOptions};
