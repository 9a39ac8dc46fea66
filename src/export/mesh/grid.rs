//! Voxels that grow with their distance from the middle of a scene, in sparse blocks.

use std::collections::HashSet;

use glam::IVec3;
use rayon::prelude::*;

use crate::core::{median_point, quantile, sample};
use crate::gpu::kernel::*;

/// Cells along a block's side.
pub const BLOCK: usize = 16;
/// A block holds its neighbours' nearest samples too, so that it can be meshed alone.
pub const SIDE: usize = BLOCK + 1;
pub const SAMPLES: usize = SIDE * SIDE * SIDE;
/// What lies this many radii away is sky or horizon.
const FARTHEST: f32 = 20.0;
/// The surface may lie this many voxels from the points that were seen on it.
const MARGIN: f32 = 2.0;

uniforms! {
    /// Within `radius` of the centre, voxels are cubes. Beyond it, distances count by their
    /// logarithm.
    Voxels {
        centre: Triple,
        radius: f32,
        size: f32,
    }
}

impl Voxels {
    pub fn around(points: &[glam::Vec3], size: f32) -> Self {
        let points: Vec<_> = sample(points, 100_000).map(|it| it.as_dvec3()).collect();
        let centre = median_point(&points);
        let radius = 1.25 * quantile(points.iter().map(|it| it.distance(centre)), 0.8) as f32;
        Self { centre: centre.as_vec3().into(), radius: radius.max(size), size }
    }

    /// Enlarges the voxels until at most `most` blocks hold the points, and returns those blocks
    /// too. The surroundings lose their detail before a `subject`, given by its centre and radius,
    /// does.
    pub fn coarsened(
        mut self,
        points: &[glam::Vec3],
        most: usize,
        mut subject: Option<(glam::Vec3, f32)>,
    ) -> (Self, Vec<IVec3>) {
        loop {
            let blocks = self.blocks(points);
            if blocks.len() <= most {
                return (self, blocks);
            }
            match subject.take().filter(|it| it.1 < self.radius) {
                Some((centre, radius)) => (self.centre, self.radius) = (centre.into(), radius),
                None => self.size *= 1.05 * (blocks.len() as f32 / most as f32).sqrt(),
            }
        }
    }

    fn middle(&self) -> glam::Vec3 {
        glam::vec3(self.centre.x, self.centre.y, self.centre.z)
    }

    /// A point's place in voxels.
    pub fn place(&self, point: glam::Vec3) -> glam::Vec3 {
        let offset = point - self.middle();
        let reach = (offset.length() / self.radius).max(1.0);
        offset * ((1.0 + reach.ln()) / (reach * self.size))
    }

    /// The same, unless it is too far.
    pub fn place_of(&self, point: glam::Vec3) -> Option<glam::Vec3> {
        (point.distance(self.middle()) < FARTHEST * self.radius).then(|| self.place(point))
    }

    pub fn point_at(&self, place: glam::Vec3) -> glam::Vec3 {
        let reach = (place.length() * self.size / self.radius).max(1.0);
        self.middle() + place * (self.size * (reach - 1.0).exp() / reach)
    }

    /// The first sample of each block that these points are in or near, in a fixed order.
    pub fn blocks(&self, points: &[glam::Vec3]) -> Vec<IVec3> {
        let of_some = |points: &[glam::Vec3]| {
            let mut spans: Vec<_> = (points.iter().filter_map(|&it| self.place_of(it)))
                .map(|place| {
                    [-MARGIN, MARGIN].map(|it| ((place + it) / BLOCK as f32).floor().as_ivec3())
                })
                .collect();
            spans.dedup();
            let corners = |[low, high]: [IVec3; 2]| {
                (0..8).map(move |it| {
                    IVec3::select(glam::bvec3(it & 1 > 0, it & 2 > 0, it & 4 > 0), high, low)
                })
            };
            HashSet::<_>::from_iter(spans).into_iter().flat_map(corners).collect::<HashSet<_>>()
        };
        let blocks: HashSet<_> = points.par_chunks(1 << 18).flat_map_iter(of_some).collect();
        let mut firsts: Vec<_> = blocks.into_iter().map(|it| it * BLOCK as i32).collect();
        firsts.sort_unstable_by_key(IVec3::to_array);
        firsts
    }
}

#[cube]
impl Voxels {
    /// As [`Self::point_at`].
    pub fn point(&self, place: Vec3) -> Vec3 {
        let reach = (place.dot(place).sqrt() * self.size / self.radius).max(1.0);
        self.centre.get() + place.times(self.size * (reach - 1.0).exp() / reach)
    }

    /// The longest side of the voxel at a point.
    pub fn size_at(&self, point: Vec3) -> f32 {
        let offset = point - self.centre.get();
        self.size * (offset.dot(offset).sqrt() / self.radius).max(1.0)
    }
}
