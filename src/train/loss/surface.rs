//! The terms on depths and normals, together. Only their gradient is worked out.

use super::depth_normal;
use super::depth_prior::DepthPrior;
use super::multi_view::MultiView;
use super::raster::Raster;
use crate::gpu::{Buffer, Gpu};
use crate::render::SURFACE_WORDS;

#[derive(Default)]
pub struct SurfaceTerms {
    /// The pixels that are drawn.
    pub frame: Raster,
    /// The weight of depth-normal consistency.
    pub normals: Option<f32>,
    pub prior: Option<DepthPrior>,
    pub multi_view: Option<MultiView>,
}

impl SurfaceTerms {
    pub fn is_empty(&self) -> bool {
        self.normals.is_none() && self.prior.is_none() && self.multi_view.is_none()
    }

    pub fn write_gradient(&self, gpu: &Gpu, image: &Buffer, gradient: &Buffer) {
        let drawn = (image, self.frame);
        gpu.stage("surface losses", || {
            gpu.clear(&gradient.part(0, SURFACE_WORDS * self.frame.pixels()));
            self.normals.inspect(|&it| depth_normal::add_gradient(gpu, drawn, it, gradient));
            self.prior.iter().for_each(|it| it.add_gradient(gpu, drawn, gradient));
            self.multi_view.iter().for_each(|it| it.add_gradient(gpu, drawn, gradient));
        });
    }
}
