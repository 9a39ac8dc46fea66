//! Predicting the exposure of a photo that a run never saw: from its EXIF, and by kriging over the
//! nearest cameras. Its pixels are never used, so scores on it stay fair.

use std::collections::HashSet;
use std::fs::File;
use std::io::BufReader;

use exif::{In, Tag, Value};
use glam::DVec3;
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use crate::core::sample;
use crate::geometry::{Camera, Exposure, Exposures, Extent};
use crate::scene::View;

const NEAREST: usize = 8;
/// Lengths of correlation and nuggets. Those that best predict each known photo from the others
/// are used.
const LENGTHS: [f64; 4] = [0.25, 0.5, 1.0, 3.0];
const NUGGETS: [f64; 4] = [0.02, 0.2, 2.0, 100.0];
const MOST_TRIALS: usize = 200;

impl Exposures {
    /// Each photo that was fitted is among `views`, or else known only by the run's `cameras`.
    pub fn predictor(&self, views: &[&View], cameras: &[(String, Camera)]) -> Predictor {
        let gain = |name: &str| Some(self.gains.get(name)?.ln());
        let at_hand =
            views.par_iter().filter_map(|it| Some((it.camera, gain(&it.name)?, light(it))));
        let mut known: Vec<_> = at_hand.collect();
        let names: HashSet<_> = views.iter().map(|it| &it.name).collect();
        let absent = cameras.iter().filter(|it| !names.contains(&it.0));
        known.extend(absent.filter_map(|it| Some((it.1, gain(&it.0)?, None))));
        Predictor::new(self.clone(), known)
    }
}

/// The log of the light that the camera let in, by its EXIF.
fn light(view: &View) -> Option<f64> {
    let mut file = BufReader::new(File::open(view.path()?).ok()?);
    let exif = exif::Reader::new().read_from_container(&mut file).ok()?;
    let number = |tag| match &exif.get_field(tag, In::PRIMARY)?.value {
        Value::Rational(numbers) => Some(numbers.first()?.to_f64()),
        whole => whole.get_uint(0).map(f64::from),
    };
    let [iso, aperture] = [Tag::PhotographicSensitivity, Tag::FNumber]
        .map(|tag| number(tag).filter(|&it| it > 0.0).unwrap_or(1.0));
    Some((number(Tag::ExposureTime)? * iso / aperture.powi(2)).ln()).filter(|it| it.is_finite())
}

pub struct Predictor {
    exposures: Exposures,
    /// The log gain rises by `slope` for each unit of light over the mean.
    mean_light: f64,
    slope: f64,
    /// Each log gain, less the part that the EXIF explains.
    residuals: Vec<(Camera, DVec3)>,
    radius: f64,
    /// The length of correlation and the nugget.
    kernel: [f64; 2],
}

impl Predictor {
    fn new(exposures: Exposures, known: Vec<(Camera, DVec3, Option<f64>)>) -> Self {
        let lit = || known.iter().filter_map(|it| Some((it.2?, it.1.element_sum() / 3.0)));
        let mean_light = lit().map(|it| it.0).sum::<f64>() / lit().count().max(1) as f64;
        let covariance: f64 = lit().map(|(light, gain)| (light - mean_light) * gain).sum();
        let variance: f64 = lit().map(|it| (it.0 - mean_light).powi(2)).sum();
        let positions: Vec<_> = known.iter().map(|it| it.0.position).collect();
        let mut it = Self {
            exposures,
            mean_light,
            slope: (covariance / (variance + 1e-3)).clamp(0.0, 1.0),
            residuals: Vec::new(),
            radius: Extent::of(&positions).radius,
            kernel: [1.0; 2],
        };
        it.residuals =
            known.iter().map(|known| (known.0, known.1 - it.by_light(known.2))).collect();

        let trials: Vec<_> = sample(&it.residuals, MOST_TRIALS).collect();
        let trials: Vec<_> = trials.par_iter().map(|own| (own, it.nearest(&own.0, 1))).collect();
        let error = |kernel| {
            let errors = trials.iter().map(|(own, near)| it.krige(&own.0, near, kernel) - own.1);
            (errors.map(DVec3::length_squared).sum::<f64>(), kernel)
        };
        let kernels = LENGTHS.iter().flat_map(|&length| NUGGETS.map(|nugget| [length, nugget]));
        let best = kernels.map(error).min_by(|a, b| a.0.total_cmp(&b.0));
        Self { kernel: best.map_or(it.kernel, |best| best.1), ..it }
    }

