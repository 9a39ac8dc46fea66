//! Adding photos to those of a run. All are solved together, and the result is then held to the
//! run's own poses, so that its splats still fit.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::input::Source;
use super::mapper::{Model, hold};
use super::progress::Watch;
use super::scene::is_same;
use super::shot::Shot;
use crate::core::Random;
use crate::geometry::{Extent, GeoReference, Pose, Similarity, angle_of};
use crate::scene::{CUT_OUT, Dataset};

/// The new solution must put most old photos this near their places, as a share of their spread.
const AGREEMENT: f64 = 0.05;
/// A pose that differs by a larger angle is of another picture, such as a face of a panorama.
const SAME_VIEW: f64 = 0.1;

/// The photos of the run that is added to.
pub struct Base {
    photos: HashMap<String, (PathBuf, Option<PathBuf>, Pose)>,
    spread: f64,
    pub geo: Option<GeoReference>,
}

impl Base {
    pub fn of(scene: &Dataset) -> Self {
        // A turntable's masks are made anew, for all the photos alike.
        let is_given = |mask: &PathBuf| !mask.ancestors().any(|it| it.join(CUT_OUT).exists());
        let photos = scene.photos().filter_map(|view| {
            let photo =
                (view.path()?.into(), view.mask.clone().filter(is_given), view.camera.pose());
            Some((view.photo_name().to_owned(), photo))
        });
        let cameras: Vec<_> = scene.views.iter().map(|it| it.camera).collect();
        Self {
            photos: photos.collect(),
            spread: Extent::of_cameras(&cameras).radius,
            geo: scene.geo,
        }
    }

    /// Its photos with those of `new` that it lacks, in name order.
    pub fn with(&self, mut new: Vec<Source>, input: &Path) -> Result<Vec<Source>> {
        new.retain(|it| self.photos.get(&it.name).is_none_or(|old| !is_same(&old.0, &it.path)));
        ensure!(!new.is_empty(), "the run has every photo of {} already", input.display());
        let prefixes = (1..).map(|it| format!("added-{it}/"));
        let is_free = |prefix: &String| {
            new.iter().all(|it| !self.photos.contains_key(&format!("{prefix}{}", it.name)))
        };
        let prefix = [String::new()].into_iter().chain(prefixes).find(is_free).unwrap_or_default();
        new.iter_mut().for_each(|it| it.name.insert_str(0, &prefix));
        new.extend(self.photos.iter().map(|(name, (path, mask, _))| Source {
            mask: mask.clone(),
            is_posed: true,
            ..Source::new(name.clone(), path.clone())
        }));
        new.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(new)
    }

    /// Keeps the part that has most of the run's photos, and brings it into the run's frame.
    pub fn adopt(&self, parts: &mut Vec<Model>, shots: &[Shot], watch: &Watch) -> Result<()> {
        let old = |photo: usize| self.photos.get(&shots[photo].source.name).map(|it| it.2);
        let centres = |part: &Model| -> Vec<_> {
            part.cameras
                .placed()
                .filter_map(|(photo, pose)| Some([pose.position, old(photo)?.position]))
                .collect()
        };
        parts.sort_by_key(|part| std::cmp::Reverse(centres(part).len()));
        parts.truncate(1);
        let (model, pairs) = (&parts[0], centres(&parts[0]));
        ensure!(
            model.placed_count() > pairs.len(),
            "none of the new photos overlaps those of the run enough to be placed"
        );
        // The centres of a straight walk would leave the roll open, so each camera's top counts
        // too.
        let unlike = "solved again, the run's photos do not come out where the run has them: train on all the photos anew";
        let (rough, _) =
            Similarity::fit(&pairs, AGREEMENT * self.spread, false, &mut Random::new(&[0]))
                .context(unlike)?;
        let tops = model.cameras.placed().filter_map(|(photo, pose)| {
            let ends = [(*pose, 1.0 / rough.scale), (old(photo)?, 1.0)];
            Some(ends.map(|(it, unit)| it.position + 0.1 * self.spread * unit * it.rotation.row(1)))
        });
        let pairs: Vec<_> = pairs.iter().copied().chain(tops).collect();
        let (fit, _) =
            Similarity::fit(&pairs, AGREEMENT * self.spread, false, &mut Random::new(&[0]))
                .context(unlike)?;
        let model = &mut parts[0];
        model.transform(&fit);
        let held = |(photo, pose): (usize, &Option<Pose>)| {
            let (old, new) = old(photo).zip(*pose)?;
            (angle_of(old.rotation * new.rotation.transpose()) < SAME_VIEW).then_some(old)
        };
        let held: Vec<_> = model.cameras.poses.iter().enumerate().map(held).collect();
        hold(model, &held, watch)
    }
}
