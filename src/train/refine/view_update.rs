//! The update for one view, from its residuals: Gauss-Newton steps for its exposure and its pose,
//! and the cells that neither explains.

use glam::{DVec2, DVec3, U8Vec3};
use nalgebra::{Matrix2, Matrix2x6, Matrix6, SMatrix, SVector, Vector2, Vector6};
use serde::{Deserialize, Serialize};

use super::cells::{Cell, SAMPLES};
use super::corrections::Correction;
use super::grid::{self, CELLS, Grid};
use super::softness::Softness;
use crate::core::quantile;
use crate::geometry::{Camera, Exposure, Shutter};

/// Greys that are neither noise nor clipped.
const WELL_EXPOSED: std::ops::Range<f64> = 0.05..0.9;
const FEWEST_CELLS: usize = 16;
/// A cell is suspect past this error and this many times the photo's median, and doubtful past a
/// share of that.
const SUSPECT: (f64, f64) = (0.1, 4.0);
const DOUBTFUL: f64 = 0.55;
/// A highlight or a shadow keeps the texture under it, and a transient does not. Below this
/// regression slope of the photo on the render, the texture is gone.
const UNLIKE: f64 = 0.4;
const PLAIN: f64 = 2e-5;
/// How much detail counts in a cell's error, beside its mean colour. An early model has little.
const DETAIL: f64 = 0.25;
/// The variance of the error in a cell that matches as well as any can.
const NOISE: f64 = 4e-4;
/// Priors that pull the rotation and the translation back to the given pose, as shares of the
/// Hessian's entry for a rotation. Without them, the scene and all cameras could warp together.
const PRIORS: [f64; 2] = [1e-3, 1e-2];
const DAMPING: f64 = 1e-2;
/// The same for a rotation alone, which can warp nothing.
const ROTATION_PRIOR: f64 = 1e-4;
const ROTATION_DAMPING: f64 = 2.5e-3;
/// A camera is translated only if that explains this share of the error more than a rotation alone
/// does, and this many times as much.
const TRANSLATED: (f64, f64) = (0.005, 1.5);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ViewUpdate {
    pub log_gain: DVec3,
    /// The step times its weight, and the weight.
    pub vignetting: DVec2,
    #[serde(rename = "shift")]
    pub translation: DVec3,
    #[serde(rename = "turn")]
    pub rotation: DVec3,
    /// How far those two move the picture, in pixels, and the share of its error that they explain.
    pub misalignment: f64,
    pub explained: f64,
    pub suspect: Grid,
    pub doubtful: Grid,
    #[serde(default)]
    pub colours: Vec<Option<Colours>>,
    #[serde(default)]
    pub softness: Softness,
    /// For a shutter that sweeps along x, and for one along y.
    #[serde(default)]
    pub rolling: [RollingStep; 2],
}

/// A cell's mean colours in the photo and in the render, both at the model's exposure.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Colours(U8Vec3, U8Vec3);

impl Colours {
    pub fn new(photo: DVec3, render: DVec3) -> Self {
        let [photo, render] = [photo, render].map(|it| (255.0 * it).round().as_u8vec3());
        Self(photo, render)
    }

    pub fn photo(self) -> DVec3 {
        self.0.as_dvec3() / 255.0
    }

    pub fn render(self) -> DVec3 {
        self.1.as_dvec3() / 255.0
    }
}

/// A step for a pose and its rolling shutter together.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct RollingStep {
    pub translation: DVec3,
    pub rotation: DVec3,
    pub shutter: Shutter,
    /// How far it moves the picture, in pixels.
    pub misalignment: f64,
    /// The share of the error that it explains, beyond what a pose alone does.
    pub explained: f64,
}

/// A cell's means.
struct Patch {
    index: usize,
    picture: DVec3,
    photo: DVec3,
    /// Of the error about its mean.
    variance: f64,
    /// How much of the picture's detail the photo has, from about 0 to 1.
    likeness: f64,
    products: Matrix2<f64>,
    error_by_slope: Vector2<f64>,
}

fn grey(colour: DVec3) -> f64 {
    colour.element_sum() / 3.0
}

