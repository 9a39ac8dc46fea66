//! Projection's backward pass. The optimiser's fused kernel calls the same function.

use anyhow::Result;
use burn::tensor::Tensor;

use super::colours::{COLOUR_COLUMNS, Precision, load_channel, shade, store_channel};
use super::footprint::Footprint;
use super::gpu_splats::{GEOMETRY_COLUMNS, Gaussian, GpuSplats};
use super::harmonics::{basis, direction_gradient};
use super::project::Paint;
use super::projected::{PROJECTED_WORDS, Projected};
use super::table::{Table, cell};
use super::uniforms::CameraUniforms;
use crate::gpu::kernel::*;
use crate::gpu::{Gpu, Graph, Operand};

impl GpuSplats {
    /// Projection as an autodiff operation on `len` splats whose tables are tensors.
    pub fn project_tensors(
        gpu: &Gpu,
        tables: [Operand; 4],
        len: usize,
        camera: CameraUniforms,
    ) -> Result<Tensor<2>> {
        let gradient = Self::empty(gpu, len, Precision::Full)?;
        let [geometry, red, green, blue] = [0, 1, 2, 3].map(|index| Table {
            buffer: tables[index].values.clone(),
            columns: gradient.tables()[index].columns,
        });
        let model = Self { geometry, colour: [red, green, blue], precision: Precision::Full, len };
        let projected = gpu.alloc(len * PROJECTED_WORDS)?;
        model.project(gpu, &camera, Paint::Colour, &projected, None);

        let (device, output) = (gpu.clone(), projected.clone());
        Ok(gpu.record(
            "project",
            &Graph::Open,
            tables,
            (&output, [len, PROJECTED_WORDS]),
            move |upstream| {
                for (from, to) in model.tables().into_iter().zip(gradient.tables()) {
                    device.copy(&from.head(len), &to.buffer);
                }
                let [geometry, red, green, blue] = gradient.tables().map(|it| &it.buffer);
                launch!(
                    device,
                    store_gradients,
                    grid_for(len),
                    GROUP_DIM,
                    geometry,
                    red,
                    green,
                    blue,
                    projected,
                    upstream,
                    camera,
                    len,
                );
                gradient.tables().map(|table| table.buffer.clone())
            },
        ))
    }
}

/// The backward pass of a splat's colour, a channel at a time so as to need few registers.
#[derive(CubeType)]
pub struct Shading {
    direction: Vec3,
    pub basis: Array<Vec4>,
    grad_basis: Array<Vec4>,
}

#[cube]
impl Shading {
    pub fn new(it: &Footprint, camera: &CameraUniforms) -> Shading {
        let direction = it.offset.normalize();
        let mut grad_basis = Array::<Vec4>::new(COLOUR_COLUMNS);
        #[unroll]
        for column in 0..COLOUR_COLUMNS {
            grad_basis[column] = Vec4::new(0.0);
        }
        Shading { direction, basis: basis(direction, camera.sh_degree), grad_basis }
    }

    /// The gradient of the channel's harmonics is the basis times the result.
    pub fn backward(&mut self, channel: &Array<Vec4>, upstream: f32) -> f32 {
        let slope = select(shade(channel, &self.basis) > 0.0, upstream, 0.0);
        #[unroll]
        for column in 0..COLOUR_COLUMNS {
            self.grad_basis[column] += channel[column].times(slope);
        }
        slope
    }
}

/// Carries `upstream` back from a splat that was in sight, once `shading` has taken its colour.
/// Its `depth` and `spare` are not used.
#[cube]
pub fn project_backward(
    gaussian: &Gaussian,
    it: &Footprint,
    shading: &Shading,
    camera: &CameraUniforms,
    upstream: &Projected,
) -> Gaussian {
    let (grad_spread_x, grad_spread_y) =
        it.shape_backward(camera, upstream.shape, upstream.opacity);
    let mut grad = it.spread_backward(gaussian, camera, upstream, grad_spread_x, grad_spread_y);
    let grad_direction =
        direction_gradient(shading.direction, camera.sh_degree, &shading.grad_basis);
    grad.position += grad_direction.times(it.offset.dot(it.offset).inverse_sqrt());
    grad
}

#[cube]
fn store_channel_gradient(
    table: &mut [UVec4],
    splat: usize,
    shading: &mut Shading,
    upstream: f32,
    is_hidden: bool,
) {
    let mut channel = load_channel(&*table, splat, false);
    let slope = shading.backward(&channel, upstream);
    #[unroll]
    for column in 0..COLOUR_COLUMNS {
        channel[column] = select(is_hidden, Vec4::new(0.0), shading.basis[column].times(slope));
    }
    store_channel(table, splat, &channel, 0.0, false);
}

/// A thread owns a splat, and replaces a copy of its parameters with their gradient.
#[cube(launch, create_dummy_kernel)]
fn store_gradients(
    geometry: &mut [Vec4],
    red: &mut [UVec4],
    green: &mut [UVec4],
    blue: &mut [UVec4],
    projected: &[Vec4],
    upstream: &[Vec4],
    camera: CameraUniforms,
    len: usize,
) {
    let splat = ABSOLUTE_POS;
    if splat >= len {
        terminate!();
    }
    let (gaussian, upstream) =
        (Gaussian::load(&*geometry, splat), Projected::load(upstream, splat));
    let (is_hidden, footprint) =
        (Projected::is_hidden(projected, splat), Footprint::of(&gaussian, &camera));
    let mut shading = Shading::new(&footprint, &camera);
    store_channel_gradient(red, splat, &mut shading, upstream.colour.x(), is_hidden);
    store_channel_gradient(green, splat, &mut shading, upstream.colour.y(), is_hidden);
    store_channel_gradient(blue, splat, &mut shading, upstream.colour.z(), is_hidden);
    let gradient = project_backward(&gaussian, &footprint, &shading, &camera, &upstream);
    let mut with_depth = gradient;
    with_depth.position += camera.forward.get().times(upstream.depth);
    with_depth.store(geometry, splat);
    if is_hidden {
        #[unroll]
        for column in 0..GEOMETRY_COLUMNS {
            geometry[cell(splat, column, GEOMETRY_COLUMNS)] = Vec4::new(0.0);
        }
    }
}
