//! Looking at each photo as it is trained on, and correcting them all after each pass.

use std::ops::Range;

use anyhow::Result;
use glam::{DVec2, DVec3, Vec3};
use rayon::prelude::*;

use super::cells::{CELL_WORDS, Cell, Sampling, sum_cells};
use super::finding::Finding;
use super::fitted::Fitted;
use super::grid::{self, CELLS};
use super::passers_by::veil_of;
use super::veil::veil_into;
use crate::camera::Camera;
use crate::dataset::{Point, nearest_depths};
use crate::gpu::{Buffer, Gpu};
use crate::loss::Texels;
use crate::statistics::{quantile, sample};

const LOOK_WORDS: usize = CELLS * CELL_WORDS;
const MOST_LOOKS: usize = 64;
const MOST_POINTS: usize = 20_000;
/// Slopes reach a pixel further for each of these along the longer side.
const PIXELS_A_REACH: u32 = 600;
/// A capture needs exposures when a quarter of its photos are further off than this log gain, or
/// its corners this much darker.
const UNEVEN: f64 = 0.075;
const VIGNETTED: f64 = 0.15;
/// It needs poses when most are off by these pixels, and by this share of their error. Blur and
/// rolling shutter alone put a third of a phone's photos there.
const MISALIGNED: f64 = 0.4;
const EXPLAINED: f64 = 0.005;
/// One photo among many reaches that by chance, so alone it needs this share.
const EXPLAINED_ALONE: f64 = 0.015;
/// The share of an exposure's step that is taken, and the last share of the run, over which that falls
/// to none. The model moves too.
const EXPOSURE_PACE: [f64; 2] = [0.7, 0.5];
/// The same for a pose. The model takes on most of an error that neighbours share, so steps fall short.
const POSE_PACE: [f64; 2] = [1.6, 0.25];

/// How far a quarter of the photos' log gains are from the `usual`. The faces of a photo count as one:
/// where they differ, the model is wrong and not the exposure.
fn unevenness(mut findings: &[Option<Finding>], faces: &[usize], usual: DVec3) -> f64 {
    let of_photo = |&count: &usize| {
        let found = findings.split_off(..count)?.iter().flatten();
        let (sum, count) = (found.clone().map(|it| it.log_gain).sum::<DVec3>(), found.count());
        (count > 0).then(|| (sum / count as f64 - usual).abs().max_element())
    };
    quantile(faces.iter().filter_map(of_photo), 0.75)
}

/// What may be corrected after a pass.
#[derive(Clone, Copy, Default)]
pub struct Remit {
    /// Whether exposures and passers-by are looked at in this pass. Poses take every pass to settle.
    pub is_due: bool,
    /// Whatever the capture needs.
    pub exposure: bool,
    pub poses: bool,
    /// If the capture now shows that it needs it.
    pub judges_exposure: bool,
    pub exposure_tolerance: f64,
    pub judges_poses: bool,
    pub passers_by: bool,
    /// The share of the run that is still to come.
    pub left: f64,
    /// The longest steps, in log gain and in pixels.
    pub strides: [f64; 2],
}

/// A step's picture of some rows of a photo.
#[derive(Clone)]
pub struct Look {
    pub photo: usize,
    /// Of the whole photo, at the size drawn.
    pub camera: Camera,
    /// How many times smaller that is than the photo.
    pub shrink: f64,
    pub rows: Range<u32>,
    pub background: Vec3,
}

pub struct Corrector {
    gpu: Gpu,
    pub fitted: Fitted,
    /// For each photo, in this pass.
    pub findings: Vec<Option<Finding>>,
    /// The number of views of each photo.
    faces: Vec<usize>,
    /// For the cells' depths, which are `distance` where there are none.
    points: Vec<Point>,
    distance: f64,
    looks: Buffer,
    /// A slot for each photo's grid, and room for a photo with that applied.
    veils: Buffer,
    veiled: Buffer,
}

