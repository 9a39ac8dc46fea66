//! A site that is too large for one GPU: a coarse model of it all, refined a block at a time and
//! then joined (Liu et al. 2024, CityGaussian).

mod budget;
mod cut;
mod jobs;
mod local;
mod site;
mod slurm;

#[cfg(test)]
mod tests;

pub use local::{News, run_here};
pub use site::{Job, Site, Wish};
pub use slurm::submit;
