//! Sampling each photo's residuals as it is trained on, and updating all corrections after each
//! epoch.

use std::ops::Range;

use anyhow::Result;
use glam::{DVec2, DVec3, Vec3};
use rayon::prelude::*;

use super::blur::{BLUR_WORDS, Blur, Window, defocused_taps, first_taps, variance};
use super::blur_fit::{BlurFit, SCRATCH_WORDS};
use super::cells::{CELL_WORDS, Cell, Sampling, sum_cells};
use super::corrections::Corrections;
use super::grid::{self, CELLS};
use super::symptoms::{BlurKind, BlurTest, Symptoms, is_off_alone};
use super::transient_mask::apply_transient_mask;
use super::transients::find_transients;
use super::view_update::ViewUpdate;
use crate::core::{quantile, sample};
use crate::geometry::{Camera, Shutter};
use crate::gpu::{Buffer, Gpu};
use crate::render::BLOCK_SIDE;
use crate::scene::{Point, nearest_depths};
use crate::train::loss::Texels;

const SAMPLE_WORDS: usize = CELLS * CELL_WORDS;
const MOST_SAMPLES: usize = 64;
const MOST_POINTS: usize = 20_000;
/// The finite differences for image gradients widen by a pixel for every this many pixels of the
/// longer side.
const PIXELS_A_REACH: u32 = 600;
/// A capture needs exposures when a quarter of its photos are further off than this log gain, or
/// its corners this much darker.
const UNEVEN: f64 = 0.075;
const VIGNETTED: f64 = 0.15;
/// Blur is fitted only if at most this share of the photos are crisp. Some shakes leave two sharp
/// copies of a scene, which pass for crisp, so a crisp photo is spared only from the second share.
const CRISP_SHARES: [f64; 2] = [0.75, 0.5];
/// Blurs that were fitted are kept if a quarter of them have this variance, in pixels².
const WIDE: f64 = 1.3;
/// The last share of the run, over which the blurs come to rest.
const BLUR_RESTS: f64 = 0.3;
/// The step size for exposures, and the last share of the run, over which it falls to zero. It is
/// under 1 because the model moves too.
const EXPOSURE_PACE: [f64; 2] = [0.7, 0.5];
/// The same for poses. It is over 1 because the model absorbs most of an error that neighbouring
/// photos share. Near 2 the poses would swing to and fro.
const POSE_PACE: [f64; 2] = [1.2, 0.25];

/// How far a quarter of the photos' log gains are from the `usual`. The faces of a photo count as
/// one: where they differ, the model is wrong and not the exposure.
fn unevenness(mut updates: &[Option<ViewUpdate>], faces: &[usize], usual: DVec3) -> f64 {
    let of_photo = |&count: &usize| {
        let found = updates.split_off(..count)?.iter().flatten();
        let (sum, count) = (found.clone().map(|it| it.log_gain).sum::<DVec3>(), found.count());
        (count > 0).then(|| (sum / count as f64 - usual).abs().max_element())
    };
    quantile(faces.iter().filter_map(of_photo), 0.75)
}

/// What may be corrected after a pass.
#[derive(Clone, Copy, Default)]
pub struct RefinementSchedule {
    /// Whether exposures and transients are updated after this epoch. Poses take every pass to
    /// settle.
    pub is_due: bool,
    /// These two are fitted whether or not the capture shows a need.
    pub exposure: bool,
    pub poses: bool,
    /// These are tested for now, and fitted from here on if the capture needs it.
    pub tests_exposure: bool,
    pub exposure_tolerance: f64,
    pub tests_poses: bool,
    pub blur_test: Option<BlurTest>,
    pub tests_shutter: bool,
    pub transients: bool,
    /// The share of the run that is still to come.
    pub left: f64,
    /// The longest steps, in log gain and in pixels.
    pub strides: [f64; 2],
}

/// A step's picture of some rows of a photo.
#[derive(Clone)]
pub struct ResidualSample {
    pub photo: usize,
    /// Of the whole photo, at the size drawn.
    pub camera: Camera,
    /// How many times smaller that is than the photo.
    pub shrink: f64,
    pub rows: Range<u32>,
    pub background: Vec3,
}

pub struct Refiner {
    gpu: Gpu,
    pub corrections: Corrections,
    /// For each photo, in this pass.
    pub updates: Vec<Option<ViewUpdate>>,
    /// The number of views of each photo.
    faces: Vec<usize>,
    /// For the cells' depths, which are `distance` where there are none.
    points: Vec<Point>,
    distance: f64,
    sampled: Buffer,
    /// A slot for each photo's grid, and room for a photo with that applied.
    transient_masks: Buffer,
    masked: Buffer,
    /// Whether each photo is sharp down to its pixels. Such a one gets no blur, or that could widen
    /// while the splats' contrast grows to make up for it.
    is_crisp: Vec<bool>,
    crisp_share: f64,
    /// Each photo's taps and, once they are needed, its usual depth; and room for fitting them.
    blurs: Buffer,
    usual_depths: Vec<f64>,
    inverse_depths: Buffer,
    scratch: Buffer,
}

