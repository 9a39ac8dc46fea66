//! From the gradient of depths and normals to that of the splats' geometry.
//!
//! The sums are those of [`super::sums`], with the normal for the colour. The last three words hold
//! e, e·u and e·v, where e is ∂L/∂depth of the splat in a pixel.

use anyhow::Result;

use super::bin::Bins;
use super::blend_backward::Backward;
use super::footprint::Footprint;
use super::gpu_splats::{GEOMETRY_COLUMNS, Gaussian, GpuSplats};
use super::hits::STRETCH;
use super::projected::PROJECTED_WORDS;
use super::sums::{Sums, depth_steps_a_unit};
use super::surface_texel::SurfaceTexel;
use super::surfel::Surfel;
use super::table::{Table, cell};
use super::uniforms::CameraUniforms;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};

#[derive(Clone)]
pub struct SurfaceGradient {
    /// Holds the surfels, until [`Self::compute`] replaces them with the geometry table's gradient.
    pub table: Buffer,
    pub sums: Buffer,
    /// The largest ∂L/∂weight and ∂L/∂depth of any pixel, which set the fixed-point units.
    peaks: Buffer,
}

impl SurfaceGradient {
    pub const BYTES_A_SPLAT: u64 = 8 * PROJECTED_WORDS as u64;

    pub fn new(gpu: &Gpu, splats: usize) -> Result<Self> {
        Ok(Self {
            table: Table::new(gpu, splats.max(1), GEOMETRY_COLUMNS)?.buffer,
            sums: gpu.alloc(splats.max(1) * PROJECTED_WORDS)?,
            peaks: gpu.alloc(4)?,
        })
    }

    /// Carries the gradient of `image` back to the page that was blended into it.
    pub fn compute(
        &self,
        gpu: &Gpu,
        (model, camera): (&GpuSplats, &CameraUniforms),
        bins: &Bins,
        images: [&Buffer; 2],
        transmittance_cutoff: f32,
    ) {
        self.sum(gpu, bins, images, transmittance_cutoff);
        self.convert(gpu, (model, camera), &self.sums);
    }

    /// The first half of [`Self::compute`], which fills the sums.
    pub fn sum(
        &self,
        gpu: &Gpu,
        bins: &Bins,
        [image, upstream]: [&Buffer; 2],
        transmittance_cutoff: f32,
    ) {
        let (Self { table, sums, peaks }, pixels) = (self, bins.tiling.pixels());
        gpu.stage("surface backward", || {
            gpu.clear(peaks);
            launch!(gpu, find_peaks, grid_for(pixels), GROUP_DIM, image, upstream, peaks, pixels);
            let pass = Backward {
                image,
                upstream,
                peaks: Some(peaks),
                sums,
                transmittance_cutoff,
                scores: false,
            };
            pass.run(gpu, bins, table);
        });
    }

    /// The second half, from a page's sums.
    pub fn convert(&self, gpu: &Gpu, (page, camera): (&GpuSplats, &CameraUniforms), sums: &Buffer) {
        let (Self { table, peaks, .. }, len, geometry) = (self, page.len, &page.geometry.buffer);
        launch!(
            gpu,
            to_geometry,
            grid_for(len),
            GROUP_DIM,
            geometry,
            peaks,
            sums,
            table,
            camera,
            len
        );
    }
}

/// A thread owns a pixel.
#[cube(launch, create_dummy_kernel)]
#[allow(clippy::needless_range_loop, reason = "a kernel has no iterators")]
fn find_peaks(image: &[Vec4], upstream: &[Vec4], peaks: &mut [Atomic<u32>], pixels: usize) {
    let pixel = ABSOLUTE_POS.min(pixels - 1);
    let (it, grad) = (SurfaceTexel::load(image, pixel), SurfaceTexel::load(upstream, pixel));
    let grad_weight = extend(grad.normal, grad.alpha).abs().dot(Vec4::new(1.0));
    let own =
        vec2(grad_weight + grad.depth.abs() * it.farthest, grad.depth.abs() + grad.median.abs());
    #[unroll]
    for peak in 0..2usize {
        // Positive floats order as their bits do.
        let bits = u32::reinterpret(own.extract(peak).max(1e-25));
        if bits > peaks[peak].load() {
            peaks[peak].fetch_max(bits);
        }
    }
}

/// A thread owns a splat, and turns its sums into the gradient of its row of the geometry table.
#[cube(launch, create_dummy_kernel)]
fn to_geometry(
    geometry: &[Vec4],
    peaks: &[u32],
    sums: &mut [UVec4],
    gradient: &mut [Vec4],
    camera: CameraUniforms,
    len: usize,
) {
    let splat = ABSOLUTE_POS;
    if splat >= len {
        terminate!();
    }
    let grad_depth = Sums::take_last_three(sums, splat);
    let own = Sums::take(sums, splat);
    if own.is_touched() || grad_depth.x() != 0.0 {
        let (gaussian, pixels) = (Gaussian::load(geometry, splat), camera.x.size * camera.y.size);
        let it = Footprint::of(&gaussian, &camera);
        let surfel = Surfel::of(&gaussian, &it, &camera);
        let e = grad_depth.times(1.0f32 / depth_steps_a_unit(it.shape, pixels, peaks[1]));
        let e_dy = e.z() / (STRETCH * it.shape.z());
        let mut grad = own.gradient(it.opacity, it.shape, pixels, peaks[0]);
        grad.centre -= surfel.slopes.times(e.x());
        grad.depth = e.x();
        grad.spare = vec2((e.y() / STRETCH - it.shape.y() * e_dy) / it.shape.x(), e_dy);
        surfel.backward(&gaussian, &it, &camera, &grad).store(gradient, splat);
    } else {
        #[unroll]
        for column in 0..GEOMETRY_COLUMNS {
            gradient[cell(splat, column, GEOMETRY_COLUMNS)] = Vec4::new(0.0);
        }
    }
}
