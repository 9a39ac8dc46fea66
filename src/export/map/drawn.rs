//! The map of splats that have no cameras, and so no evidence: they are drawn from straight above.

use anyhow::Result;
use glam::{DMat3, DVec2, DVec3, UVec2, Vec3};

use super::geotiff::NO_HEIGHT;
use super::ortho::{Patch, Surface};
use super::sheet::{Sheet, Wishes, box_around};
use crate::core::{picture, quantile, sample};
use crate::geometry::{Camera, Placement};
use crate::gpu::Gpu;
use crate::model::Model;
use crate::render::{CameraUniforms, Paint, Renderer};
use crate::splats::{Splat, Splats};

const PATCH: u32 = 1024;
/// Splats that are this many times larger than is usual are backdrop, and do not widen the map.
const BACKDROP: f64 = 3.0;

pub struct Drawn {
    renderer: Renderer,
    top: f64,
    /// What the splats were trained over, which thin ground relies on for its colour.
    background: Vec3,
}

impl Drawn {
    pub fn new(
        mut model: Model,
        gpu: &Gpu,
        placement: Placement,
        wishes: &Wishes,
    ) -> Result<(Self, Sheet)> {
        let (sheet, top) = plan(&mut model.splats, placement, wishes)?;
        let pixels = 2 * (PATCH * PATCH) as usize;
        let renderer = Renderer::of_any_size(gpu, &model.splats, model.orbit().extent(), pixels)?;
        Ok((Self { renderer, top, background: model.backdrop() }, sheet))
    }
}

/// The sheet and its top. It also drops the sky, and the splats far below the ground.
pub fn plan(splats: &mut Splats, placement: Placement, wishes: &Wishes) -> Result<(Sheet, f64)> {
    let (origin, horizon, to_map) = (splats.origin, splats.horizon(&[]), placement.to_map);
    splats.rows.retain(|it| !horizon.is_beyond(it.place(origin)));
    let detail =
        |it: &Splat| 0.5 * to_map.scale * f64::from(Vec3::from(it.log_scale).max_element().exp());
    let some: Vec<_> = sample(&splats.rows, 20_000).collect();
    let usual = quantile(some.iter().copied().map(detail), 0.5);
    let places = |most: f64| {
        let fine = some.iter().copied().filter(|it| detail(it) <= most);
        box_around(&Vec::from_iter(fine.map(|it| to_map.apply(it.place(origin)))))
    };
    // A backdrop far below would show wherever the ground is thin or missing.
    let ([low, high], lowest) = (places(BACKDROP * usual), places(usual)[0].z);
    let margin = 0.04 * (high - low).max_element() + 4.0 * usual;
    let bottom = lowest - (high.z - lowest) - margin;
    splats.rows.retain(|it| to_map.apply(it.place(origin)).z > bottom);
    let site = [low - margin, high + margin].map(DVec3::truncate);
    Ok((
        Sheet::new(placement, site, usual, wishes)?,
        wishes.top.unwrap_or(2.0 * high.z - low.z + margin),
    ))
}

impl Surface for Drawn {
    fn patch_side(&self) -> u32 {
        PATCH
    }

    fn draw(&mut self, sheet: &Sheet, first: UVec2, size: UVec2) -> Result<Patch> {
        let (settings, to_map) = (self.renderer.settings, sheet.placement.to_map);
        let eye = self.top + f64::from(settings.near) * to_map.scale;
        let camera = Camera {
            rotation: DMat3::from_diagonal(DVec3::new(1.0, -1.0, -1.0)) * to_map.rotation,
            position: to_map.inverse().apply(sheet.place(first.as_dvec2()).extend(eye)),
            size,
            focal: DVec2::splat(to_map.scale / sheet.pixel_size),
            centre: DVec2::ZERO,
        };
        let camera = CameraUniforms { is_parallel: 1, ..settings.uniforms(&camera) };
        let picture = self.renderer.start_drawing(&camera, Paint::Colour)?.wait()?;
        let picture = picture::over(&picture, self.background);
        let surface = self.renderer.start_drawing(&camera, Paint::Surface)?;
        let texel = |(&[red, green, blue], depth): (&[u8; 3], f32)| {
            let height = (eye - f64::from(depth) * to_map.scale) * sheet.placement.height_factor();
            if depth > 0.0 { ([red, green, blue, 255], height as f32) } else { ([0; 4], NO_HEIGHT) }
        };
        let depths = surface.wait_for_surface()?.median_depth();
        let (colours, heights) = picture.as_chunks().0.iter().zip(depths).map(texel).unzip();
        Ok(Patch { colours, heights })
    }
}
