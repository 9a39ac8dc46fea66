//! Multi-view consistency: a patch of the photo, carried through the pixel's plane into another
//! photo, should look the same there (Chen et al. 2024, PGSR).
//!
//! The term is the mean of 1 − max(NCC, 0)², so a patch that the other photo cannot see has little
//! gradient.

use super::raster::Raster;
use crate::geometry::{Camera, Pose};
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};
use crate::render::device::SurfaceTexel;

/// A patch has this many samples on each side of its middle, this many pixels apart.
pub const REACH: u32 = 2;
pub const SPACING: f32 = 1.5;
const SIDE: u32 = 2 * REACH + 1;
const SAMPLES: f32 = (SIDE * SIDE) as f32;
/// Added to a patch's sum of squares, in levels², so that noise on a plain wall matches nothing.
pub const PLAIN: f32 = 4.0 * SAMPLES;
/// The least cosine between a plane's normal and the ray.
pub const LEAST_FACING: f32 = 0.15;

uniforms! {
    /// From one camera's frame to another's: the columns of a rotation, and a translation.
    Motion {
        x: Triple,
        y: Triple,
        z: Triple,
        translation: Triple,
    }
}

impl Motion {
    /// From the world, whose points count from `origin`.
    pub fn from_world(origin: glam::DVec3, to: &Camera) -> Self {
        Self::between(&to.with_pose(Pose { position: origin, ..Pose::IDENTITY }), to)
    }

    pub fn between(from: &Camera, to: &Camera) -> Self {
        let rotation = (to.rotation * from.rotation.transpose()).as_mat3();
        let translation = (to.rotation * (from.position - to.position)).as_vec3().into();
        Self {
            x: rotation.x_axis.into(),
            y: rotation.y_axis.into(),
            z: rotation.z_axis.into(),
            translation,
        }
    }
}

#[cube]
impl Motion {
    pub fn rotation(&self) -> Mat3 {
        Mat3 { x: self.x.get(), y: self.y.get(), z: self.z.get() }
    }

    pub fn apply(&self, point: Vec3) -> Vec3 {
        self.rotation().apply(point) + self.translation.get()
    }
}

pub struct MultiView {
    /// A byte a pixel, with zero for one that does not count.
    pub greys: Buffer,
    pub own: Raster,
    pub others: Vec<(Raster, Motion)>,
    /// Which pixel of each square of four is taken.
    pub phase: u32,
    pub weight: f32,
}

impl MultiView {
    pub fn add_gradient(&self, gpu: &Gpu, (image, frame): (&Buffer, Raster), gradient: &Buffer) {
        let squares = (frame.width.div_ceil(2) * frame.height.div_ceil(2)) as usize;
        let weight = self.weight / (squares * self.others.len()) as f32;
        for (other, motion) in &self.others {
            launch!(
                gpu,
                multi_view,
                grid_for(squares),
                GROUP_DIM,
                image,
                self.greys,
                gradient,
                frame,
                self.own,
                other,
                motion,
                self.phase,
                weight
            );
        }
    }
}

#[cube]
fn byte(greys: &[u32], index: usize) -> f32 {
    ((greys[index / 4] >> (8 * (index as u32 % 4))) & 255) as f32
}

/// The grey level at a place, its derivatives in x and y, and zero if any of its pixels does not
/// count.
#[cube]
fn sample(greys: &[u32], map: &Raster, place: Vec2) -> Vec4 {
    let corner = (place - Vec2::new(0.5)).floor();
    let share = place - Vec2::new(0.5) - corner;
    let mut sampled = Vec4::new(0.0);
    if map.holds(place, 0.5) {
        let first = map.index(corner);
        let below = first + map.width as usize;
        let left = vec2(byte(greys, first), byte(greys, below));
        let right = vec2(byte(greys, first + 1), byte(greys, below + 1));
        let (rows, least) = (left + (right - left).times(share.x()), left.min(right));
        let down = vec2(1.0 - share.y(), share.y());
        let across = (right - left).dot(down);
        sampled = vec4(rows.dot(down), across, rows.y() - rows.x(), least.x().min(least.y()));
    }
    sampled
}

