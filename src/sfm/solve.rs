//! From files to a posed scene: the stages in order.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use indicatif::HumanCount;
use serde::Serialize;

use super::base::Base;
use super::diagnosis::{Diagnosis, FEWEST_PHOTOS};
use super::extract::{Extracted, extract};
use super::findings::{Findings, WeakTie};
use super::progress::{Progress, Stage, Watch};
use super::relate::relate;
use super::scene::{self, SceneFolder};
use super::survey::{self, GcpList, GpsResidual, Placed, Residual, Surveyor, residual_table};
use super::{colmap, groups, input, mapper, turntable};
use crate::core::{Error, io};
use crate::geometry::{GeoReference, Shutters};
use crate::gpu::Gpu;
use crate::scene::{Dataset, DatasetOptions, Downscale, Skipped, SurveyOptions};
use rayon::prelude::*;

const NAMED_TIES: usize = 8;

/// Settings for [`solve`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The same photos and seed give the same bytes on the same device.
    pub seed: u64,
    /// Whether to replace a model that is already in the scene's folder. Photos never are.
    pub overwrite: bool,
    /// Where the photos and masks are within the inputs, and what masks and alpha mean.
    pub dataset: DatasetOptions,
    /// RAM in which decoded photos wait for a [`Trainer`](crate::Trainer), in bytes.
    pub photo_cache: u64,
    /// How much smaller that trainer will want them.
    pub(crate) downscale: Downscale,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            seed: 0,
            overwrite: false,
            dataset: DatasetOptions::default(),
            photo_cache: 4_000_000_000,
            downscale: Downscale::By(1.0),
        }
    }
}

/// How solving went.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The photos or chosen frames that were given.
    pub photos: usize,
    /// Those that have a pose.
    pub registered: usize,
    /// The sparse points.
    pub points: usize,
    /// The mean over the points of their mean error, in the photos' pixels.
    pub reprojection_px: f64,
    /// The parts after the first, if the capture fell apart. Each is in a frame of its own.
    pub other_parts: Vec<Part>,
    /// The photos with no pose in the first part, and why.
    pub omitted: Vec<Skipped>,
    /// What a user should know before trusting the model.
    pub warnings: Vec<String>,
    /// Where the model is tied least firmly, the weakest first.
    pub weak_ties: Vec<WeakTie>,
    /// Where the model lies, if the photos' GPS or control points say.
    pub geo: Option<GeoReference>,
    /// For each photo that has a fix, if the fixes were used.
    pub gps: Vec<GpsResidual>,
    /// For each control point and check point.
    pub control: Vec<Residual>,
    /// Whether the photos are of a turntable, whose subject has been masked.
    pub turntable: bool,
    /// The time in each stage, and the `total`.
    #[serde(serialize_with = "crate::core::io::as_map")]
    pub seconds: Vec<(&'static str, f64)>,
}

/// A part of a capture that does not join the largest firmly.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Part {
    /// Its model's folder within the scene's, such as `sparse/1`.
    pub model: String,
    /// The names of its photos.
    pub photos: Vec<String>,
}

impl Report {
    /// Its warnings, and before them one for each reason that photos were left out for.
    pub(crate) fn all_warnings(&self) -> Vec<String> {
        const NAMED: usize = 8;
        // Another warning names the other parts.
        let apart: std::collections::HashSet<_> =
            self.other_parts.iter().flat_map(|it| &it.photos).collect();
        let mut omitted: Vec<_> =
            self.omitted.iter().filter(|it| !apart.contains(&it.name)).collect();
        omitted.sort_by_key(|it| &it.reason);
        let left_out = omitted.chunk_by(|a, b| a.reason == b.reason).map(|alike| {
            let mut names: Vec<_> = alike.iter().take(NAMED).map(|it| it.name.clone()).collect();
            names
                .extend((alike.len() > NAMED).then(|| format!("and {} more", alike.len() - NAMED)));
            format!("left out ({}): {}", alike[0].reason, names.join(", "))
        });
        left_out.chain(self.warnings.clone()).collect()
    }

