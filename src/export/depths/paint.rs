//! The colours of places on a surface, from the photos that see them.
//!
//! Each place gets two blends: nearly the best photo alone, which is sharp, and an even one, which
//! has no seams. A picture takes its detail from the first and its tone from the second (Baumberg
//! 2002, Blending Images for Texturing 3D Models).

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use super::stages::Depths;
use super::texel::{Sighting, decode, normal_code};
use crate::core::{quantile, sample};
use crate::geometry::Camera;
use crate::gpu::kernel::*;
use crate::render::Paint;
use crate::train::loss::{Motion, Raster};

/// The powers of a photo's pixels on a unit of surface that give its weight in each blend.
const SHARP_POWER: f32 = 20.0;
const EVEN_POWER: f32 = 1.5;
/// A photo's log weight falls by the square of a place's distance from its depths, in this many
/// widths of their pixels, but by no more than `HIDDEN`.
const TOLERANCE: f32 = 3.0;
const HIDDEN: f32 = 30.0;
/// A photo fades out over this share of its width.
const FEATHER: f32 = 0.1;
/// A place is seen if its even blend has this log weight.
const SEEN: f32 = -14.0;
const NOTHING: f32 = -2e3;
/// A spot, its two blends and its result.
const WORDS_A_SPOT: usize = 14;
const MOST_SPOTS: usize = 1 << 26;
const SAMPLED_SPOTS: usize = 40_000;

/// A place to be coloured.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Spot {
    /// From the splats' origin.
    position: glam::Vec3,
    normal: f32,
}