impl Refiner {
    /// At most, for each word of the largest photo.
    pub const BYTES_A_WORD: u64 = 8;

    /// `words` are those of the largest photo.
    pub fn new(gpu: &Gpu, faces: Vec<usize>, words: usize, distance: f64) -> Result<Self> {
        let photos = faces.iter().sum();
        Ok(Self {
            gpu: gpu.clone(),
            corrections: Corrections {
                photos: vec![Default::default(); photos],
                ..Default::default()
            },
            updates: vec![None; photos],
            faces,
            points: Vec::new(),
            distance,
            sampled: gpu.alloc((words / SAMPLE_WORDS).clamp(2, MOST_SAMPLES) * SAMPLE_WORDS)?,
            transient_masks: gpu.alloc(photos * Buffer::ALIGNMENT)?,
            masked: gpu.alloc(words)?,
            blurs: gpu.alloc(photos * BLUR_WORDS)?,
            is_crisp: vec![false; photos],
            crisp_share: 0.0,
            usual_depths: Vec::new(),
            // Whole blocks, and the partial ones along two edges.
            inverse_depths: gpu
                .alloc(words / BLOCK_SIDE.pow(2) as usize + Camera::MAX_SIDE as usize)?,
            scratch: gpu.alloc(SCRATCH_WORDS)?,
        })
    }

    pub fn some_of(points: &[Point]) -> Vec<Point> {
        sample(points, MOST_POINTS).copied().collect()
    }

    pub fn set_points(&mut self, points: Vec<Point>) {
        self.points = points;
    }

    pub fn set_crisp(&mut self, is_crisp: Vec<bool>) {
        self.crisp_share = is_crisp.iter().filter(|&&it| it).count() as f64 / is_crisp.len() as f64;
        self.is_crisp = is_crisp;
    }

    pub fn set(&mut self, corrections: Corrections) {
        let mut slots = vec![[0u32; Buffer::ALIGNMENT]; corrections.photos.len()];
        for (slot, photo) in slots.iter_mut().zip(&corrections.photos) {
            slot[..grid::SIDE].copy_from_slice(&photo.transient_mask.unwrap_or_default().0);
        }
        self.gpu.write(&self.transient_masks, &slots);
        if !corrections.blurs.is_empty() {
            self.gpu.write(&self.blurs, &corrections.blurs.concat());
        }
        self.corrections = corrections;
    }

    /// Comes before each round, with the cameras as they were given.
    pub fn prepare_blurs(&mut self, cameras: impl Iterator<Item = Camera>) {
        if !self.corrections.blurs.is_empty() && self.usual_depths.is_empty() {
            let usual = |camera: &Camera| quantile(self.depths(camera), 0.5);
            self.usual_depths = Vec::from_iter(cameras).par_iter().map(usual).collect();
        }
    }

    /// Comes after each round.
    pub fn read_blurs(&mut self) -> Result<()> {
        if !self.corrections.blurs.is_empty() {
            self.corrections.blurs =
                self.gpu.read::<f32>(&self.blurs)?.chunks(BLUR_WORDS).map(Vec::from).collect();
        }
        Ok(())
    }

    pub fn blur(&self, residuals: &ResidualSample, step: usize, steps: usize) -> Option<BlurFit> {
        let how @ Sampling { width, whole_height, top, height, .. } = self.sampling(residuals);
        let is_spared = self.is_crisp[residuals.photo] && self.crisp_share >= CRISP_SHARES[1];
        let has_blur = !self.corrections.blurs.is_empty() && !is_spared;
        (has_blur && width.min(height) > 1).then(|| {
            let (scale, usual_depth) =
                (residuals.shrink.recip() as f32, self.usual_depths[residuals.photo] as f32);
            let blur = Blur {
                taps: self.blurs.part(residuals.photo * BLUR_WORDS, BLUR_WORDS),
                inverse_depths: self.inverse_depths.clone(),
                window: Window { width, height, top, whole_height, scale, usual_depth },
            };
            let pace = ((1.0 - step as f64 / steps as f64) / BLUR_RESTS).min(1.0) as f32;
            BlurFit { blur, how, scratch: self.scratch.clone(), pace, seed: step as u32 }
        })
    }

