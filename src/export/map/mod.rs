//! Orthophotos and height maps.

mod drawn;
mod geotiff;
mod heights;
mod mask;
mod measured;
mod options;
mod ortho;
mod sheet;

#[cfg(test)]
mod tests;

pub use options::{Map, MapOptions};
