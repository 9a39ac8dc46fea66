//! The photometric loss: L1, L2 and SSIM (an 11-tap Gaussian of σ 1.5, zero padding).
//! 3DGS (Kerbl et al. 2023) has the first and the last.

use anyhow::Result;
use burn::tensor::Tensor;

use super::ssim::{Comparison, PARTIALS, PATCH_DIM, compare, compare_backward};
use super::texels::Texels;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu, Graph, Operand};

/// The four words that a comparison leaves. All but the loss are sums over the pixels and
/// channels that the photo does not mask.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Totals {
    pub loss: f32,
    pub squared_error: f32,
    pub ssim: f32,
    pub samples: f32,
}

#[derive(Clone)]
pub struct PhotometricLoss {
    gpu: Gpu,
    /// The largest picture that it can compare.
    pub pixels: usize,
    partials: Buffer,
    patch_sums: Buffer,
    grad_image: Buffer,
}

impl PhotometricLoss {
    pub const BYTES_A_PIXEL: u64 = 4 * (PARTIALS as u64 + 4) + 1;

    /// The largest picture whose buffers this adapter can bind.
    pub fn max_pixels(gpu: &Gpu) -> usize {
        gpu.max_words() / PARTIALS
    }

    pub fn new(gpu: &Gpu, pixels: usize) -> Result<Self> {
        Ok(Self {
            gpu: gpu.clone(),
            pixels,
            partials: gpu.alloc(PARTIALS * pixels)?,
            patch_sums: gpu.alloc(3 * 4 * Comparison::most_patches(pixels))?,
            grad_image: gpu.alloc(4 * pixels)?,
        })
    }

    /// A buffer that [`Self::measure`] leaves alone, large enough for a photo.
    pub fn spare(&self) -> &Buffer {
        &self.grad_image
    }

    /// A buffer large enough for a picture, which is free once the loss has its gradient.
    pub fn spent(&self) -> &Buffer {
        &self.partials
    }

    /// Compares `image` with `photo`, and writes [`Totals`].
    pub fn measure(&self, image: &Buffer, photo: &Texels, how: Comparison, totals: &Buffer) {
        self.gpu.stage("loss", || {
            // SAFETY: the buffers hold the comparison's pixels, and the kernel reads no others.
            unsafe {
                launch_unchecked!(
                    self.gpu,
                    compare,
                    grid(3 * how.patches()),
                    PATCH_DIM,
                    image,
                    photo.words,
                    self.partials,
                    self.patch_sums,
                    how,
                    photo.is_deep,
                    how.is_sparse(),
                );
            }
            self.gpu.sum_rows(&self.patch_sums, 3 * how.patches(), totals);
        });
    }

    /// [`Self::measure`] as an autodiff operation, whose value is the loss.
    pub fn record(
        &self,
        graph: &Graph,
        image: Tensor<3>,
        photo: &Texels,
        how: Comparison,
        totals: &Buffer,
    ) -> Result<Tensor<1>> {
        let inputs = [Operand::new(&self.gpu, image)?];
        let image = inputs[0].values.clone();
        self.measure(&image, photo, how, totals);
        let (this, photo) = (self.clone(), photo.clone());
        Ok(self.gpu.record("photometric loss", graph, inputs, (totals, [1]), move |upstream| {
            this.gpu.stage("loss backward", || {
                // SAFETY: as for `compare`.
                unsafe {
                    launch_unchecked!(
                        this.gpu,
                        compare_backward,
                        grid(how.backward_patches()),
                        PATCH_DIM,
                        image,
                        photo.words,
                        this.partials,
                        upstream,
                        this.grad_image,
                        how,
                        photo.is_deep,
                        how.is_sparse(),
                    );
                }
            });
            [this.grad_image]
        }))
    }
}
