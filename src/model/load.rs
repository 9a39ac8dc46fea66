//! Loading a model, and opening its scene.

use std::borrow::Cow;
use std::f64::consts::PI;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use glam::{DQuat, DVec3};

use super::definition::Model;
use super::provenance::{Edit, Provenance};
use crate::core::{Error, Reporter, io};
use crate::geometry::{Similarity, poses_agree};
use crate::scene::{Dataset, DatasetOptions, Preference, SceneLocation, real_path};
use crate::splats::Splats;

/// Settings for [`Model::load_with`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LoadOptions {
    /// A scene to take the cameras and photos from, in place of the run's.
    pub scene: Option<PathBuf>,
    /// How to read the scene. By default, as the run did.
    pub dataset: DatasetOptions,
    /// Which way is up. By default it is found from the model.
    pub up: Option<[f64; 3]>,
    /// Whether an SPZ that names no axes has y up and z backward, and not the axes of a PLY.
    pub spz_y_up: bool,
    /// Hears of loading, and of all later work on the model.
    pub reporter: Reporter,
}

impl Model {
    /// Reads splats in any format that [`Splats::load`] does, with all that is known of them.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::load_with(path, &LoadOptions::default())
    }

    /// As [`Self::load`], with another scene or another up.
    pub fn load_with(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Self, Error> {
        let (path, reporter) = (path.as_ref(), &options.reporter);
        let file = Splats::main_file(path);
        let (read, digest) = rayon::join(|| Splats::read(path), || io::digest(&file));
        let (splats, dropped) = read?;
        if dropped > 0 {
            reporter.warn(format_args!(
                "dropped {dropped} splats of {} that are not finite",
                path.display()
            ));
        }
        // A broken file beside the splats must not make them unreadable.
        let provenance = Provenance::find(&file, &digest?, &splats).unwrap_or_else(|error| {
            reporter.warn(format_args!("{error:#}"));
            splats.mark.map(|it| Provenance::default().marked(it)).unwrap_or_default()
        });
        let mut model =
            Self { inputs: vec![file], ..Self::new(splats, provenance, reporter.clone()) };
        if model.splats.has_assumed_axes {
            let axes = match options.spz_y_up {
                true => "y up and z backward",
                false => "a PLY's, with y down and z forward (`convert --spz-y-up` takes y up)",
            };
            reporter.note(format_args!("{} names no axes: assuming {axes}", path.display()));
            if options.spz_y_up {
                model.transform(&Similarity::from_rotation(DQuat::from_rotation_x(PI)));
            }
        }
        let up = options.up.and_then(|it| DVec3::from(it).try_normalize());
        (model.splats.up, model.is_up_given) = (up.or(model.splats.up), up.is_some());
        model.scene_options = options.dataset.clone();
        match &options.scene {
            Some(path) => {
                let scene = model.open_scene(path)?;
                scene.describe(&[], reporter);
                model.with_scene(scene)
            }
            None => Ok(model),
        }
    }

    /// The same model with this scene's cameras and photos. `scene` is in the frame that the model
    /// was trained in. Photos that the run knew take the poses that it refined.
    pub fn with_scene(mut self, scene: Dataset) -> Result<Self, Error> {
        if self.provenance.frame.is_none() {
            self.provenance = Provenance {
                frame: Some(scene.frame),
                edits: vec![Edit::Unknown],
                ..self.provenance
            };
        }
        let (scene, agrees) = self.follow(scene)?;
        if !agrees {
            self.reporter.warn(format_args!(
                "{} puts the photos elsewhere than the run of {} did, so it may be in another frame",
                scene.name().display(), self.name()
            ));
        }
        if self.provenance.cameras.0.is_empty() {
            self.provenance.cameras =
                scene.views.iter().map(|view| (view.name(), view.camera)).collect();
            self.provenance.geo = self.provenance.geo.or(scene.geo);
            self.provenance.location = scene.views[0].path().map(|_| SceneLocation::of(&scene));
        }
        self.splats.mark = self.provenance.mark(&self.splats);
        Ok(Self { given_scene: Some(scene), ..self })
    }

    /// The scene that was given, or else the run's, in the splats' frame and with the run's refined
    /// poses.
    pub fn scene(&self) -> Result<Cow<'_, Dataset>, Error> {
        if let Some(scene) = &self.given_scene {
            return Ok(Cow::Borrowed(scene));
        }
        let location = self.provenance.location.as_ref();
        let location =
            location.context("these splats have no run that names their scene: give --scene")?;
        let (scene, agrees) = self.follow(self.open_scene(&location.scene)?)?;
        let changed = || {
            Error::Input(format!(
                "{} no longer has the poses that {} was trained on: give --scene",
                location.scene.display(),
                self.name()
            ))
        };
        agrees.then_some(Cow::Owned(scene)).ok_or_else(changed)
    }

    /// The same, for work that can do without one.
    pub(crate) fn scene_if_at_hand(&self) -> Option<Cow<'_, Dataset>> {
        let is_known = self.given_scene.is_some() || self.provenance.location.is_some();
        let warn =
            |error: &Error| self.reporter.warn(format_args!("going on with no photos: {error}"));
        is_known.then(|| self.scene().inspect_err(warn).ok())?
    }

    /// In its own frame. It is read as the run read its own, unless the options say otherwise.
    pub(super) fn open_scene(&self, path: &Path) -> Result<Dataset> {
        let Provenance { location, config, cameras, moved, .. } = &self.provenance;
        let mut options = config.as_ref().map(|it| it.dataset.clone()).unwrap_or_default();
        let to_scene = moved.inverse();
        let poses =
            cameras.poses().into_iter().map(|(name, pose)| (name, to_scene.apply_to_pose(&pose)));
        let mut preference = Preference { model: None, poses: poses.collect() };
        if let Some(own) = location.clone().filter(|it| real_path(&it.scene) == real_path(path)) {
            (options.images, options.masks) = (own.images, own.masks);
            // The search finds only those within the scene's folder.
            options.model = own.model.clone().filter(|it| it.is_absolute());
            preference.model = own.model;
        }
        Dataset::open_preferring(path, &self.scene_options.clone().or(options), &preference)
    }

    /// Brings a scene into the splats' frame, and tells whether its poses then agree with the
    /// run's.
    fn follow(&self, mut scene: Dataset) -> Result<(Dataset, bool)> {
        let Provenance { cameras, moved, is_move_lost, .. } = &self.provenance;
        ensure!(
            !is_move_lost,
            "{} has been moved from its scene, and its .frame.json, which says how, is gone",
            self.name()
        );
        if *moved != Similarity::IDENTITY {
            scene.transform(moved);
        }
        let agreement = poses_agree(
            &cameras.poses(),
            scene.views.iter().map(|it| (it.name(), it.camera.pose())),
        );
        for view in scene.views.iter_mut().filter(|_| agreement == Some(true)) {
            // The run never refined the pose of a photo that it held out.
            let is_held_out =
                self.provenance.held_out.as_ref().is_some_and(|it| it.contains(&view.name));
            cameras.get(&view.name).filter(|_| !is_held_out).inspect(|it| view.set_pose(it.pose()));
        }
        Ok((scene, agreement != Some(false)))
    }
}
