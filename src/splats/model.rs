//! Splats on the host.

use std::sync::Arc;

use anyhow::{Result, bail};
use glam::{DVec3, Mat3, Quat, Vec3, Vec4};
use rayon::prelude::*;

use crate::core::{bounds, sample};
use crate::geometry::orbit::Orbit;
use crate::geometry::{Camera, Exposures, FrameMark, Horizon};

/// The constant harmonic: colour = 0.5 + `SH_DC` × the first coefficient.
pub const SH_DC: f32 = 0.282_094_8;

/// A 2D Gaussian becomes a 3D one this many e-folds thinner than it is wide.
const FLAT: f32 = 6.0;
/// A log scale below this stands for no thickness at all.
const NO_THICKNESS: f32 = -50.0;

/// One Gaussian, with its parameters as a 3DGS PLY stores them.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Splat {
    /// The mean, counted from [`Splats::origin`].
    pub position: [f32; 3],
    /// A logit.
    pub opacity: f32,
    /// The natural logarithms of the standard deviations.
    pub log_scale: [f32; 3],
    /// A quaternion (w, x, y, z) of any length.
    pub rotation: [f32; 4],
    /// Spherical harmonics of red, green and blue; zero above the model's degree.
    pub sh: [[f32; 16]; 3],
}

impl Splat {
    /// A splat of one colour from all sides.
    pub fn new(
        position: [f32; 3],
        log_scale: [f32; 3],
        rotation: [f32; 4],
        colour: [f32; 3],
        alpha: f32,
    ) -> Self {
        let mut splat = Self { position, log_scale, rotation, ..Self::default() };
        splat.set_alpha(alpha);
        for (channel, value) in splat.sh.iter_mut().zip(colour) {
            channel[0] = (value - 0.5) / SH_DC;
        }
        splat
    }

    /// In the world.
    pub(crate) fn place(&self, origin: DVec3) -> DVec3 {
        origin + Vec3::from(self.position).as_dvec3()
    }

    /// The principal axes, each one standard deviation long.
    pub(crate) fn axes(&self) -> Mat3 {
        let [w, x, y, z] = Vec4::from(self.rotation).normalize_or(Vec4::X).into();
        Mat3::from_quat(Quat::from_xyzw(x, y, z, w))
            * Mat3::from_diagonal(Vec3::from(self.log_scale).exp())
    }

    pub(crate) fn is_finite(&self) -> bool {
        let values: &[f32] = bytemuck::cast_slice(std::slice::from_ref(self));
        values.iter().fold(true, |all, value| all & value.is_finite())
    }

    /// Surfel trainers give a flat axis a log scale of −10¹⁰ or −∞, or none.
    pub(super) fn thicken_if_flat(&mut self) {
        let others = self.log_scale.into_iter().filter(|&it| it >= NO_THICKNESS).reduce(f32::min);
        for axis in self.log_scale.iter_mut().filter(|it| **it < NO_THICKNESS) {
            *axis = others.map_or(NO_THICKNESS, |least| least - FLAT);
        }
    }

    /// The opacity, from 0 to 1.
    pub fn alpha(&self) -> f32 {
        1.0 / (1.0 + (-self.opacity).exp())
    }

    /// Sets the opacity, from 0 to 1.
    pub fn set_alpha(&mut self, alpha: f32) {
        let alpha = alpha.clamp(1e-6, 1.0 - 1e-6);
        self.opacity = (alpha / (1.0 - alpha)).ln();
    }

    /// The colour without its view-dependent part, from 0 to 1.
    pub fn base_colour(&self) -> [f32; 3] {
        self.sh.each_ref().map(|channel| 0.5 + SH_DC * channel[0])
    }
}

/// Gaussians, and how they are to be drawn. A [`Model`](crate::Model) adds their cameras and past.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Splats {
    pub(crate) rows: Vec<Splat>,
    /// Where positions count from, so that a survey far from zero keeps its precision.
    pub(crate) origin: DVec3,
    pub(crate) sh_degree: usize,
    /// Whether the splats were trained with Mip-Splatting's filter, and so must be drawn with it.
    pub(crate) antialiased: bool,
    pub(crate) up: Option<DVec3>,
    /// Whether they are from an SPZ file that does not name its axes.
    pub(crate) has_assumed_axes: bool,
    pub(crate) mark: Option<FrameMark>,
    /// Those that training fitted, at which the splats are scored. No format holds them.
    pub(crate) exposures: Option<Arc<Exposures>>,
}

impl From<Vec<Splat>> for Splats {
    fn from(rows: Vec<Splat>) -> Self {
        Self { rows, sh_degree: 3, ..Self::default() }
    }
}

impl Splats {
    /// The number of splats.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there are no splats.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The splats.
    pub fn as_slice(&self) -> &[Splat] {
        &self.rows
    }

    /// The splats, to be changed, added to or thinned.
    pub fn as_mut_vec(&mut self) -> &mut Vec<Splat> {
        &mut self.rows
    }

    /// The point in the world from which positions count. It is zero unless the scene lies so
    /// far away that floats could not hold it.
    pub fn origin(&self) -> [f64; 3] {
        self.origin.into()
    }

    /// The highest degree of spherical harmonics, from 0 to 3.
    pub fn sh_degree(&self) -> usize {
        self.sh_degree
    }

