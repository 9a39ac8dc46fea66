//! What each splat does for a picture, from blending's backward pass.
//!
//! ∂C/∂ln α is, to first order, the change ΔC that removing a splat makes to the picture. With
//! random signs as the pixels' gradient, the square of the splat's gradient has the mean ‖ΔC‖²
//! (Hutchinson 1989).

use anyhow::Result;

use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};
use crate::render::device::Projected;
use crate::render::{Bins, BlendGradient, Pipeline};

/// Sums over pixels and views.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Influence {
    /// The squared change that its removal would make.
    pub sensitivity: f32,
    /// How much the squared error against the photos would fall, to first order.
    pub loss_gradient: f32,
    /// Its weight in all pixels, and in those that the photos' masks and alpha keep.
    pub blend_weight: f32,
    pub masked_weight: f32,
}

uniforms! {
    /// What a picture is seen against.
    Backdrop {
        colour: Triple,
        /// 1 if alpha counts as a fourth channel, and otherwise 0.
        alpha: f32,
        /// What the top level of a photo stands for.
        white: f32,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Probe {
    Sensitivity,
    LossGradient,
    BlendWeight,
}

pub struct Prober {
    gpu: Gpu,
    gradient: BlendGradient,
    upstream: Buffer,
    /// The texels of the photo that the picture is compared with.
    pub photo: Buffer,
    totals: Buffer,
    pub backdrop: Backdrop,
}

impl Prober {
    pub fn new(gpu: &Gpu, splats: usize, pixels: usize, backdrop: Backdrop) -> Result<Self> {
        Ok(Self {
            gpu: gpu.clone(),
            gradient: BlendGradient::new(gpu, splats)?,
            upstream: gpu.alloc(4 * pixels)?,
            photo: gpu.alloc(pixels)?,
            totals: gpu.alloc(4 * splats)?,
            backdrop,
        })
    }

    /// Adds the picture of `len` splats that the pipeline has just drawn.
    pub fn add(&self, probe: Probe, pipeline: &Pipeline, bins: &Bins, len: usize, salt: u32) {
        let (gpu, image, pixels) = (&self.gpu, &pipeline.rasterizer.image, bins.tiling.pixels());
        let (is_loss_gradient, is_blend_weight) =
            (probe == Probe::LossGradient, probe == Probe::BlendWeight);
        launch!(
            gpu,
            fill_probe,
            grid_for(pixels),
            GROUP_DIM,
            image,
            self.photo,
            self.upstream,
            self.backdrop,
            salt,
            pixels,
            is_loss_gradient,
            is_blend_weight
        );
        self.gradient.compute(gpu, bins, (&pipeline.projected, len), image, &self.upstream);
        launch!(
            gpu,
            add_influence,
            grid_for(len),
            GROUP_DIM,
            pipeline.projected,
            self.gradient.sums,
            self.totals,
            len,
            is_loss_gradient,
            is_blend_weight
        );
    }

    /// Starts the sums afresh.
    pub fn take(&self, len: usize) -> Result<Vec<Influence>> {
        let mut totals = self.gpu.read(&self.totals)?;
        self.gpu.clear(&self.totals);
        totals.truncate(len);
        Ok(totals)
    }
}

/// A thread owns a pixel.
#[cube(launch, create_dummy_kernel)]
fn fill_probe(
    image: &[Vec4],
    photo: &[u32],
    upstream: &mut [Vec4],
    backdrop: Backdrop,
    salt: u32,
    pixels: usize,
    #[comptime] is_loss_gradient: bool,
    #[comptime] is_blend_weight: bool,
) {
    let pixel = ABSOLUTE_POS;
    if pixel >= pixels {
        terminate!();
    }
    let texel = photo[pixel];
    let (counts, alpha) =
        (f32::cast_from(texel >> 24 > 0), ((texel >> 24) as f32 - 1.0).max(0.0) / 254.0);
    if is_blend_weight {
        upstream[pixel] = vec4(1.0, alpha, 0.0, 0.0);
    } else {
        let behind = backdrop.colour.get();
        let grad_shown = if is_loss_gradient {
            let levels = unpack_bytes(texel).xyz();
            let gap = image[pixel] - extend(levels.times(backdrop.white / 255.0), alpha);
            extend(gap.xyz() - behind.times(gap.w()), gap.w()).times(2.0 * counts)
        } else {
            let bits = hash(pixel as u32 ^ salt) >> 28;
            vec4(
                (bits & 1) as f32,
                ((bits >> 1) & 1) as f32,
                ((bits >> 2) & 1) as f32,
                (bits >> 3) as f32,
            )
            .times(2.0)
                - Vec4::new(1.0)
        };
        upstream[pixel] = extend(
            grad_shown.xyz(),
            backdrop.alpha * grad_shown.w() - behind.dot(grad_shown.xyz()),
        );
    }
}

/// A thread owns a splat, and leaves its gradient zeroed.
#[cube(launch, create_dummy_kernel)]
fn add_influence(
    projected: &[Vec4],
    gradients: &mut [Vec4],
    totals: &mut [Vec4],
    len: usize,
    #[comptime] is_loss_gradient: bool,
    #[comptime] is_blend_weight: bool,
) {
    let splat = ABSOLUTE_POS;
    if splat < len {
        let (grad_place, grad_colour) = (gradients[3 * splat], gradients[3 * splat + 2]);
        let grad_log_alpha = grad_place.z() * Projected::load(projected, splat).opacity;
        totals[splat] += if is_blend_weight {
            vec4(0.0, 0.0, grad_colour.x(), grad_colour.y())
        } else if is_loss_gradient {
            vec4(0.0, grad_log_alpha, 0.0, 0.0)
        } else {
            vec4(grad_log_alpha * grad_log_alpha, 0.0, 0.0, 0.0)
        };
        #[unroll]
        for part in 0..3usize {
            gradients[3 * splat + part] = Vec4::new(0.0);
        }
    }
}