impl Patch {
    fn of((index, cell): (usize, &Cell)) -> Option<Self> {
        let count = f64::from(cell.samples);
        let [picture, photo, products] =
            [cell.picture, cell.photo, cell.products].map(|it| it.as_dvec3() / count);
        let error = grey(photo - picture);
        // Only what varies within a cell aligns it, so that its brightness does not.
        let slope = cell.slope.as_dvec2() / count;
        let covariance = cell.error_by_slope.as_dvec2() / count - error * slope;
        let products =
            products - DVec3::new(slope.x * slope.x, slope.x * slope.y, slope.y * slope.y);
        let detail = f64::from(cell.squared_grey) / count - grey(picture).powi(2);
        let shared = detail + f64::from(cell.error_by_grey) / count - error * grey(picture);
        let is_whole = 2.0 * count >= f64::from(SAMPLES * SAMPLES);
        (is_whole && (picture + products).is_finite()).then(|| Self {
            index,
            picture,
            photo,
            variance: (f64::from(cell.squared_error) / count - error * error).max(0.0),
            likeness: shared / (detail + PLAIN),
            products: Matrix2::new(products.x, products.y, products.y, products.z),
            error_by_slope: covariance.to_array().into(),
        })
    }

    fn weight(&self) -> f64 {
        1.0 / (self.variance + NOISE)
    }

    fn is_well_exposed(&self) -> bool {
        [self.picture, self.photo].iter().all(|&it| WELL_EXPOSED.contains(&grey(it)))
    }

    fn middle(&self, camera: &Camera) -> DVec2 {
        (grid::place(self.index).as_dvec2() + 0.5) * camera.size.as_dvec2() / grid::SIZE.as_dvec2()
    }
}

impl ViewUpdate {
    /// None where the photo is masked or the model is clear.
    pub fn colours(&self, cell: usize) -> Option<Colours> {
        *self.colours.get(cell)?
    }

    /// For a photo that is `factor` times larger than the picture.
    pub fn enlarged(self, factor: f64) -> Self {
        let step = |it: RollingStep| RollingStep { misalignment: factor * it.misalignment, ..it };
        Self {
            misalignment: factor * self.misalignment,
            softness: self.softness.enlarged(factor),
            rolling: self.rolling.map(step),
            ..self
        }
    }

    /// `camera` drew the picture, with `so_far` applied, and `depths` are the cells'.
    pub fn of(
        cells: &[Cell],
        camera: &Camera,
        depths: &[f64],
        so_far: &Correction,
    ) -> Option<Self> {
        let mut patches: Vec<_> = cells[..CELLS].iter().enumerate().filter_map(Patch::of).collect();
        let lit = patches.iter().filter(|it| it.is_well_exposed());
        let ratios = |channel| {
            lit.clone().map(move |it| (it.photo / it.picture.max(DVec3::splat(0.01)))[channel])
        };
        (lit.clone().count() >= FEWEST_CELLS).then_some(())?;
        let rough_gain = DVec3::from([0usize, 1, 2].map(|it| quantile(ratios(it), 0.5)));
        let error = move |it: &Patch| {
            let difference = it.photo - (rough_gain * it.picture).min(DVec3::ONE);
            (difference.length_squared() / 3.0 + DETAIL * it.variance).sqrt()
        };
        let limit = SUSPECT.0.max(SUSPECT.1 * quantile(patches.iter().map(error), 0.5));
        let past = |limit| patches.iter().filter(move |it| error(it) > limit);
        let suspect: Grid =
            past(limit).filter(|it| it.likeness < UNLIKE).map(|it| it.index).collect();
        let doubtful = past(DOUBTFUL * limit).map(|it| it.index).collect();
        let (mut colours, gain) = (vec![None; CELLS], so_far.log_gain.exp());
        for it in &patches {
            colours[it.index] =
                Some(Colours::new(it.photo / (gain * rough_gain), it.picture / gain));
        }

        patches.retain(|it| !suspect.has(it.index) && !so_far.is_transient(it.index));
        let (log_gain, vignetting) = exposure_step(&patches, camera);
        let alignment = Alignment::of(&patches, camera, depths);
        let (translation, rotation, [misalignment, explained]) =
            alignment.pose_step(so_far).unwrap_or_default();
        let rolling =
            DVec2::AXES.map(|sweep| alignment.rolling_step(sweep, so_far).unwrap_or_default());
        let softness = Softness::of(
            patches.iter().map(|it| (&cells[it.index], it.weight(), depths[it.index])).collect(),
            quantile(depths.iter().copied(), 0.5),
        );
        let found = Self {
            log_gain,
            vignetting,
            translation,
            rotation,
            misalignment,
            explained,
            suspect,
            doubtful,
            colours,
            softness,
            rolling,
        };
        ((log_gain + translation + rotation).is_finite()
            && (vignetting + softness.streak + softness.defocus + misalignment + explained)
                .is_finite())
        .then_some(found)
    }
}

