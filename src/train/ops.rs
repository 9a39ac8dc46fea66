//! Differentiable splatting on Burn tensors.
//!
//! Chain [`project`], [`rasterize`] and [`photometric_loss`] with any other tensor operations,
//! call `backward()`, and read the gradients of [`SplatTensors`]. `docs/examples/fit.rs` shows how.
//! [`surface`] gives depths and normals in the same way.
//! The errors of these functions convert into [`Error`](crate::Error).

use anyhow::{Result, ensure};
use burn::tensor::Tensor;
use glam::{DVec3, UVec2};

use super::loss::{Comparison, PhotometricLoss};
use crate::geometry::Camera;
use crate::gpu::{Gpu, Graph, Operand};
use crate::render::device::{PROJECTED_WORDS, TRANSMITTANCE_MIN};
use crate::render::{
    BlendGradient, CameraUniforms, DepthOrder, GpuSplats, Paint, Rasterizer, RenderSettings,
    SURFACE_WORDS, SurfaceGradient, Table,
};

/// Callers rely on these, so they do not follow the trainer's settings.
const LOSS_WEIGHTS: [f32; 3] = [0.7, 3.0, 0.4];

/// The parameters of N splats, stored as in a 3DGS PLY, on [`Gpu::device`].
#[derive(Clone, Debug)]
pub struct SplatTensors {
    /// `[N, 3]`.
    pub positions: Tensor<2>,
    /// `[N, 3]`: the natural logarithms of the standard deviations.
    pub log_scales: Tensor<2>,
    /// `[N, 4]`: quaternions (w, x, y, z) of any length.
    pub rotations: Tensor<2>,
    /// `[N]`: logits.
    pub opacities: Tensor<1>,
    /// `[N, 3, K]`: for red, green and blue, K = 1, 4, 9 or 16 spherical harmonics.
    pub harmonics: Tensor<3>,
}

impl SplatTensors {
    /// The rows of the geometry table.
    fn geometry(&self) -> Result<Tensor<2>> {
        let Self { positions, log_scales, rotations, opacities, harmonics } = self.clone();
        let [len, channels, terms] = harmonics.dims();
        ensure!(
            len > 0
                && channels == 3
                && [1, 4, 9, 16].contains(&terms)
                && [positions.dims(), log_scales.dims(), rotations.dims()]
                    == [[len, 3], [len, 3], [len, 4]]
                && opacities.dims() == [len],
            "the splat tensors do not have the shapes that `SplatTensors` describes"
        );
        let columns =
            vec![positions, opacities.reshape([len, 1]), pad(log_scales, 1, 4), rotations];
        Ok(Tensor::cat(columns, 1))
    }
}

/// Depths along the camera's axis, and normals, from [`surface`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SurfaceTensors {
    /// `[height, width, 3]`: facing the camera, in its frame, and premultiplied by alpha.
    pub normals: Tensor<3>,
    /// `[height, width, 1]`.
    pub alpha: Tensor<3>,
    /// `[height, width, 1]`: the mean depth, premultiplied by alpha.
    pub depth: Tensor<3>,
    /// `[height, width, 1]`: the depth of the splat that brings alpha to a half, or else zero.
    pub median_depth: Tensor<3>,
}

/// Settings for [`project`], [`rasterize`] and [`surface`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Splats nearer to the camera than this are not drawn.
    pub near: f32,
    /// Whether to fade splats that are smaller than a pixel, as Mip-Splatting does.
    pub antialias: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { near: 0.01, antialias: false }
    }
}

impl Options {
    fn uniforms(self, camera: &Camera) -> CameraUniforms {
        let (near, antialias) = (self.near.max(0.0), self.antialias);
        RenderSettings { origin: DVec3::ZERO, near, antialias }.uniforms(camera)
    }
}

/// Projects splats to the screen. The result is `[N, 12]`, with the columns
/// x, y, opacity, depth, a, b, d, 0, red, green, blue, 0. At (dx, dy) pixels from (x, y), a splat's
/// alpha is opacity · exp(−(a·dx + b·dy)² − (d·dy)²). A splat that is out of sight is all zeros.
pub fn project(
    gpu: &Gpu,
    splats: &SplatTensors,
    camera: &Camera,
    options: Options,
) -> Result<Tensor<2>> {
    project_through(gpu, splats, options.uniforms(camera))
}

pub(crate) fn project_through(
    gpu: &Gpu,
    splats: &SplatTensors,
    view: CameraUniforms,
) -> Result<Tensor<2>> {
    let (geometry, [len, _, terms]) = (splats.geometry()?, splats.harmonics.dims());
    let harmonics = &splats.harmonics;
    let channel = |index| pad(harmonics.clone().narrow(1, index, 1).reshape([len, terms]), 1, 16);
    let [geometry, red, green, blue] =
        [geometry, channel(0), channel(1), channel(2)].map(|rows| as_table(gpu, rows));
    GpuSplats::project_tensors(gpu, [geometry?, red?, green?, blue?], len, view)
}