    pub(crate) fn summary(&self) -> String {
        let Self { photos, registered, reprojection_px: error, .. } = self;
        let (points, seconds) =
            (HumanCount(self.points as u64), self.seconds.last().map_or(0.0, |it| it.1));
        let mut lines = vec![format!(
            "Placed {registered} of {photos} photos in {seconds:.1} s: {points} points, {error:.2} pixels off."
        )];
        if let Some((origin, accuracy)) = self.geo.and_then(|it| Some((it.origin, it.accuracy?))) {
            lines.push(format!(
                "It is in metres east, north and up from {:.6}, {:.6}, good to {accuracy}.",
                origin.latitude, origin.longitude
            ));
        }
        lines.extend(
            (!self.control.is_empty()).then(|| io::columns(&residual_table(&self.control))),
        );
        if self.turntable {
            let line = "The subject turns before a still backdrop, so it has been masked and will \
                        be trained alone (--keep-background does not).";
            lines.push(line.into());
        }
        lines.join("\n")
    }
}

/// What [`solve`] gives.
#[non_exhaustive]
pub struct Solved {
    /// The scene that was written, ready to train on.
    pub dataset: Dataset,
    /// How it went.
    pub report: Report,
}

/// Finds the poses of `inputs`, which are photos, videos, and folders or zips of those, and writes
/// them as a COLMAP scene into the folder `scene`. `report` is called often and from several
/// threads, one at a time; if it breaks, the result is [`Error::Cancelled`].
pub fn solve(
    gpu: &Gpu,
    inputs: &[impl AsRef<Path>],
    scene: impl AsRef<Path>,
    options: &Options,
    report: impl FnMut(&Progress) -> ControlFlow<()> + Send,
) -> Result<Solved, Error> {
    let inputs: Vec<_> = inputs.iter().map(|it| it.as_ref().to_owned()).collect();
    Ok(solve_while_opening(|| Ok(gpu.clone()), (&inputs, None), scene.as_ref(), options, report)?)
}

