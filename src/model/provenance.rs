//! The run that a file of splats came from, and how they were moved since.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::run_files::Record;
use crate::core::io;
use crate::geometry::{Camera, GeoReference, Similarity, camera_files};
use crate::run::folder::{self, CAMERAS, CONFIG, EXPOSURES, REPORT, run_beside};
use crate::scene::{Dataset, DatasetOptions, View};
use crate::train::Config;
use crate::train::refine::{Exposures, Predictor};

/// Only splats that were merged from several runs need the last.
const FORMAT: u32 = 2;

/// `<SPLATS>.frame.json`, which most formats have no place for within.
#[derive(Serialize, Deserialize)]
struct Note {
    format: u32,
    /// The splats' size on disk, which tells if another program has replaced them.
    bytes: u64,
    /// None if the splats are in the run's folder, which can then be moved whole.
    run: Option<PathBuf>,
    moved: Similarity,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    others: Vec<Other>,
}

/// A further run whose splats were merged in.
#[derive(Clone, Serialize, Deserialize)]
pub struct Other {
    run: PathBuf,
    moved: Similarity,
}

fn note_of(splats: &Path) -> PathBuf {
    splats.with_added_extension("frame.json")
}

#[derive(Clone, Default)]
pub struct Provenance {
    /// The run's folder.
    pub run: Option<PathBuf>,
    /// From the frame of the run and its scene to that of the splats.
    pub moved: Similarity,
    pub others: Vec<Other>,
}

impl Provenance {
    pub fn of(splats: &Path) -> Result<Self> {
        let (path, unmoved) =
            (note_of(splats), Self { run: run_beside(splats), ..Self::default() });
        if !path.is_file() {
            return Ok(unmoved);
        }
        let Note { format, bytes, run, moved, mut others } = io::read_json(&path)?;
        ensure!(
            format <= FORMAT,
            "{} has format version {format}: upgrade gausplat",
            path.display()
        );
        ensure!(
            moved.is_sound() && others.iter().all(|it| it.moved.is_sound()),
            "{} holds no turn, scale and shift",
            path.display()
        );
        let is_current = splats.metadata().is_ok_and(|it| it.len() == bytes);
        let run = run.or(unmoved.run.clone()).filter(|run| run.join(CAMERAS).is_file());
        others.iter_mut().for_each(|it| it.run = io::folder_of(splats).join(&it.run));
        others.retain(|it| it.run.join(CAMERAS).is_file());
        Ok(if is_current { Self { run, moved, others } } else { unmoved })
    }

    pub fn is_moved(&self) -> bool {
        self.moved != Similarity::IDENTITY
    }

    pub fn moved_by(&self, more: &Similarity) -> Self {
        let mut all = Self { moved: self.moved.then(more), ..self.clone() };
        all.others.iter_mut().for_each(|it| it.moved = it.moved.then(more));
        all
    }

    fn real_run(&self) -> Option<PathBuf> {
        dunce::canonicalize(self.run.as_ref()?).ok()
    }

    /// From the frame of `other`'s splats to that of these, if two geo-references tell.
    pub fn placing(&self, other: &Self) -> Result<Option<Similarity>> {
        let both = self.geo()?.zip(other.geo()?).filter(|_| self.real_run() != other.real_run());
        Ok(both.map(|(to, from)| {
            let between =
                to.origin.geocentric_to_local() * from.origin.geocentric_to_local().inverse();
            let between = Similarity {
                rotation: between.matrix3,
                scale: 1.0,
                translation: between.translation,
            };
            other.moved.inverse().then(&between).then(&self.moved)
        }))
    }

    /// Adds the runs of splats that are in the same frame.
    pub fn join(&mut self, other: Self) {
        if self.run.is_none() {
            *self = other;
            return;
        }
        let first = other.real_run().map(|run| Other { run, moved: other.moved });
        for other in first.into_iter().chain(other.others) {
            if self
                .real_run()
                .iter()
                .chain(self.others.iter().map(|it| &it.run))
                .all(|it| *it != other.run)
            {
                self.others.push(other);
            }
        }
    }

    /// Lets splats that were just written find their run's cameras, unless they would anyway.
    pub fn attach(&self, splats: &Path) -> Result<()> {
        let real = |run: &Option<PathBuf>| run.as_ref().and_then(|it| dunce::canonicalize(it).ok());
        let (run, found) = (real(&self.run), real(&run_beside(splats)));
        if run.is_none() || (run == found && !self.is_moved() && self.others.is_empty()) {
            return Self::detach(splats);
        }
        let (run, bytes) = (run.filter(|it| Some(it) != found.as_ref()), splats.metadata()?.len());
        let (format, others) = (FORMAT - u32::from(self.others.is_empty()), self.others.clone());
        io::write_json(&note_of(splats), &Note { format, bytes, run, moved: self.moved, others })
    }