    /// How many steps' residuals fit before they must be read back.
    pub fn slots(&self) -> usize {
        self.sampled.words() / SAMPLE_WORDS
    }

    pub fn has_work(&self, refinement: &RefinementSchedule) -> bool {
        let fits =
            refinement.exposure || refinement.tests_exposure || self.corrections.needs_exposure;
        let moves = refinement.poses || refinement.tests_poses || self.corrections.needs_poses;
        moves
            || refinement.blur_test.is_some()
            || refinement.tests_shutter
            || refinement.is_due && (fits || refinement.transients)
    }

    fn sampling(&self, residuals: &ResidualSample) -> Sampling {
        let (size, exposure) = (residuals.camera.size, self.corrections.exposure(residuals.photo));
        Sampling {
            width: size.x,
            whole_height: size.y,
            top: residuals.rows.start,
            height: residuals.rows.len() as u32,
            reach: size.max_element().div_ceil(PIXELS_A_REACH),
            gain: exposure.gain.into(),
            vignetting: exposure.vignetting,
            background: residuals.background.into(),
        }
    }

    /// The photo with its transient mask applied. It lasts until the next call.
    pub fn masked(&self, residuals: &ResidualSample, photo: &Texels) -> Texels {
        if self.corrections.photos[residuals.photo].transient_mask.is_none() {
            return photo.clone();
        }
        let rows = self.transient_masks.part(residuals.photo * Buffer::ALIGNMENT, grid::SIDE);
        apply_transient_mask(&self.gpu, photo, self.sampling(residuals), &rows, &self.masked);
        Texels { words: self.masked.clone(), is_deep: photo.is_deep }
    }

    pub fn residuals(
        &self,
        slot: usize,
        residuals: &ResidualSample,
        picture: &Buffer,
        photo: &Texels,
    ) {
        let cells = self.sampled.part(slot * SAMPLE_WORDS, SAMPLE_WORDS);
        sum_cells(&self.gpu, picture, photo, self.sampling(residuals), &cells);
    }

    /// Reads back this round's residuals. A photo that is trained in bands is represented by its
    /// middle band.
    pub fn read_samples(&mut self, sampled: &[ResidualSample]) -> Result<()> {
        let cells: Vec<Cell> = self.gpu.read(&self.sampled)?;
        let find = |(residuals, cells): (&ResidualSample, &[Cell])| {
            let (camera, so_far) = (&residuals.camera, &self.corrections.photos[residuals.photo]);
            let is_middle_band = residuals.rows.contains(&(camera.size.y / 2));
            let found = || ViewUpdate::of(cells, camera, &self.depths(camera), so_far);
            is_middle_band
                .then(|| (residuals.photo, found().map(|it| it.enlarged(residuals.shrink))))
        };
        let found: Vec<_> =
            sampled.par_iter().zip(cells.par_chunks(CELLS)).filter_map(find).collect();
        found.into_iter().for_each(|(photo, it)| self.updates[photo] = it);
        Ok(())
    }

    fn depths(&self, camera: &Camera) -> Vec<f64> {
        let depths = nearest_depths(&camera.resized(grid::SIZE), &self.points);
        depths.into_iter().map(|it| it.map_or(self.distance, |it| it.0)).collect()
    }

    /// Makes the tests for poses, skew and blur that are due, and starts the corrections that they
    /// call for.
    fn diagnose(
        &self,
        due: &RefinementSchedule,
        updates: &[Option<ViewUpdate>],
        corrections: &mut Corrections,
    ) {
        let symptoms = Symptoms::of(updates);
        corrections.needs_poses |= due.tests_poses && symptoms.are_poses_off();
        if due.tests_shutter && self.faces.len() == updates.len() && corrections.sweep.is_none() {
            corrections.sweep = symptoms.sweep(due.blur_test);
            corrections.needs_poses |= corrections.sweep.is_some();
        }
        let Some(test) = due.blur_test.filter(|_| self.crisp_share <= CRISP_SHARES[0]) else {
            return;
        };
        if !corrections.blurs.is_empty() {
            if quantile(corrections.blurs.iter().map(|it| variance(it)), 0.75) <= WIDE {
                corrections.blurs.clear();
            }
        } else if let Some(kind) = symptoms.blur(test, corrections.needs_poses, corrections.sweep) {
            let taps = |update: &Option<ViewUpdate>| match (kind, update) {
                (BlurKind::Defocus, Some(it)) => defocused_taps(it.softness.circle.as_vec2()),
                _ => first_taps(),
            };
            corrections.blurs = updates.iter().map(taps).collect();
        }
        corrections.needs_blur = !corrections.blurs.is_empty() && test == BlurTest::Last;
    }