impl Corrector {
    /// At most, for each word of the largest photo.
    pub const BYTES_A_WORD: u64 = 8;

    /// `words` are those of the largest photo.
    pub fn new(gpu: &Gpu, faces: Vec<usize>, words: usize, distance: f64) -> Result<Self> {
        let photos = faces.iter().sum();
        Ok(Self {
            gpu: gpu.clone(),
            fitted: Fitted { photos: vec![Default::default(); photos], ..Default::default() },
            findings: vec![None; photos],
            faces,
            points: Vec::new(),
            distance,
            looks: gpu.alloc((words / LOOK_WORDS).clamp(2, MOST_LOOKS) * LOOK_WORDS)?,
            veils: gpu.alloc(photos * Buffer::ALIGNMENT)?,
            veiled: gpu.alloc(words)?,
        })
    }

    pub fn some_of(points: &[Point]) -> Vec<Point> {
        sample(points, MOST_POINTS).copied().collect()
    }

    pub fn set_points(&mut self, points: Vec<Point>) {
        self.points = points;
    }

    pub fn set(&mut self, fitted: Fitted) {
        let mut slots = vec![[0u32; Buffer::ALIGNMENT]; fitted.photos.len()];
        for (slot, photo) in slots.iter_mut().zip(&fitted.photos) {
            slot[..grid::SIDE].copy_from_slice(&photo.veil.unwrap_or_default().0);
        }
        self.gpu.write(&self.veils, &slots);
        self.fitted = fitted;
    }

    /// How many steps can be looked at before they must be noted.
    pub fn slots(&self) -> usize {
        self.looks.words() / LOOK_WORDS
    }

    pub fn has_work(&self, remit: &Remit) -> bool {
        let fits = remit.exposure || remit.judges_exposure || self.fitted.needs_exposure;
        let moves = remit.poses || remit.judges_poses || self.fitted.needs_poses;
        moves || remit.is_due && (fits || remit.passers_by)
    }

    fn sampling(&self, look: &Look) -> Sampling {
        let (size, exposure) = (look.camera.size, self.fitted.exposure(look.photo));
        Sampling {
            width: size.x,
            whole_height: size.y,
            top: look.rows.start,
            height: look.rows.len() as u32,
            reach: size.max_element().div_ceil(PIXELS_A_REACH),
            gain: exposure.gain.into(),
            vignetting: exposure.vignetting,
            background: look.background.into(),
        }
    }

    /// The photo less its passers-by. It lasts until the next call.
    pub fn veiled(&self, look: &Look, photo: &Texels) -> Texels {
        if self.fitted.photos[look.photo].veil.is_none() {
            return photo.clone();
        }
        let rows = self.veils.part(look.photo * Buffer::ALIGNMENT, grid::SIDE);
        veil_into(&self.gpu, photo, self.sampling(look), &rows, &self.veiled);
        Texels { words: self.veiled.clone(), is_deep: photo.is_deep }
    }

    pub fn look(&self, slot: usize, look: &Look, picture: &Buffer, photo: &Texels) {
        let cells = self.looks.part(slot * LOOK_WORDS, LOOK_WORDS);
        sum_cells(&self.gpu, picture, photo, self.sampling(look), &cells);
    }

    /// Takes in the looks of the first slots. Of a photo in bands, the middle one speaks.
    pub fn note(&mut self, looks: &[Look]) -> Result<()> {
        let cells: Vec<Cell> = self.gpu.read(&self.looks)?;
        let find = |(look, cells): (&Look, &[Cell])| {
            let (camera, so_far) = (&look.camera, &self.fitted.photos[look.photo]);
            let speaks = look.rows.contains(&(camera.size.y / 2));
            let found = || Finding::of(cells, camera, &self.depths(camera), so_far);
            let at_full_size =
                |it: Finding| Finding { misalignment: look.shrink * it.misalignment, ..it };
            speaks.then(|| (look.photo, found().map(at_full_size)))
        };
        let found: Vec<_> =
            looks.par_iter().zip(cells.par_chunks(CELLS)).filter_map(find).collect();
        found.into_iter().for_each(|(photo, it)| self.findings[photo] = it);
        Ok(())
    }