impl Spot {
    pub fn new(position: glam::Vec3, normal: glam::Vec3) -> Self {
        Self { position, normal: normal_code(normal) }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Colours {
    sharp: [u8; 4],
    even: [u8; 4],
}

impl Colours {
    /// In levels of sRGB, as is the next.
    pub fn sharp(&self) -> glam::Vec3 {
        glam::U8Vec3::from_slice(&self.sharp).as_vec3()
    }

    pub fn even(&self) -> glam::Vec3 {
        glam::U8Vec3::from_slice(&self.even).as_vec3()
    }

    /// If not, its colours are those of whatever hides it.
    pub fn is_seen(&self) -> bool {
        self.even[3] > 0
    }
}

impl Depths {
    /// The spots are about `spacing` apart, and no photo is read more finely than that needs.
    pub fn paint(&mut self, spots: &[Spot], spacing: f64) -> Result<Vec<Colours>> {
        let gpu = self.source.gpu.clone();
        let most = (gpu.bytes_free() as usize / 8 / WORDS_A_SPOT).min(gpu.max_words() / 8);
        let mut parts = spots.chunks(most.clamp(1, MOST_SPOTS));
        let mut colours = parts.next().map_or(Ok(Vec::new()), |it| self.paint_some(it, spacing))?;
        for spots in parts {
            colours.extend(self.paint_some(spots, spacing)?);
        }
        Ok(colours)
    }

    /// The views that have any of the spots in or near their frame, and by how much to reduce each.
    fn views_of(&self, spots: &[Spot], spacing: f64) -> Vec<(usize, f64)> {
        let (origin, gpu) = (self.source.origin(), &self.source.gpu);
        let most_pixels = (gpu.bytes_free() as usize / 32).min(gpu.max_words()) as f64;
        let points = sample(spots, SAMPLED_SPOTS).map(|it| origin + it.position.as_dvec3());
        let points: Vec<_> = points.collect();
        let cameras: Vec<_> = (0..self.grids.len()).map(|it| self.source.full(it)).collect();
        let factor = |(view, camera): (usize, &Camera)| {
            let depths = points.iter().filter_map(|&it| Some(camera.sees(it)?.1));
            let depth = Some(quantile(depths, 0.5)).filter(|&it| it > 0.0)?;
            // Interpolation reads a photo well enough that is half as fine again.
            let factor = spacing * camera.focal.x / (1.5 * depth);
            Some((view, factor.max((camera.pixels() as f64 / most_pixels).sqrt())))
        };
        cameras.par_iter().enumerate().filter_map(factor).collect()
    }

    fn paint_some(&mut self, spots: &[Spot], spacing: f64) -> Result<Vec<Colours>> {
        let (gpu, count, origin) = (self.source.gpu.clone(), spots.len(), self.source.origin());
        let (places, blends) = (gpu.upload(spots)?, gpu.alloc(8 * count)?);
        let (wanted, usual) = (self.views_of(spots, spacing), self.footprint as f32);
        let (Self { source, grids, maps, stash, .. }, mut done) = (self, 0);
        source.each_photo(
            &wanted,
            |photo| photo.texels,
            |source, view, photo| {
                let (camera, texels) = match photo {
                    Some((camera, texels)) => (camera, gpu.upload(&texels)?),
                    None => {
                        let camera = source.cameras[view];
                        let (picture, pixels) =
                            (source.renderer.draw(&camera, Paint::Colour)?, camera.pixels());
                        let texels = gpu.alloc(pixels)?;
                        launch!(
                            gpu,
                            as_photo,
                            grid_for(pixels),
                            GROUP_DIM,
                            picture,
                            texels,
                            pixels
                        );
                        (camera, texels)
                    }
                };
                let (photo, raster) = (Raster::of(&camera, 0), Raster::of(&grids[view], 0));
                let (map, motion) = (stash.get(&maps[view])?, Motion::from_world(origin, &camera));
                launch!(
                    gpu,
                    blend_photo,
                    grid_for(count),
                    GROUP_DIM,
                    places,
                    texels,
                    map,
                    blends,
                    photo,
                    raster,
                    motion,
                    usual,
                    count
                );
                done += 1;
                source.reporter.progress("colouring", "photo", done, wanted.len())
            },
        )?;
        let colours = gpu.alloc(2 * count)?;
        launch!(gpu, pack_blends, grid_for(2 * count), GROUP_DIM, blends, colours, 2 * count);
        gpu.read(&colours)
    }
}

#[cube]
fn packed(colour: Vec3, last: f32) -> u32 {
    let levels = extend(colour, last).clamp(Vec4::new(0.0), Vec4::new(255.0)) + Vec4::new(0.5);
    levels.x() as u32
        | (levels.y() as u32) << 8
        | (levels.z() as u32) << 16
        | (levels.w() as u32) << 24
}

/// A thread owns a pixel of a render, which stands in for a photo.
#[cube(launch, create_dummy_kernel)]
fn as_photo(picture: &[Vec4], texels: &mut [u32], pixels: usize) {
    if ABSOLUTE_POS < pixels {
        let it = picture[ABSOLUTE_POS].times(255.0);
        texels[ABSOLUTE_POS] = packed(it.xyz(), it.w());
    }
}

/// Catmull-Rom's weights for four pixels in a row.
#[cube]
fn cubic(t: f32) -> Vec4 {
    let cubed = vec4(-0.5, 1.5, -1.5, 0.5).times(t) + vec4(1.0, -2.5, 2.0, -0.5);
    (cubed.times(t) + vec4(-0.5, 0.0, 0.5, 0.0)).times(t) + vec4(0.0, 1.0, 0.0, 0.0)
}

/// Premultiplied, in levels.
#[cube]
fn colour_at(texels: &[u32], photo: &Raster, place: Vec2) -> Vec4 {
    let corner = (place - Vec2::new(0.5)).floor();
    let share = place - Vec2::new(0.5) - corner;
    let (across, down) = (cubic(share.x()), cubic(share.y()));
    let mut sum = Vec4::new(0.0);
    #[unroll]
    for index in 0..16usize {
        let step = vec2((index % 4) as f32, (index / 4) as f32) - Vec2::new(1.0);
        let texel = unpack_bytes(texels[photo.index(corner + step)]);
        sum += texel.times(across.extract(index % 4) * down.extract(index / 4));
    }
    sum
}

/// A blend is its mean colour and its log weight over `NOTHING`, since the weights span more than a
/// float does. A blend of zeros is empty.
#[cube]
fn blended(blend: Vec4, colour: Vec3, log_weight: f32) -> Vec4 {
    let (before, own) = (blend.w(), log_weight - NOTHING);
    let total = before.max(own) + ((-(before - own).abs().min(80.0)).exp() + 1.0).ln();
    extend(blend.xyz() + (colour - blend.xyz()).times((own - total).max(-80.0).exp()), total)
}

/// A thread owns a spot.
#[cube(launch, create_dummy_kernel)]
#[allow(clippy::too_many_arguments, reason = "a kernel's buffers cannot be grouped")]
fn blend_photo(
    spots: &[Vec4],
    texels: &[u32],
    map: &[Vec4],
    blends: &mut [Vec4],
    photo: Raster,
    raster: Raster,
    motion: Motion,
    usual_footprint: f32,
    count: usize,
) {
    let index = ABSOLUTE_POS;
    if index >= count {
        terminate!();
    }
    let point = motion.apply(spots[index].xyz());
    let seen = Sighting::of(point, &raster, map, false);
    if seen.room > 0.0 {
        let colour = colour_at(texels, &photo, photo.place(point));
        let facing = -motion.rotation().apply(decode(spots[index].w())).dot(point.normalize());
        let quality =
            (facing.max(0.02) * usual_footprint / seen.footprint * point.normalize().z()).ln();
        let gap = seen.ahead_range.x().abs().max(seen.ahead_range.y().abs());
        let misfit = gap / (seen.footprint * TOLERANCE);
        let hidden = select(facing > 0.0, (misfit * misfit).min(HIDDEN), HIDDEN);
        let feather = (seen.room / (raster.width as f32 * FEATHER)).min(1.0)
            * (colour.w() / 255.0).clamp(1e-6, 1.0).powf(4.0);
        let doubt = hidden - feather.max(1e-12).ln();
        if colour.w() > 32.0 {
            let straight = colour.xyz().times(255.0f32 / colour.w());
            blends[2 * index] =
                blended(blends[2 * index], straight, quality * SHARP_POWER - doubt * 4.0);
            blends[2 * index + 1] =
                blended(blends[2 * index + 1], straight, quality * EVEN_POWER - doubt);
        }
    }
}

/// A thread owns a blend.
#[cube(launch, create_dummy_kernel)]
fn pack_blends(blends: &[Vec4], colours: &mut [u32], count: usize) {
    if ABSOLUTE_POS < count {
        let it = blends[ABSOLUTE_POS];
        colours[ABSOLUTE_POS] = packed(it.xyz(), f32::cast_from(it.w() + NOTHING > SEEN));
    }
}