    /// Ends a pass. `cameras` are as it drew them.
    pub fn correct(&mut self, refinement: &RefinementSchedule, cameras: &[Camera]) {
        let updates = std::mem::replace(&mut self.updates, vec![None; cameras.len()]);
        let (mut corrections, found) = (self.corrections.clone(), || updates.iter().flatten());
        let usual = found().map(|it| it.log_gain).sum::<DVec3>() / found().count().max(1) as f64;
        let unevenness = unevenness(&updates, &self.faces, usual);
        let vignetting = found().map(|it| it.vignetting).sum::<DVec2>();
        // No face of a wide photo is centred on its lens.
        let has_faces = self.faces.len() < cameras.len();
        let vignetting = if has_faces { 0.0 } else { vignetting.x / (vignetting.y + 1.0) };
        let is_uneven =
            (unevenness / UNEVEN).max(-vignetting / VIGNETTED) > refinement.exposure_tolerance;
        corrections.needs_exposure |= refinement.tests_exposure && is_uneven;
        self.diagnose(refinement, &updates, &mut corrections);

        let [pace, pose_pace] =
            [EXPOSURE_PACE, POSE_PACE].map(|[pace, last]| pace * (refinement.left / last).min(1.0));
        let [log_gain, pixels] = refinement.strides;
        let fits_exposure = refinement.exposure || corrections.needs_exposure;
        for (photo, found) in corrections.photos.iter_mut().zip(&updates) {
            let Some(found) = found else { continue };
            if fits_exposure {
                photo.log_gain += (pace * (found.log_gain - usual)).clamp_length_max(log_gain);
            }
            if let Some(sweep) = corrections.sweep {
                let so_far = photo.shutter.unwrap_or(Shutter { sweep, ..Shutter::default() });
                let step = &found.rolling[so_far.sweep.max_position()];
                let pace = pose_pace.min(pixels / (step.misalignment + 1e-9));
                photo.shutter = Some(so_far.plus(&step.shutter.times(pace)));
                photo.translation += pace * step.translation;
                photo.rotation += pace * step.rotation;
                continue;
            }
            // Moving a good pose by its noise only does harm.
            if corrections.needs_poses
                || refinement.poses && (photo.is_moved() || is_off_alone(found))
            {
                let pace = pose_pace.min(pixels / (found.misalignment + 1e-9));
                photo.translation += pace * found.translation;
                photo.rotation += pace * found.rotation;
            }
        }
        if fits_exposure {
            corrections.vignetting = (corrections.vignetting + pace * vignetting).clamp(-0.8, 0.0);
            // The gains keep a geometric mean of 1, or the model would drift in colour.
            let mean = corrections.photos.iter().map(|it| it.log_gain).sum::<DVec3>()
                / cameras.len() as f64;
            corrections.photos.iter_mut().for_each(|it| it.log_gain -= mean);
        }
        if corrections.needs_poses {
            corrections.hold_frame(cameras);
        }
        corrections.join_faces(&self.faces);
        if refinement.transients {
            corrections.photos.par_iter_mut().enumerate().for_each(|(index, photo)| {
                photo.transient_mask =
                    find_transients(index, cameras, &updates, || self.depths(&cameras[index]));
            });
        }
        self.set(corrections);
    }
}

#[test]
fn faces_that_differ_do_not_make_their_photos_uneven() {
    let found = |gain| Some(ViewUpdate { log_gain: DVec3::X * gain, ..ViewUpdate::default() });
    let updates = [found(0.25), found(-0.25), None, found(-0.25), found(0.25)];
    assert_eq!(unevenness(&updates, &[3, 2], DVec3::ZERO), 0.0);
    assert_eq!(unevenness(&updates, &[1; 5], DVec3::ZERO), 0.25);
}

#[test]
fn a_crisp_photo_gets_no_blur_unless_it_is_a_rare_one() {
    let camera = crate::render::reference::awkward_camera();
    let have_blurs = |is_crisp: [bool; 3]| {
        let mut refiner =
            Refiner::new(&Gpu::for_tests(), vec![1; 3], camera.pixels(), 1.0).unwrap();
        refiner.corrections.blurs = vec![first_taps(); 3];
        refiner.set_crisp(is_crisp.into());
        refiner.prepare_blurs([camera; 3].into_iter());
        [0, 1, 2].map(|photo| {
            let (rows, background) = (0..camera.size.y, Vec3::ZERO);
            let sample = ResidualSample { photo, camera, shrink: 1.0, rows, background };
            refiner.blur(&sample, 0, 9).is_some()
        })
    };
    assert_eq!(have_blurs([true, true, false]), [false, false, true]);
    assert_eq!(have_blurs([true, false, false]), [true; 3]);
}