fn exposure_step(patches: &[Patch], camera: &Camera) -> (DVec3, DVec2) {
    let lit = || patches.iter().filter(|it| it.is_well_exposed());
    let total = |of: fn(&Patch) -> DVec3| lit().map(of).sum::<DVec3>() + 0.1;
    let gain = total(|it| it.photo) / total(|it| it.picture);
    let radius = |it: &Patch| Exposure::squared_radius(it.middle(camera), camera.size);
    let usual = lit().map(radius).sum::<f64>() / lit().count().max(1) as f64;
    let normal = |it: &Patch| {
        let lever = grey(gain * it.picture) * (radius(it) - usual);
        lever * DVec2::new(grey(it.photo - gain * it.picture), lever)
    };
    (gain.ln(), lit().map(normal).sum())
}

/// Direct alignment (Lucas and Kanade 1981) over the six degrees of freedom of a camera.
struct Alignment<'a> {
    camera: &'a Camera,
    /// Translations count in median depths, so that they move the picture about as much as
    /// rotations do.
    usual: f64,
    /// Each patch with its ray's slope, and how it moves with the camera.
    flows: Vec<(&'a Patch, DVec2, Matrix2x6<f64>)>,
    /// For the powers 0, 1 and 2 of the slope's x and then its y, the sums of the Hessians and the
    /// right sides times that.
    sums: [[(Matrix6<f64>, Vector6<f64>); 3]; 2],
}

impl<'a> Alignment<'a> {
    fn of(patches: &'a [Patch], camera: &'a Camera, depths: &[f64]) -> Self {
        let usual = quantile(patches.iter().map(|it| depths[it.index]), 0.5);
        let flow = |it: &'a Patch| {
            let slope @ DVec2 { x, y } = (it.middle(camera) - camera.centre) / camera.focal;
            let near = (usual / depths[it.index]).min(5.0);
            let across = [x * y, -1.0 - x * x, y, -near, 0.0, x * near];
            let down = [1.0 + y * y, -x * y, -x, 0.0, -near, y * near];
            (it, slope, Matrix2x6::from_fn(|row, it| [across, down][row][it] * camera.focal[row]))
        };
        let (flows, mut sums) = (
            Vec::from_iter(patches.iter().map(flow)),
            [[(Matrix6::zeros(), Vector6::zeros()); 3]; 2],
        );
        for (patch, slope, flow) in &flows {
            let weighted = patch.weight() * flow.transpose();
            let (hessian, right_side) =
                (weighted * patch.products * flow, -weighted * patch.error_by_slope);
            for (sums, time) in sums.iter_mut().zip(slope.to_array()) {
                for (sum, factor) in sums.iter_mut().zip([1.0, time, time * time]) {
                    *sum = (sum.0 + factor * hessian, sum.1 + factor * right_side);
                }
            }
        }
        Self { camera, usual, flows, sums }
    }

    fn misalignment(&self, step: impl Fn(DVec2) -> Vector6<f64>) -> f64 {
        let squares: f64 =
            self.flows.iter().map(|(_, slope, flow)| (flow * step(*slope)).norm_squared()).sum();
        (squares / self.flows.len() as f64).sqrt()
    }

    fn rolling_step(&self, sweep: DVec2, so_far: &Correction) -> Option<RollingStep> {
        let (&Self { camera, usual, .. }, sums) = (self, &self.sums[usize::from(sweep.y != 0.0)]);
        let unit = (sums[0].0[(0, 0)] + sums[0].0[(1, 1)]) / 2.0;
        let (shutter, longest) =
            (so_far.shutter.unwrap_or_default(), sums[2].0.trace() / sums[0].0.trace());
        let moved = [
            camera.rotation * so_far.rotation,
            camera.rotation * so_far.translation / usual,
            shutter.spin,
            shutter.velocity / usual,
        ];
        let mut hessian =
            SMatrix::<f64, 12, 12>::from_fn(|a, b| sums[a / 6 + b / 6].0[(a % 6, b % 6)]);
        let mut right_side = SVector::<f64, 12>::from_fn(|it, _| sums[it / 6].1[it % 6]);
        for axis in 0..12 {
            let (unit, prior) = (unit * [1.0, longest][axis / 6], PRIORS[axis / 3 % 2]);
            hessian[(axis, axis)] += unit * (prior + DAMPING);
            right_side[axis] -= unit * prior * moved[axis / 3][axis % 3];
        }
        let (step, own_side) =
            (hessian.cholesky()?.solve(&right_side), right_side.fixed_rows::<6>(0).into_owned());
        let by_pose = hessian.fixed_view::<6, 6>(0, 0).cholesky()?.solve(&own_side).dot(&own_side);
        let [rotation, translation, spin, velocity] =
            [0, 3, 6, 9].map(|it| DVec3::from_slice(&step.as_slice()[it..]));
        step.sum().is_finite().then(|| RollingStep {
            translation: camera.rotation.transpose() * translation * usual,
            rotation: camera.rotation.transpose() * rotation,
            shutter: Shutter { sweep, spin, velocity: velocity * usual },
            misalignment: self.misalignment(|slope| {
                step.fixed_rows::<6>(0) + sweep.dot(slope) * step.fixed_rows::<6>(6)
            }),
            explained: (step.dot(&right_side) - by_pose) / self.flows.len() as f64,
        })
    }

    fn pose_step(&self, so_far: &Correction) -> Option<(DVec3, DVec3, [f64; 2])> {
        let (&Self { camera, usual, .. }, (hessian, right_side)) = (self, self.sums[0][0]);
        let unit = (hessian[(0, 0)] + hessian[(1, 1)]) / 2.0;
        let moved = [so_far.rotation, so_far.translation / usual].map(|it| camera.rotation * it);
        let solve = |priors: [f64; 2], damping: f64| {
            let (mut hessian, mut right_side) = (hessian, right_side);
            for axis in 0..6 {
                hessian[(axis, axis)] += unit * (priors[axis / 3] + damping);
                right_side[axis] -= unit * priors[axis / 3] * moved[axis / 3][axis % 3];
            }
            let step = hessian.cholesky()?.solve(&right_side);
            Some((step, step.dot(&right_side) / self.flows.len() as f64))
        };
        let (free, mut rotated) =
            (solve(PRIORS, DAMPING)?, solve([ROTATION_PRIOR, 1e12], ROTATION_DAMPING)?);
        rotated.0.fixed_rows_mut::<3>(3).fill(0.0);
        let translates = so_far.is_translated()
            || free.1 > (rotated.1 + TRANSLATED.0).max(TRANSLATED.1 * rotated.1);
        let (step, explained) = if translates { free } else { rotated };
        let [rotation, translation] = [0, 3].map(|first| {
            camera.rotation.transpose() * DVec3::from_slice(&step.as_slice()[first..])
        });
        Some((translation * usual, rotation, [self.misalignment(|_| step), explained]))
    }
}