/// `gpu` is called late, so that it can open meanwhile.
pub fn solve_while_opening(
    gpu: impl FnOnce() -> Result<Gpu>,
    (inputs, base): (&[PathBuf], Option<&Base>),
    scene: &Path,
    options: &Options,
    report: impl FnMut(&Progress) -> ControlFlow<()> + Send,
) -> Result<Solved> {
    let watch = &Watch::new(report);
    let folder = SceneFolder::claim(scene, options.overwrite)?;
    let SurveyOptions { gcp, check, .. } = &options.dataset.survey;
    let list = gcp.as_deref().map(|path| GcpList::read(path, check)).transpose()?;
    let (mut sources, mut warnings) =
        input::gather(inputs, folder.scratch(), &options.dataset, watch)?;
    if let Some(base) = base {
        sources = base.with(sources, &inputs[0])?;
    }
    ensure_enough(sources.len(), sources.iter().any(|it| it.frame.is_some()), &[])?;
    folder.ensure_room(&sources)?;
    let gpu = gpu()?;
    gpu.ensure_memory_limit();
    let Extracted { mut shots, features, broken, warnings: more } =
        extract(&gpu, sources, &options.dataset, (options.photo_cache, options.downscale), watch)?;
    ensure_enough(shots.len(), false, &broken)?;
    warnings.extend(more);
    let lenses = groups::lens_groups(&mut shots);
    let (capture, mut edges, cameras) =
        relate(&gpu, &mut shots, (features, &lenses), &options.dataset, options.seed, watch)?;
    let mut found = mapper::reconstruct(&capture, &lenses, &mut edges, cameras, watch)?;
    base.map_or(Ok(()), |it| it.adopt(&mut found.parts, &shots, watch))?;
    let diagnosis = Diagnosis {
        shots: &shots,
        capture: &capture,
        edges: &edges,
        model: &found.parts[0],
        found: &found,
    };
    diagnosis.ensure_usable()?;
    let mut omitted = [broken, diagnosis.omitted()].concat();
    omitted.sort_by(|a, b| a.name.cmp(&b.name));
    warnings.extend(diagnosis.warnings());
    let mut parts = found.parts;
    let is_turntable = !options.dataset.keep_background
        && turntable::mask_subject(&capture, &parts[0], &mut shots, folder.scratch(), watch)?;

    let photos = shots.iter().map(|it| survey::Photo {
        name: &it.source.name,
        tags: &it.tags,
        video: it.source.frame.as_ref().map(|it| it.video.id),
        size: it.size.as_dvec2(),
        reduction: it.reduction,
    });
    let surveyor = Surveyor { photos: photos.collect(), options: &options.dataset.survey, watch };
    watch.begin(Stage::Placing, parts.len())?;
    let place = |(number, part): (usize, &mut mapper::Model)| {
        let placed = match (base, number) {
            (Some(base), _) => Placed { geo: base.geo, ..Placed::default() },
            (_, 0) => surveyor.place(part, list.as_ref())?,
            // A smaller part seldom has enough of the control points.
            _ => {
                surveyor.place(&mut *part, list.as_ref()).or_else(|_| surveyor.place(part, None))?
            }
        };
        watch.advance(1).map(|()| placed)
    };
    let mut placed = parts.iter_mut().enumerate().map(place).collect::<Result<Vec<_>>>()?;
    let (model, geos) = (&parts[0], Vec::from_iter(placed.iter().map(|it| it.geo)));
    let Placed { geo, gps, points: control, warnings: more } = placed.swap_remove(0);
    warnings.extend(more);
    let errors = model.points.par_iter().map(|point| colmap::point_error(model, &shots, point));
    let reprojection_px =
        errors.collect::<Vec<_>>().iter().sum::<f64>() / model.points.len() as f64;
    let weak_ties = mapper::weakest_ties(&capture, model).into_iter().take(NAMED_TIES);
    let weak_ties = weak_ties.map(|(photos, play)| WeakTie {
        between: photos.map(|it| shots[it].source.name.clone()),
        play,
    });
    let (format, weak_ties) = (Findings::FORMAT, weak_ties.collect());
    let findings = Findings { format, reprojection_px, omitted, weak_ties, gps, control, warnings };

    watch.begin(Stage::Writing, parts.iter().map(|it| it.placed_count()).sum())?;
    let write = |part: usize, made: &Path| {
        colmap::write(&parts[part], &shots, made)?;
        if part == 0 {
            io::write_json(&made.join(Findings::FILE), &findings)?;
        }
        let cameras = &parts[part].cameras;
        let named = |(photo, _): (usize, _)| {
            Some((shots[photo].source.name.clone(), cameras.shutter(photo)?))
        };
        let shutters = Shutters::new(cameras.placed().filter_map(named).collect());
        if !shutters.photos.is_empty() {
            io::write_json(&made.join(Shutters::FILE), &shutters)?;
        }
        geos[part].map_or(Ok(()), |geo| io::write_json(&made.join(GeoReference::FILE), &geo))
    };
    let sources =
        |part: &mapper::Model| Vec::from_iter(part.cameras.placed().map(|it| &shots[it.0].source));
    folder.fill(
        &parts.iter().flat_map(sources).collect::<Vec<_>>(),
        is_turntable,
        parts.len(),
        write,
        watch,
    )?;
    let other_part = |number: usize| Part {
        model: format!("{}/{number}", scene::MODELS),
        photos: sources(&parts[number]).iter().map(|it| it.name.clone()).collect(),
    };
    let other_parts = (1..parts.len()).map(other_part).collect();
    let Findings { omitted, weak_ties, gps, control, warnings, .. } = findings;

    // Read back, so that training now and on resuming starts from the same bytes.
    let mut dataset = open_solved(scene, &options.dataset)?;
    for view in &mut dataset.views {
        let shot =
            shots.binary_search_by(|shot| shot.source.name.as_str().cmp(view.photo_name())).ok();
        if let Some(picture) = shot.and_then(|shot| shots[shot].picture.take()) {
            view.offer(picture);
        }
    }
    let (registered, points, mut seconds) =
        (model.placed_count(), model.points.len(), watch.seconds());
    seconds.push(("total", seconds.iter().map(|stage| stage.1).sum()));
    let photos = registered + omitted.len();
    Ok(Solved {
        dataset,
        report: Report {
            photos,
            registered,
            points,
            reprojection_px,
            other_parts,
            omitted,
            warnings,
            weak_ties,
            geo,
            gps,
            control,
            turntable: is_turntable,
            seconds,
        },
    })
}

/// A scene that [`solve`] wrote. Its photos and masks are its own, wherever they came from.
pub fn open_solved(scene: &Path, options: &DatasetOptions) -> Result<Dataset> {
    let [model, images] = [scene::MODEL, scene::IMAGES].map(|it| Some(it.into()));
    Ok(Dataset::open_with(
        scene,
        &DatasetOptions { model, images, masks: None, ..options.clone() },
    )?)
}

fn ensure_enough(photos: usize, is_video: bool, broken: &[Skipped]) -> Result<()> {
    ensure!(
        photos >= FEWEST_PHOTOS || !is_video,
        "the picture hardly changes in the video, so nothing shows depth. Walk around the subject"
    );
    let why = broken
        .first()
        .map_or(String::new(), |it| format!(" that can be read ({}: {})", it.name, it.reason));
    ensure!(
        photos >= FEWEST_PHOTOS,
        "too few photos: it takes at least {FEWEST_PHOTOS}, and 30 or more for good splats, but found {photos}{why}"
    );
    Ok(())
}
