//! curve.csv: the loss, the splats, the time and any held-out scores, as a run goes.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::core::io;

#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    pub step: usize,
    /// Of training alone, over all the times that the run was resumed.
    pub seconds: f32,
    pub loss: f32,
    pub splats: usize,
    pub psnr: Option<f32>,
    pub ssim: Option<f32>,
}

/// The rows up to a step. A curve is no reason to refuse to resume, so damage ends it.
pub fn read(path: &Path, step: usize) -> Vec<Row> {
    let rows = io::reading(path, |file| {
        Ok(csv::Reader::from_reader(io::text(file)).into_deserialize::<Row>())
    });
    rows.into_iter().flatten().map_while(Result::ok).filter(|row| row.step <= step).collect()
}

pub fn write(path: &Path, rows: &[Row]) -> Result<()> {
    io::writing(path, |out| {
        let mut table = csv::Writer::from_writer(out);
        rows.iter().try_for_each(|row| table.serialize(row))?;
        Ok(table.flush()?)
    })
}