#[test]
fn a_camera_is_translated_only_if_no_rotation_explains_its_photo() {
    let camera = Camera::looking_at([0.0; 3], [0.0, 0.0, 1.0], [0.0, -1.0, 0.0], [320, 320], 1.0);
    let depths = Vec::from_iter((0..CELLS).map(|it| if it % 2 == 0 { 1.0 } else { 3.0 }));
    let found = |truth: Correction| {
        let patch = |index| {
            let (grey, products) = (DVec3::splat(0.5), Matrix2::identity() * 1e-3);
            let error_by_slope = Vector2::zeros();
            let it = Patch {
                index,
                picture: grey,
                photo: grey,
                variance: 0.0,
                likeness: 1.0,
                products,
                error_by_slope,
            };
            let point = camera.unproject(it.middle(&camera), depths[index]);
            let flow = truth.posed(&camera).sees(point)?.0 - it.middle(&camera);
            Some(Patch { error_by_slope: -products * Vector2::new(flow.x, flow.y), ..it })
        };
        let patches = Vec::from_iter((0..CELLS).filter_map(patch));
        let (translation, rotation, _) =
            Alignment::of(&patches, &camera, &depths).pose_step(&Correction::default()).unwrap();
        (translation, rotation)
    };
    let off = DVec3::new(0.004, -0.003, 0.0);
    let (translation, rotation) = found(Correction { rotation: off, ..Correction::default() });
    assert!(translation == DVec3::ZERO && rotation.distance(off) < 2e-4, "{rotation}");
    let (translation, rotation) =
        found(Correction { translation: 0.04 * DVec3::Z, ..Correction::default() });
    assert!(
        translation.distance(0.04 * DVec3::Z) < 0.01 && rotation.length() < 1e-3,
        "{translation} {rotation}"
    );
}