    pub fn detach(splats: &Path) -> Result<()> {
        folder::remove(&note_of(splats))
    }

    /// With their photos' names and in that order, in the splats' frame.
    pub fn cameras(&self) -> Result<Vec<(String, Camera)>> {
        let Some(run) = &self.run else { return Ok(Vec::new()) };
        let mut cameras = camera_files::read_cameras(&run.join(CAMERAS))?;
        cameras.iter_mut().for_each(|(_, it)| *it = self.moved.apply_to_camera(it));
        for (number, Other { run, moved }) in (2..).zip(&self.others) {
            let more = camera_files::read_cameras(&run.join(CAMERAS))?.into_iter();
            cameras.extend(
                more.map(|(name, it)| {
                    (format!("run {number}: {name}"), moved.apply_to_camera(&it))
                }),
            );
        }
        cameras.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(cameras)
    }

    fn file(&self, name: &str) -> Option<PathBuf> {
        Some(self.run.as_ref()?.join(name)).filter(|path| path.is_file())
    }

    /// None for the runs of other programs, too.
    pub fn config(&self) -> Option<Config> {
        Config::default().with_file(self.file(CONFIG)?).ok()
    }

    pub fn exposures(&self, views: &[View]) -> Result<Option<Predictor>> {
        let Some(path) = self.file(EXPOSURES) else { return Ok(None) };
        let (views, cameras): (Vec<_>, _) =
            (views.iter().collect(), self.cameras().unwrap_or_default());
        Ok(Some(Exposures::read(&path)?.predictor(&views, &cameras)))
    }

    /// The names of the views that a finished run scored and did not train on.
    pub fn held_out(&self) -> HashSet<String> {
        let report = self.file(REPORT).and_then(|it| io::read_json::<serde_json::Value>(&it).ok());
        let views = report.as_ref().and_then(|it| it["held_out"]["views"].as_array());
        views.into_iter().flatten().filter_map(|it| Some(it["name"].as_str()?.into())).collect()
    }

    fn record(&self) -> Result<Option<Record>> {
        self.run.as_deref().map_or(Ok(None), Record::read)
    }

    /// It holds for the run's frame.
    pub fn geo(&self) -> Result<Option<GeoReference>> {
        Ok(self.record()?.and_then(|it| it.geo))
    }

    /// Where the run found its scene.
    pub fn scene(&self) -> Result<Option<PathBuf>> {
        // Poses that a run solved lie in its folder, wherever that has gone since.
        let solved = |scene: &Path| {
            self.run
                .as_ref()
                .filter(|_| !scene.exists())
                .and_then(|run| Some(run.join(scene.file_name()?)))
                .filter(|it| it.is_dir())
        };
        Ok(self.record()?.map(|it| PathBuf::from(it.scene)).map(|it| solved(&it).unwrap_or(it)))
    }

    /// A scene in the splats' frame: the given one, or else the run's. It is read as the run read
    /// its own, where `options` do not say otherwise.
    pub fn open_scene(&self, given: Option<&Path>, options: &DatasetOptions) -> Result<Dataset> {
        let own = self.scene()?;
        let scene = given
            .or(own.as_deref())
            .context("these splats have no run that names their scene: give --scene")?;
        let is_own =
            own.as_ref().is_some_and(|own| own.canonicalize().ok() == scene.canonicalize().ok());
        let mut saved = self.config().map(|it| it.dataset).unwrap_or_default();
        if !is_own {
            (saved.model, saved.images, saved.masks) = (None, None, None);
        }
        let options = options.or(saved);
        let mut dataset = Dataset::open_with(scene, &options)?;
        if self.is_moved() {
            dataset.transform(&self.moved);
        }
        Ok(dataset)
    }
}

#[test]
fn version_1_of_the_note_is_read() {
    let moved = Provenance::of(&crate::testing::in_repository("tests/data/frame-v1/moved.splat"));
    let (name, camera) = moved.unwrap().cameras().unwrap().remove(0);
    assert_eq!(
        (name.as_str(), camera.position(), camera.axes()[2]),
        ("a.jpg", [1.0, 12.0, 3.0], [0.0, -1.0, 0.0])
    );
}

#[test]
fn version_2_of_the_note_is_read() {
    let merged = Provenance::of(&crate::testing::in_repository("tests/data/frame-v2/merged.splat"));
    let cameras = merged.unwrap().cameras().unwrap();
    assert_eq!((cameras.len(), cameras[1].0.as_str()), (2, "run 2: a.jpg"));
    assert_eq!(cameras[1].1.position - cameras[0].1.position, glam::DVec3::new(7.0, 0.0, 0.0));
}
