//! What can be done to a model on its way from one file to another.

use std::f64::consts::PI;
use std::path::Path;

use anyhow::{Result, ensure};
use glam::{DQuat, DVec3, Vec3};

use crate::camera::Camera;
use crate::splats::{Format, Splats};
use crate::statistics::median_point;

pub struct Conversion<'a> {
    pub input: &'a Path,
    pub output: &'a Path,
    /// The lowest and the highest corner of a box in the input's frame.
    pub crop: Option<[DVec3; 2]>,
    pub min_opacity: Option<f32>,
    pub sh_degree: Option<usize>,
    pub recentre: bool,
    pub upright: bool,
    /// Whether SPZ files that do not say otherwise have y up and z backward.
    pub spz_y_up: bool,
}

impl Conversion<'_> {
    /// `cameras` may tell which way is up. Returns the point that was moved to zero, if any was.
    pub fn apply(
        &self,
        splats: &mut Splats,
        cameras: impl FnOnce() -> Vec<Camera>,
    ) -> Result<Option<DVec3>> {
        let flip = DQuat::from_rotation_x(PI);
        if self.spz_y_up && splats.has_assumed_axes {
            splats.turn(flip);
        }
        let up = self.upright.then(|| splats.up.unwrap_or_else(|| splats.orbit(&cameras()).up));

        let (origin, before) = (splats.origin, splats.len());
        splats.rows.retain(|splat| {
            let position = origin + Vec3::from(splat.position).as_dvec3();
            let holds =
                |[low, high]: [DVec3; 2]| position.cmpge(low).all() && position.cmple(high).all();
            self.crop.is_none_or(holds)
                && self.min_opacity.is_none_or(|least| splat.alpha() >= least)
        });
        ensure!(
            before == 0 || !splats.is_empty(),
            "--crop and --min-opacity leave no splat of {}",
            self.input.display()
        );
        if let Some(degree) = self.sh_degree {
            splats.limit_degree(degree);
        }
        let middle = self.recentre.then(|| median_point(&splats.sample_positions()));
        if let Some(middle) = middle {
            splats.move_origin(middle);
            splats.origin = DVec3::ZERO;
        }
        if let Some(up) = up {
            splats.up = Some(up);
            splats.turn(DQuat::from_rotation_arc(up, DVec3::NEG_Y));
        }
        if self.flips_output() {
            splats.turn(flip);
        }
        Ok(middle)
    }

    /// Whether the result no longer fits the cameras that the input did.
    pub fn leaves_the_frame(&self) -> bool {
        self.upright || self.recentre || self.flips_output()
    }

    fn flips_output(&self) -> bool {
        self.spz_y_up && Format::of(self.output).is_ok_and(|format| format.suffix == ".spz")
    }
}
