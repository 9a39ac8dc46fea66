//! Choosing which splats to keep, by their importance to the cameras' pictures and to the photos.

pub mod checks;
mod floaters;
mod idle;
mod importance;
mod islands;
mod observations;
mod probe;
mod stages;
mod subject;
mod thin;

pub use stages::Clean;
