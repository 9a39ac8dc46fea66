//! Terms written in ordinary Burn tensors, and what they are given.

use std::cell::OnceCell;

use anyhow::Result;
use burn::tensor::Tensor;
use glam::Vec3 as Colour;

use super::texels::{Texels, cover, level};
use crate::geometry::Camera;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};
use crate::scene::View;

pub type Term = Box<dyn FnMut(&Render, &View) -> Tensor<1> + Send>;

/// One training step's picture, and the photo that it should match, for
/// [`Trainer::add_loss`](crate::Trainer::add_loss).
///
/// Early steps draw at half the size, and a very large photo is trained in bands of rows, so take
/// sizes from the tensors or from [`Self::camera`]. The tensors last for this step only.
pub struct Render {
    pub(crate) gpu: Gpu,
    pub(crate) step: usize,
    pub(crate) camera: Camera,
    pub(crate) image: Tensor<3>,
    pub(crate) background: Colour,
    pub(crate) texels: Texels,
    pub(crate) unpacked: OnceCell<[Tensor<3>; 2]>,
}

impl Render {
    /// How many steps came before this one.
    pub fn step(&self) -> usize {
        self.step
    }

    /// The camera of exactly these pixels.
    pub fn camera(&self) -> &Camera {
        &self.camera
    }

    /// `[height, width, 3]`: the splats over the step's background. Gradients flow through it.
    pub fn colour(&self) -> Tensor<3> {
        let background = Tensor::from_data([[self.background.to_array()]], &self.gpu.device());
        self.image.clone().narrow(2, 0, 3) + (-self.alpha() + 1.0) * background
    }

    /// `[height, width, 1]`: how much of each pixel the splats cover. Gradients flow through it.
    pub fn alpha(&self) -> Tensor<3> {
        self.image.clone().narrow(2, 3, 1)
    }

    /// `[height, width, 3]`: the photo over the same background, from 0 to 1.
    pub fn photo(&self) -> Tensor<3> {
        self.unpacked()[0].clone()
    }

    /// `[height, width, 1]`: 1 where the photo counts, and 0 where it is masked.
    pub fn mask(&self) -> Tensor<3> {
        self.unpacked()[1].clone()
    }

    fn unpacked(&self) -> &[Tensor<3>; 2] {
        self.unpacked.get_or_init(|| {
            let ([height, width, _], gpu) = (self.image.dims(), &self.gpu);
            match unpacked(gpu, &self.texels, height * width, self.background) {
                Ok([photo, mask]) => {
                    [gpu.tensor(&photo, [height, width, 3]), gpu.tensor(&mask, [height, width, 1])]
                }
                // The device has failed, which the step reports.
                Err(_) => [3, 1].map(|channels| self.image.clone().narrow(2, 0, channels)),
            }
        })
    }
}

/// A photo's colours and its mask, as floats.
pub fn unpacked(
    gpu: &Gpu,
    texels: &Texels,
    pixels: usize,
    background: Colour,
) -> Result<[Buffer; 2]> {
    let (photo, mask) = (gpu.scratch(3 * pixels)?, gpu.scratch(pixels)?);
    let (groups, background) = (grid_for(pixels), Triple::from(background));
    launch!(
        gpu,
        unpack,
        groups,
        GROUP_DIM,
        texels.words,
        photo,
        mask,
        background,
        pixels,
        texels.is_deep,
    );
    gpu.submit();
    Ok([photo, mask])
}

/// A thread owns a pixel, laid out as [`crate::scene::Photo`] describes.
#[cube(launch, create_dummy_kernel)]
fn unpack(
    texels: &[u32],
    photo: &mut [f32],
    mask: &mut [f32],
    background: Triple,
    pixels: usize,
    #[comptime] is_deep: bool,
) {
    let pixel = ABSOLUTE_POS;
    if pixel < pixels {
        let cover = cover(texels, pixel, is_deep);
        let counts = f32::cast_from(cover != 0);
        let own = vec3(
            level(texels, pixel, 0, is_deep),
            level(texels, pixel, 8, is_deep),
            level(texels, pixel, 16, is_deep),
        );
        let behind = background.get().times((255 - cover) as f32 / 254.0);
        let colour = (own.times(1.0f32 / 255.0) + behind).times(counts);
        photo[3 * pixel] = colour.x();
        photo[3 * pixel + 1] = colour.y();
        photo[3 * pixel + 2] = colour.z();
        mask[pixel] = counts;
    }
}
