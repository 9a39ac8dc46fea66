//! Spherical harmonics on the host, and rotating a model with them.

use std::f64::consts::PI;

use glam::{DMat3, DQuat, DVec3, Quat, Vec3};
use rayon::prelude::*;

use super::model::{Splat, Splats};
use super::quantise::unit;
use crate::geometry::{Extent, Similarity};

/// In radii of a model from zero.
const FAR: f64 = 100.0;

/// The real harmonics to degree 3 of a unit direction, with the Condon-Shortley phase.
pub fn basis(DVec3 { x, y, z }: DVec3) -> [f64; 16] {
    let (xx, yy, zz) = (x * x, y * y, z * z);
    [
        (1.0 / 4.0, 1.0),
        (3.0 / 4.0, -y),
        (3.0 / 4.0, z),
        (3.0 / 4.0, -x),
        (15.0 / 4.0, x * y),
        (15.0 / 4.0, -y * z),
        (5.0 / 16.0, 3.0 * zz - 1.0),
        (15.0 / 4.0, -x * z),
        (15.0 / 16.0, xx - yy),
        (35.0 / 32.0, y * (yy - 3.0 * xx)),
        (105.0 / 4.0, x * y * z),
        (21.0 / 32.0, y * (1.0 - 5.0 * zz)),
        (7.0 / 16.0, z * (5.0 * zz - 3.0)),
        (21.0 / 32.0, x * (1.0 - 5.0 * zz)),
        (105.0 / 16.0, z * (xx - yy)),
        (35.0 / 32.0, x * (3.0 * yy - xx)),
    ]
    .map(|(norm, polynomial): (f64, f64)| (norm / PI).sqrt() * polynomial)
}

/// The matrix that rotates coefficients, as an integral over the sphere. Four Gauss-Legendre
/// latitudes of eight points are exact for these products, whose degree is at most six.
fn sh_rotation(rotation: DQuat) -> [[f32; 16]; 16] {
    const LATITUDES: [(f64, f64); 2] = [
        (0.339_981_043_584_856, 0.652_145_154_862_546),
        (0.861_136_311_594_053, 0.347_854_845_137_454),
    ];
    let mut matrix = [[0.0; 16]; 16];
    for (z, weight) in LATITUDES.into_iter().flat_map(|(z, weight)| [(z, weight), (-z, weight)]) {
        for angle in (0..8).map(|step| f64::from(step) * PI / 4.0) {
            let direction = (glam::DVec2::from_angle(angle) * (1.0 - z * z).sqrt()).extend(z);
            for (row, turned) in matrix.iter_mut().zip(basis(rotation * direction)) {
                row.iter_mut()
                    .zip(basis(direction))
                    .for_each(|(entry, plain)| *entry += weight * PI / 4.0 * turned * plain);
            }
        }
    }
    matrix.map(|row| row.map(|entry| entry as f32))
}

/// A rotation about the origin. It gives each part of a splat alone, so that a writer needs no
/// rotated copy of the model.
pub struct Rotation {
    quaternion: Quat,
    harmonics: [[f32; 16]; 16],
}

impl Rotation {
    pub fn new(rotation: DQuat) -> Self {
        Self { quaternion: rotation.as_quat(), harmonics: sh_rotation(rotation) }
    }

    pub fn position(&self, splat: &Splat) -> [f32; 3] {
        (self.quaternion * Vec3::from(splat.position)).into()
    }

    /// Of length 1, with w first.
    pub fn orientation(&self, splat: &Splat) -> [f32; 4] {
        let [w, x, y, z] = unit(splat.rotation);
        let [x, y, z, w] = (self.quaternion * Quat::from_xyzw(x, y, z, w)).to_array();
        [w, x, y, z]
    }

    /// One term's red, green and blue. A rotation mixes only the terms of one degree.
    #[inline]
    pub fn harmonic(&self, splat: &Splat, term: usize) -> [f32; 3] {
        const DEGREES: [usize; 16] = [0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3, 3, 3];
        let ([red, green, blue], degree) = (&splat.sh, DEGREES[term]);
        let share = |it: usize| self.harmonics[term][it] * Vec3::new(red[it], green[it], blue[it]);
        (degree.pow(2)..(degree + 1).pow(2)).map(share).sum::<Vec3>().into()
    }
}

impl Splats {
    /// Rotates the model about its origin, view-dependent colour and all.
    pub(crate) fn rotate(&mut self, rotation: DQuat) {
        let (by, terms) = (Rotation::new(rotation), self.higher_terms());
        self.rows.par_iter_mut().for_each(|splat| {
            let before = *splat;
            (splat.position, splat.rotation) = (by.position(&before), by.orientation(&before));
            for term in 1..=terms {
                let colour = by.harmonic(&before, term);
                splat.sh.iter_mut().zip(colour).for_each(|(channel, it)| channel[term] = it);
            }
        });
        self.up = self.up.map(|up| rotation * up);
    }

    /// Rotates and scales the model about zero, and translates it.
    pub(crate) fn transform(&mut self, by: &Similarity) {
        if by.rotation != DMat3::IDENTITY {
            self.rotate(DQuat::from_mat3(&by.rotation).normalize());
        }
        let (scale, growth) = (by.scale as f32, by.scale.ln() as f32);
        self.rows.par_iter_mut().for_each(|splat| {
            splat.position = splat.position.map(|it| it * scale);
            splat.log_scale = splat.log_scale.map(|it| it + growth);
        });
        self.origin = by.apply(self.origin);
        // Other programs ignore the origin, so there is one only where floats need it.
        let reach = Extent::of(&self.sample_positions());
        if reach.centre.length() < FAR * reach.radius {
            self.move_origin(DVec3::ZERO);
        }
    }

    /// As [`Self::rotate`], by a change of axes that may also mirror.
    pub(crate) fn reorient(&mut self, axes: DMat3) {
        let sign = axes.determinant().signum();
        if sign < 0.0 {
            // Through the origin, which leaves a Gaussian's shape and the even degrees as they are.
            self.rows.par_iter_mut().for_each(|splat| {
                splat.position = splat.position.map(|it| -it);
                for channel in &mut splat.sh {
                    (1..4).chain(9..16).for_each(|term| channel[term] *= -1.0);
                }
            });
            self.up = self.up.map(|up| -up);
        }
        self.rotate(DQuat::from_mat3(&(axes * sign)));
    }

    pub(crate) fn limit_degree(&mut self, degree: usize) {
        self.sh_degree = self.sh_degree.min(degree);
        let terms = self.higher_terms();
        self.rows
            .iter_mut()
            .flat_map(|splat| &mut splat.sh)
            .for_each(|channel| channel[1 + terms..].fill(0.0));
    }
}