    /// Other splats of the same model.
    pub(crate) fn with_rows(&self, rows: Vec<Splat>) -> Self {
        Self { rows, exposures: self.exposures.clone(), ..*self }
    }

    /// An orbit guided by `cameras` if they show these splats, which may have been moved since.
    pub(crate) fn orbit(&self, cameras: &[Camera]) -> Orbit {
        let orbit = (!cameras.is_empty()).then(|| Orbit::among(cameras));
        let agrees = |orbit: &Orbit| self.up.is_none_or(|up| up.dot(orbit.up) > 0.99);
        orbit.filter(agrees).unwrap_or_else(|| Orbit::around(&self.sample_positions(), self.up))
    }

    /// As [`Self::orbit`], adjusted to show an object whole, such as one that was cropped out.
    pub(crate) fn framed_orbit(&self, cameras: &[Camera]) -> Orbit {
        self.orbit(cameras).framing(&self.sample_positions(), cameras)
    }

    /// Beyond which splats are far background. `cameras` may be none.
    pub(crate) fn horizon(&self, cameras: &[Camera]) -> Horizon {
        Horizon::of(cameras, &self.sample_positions())
    }

    /// For each splat, whether it is far background.
    pub(crate) fn far_background(&self, cameras: &[Camera]) -> Vec<bool> {
        let horizon = self.horizon(cameras);
        self.rows.par_iter().map(|it| horizon.is_beyond(it.place(self.origin))).collect()
    }

    pub(crate) fn remove(&mut self, indices: impl IntoIterator<Item = usize>) {
        let mut stays = vec![true; self.len()];
        indices.into_iter().for_each(|index| stays[index] = false);
        let mut stays = stays.into_iter();
        self.rows.retain(|_| stays.next() == Some(true));
        self.rows.shrink_to_fit();
    }

    /// Adds splats of the same world.
    pub(crate) fn append(&mut self, mut more: Self) {
        more.move_origin(self.origin);
        self.sh_degree = self.sh_degree.max(more.sh_degree);
        // Doubling would take more memory than the largest models leave.
        self.rows.reserve_exact(more.len());
        self.rows.append(&mut more.rows);
    }

    pub(crate) fn drop_non_finite(&mut self) -> usize {
        let before = self.rows.len();
        if !self.rows.par_iter().all(Splat::is_finite) {
            self.rows.retain(Splat::is_finite);
        }
        before - self.rows.len()
    }

    /// Harmonics in each channel beyond the first.
    pub(crate) fn higher_terms(&self) -> usize {
        (self.sh_degree + 1).pow(2) - 1
    }

    /// Keeps the splats where they are, counting their positions from `origin`.
    pub(crate) fn move_origin(&mut self, origin: DVec3) {
        let shift = self.origin - origin;
        self.rows.par_iter_mut().for_each(|splat| {
            splat.position = (Vec3::from(splat.position).as_dvec3() + shift).as_vec3().into();
        });
        self.origin = origin;
    }

    /// The lowest and the highest corner of the box around the splats, from the origin.
    pub(crate) fn bounds(&self) -> Option<[Vec3; 2]> {
        let of_part = |rows: &[Splat]| bounds(rows.iter().map(|splat| splat.position.into()));
        let parts: Vec<_> = self.rows.par_chunks(1 << 14).filter_map(of_part).collect();
        bounds(parts.into_iter().flatten())
    }

    /// Positions in the world of up to about 100,000 splats, spread over the model.
    pub(crate) fn sample_positions(&self) -> Vec<DVec3> {
        let sample = sample(&self.rows, 100_000);
        sample.map(|splat| splat.place(self.origin)).collect()
    }
}

/// The SH degree with this many harmonics beyond the first, over all three channels.
pub fn degree_of(higher_values: usize) -> Result<usize> {
    match [0, 9, 24, 45, 72].iter().position(|&count| count == higher_values) {
        Some(degree) => Ok(degree),
        None => bail!("it has {higher_values} higher harmonics, not 0, 9, 24, 45 or 72"),
    }
}

/// Sorts along a Z curve, which keeps neighbours in space close in memory. Coordinates are
/// ranked first, so that far strays do not crowd everything else into one cell.
pub fn morton_order(positions: &[Vec3]) -> Vec<u32> {
    const BITS: usize = 16;
    let spread_bytes: [u64; 256] =
        std::array::from_fn(|byte| (0..8).map(|bit| (byte as u64 >> bit & 1) << (3 * bit)).sum());
    let cells_along = |axis: usize| {
        let mut ranked: Vec<_> = positions.iter().map(|it| it[axis]).zip(0u32..).collect();
        ranked.par_sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut cells = vec![0; positions.len()];
        for (rank, (_, index)) in ranked.into_iter().enumerate() {
            cells[index as usize] = (((rank as u64) << BITS) / positions.len() as u64) as u16;
        }
        cells
    };
    let cells: Vec<_> = (0..3).into_par_iter().map(cells_along).collect();
    let code = |index: usize| {
        let spread = |axis: usize| {
            let [low, high] =
                cells[axis][index].to_le_bytes().map(|it| spread_bytes[usize::from(it)]);
            (low | high << 24) << axis
        };
        (spread(0) | spread(1) | spread(2), index as u32)
    };
    let mut codes: Vec<_> = (0..positions.len()).into_par_iter().map(code).collect();
    codes.par_sort_unstable();
    codes.into_iter().map(|it| it.1).collect()
}