/// A thread owns a pixel of a square of four. Across a plane the inverse depth is linear in the
/// ray, so the term depends on the pixel through three numbers: that, and its two slopes.
#[cube(launch, create_dummy_kernel)]
fn multi_view(
    image: &[Vec4],
    greys: &[u32],
    gradient: &mut [Vec4],
    frame: Raster,
    own: Raster,
    other: Raster,
    motion: Motion,
    phase: u32,
    weight: f32,
) {
    let columns = frame.width / 2 + frame.width % 2;
    let x = ABSOLUTE_POS as u32 % columns * 2 + phase % 2;
    let y = ABSOLUTE_POS as u32 / columns * 2 + phase / 2;
    if x >= frame.width || y >= frame.height {
        terminate!();
    }
    let pixel = (y * frame.width + x) as usize;
    let (it, ray) = (SurfaceTexel::load(image, pixel), frame.ray(x, y));
    let facing = it.normal.dot(ray);
    let cosine = -facing * inverse_length(it.normal) * inverse_length(ray);
    if it.median <= 0.0 || it.depth <= 0.0 || cosine < LEAST_FACING {
        terminate!();
    }
    let (inverse_depth, tilt) = (1.0f32 / it.mean(), it.normal.times(1.0f32 / facing));
    let rotation = motion.rotation();
    let (translation, middle) = (motion.translation.get(), sample(greys, &own, own.place(ray)).x());

    // With a and b the two photos' levels, and J the derivative of b with respect to those three
    // numbers.
    let mut sums = Vec2::new(0.0);
    let mut products = Vec3::new(0.0);
    let mut j = Vec3::new(0.0);
    let mut j_a = Vec3::new(0.0);
    let mut j_b = Vec3::new(0.0);
    let mut least = 1.0f32;
    for index in 0..SIDE * SIDE {
        let steps = vec2((index % SIDE) as f32, (index / SIDE) as f32) - Vec2::new(REACH as f32);
        let aside = vec3(steps.x() / own.focal_x, steps.y() / own.focal_y, 0.0).times(SPACING);
        let there = rotation.apply(ray + aside)
            + translation.times(inverse_depth * (1.0 + tilt.dot(aside)));
        let here = sample(greys, &own, own.place(ray + aside));
        let seen = sample(greys, &other, other.place(there));
        least = least.min(here.w()).min(seen.w()).min(there.z());
        let moved =
            (translation - there.times(translation.z() / there.z())).times(1.0f32 / there.z());
        let slope = seen.y() * other.focal_x * moved.x() + seen.z() * other.focal_y * moved.y();
        let (a, b) = (here.x() - middle, seen.x() - middle);
        let slopes = vec3(aside.x(), aside.y(), 1.0).times(slope);
        sums += vec2(a, b);
        products += vec3(a * a, b * b, a * b);
        j += slopes;
        j_a += slopes.times(a);
        j_b += slopes.times(b);
    }
    let means = sums.times(1.0f32 / SAMPLES);
    let spread_a = products.x() - sums.x() * means.x() + PLAIN;
    let spread_b = products.y() - sums.y() * means.y() + PLAIN;
    let covariance = products.z() - sums.x() * means.y();
    if least > 0.0 && covariance > 0.0 {
        let grad_a = j_a - j.times(means.x());
        let grad_b = (j_b - j.times(means.y())).times(covariance / spread_b);
        let grad = (grad_a - grad_b).times(-2.0f32 * weight * covariance / (spread_a * spread_b));
        let grad_slopes = vec3(grad.x(), grad.y(), 0.0);
        let grad_normal =
            (grad_slopes - ray.times(grad_slopes.dot(tilt))).times(inverse_depth / facing);
        let grad_mean = -(grad.z() + grad_slopes.dot(tilt)) * inverse_depth * inverse_depth;
        it.add_gradient(gradient, pixel, extend(grad_normal, 0.0), grad_mean, 0.0);
    }
}