    fn depths(&self, camera: &Camera) -> Vec<f64> {
        let depths = nearest_depths(&camera.resized(grid::SIZE), &self.points);
        depths.into_iter().map(|it| it.map_or(self.distance, |it| it.0)).collect()
    }

    /// Ends a pass. `cameras` are as it drew them.
    pub fn correct(&mut self, remit: &Remit, cameras: &[Camera]) {
        let findings = std::mem::replace(&mut self.findings, vec![None; cameras.len()]);
        let (mut fitted, found) = (self.fitted.clone(), || findings.iter().flatten());
        let usual = found().map(|it| it.log_gain).sum::<DVec3>() / found().count().max(1) as f64;
        let unevenness = unevenness(&findings, &self.faces, usual);
        let vignetting = found().map(|it| it.vignetting).sum::<DVec2>();
        // No face of a wide photo is centred on its lens.
        let has_faces = self.faces.len() < cameras.len();
        let vignetting = if has_faces { 0.0 } else { vignetting.x / (vignetting.y + 1.0) };
        let is_off = |it: &Finding, least| it.misalignment > MISALIGNED && it.explained > least;
        let is_uneven =
            (unevenness / UNEVEN).max(-vignetting / VIGNETTED) > remit.exposure_tolerance;
        fitted.needs_exposure |= remit.judges_exposure && is_uneven;
        fitted.needs_poses |= remit.judges_poses
            && 2 * found().filter(|it| is_off(it, EXPLAINED)).count() > found().count();

        let [pace, pose_pace] =
            [EXPOSURE_PACE, POSE_PACE].map(|[pace, last]| pace * (remit.left / last).min(1.0));
        let [log_gain, pixels] = remit.strides;
        let fits_exposure = remit.exposure || fitted.needs_exposure;
        for (photo, found) in fitted.photos.iter_mut().zip(&findings) {
            let Some(found) = found else { continue };
            if fits_exposure {
                photo.log_gain += (pace * (found.log_gain - usual)).clamp_length_max(log_gain);
            }
            // Moving a good pose by its noise only does harm.
            if fitted.needs_poses
                || remit.poses && (photo.is_moved() || is_off(found, EXPLAINED_ALONE))
            {
                let pace = pose_pace.min(pixels / (found.misalignment + 1e-9));
                photo.shift += pace * found.shift;
                photo.turn += pace * found.turn;
            }
        }
        if fits_exposure {
            fitted.vignetting = (fitted.vignetting + pace * vignetting).clamp(-0.8, 0.0);
            // Or the model would take on a tint.
            let mean =
                fitted.photos.iter().map(|it| it.log_gain).sum::<DVec3>() / cameras.len() as f64;
            fitted.photos.iter_mut().for_each(|it| it.log_gain -= mean);
        }
        if fitted.needs_poses {
            fitted.hold_frame(cameras);
        }
        fitted.join_faces(&self.faces);
        if remit.passers_by {
            fitted.photos.par_iter_mut().enumerate().for_each(|(index, photo)| {
                photo.veil = veil_of(index, cameras, &findings, || self.depths(&cameras[index]));
            });
        }
        self.set(fitted);
    }
}

#[test]
fn faces_that_differ_do_not_make_their_photos_uneven() {
    let found = |gain| Some(Finding { log_gain: DVec3::X * gain, ..Finding::default() });
    let findings = [found(0.25), found(-0.25), None, found(-0.25), found(0.25)];
    assert_eq!(unevenness(&findings, &[3, 2], DVec3::ZERO), 0.0);
    assert_eq!(unevenness(&findings, &[1; 5], DVec3::ZERO), 0.25);
}
