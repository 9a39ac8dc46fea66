//! One module for each importer, which registers itself in `IMPORTERS`, and what they share.

mod colmap;
mod json;
mod meshroom;
mod metashape;
mod opensfm;
mod polycam;
mod project;
mod realityscan;
mod transforms;
mod xml;

pub use transforms::read_poses;
