//! A model that is too large for the GPU, which gets the splats of a few rows of pixels at a time.

use std::ops::Range;

use anyhow::{Result, ensure};
use glam::{Mat3, Vec2, Vec3, Vec4};
use rayon::prelude::*;

use super::gpu_splats::GpuSplats;
use super::uniforms::{Axis, CameraUniforms};
use crate::core::Error;
use crate::gpu::Gpu;
use crate::splats::Splat;

/// No splat is drawn further out than this many standard deviations, and then pixels of dilation.
const REACH: f32 = 3.34;
const DILATED: f32 = 2.5;

pub struct OutOfCore {
    rows: Vec<Splat>,
    /// The centre and reach of each.
    spheres: Vec<Vec4>,
    capacity: usize,
    /// Those on the GPU, in order.
    resident: Vec<u32>,
}

/// A splat, and the heights in the picture between which it lies.
pub type Seen = (u32, Vec2);

impl OutOfCore {
    pub fn new(rows: Vec<Splat>, capacity: usize) -> Self {
        let sphere = |it: &Splat| {
            Vec3::from(it.position).extend(REACH * Vec3::from(it.log_scale).max_element().exp())
        };
        Self { spheres: rows.par_iter().map(sphere).collect(), rows, capacity, resident: vec![] }
    }

    pub fn in_frustum(&self, camera: &CameraUniforms) -> Vec<Seen> {
        let [right, down, forward, eye] =
            [camera.right, camera.down, camera.forward, camera.position]
                .map(|it| Vec3::new(it.x, it.y, it.z));
        let (to_camera, is_parallel) =
            (Mat3::from_cols(right, down, forward).transpose(), camera.is_parallel != 0);
        let seen = |(index, sphere): (usize, &Vec4)| {
            let local = to_camera * (sphere.truncate() - eye);
            let span = |axis: Axis, offset: f32| {
                let depth = if is_parallel { 1.0 } else { local.z };
                let slope = axis.focal * offset / depth;
                let held = if is_parallel { 0.0 } else { slope.max(axis.low).min(axis.high) };
                let reach = sphere.w * axis.focal.hypot(held) / depth + DILATED;
                let span = axis.centre + slope + Vec2::new(-reach, reach);
                (span.x < axis.size as f32 && span.y > 0.0).then_some(span)
            };
            span(camera.x, local.x).filter(|_| local.z > 0.99 * camera.near)?;
            Some((index as u32, span(camera.y, local.y)?))
        };
        self.spheres.par_iter().enumerate().filter_map(seen).collect()
    }

    /// Brings a band's splats into `page`. If one row has too many, its smallest are left out.
    pub fn load(
        &mut self,
        gpu: &Gpu,
        page: &mut GpuSplats,
        seen: &[Seen],
        band: &Range<u32>,
    ) -> Result<()> {
        let is_inside = |it: &&Seen| it.1.x < band.end as f32 && it.1.y > band.start as f32;
        let mut needed: Vec<Seen> = seen.par_iter().filter(is_inside).copied().collect();
        if needed.len() > self.capacity {
            ensure!(band.len() == 1, Error::OutOfMemory("the band has too many splats".into()));
            needed.par_sort_by(|a, b| (a.1.x - a.1.y).total_cmp(&(b.1.x - b.1.y)));
            needed.truncate(self.capacity);
            needed.par_sort_by_key(|it| it.0);
        }
        if !needed.par_iter().all(|it| self.resident.binary_search(&it.0).is_ok()) {
            self.resident = needed.into_iter().map(|it| it.0).collect();
            let splats = self.resident.par_iter().map(|&it| self.rows[it as usize]);
            page.fill(gpu, &splats.collect::<Vec<_>>());
        }
        Ok(())
    }
}