    /// The fitted exposure if there is one, and otherwise a prediction.
    pub fn exposure(&self, view: &View) -> Exposure {
        Exposure::balanced(self.gain(view).as_vec3(), self.exposures.vignetting as f32)
    }

    pub fn gain(&self, view: &View) -> DVec3 {
        self.exposures.gains.get(&view.name).copied().unwrap_or_else(|| {
            let residual = self.krige(&view.camera, &self.nearest(&view.camera, 0), self.kernel);
            (residual + self.by_light(light(view))).exp()
        })
    }

    /// The lowest gain of any channel, at any pixel of any fitted photo.
    pub fn least_gain(&self) -> f32 {
        let Exposures { gains, vignetting, .. } = &self.exposures;
        let least = gains.values().fold(DVec3::ONE, |least, &it| least.min(it));
        let darkest = Exposure::balanced(least.as_vec3(), *vignetting as f32);
        darkest.gain.min_element() * (1.0 + darkest.vignetting.min(0.0))
    }

    fn by_light(&self, light: Option<f64>) -> f64 {
        light.map_or(0.0, |it| self.slope * (it - self.mean_light))
    }

    /// Automatic exposure follows where a camera stands and which way it looks.
    fn distance(&self, a: &Camera, b: &Camera) -> f64 {
        (a.position.distance(b.position) / self.radius).hypot(a.forward().distance(b.forward()))
    }

    fn nearest(&self, camera: &Camera, skipped: usize) -> Vec<(Camera, DVec3)> {
        let mut all: Vec<_> =
            self.residuals.iter().map(|it| (self.distance(camera, &it.0), it)).collect();
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        all.into_iter().skip(skipped).take(NEAREST).map(|it| *it.1).collect()
    }

    fn krige(
        &self,
        camera: &Camera,
        near: &[(Camera, DVec3)],
        [length, nugget]: [f64; 2],
    ) -> DVec3 {
        let (alike, count) =
            (|a: &Camera, b: &Camera| (-self.distance(a, b) / length).exp(), near.len());
        let among = DMatrix::from_fn(count, count, |a, b| alike(&near[a].0, &near[b].0));
        let to = DVector::from_fn(count, |it, _| alike(camera, &near[it].0));
        let solver = (among + DMatrix::identity(count, count) * nugget).cholesky();
        solver.map_or(DVec3::ZERO, |it| {
            it.solve(&to).iter().zip(near).map(|(&weight, it)| weight * it.1).sum()
        })
    }
}

#[test]
fn a_scene_of_other_photos_is_predicted_from_the_runs_cameras() {
    let camera = |x| Camera::looking_at([x, 0.0, 0.0], [x, 0.0, 1.0], [0.0, 1.0, 0.0], [1, 1], 1.0);
    let cameras: Vec<_> = (0..9).map(|it| (it.to_string(), camera(it.into()))).collect();
    let gain = |x: f64| (0.1 * (x - 4.0)).exp();
    let gains = cameras.iter().map(|it| (it.0.clone(), DVec3::splat(gain(it.1.position.x))));
    let exposures = Exposures::new(0.0, gains);
    let view = View::from_rgb("new", camera(6.5), &[[0; 3]]).unwrap();
    let first = View::from_rgb("0", camera(0.0), &[[0; 3]]).unwrap();
    for views in [&[&view][..], &[&first, &view]] {
        let predicted = exposures.predictor(views, &cameras).exposure(&view).gain.x;
        assert!((f64::from(predicted) - gain(6.5)).abs() < 0.04, "{predicted}");
    }
}
