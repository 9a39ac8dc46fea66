//! All that is known of splats besides themselves, and reading that from a run's folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::run_files::{CAMERAS, CONFIG, EXPOSURES, REPORT, RESULT, Record, states, step_of};
use crate::core::io;
use crate::geometry::{
    Exposures, Extent, FrameMark, GeoReference, NamedCameras, SceneFrame, Similarity,
};
use crate::scene::{RUN_POSES, SceneLocation};
use crate::splats::Splats;
use crate::train::Config;
use crate::train::checkpoint::Checkpoint;
use crate::train::refine::Grid;

/// Something that was done to splats since they were trained, other than moving them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    Cleaned,
    Thinned,
    Cropped,
    FaintDropped,
    SubjectKept,
    Merged,
    /// Whatever another program or an earlier release may have done.
    Unknown,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Provenance {
    /// None for splats that came from nowhere known.
    pub frame: Option<SceneFrame>,
    /// From that frame to the splats'.
    pub moved: Similarity,
    /// Whether they were also moved in some way that is no longer known.
    pub is_move_lost: bool,
    pub edits: Vec<Edit>,
    /// It holds for the scene's frame.
    pub geo: Option<GeoReference>,
    pub location: Option<SceneLocation>,
    /// With no paths in it.
    pub config: Option<Config>,
    pub held_out: Option<BTreeSet<String>>,
    pub exposures: Option<Exposures>,
    pub transient_masks: BTreeMap<String, Grid>,
    /// Whether its run kept the photos' blur or skew out of the splats.
    #[serde(default)]
    pub is_steadied: bool,
    /// What to show behind it, in place of what it was trained on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backdrop: Option<glam::Vec3>,
    /// In the splats' frame, with their poses as refined.
    pub cameras: NamedCameras,
}

impl Provenance {
    /// Of unmoved splats from the run in this folder, which may be another program's. `own` is the
    /// name of their file and their number, by which the run's own results are told from edited
    /// copies.
    pub fn of_run(run: &Path, own: Option<(&Path, usize)>) -> Result<Self> {
        let file = |name: &str| Some(run.join(name)).filter(|path| path.is_file());
        let cameras: NamedCameras = io::read_json(&run.join(CAMERAS))?;
        let config = file(CONFIG).and_then(|path| Config::default().with_file(path).ok());
        let report: serde_json::Value =
            file(REPORT).and_then(|path| io::read_json(&path).ok()).unwrap_or_default();
        let record = Record::read(run)?;
        let location = record
            .as_ref()
            .map(|it| it.location.clone())
            .filter(|it| !it.scene.as_os_str().is_empty());
        let options = config.as_ref().map(|it| it.dataset.clone()).unwrap_or_default();
        let Record { geo, frame, mut held_out, mut transient_masks, is_steadied, .. } =
            record.unwrap_or_default();
        // Earlier releases kept these two only in the report and in the checkpoints.
        if frame.is_none() {
            let scored = report["held_out"]["views"].as_array().map(|views| {
                views.iter().filter_map(|it| Some(it["name"].as_str()?.into())).collect()
            });
            held_out = scored.or(config.as_ref().filter(|it| !it.eval).map(|_| BTreeSet::new()));
            let mut headers = [run, &run.join("coarse")]
                .map(states)
                .concat()
                .into_iter()
                .flat_map(|it| Checkpoint::read_header(&it));
            if let Some(header) = headers.next() {
                transient_masks = header
                    .corrections
                    .transient_masks(header.identity.photos.iter().map(|it| it.0.as_str()));
            }
        }
        let is_solved = location.as_ref().is_some_and(|it| it.scene.ends_with(RUN_POSES));
        let is_whole = own.is_some_and(|(path, len)| {
            step_of(path).is_some()
                || report["splats"].as_u64().map_or(path.ends_with(RESULT), |it| it == len as u64)
        });
        Ok(Self {
            frame: frame
                .or_else(|| Some(SceneFrame::of(cameras.0.iter().map(|it| &it.1), geo, is_solved))),
            edits: Vec::from_iter((!is_whole).then_some(Edit::Unknown)),
            geo,
            location: location.map(|it| it.completed_by(&options)),
            config: config.map(|it| it.without_paths()),
            held_out,
            exposures: file(EXPOSURES).map(|path| Exposures::read(&path)).transpose()?,
            transient_masks,
            is_steadied,
            cameras,
            ..Self::default()
        })
    }

    /// Whether the splats still show all that their photos do.
    pub fn is_whole(&self) -> bool {
        self.frame.is_some()
            && self.edits.iter().all(|it| matches!(it, Edit::Cleaned | Edit::Thinned))
    }

    pub fn transform(&mut self, by: &Similarity) {
        if self.frame.is_some() {
            self.moved = self.moved.then(by);
        }
        self.cameras.0.iter_mut().for_each(|it| it.1 = by.apply_to_camera(&it.1));
    }

    /// Adds the cameras of other splats, which have been brought into the same frame.
    pub fn join(&mut self, other: Self) {
        if self.frame.is_none() {
            *self = other;
        } else if (other.frame, other.moved) != (self.frame, self.moved) {
            let is_free =
                |prefix: &String| self.cameras.0.iter().all(|it| !it.0.starts_with(prefix));
            let prefix =
                (2..).map(|number| format!("run {number}: ")).find(is_free).unwrap_or_default();
            let more = other
                .cameras
                .0
                .into_iter()
                .map(|(name, camera)| (format!("{prefix}{name}"), camera));
            self.cameras = self.cameras.0.drain(..).chain(more).collect();
        }
        self.edits.push(Edit::Merged);
    }

    /// What the `splats`' own file may say of all this.
    pub fn mark(&self, splats: &Splats) -> Option<FrameMark> {
        // The way back to a scene far from zero would tell where on a map it lies.
        let is_private = || {
            let extent = Extent::of(&splats.sample_positions());
            self.moved.inverse().apply(extent.centre).length()
                > FAR_FROM_ZERO * extent.radius / self.moved.scale
        };
        let is_told = !self.is_move_lost && (self.moved == Similarity::IDENTITY || !is_private());
        Some(FrameMark { scene: self.frame?, moved: is_told.then_some(self.moved) })
    }
}

/// In radii of the model.
const FAR_FROM_ZERO: f64 = 30.0;
