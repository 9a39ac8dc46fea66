//! A stand-in for a model that looks much the same in a small picture, and is made at once.

use glam::Vec3;
use rayon::prelude::*;

use super::model::{Splat, Splats};
use crate::core::{Random, median_point, quantile};

impl Splats {
    /// About the solid angle of a splat, as seen from the middle of the model.
    pub(super) fn apparent_area(&self) -> impl Fn(&Splat) -> f32 + Sync + use<> {
        let sample = self.sample_positions();
        let middle = median_point(&sample);
        let usual = quantile(sample.iter().map(|it| it.distance_squared(middle)), 0.5) as f32;
        let middle = (middle - self.origin).as_vec3();
        move |splat| {
            let scales = Vec3::from(splat.log_scale);
            let area = (scales.element_sum() - scales.min_element()).exp();
            area / (usual + Vec3::from(splat.position).distance_squared(middle))
        }
    }

    /// Up to about `most` splats, drawn by their widths. Each grows to cover what those that it
    /// stands for did (Cook et al. 2007, Stochastic Simplification of Aggregate Detail).
    pub(crate) fn sketch(&self, most: usize) -> Self {
        let area = self.apparent_area();
        let widths: Vec<_> = self.rows.par_iter().map(|it| f64::from(area(it)).sqrt()).collect();
        // A few huge ones must not take all the chances.
        let widest = quantile(
            widths.iter().copied(),
            1.0 - 0.5 * (most as f64 / self.len() as f64).min(1.0),
        );
        let certain = widths.iter().map(|it| it.min(widest)).sum::<f64>() / most as f64;
        let mut random = Random::new(&[most as u64]);
        let draw = |(splat, width): (&Splat, f64)| {
            let chance = (width / certain).min(1.0);
            let grown = |it: f32| it - chance.ln() as f32 / 2.0;
            (random.between(0.0, 1.0) < chance)
                .then(|| Splat { log_scale: splat.log_scale.map(grown), ..*splat })
        };
        self.with_rows(self.rows.iter().zip(widths).filter_map(draw).collect())
    }
}

#[test]
fn a_sketch_covers_what_its_model_does() {
    let mut random = Random::new(&[1]);
    let splat = |_| {
        let [x, y, z, size] = [(); 4].map(|()| random.between(-1.0, 1.0) as f32);
        Splat::new([x, y, z], [size - 5.0; 3], [1.0, 0.0, 0.0, 0.0], [0.5; 3], 0.9)
    };
    let mut splats = Splats::from(Vec::from_iter((0..20_000).map(splat)));
    let cover =
        |it: &Splats| it.rows[1..].iter().map(|it| (2.0 * it.log_scale[0]).exp()).sum::<f32>();
    splats.rows[0].log_scale = [9.0; 3];
    let sketch = splats.sketch(2000);
    assert!((1800..2200).contains(&sketch.len()) && sketch.rows[0] == splats.rows[0]);
    assert!((cover(&sketch) / cover(&splats) - 1.0).abs() < 0.1);
}
