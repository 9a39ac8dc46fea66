//! What report.json holds.

use serde::Serialize;

use crate::train::eval::Scores;

#[derive(Default, Serialize)]
pub struct Seconds {
    /// Solving the poses, if the run had to.
    pub poses: f64,
    /// The rest of the time until the first step: opening the device, reading, decoding and
    /// uploading.
    pub start: f64,
    /// The first two steps, which compile the kernels.
    pub compiling: f64,
    pub steps: f64,
    #[serde(rename = "growth")]
    pub densify: f64,
    /// What checkpoints and previews took from the training thread.
    pub checkpoints: f64,
    pub previews: f64,
    /// Reading the result back, scoring it and writing it.
    pub finish: f64,
    pub total: f64,
}

#[derive(Serialize)]
pub struct Report {
    pub device: String,
    pub splats: usize,
    pub steps: usize,
    pub loss: f64,
    pub non_finite_splats: usize,
    pub seconds: Seconds,
    pub peak_gpu_bytes: u64,
    pub held_out: Option<Scores>,
    /// Over all the times that the run was resumed.
    pub warnings: Vec<String>,
}
