//! What `gausplat info` says of a run's folder.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::core::io;
use crate::geometry::GeoReference;
use crate::model::run_files::{CAMERAS, CONFIG, REPORT, RESULT, Record};
use crate::scene::holds_a_model;
use crate::train::Config;
use crate::train::checkpoint::Checkpoint;

#[derive(Serialize)]
pub struct RunSummary {
    pub scene: Option<String>,
    pub gausplat: Option<String>,
    pub geo: Option<GeoReference>,
    pub finished: bool,
    /// That of the result, or of the newest checkpoint if that is later.
    pub step: usize,
    pub steps: usize,
    pub splats: Option<usize>,
    pub result: Option<String>,
    pub device: Option<String>,
    pub seconds: Option<f64>,
    pub held_out: Option<HeldOut>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct HeldOut {
    pub psnr: f64,
    pub ssim: f64,
}

/// The part of report.json that a summary repeats.
#[derive(Deserialize)]
struct Reported {
    device: String,
    splats: usize,
    steps: usize,
    seconds: Total,
    held_out: Option<HeldOut>,
}

#[derive(Deserialize)]
struct Total {
    total: f64,
}

impl RunSummary {
    /// A scene that was trained into its own folder is still a scene.
    pub fn applies_to(path: &Path) -> bool {
        let has_more = [CAMERAS, RESULT].iter().any(|name| path.join(name).is_file());
        path.join(CONFIG).is_file() && has_more && !holds_a_model(path)
    }

    pub fn read(path: &Path) -> Result<Self> {
        let steps = Config::default().with_file(path.join(CONFIG))?.steps.unwrap_or(0);
        let (record, report) = (Record::read(path)?, path.join(REPORT));
        let report: Option<Reported> =
            report.is_file().then(|| io::read_json(&report)).transpose()?;
        // A run that is being trained further still holds the report of its first end.
        let report = report.filter(|report| report.steps >= steps);
        let saved = crate::model::run_files::states(path)
            .iter()
            .find_map(|it| Checkpoint::read_header(it).ok());
        let reached = report.as_ref().map(|it| (it.steps, it.splats));
        let reached = reached.or(saved.map(|it| (it.counters.step, it.splats)));
        let (step, result) = (reached.map_or(0, |it| it.0), path.join(RESULT));
        let geo = record.as_ref().and_then(|it| it.geo);
        let warnings = record.as_ref().map(|it| it.warnings.clone()).unwrap_or_default();
        let (scene, gausplat) =
            record.map(|it| (it.location.scene.display().to_string(), it.gausplat)).unzip();
        Ok(Self {
            scene,
            gausplat,
            geo,
            finished: step >= steps && result.is_file(),
            step,
            steps,
            splats: reached.map(|it| it.1),
            result: result.is_file().then(|| result.display().to_string()),
            device: report.as_ref().map(|it| it.device.clone()),
            seconds: report.as_ref().map(|it| it.seconds.total),
            held_out: report.and_then(|it| it.held_out),
            warnings,
        })
    }
}