/// Blends projected splats into a `[height, width, 4]` picture of premultiplied red, green, blue
/// and alpha. Waits for the GPU. Today's options all act in [`project`].
pub fn rasterize(
    gpu: &Gpu,
    projected: Tensor<2>,
    camera: &Camera,
    _options: Options,
) -> Result<Tensor<3>> {
    let [len, columns] = projected.dims();
    ensure!(
        columns == PROJECTED_WORDS,
        "projected splats have {PROJECTED_WORDS} columns, not {columns}"
    );
    let size = drawable_size(camera)?;
    let projected = Operand::new(gpu, projected)?;
    let mut rasterizer = Rasterizer::new(gpu, len, camera.pixels())?;
    let bins = rasterizer.draw_whole(&projected.values, len, size, DepthOrder::EXACT)?;
    Ok(rasterizer.record(&Graph::Open, projected, len, bins, BlendGradient::new(gpu, len)?))
}

/// Draws depths and normals. Each splat counts as the plane on which it is densest along the
/// camera's rays, as in RaDe-GS. Waits for the GPU.
pub fn surface(
    gpu: &Gpu,
    splats: &SplatTensors,
    camera: &Camera,
    options: Options,
) -> Result<SurfaceTensors> {
    let (size, view) = (drawable_size(camera)?, options.uniforms(camera));
    let (geometry, [len]) = (as_table(gpu, splats.geometry()?)?, splats.opacities.dims());
    let model = GpuSplats::without_colours(&geometry.values, len);
    let gradient = SurfaceGradient::new(gpu, len)?;
    model.project(gpu, &view, Paint::Surface, &gradient.table, None);
    let mut rasterizer = Rasterizer::new(gpu, len, 2 * camera.pixels())?;
    let bins = rasterizer.draw_whole(&gradient.table, len, size, DepthOrder::EXACT)?;
    let (device, image) = (gpu.clone(), rasterizer.image.clone());
    bins.blend(gpu, Paint::Surface, &gradient.table, &image, TRANSMITTANCE_MIN);

    let output = (&rasterizer.image, [size.y as usize, size.x as usize, SURFACE_WORDS]);
    let all = gpu.record("surface", &Graph::Open, [geometry], output, move |upstream| {
        gradient.compute(&device, (&model, &view), &bins, [&image, upstream], TRANSMITTANCE_MIN);
        [gradient.table]
    });
    let [normals, alpha, depth, median_depth] =
        [(0, 3), (3, 1), (4, 1), (5, 1)].map(|(first, count)| all.clone().narrow(2, first, count));
    Ok(SurfaceTensors { normals, alpha, depth, median_depth })
}

/// The loss 0.7·L1 + 3·L2 + 0.4·(1 − SSIM) between a picture from [`rasterize`], over
/// black, and a photo's 8-bit pixels, row by row. The result has one element.
pub fn photometric_loss(gpu: &Gpu, picture: Tensor<3>, photo: &[[u8; 3]]) -> Result<Tensor<1>> {
    let [height, width, channels] = picture.dims();
    let size = UVec2::new(width.try_into()?, height.try_into()?);
    ensure!(
        channels == 4 && photo.len() == width * height && size.max_element() <= Camera::MAX_SIDE,
        "a {width}×{height}×{channels} picture cannot be compared with a photo of {} pixels",
        photo.len()
    );
    let texels: Vec<_> = photo.iter().map(|&[r, g, b]| [r, g, b, u8::MAX]).collect();
    let how = Comparison::of(size, glam::Vec3::ZERO, LOSS_WEIGHTS);
    PhotometricLoss::new(gpu, texels.len())?.record(
        &Graph::Open,
        picture,
        &gpu.upload(&texels)?.into(),
        how,
        &gpu.alloc(4)?,
    )
}

fn drawable_size(camera: &Camera) -> Result<UVec2> {
    let size = camera.size;
    let fits = size.min_element() > 0 && size.max_element() <= Camera::MAX_SIDE;
    ensure!(
        fits && Rasterizer::bands(size, usize::MAX).len() == 1,
        "cannot draw {size} pixels at once"
    );
    Ok(size)
}

fn pad(tensor: Tensor<2>, axis: usize, size: usize) -> Tensor<2> {
    let mut missing = tensor.dims();
    missing[axis] = size - missing[axis];
    if missing[axis] == 0 {
        return tensor;
    }
    let zeros = Tensor::zeros(missing, &tensor.device());
    Tensor::cat(vec![tensor, zeros], axis)
}

/// Lays rows out as a [`Table`] does, by operations that autodiff can undo.
fn as_table(gpu: &Gpu, rows: Tensor<2>) -> Result<Operand> {
    let [len, words] = rows.dims();
    let clusters = len.div_ceil(Table::CLUSTER);
    let padded = pad(rows, 0, clusters * Table::CLUSTER);
    Operand::new(gpu, padded.reshape([clusters, Table::CLUSTER, words / 4, 4]).swap_dims(1, 2))
}
