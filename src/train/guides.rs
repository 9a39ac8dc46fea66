//! What the terms on depths and normals compare with: depth maps, and neighbouring photos in grey.
//! They stay on the GPU, so that streaming the photos changes no result.

use anyhow::Result;
use fast_image_resize::PixelType;
use glam::UVec2;
use rayon::prelude::*;

use super::depths::{ATLAS_WORDS, Depths};
use super::loss::{DepthPrior, Motion, MultiView, Raster, SurfaceTerms};
use super::schedule::{Draw, Schedule};
use crate::core::{quantile, sample};
use crate::geometry::{Camera, Extent};
use crate::gpu::{Buffer, Gpu};
use crate::scene::{CachedImage, ImageCache, Point, resize};

/// A step compares its photo with a few of its best neighbours.
const NEIGHBOURS: usize = 8;
const COMPARED: usize = 2;
/// Between two photos' rays to one point, in degrees: the least, the best and the most.
const PARALLAX: [f64; 3] = [2.0, 12.0, 40.0];

/// Maps in one buffer.
struct Atlas {
    buffer: Buffer,
    maps: Vec<Option<Raster>>,
}

impl Atlas {
    fn upload<'a, T: bytemuck::Pod>(
        gpu: &Gpu,
        maps: impl Iterator<Item = Option<(Camera, &'a [T])>>,
    ) -> Result<Self> {
        let mut all = Vec::new();
        let append = |map: Option<(Camera, &[T])>| {
            let ((camera, values), first) = (map?, all.len());
            all.extend_from_slice(values);
            Some(Raster::of(&camera, first))
        };
        let maps = maps.map(append).collect();
        all.resize(all.len().next_multiple_of(4), T::zeroed());
        Ok(Self { buffer: gpu.upload(&all)?, maps })
    }
}

#[derive(Default)]
pub struct Guides {
    depths: Option<Atlas>,
    greys: Option<Atlas>,
    neighbours: Vec<Vec<usize>>,
}

impl Guides {
    /// Without `neighbours`, no photos are compared.
    pub fn new(
        gpu: &Gpu,
        cache: &ImageCache,
        depths: Option<&Depths>,
        neighbours: Vec<Vec<usize>>,
    ) -> Result<Self> {
        gpu.ensure_memory_limit();
        let depths = depths.map(|it| {
            Atlas::upload(
                gpu,
                it.maps.iter().map(|map| map.as_ref().map(|it| (it.camera, &it.values[..]))),
            )
        });
        let greys = (!neighbours.is_empty()).then(|| {
            let greys =
                cache.entries.par_iter().map(|it| grey(it, 4 * ATLAS_WORDS / cache.entries.len()));
            let greys: Vec<_> = cache.decoders.install(|| greys.collect::<Result<_>>())?;
            Atlas::upload(gpu, greys.iter().map(|(camera, levels)| Some((*camera, &levels[..]))))
        });
        Ok(Self { depths: depths.transpose()?, greys: greys.transpose()?, neighbours })
    }

    /// The terms of a step that draws `camera`'s pixels of photo `entry`.
    pub fn terms(
        &self,
        schedule: &Schedule,
        (step, entry): (usize, usize),
        camera: &Camera,
        pose_of: impl Fn(usize) -> Camera,
    ) -> SurfaceTerms {
        let (config, weights) = (&schedule.config, schedule.config.geometry);
        let applies =
            |weight: f64| config.surface && weight > 0.0 && schedule.share(step) >= weights.start;
        let prior = self.depths.as_ref().filter(|_| weights.depth > 0.0).and_then(|it| {
            Some(DepthPrior {
                depths: it.buffer.clone(),
                map: it.maps[entry]?,
                weight: weights.depth as f32,
            })
        });
        let multi_view =
            self.greys.as_ref().filter(|_| applies(weights.multi_view)).and_then(|it| {
                let (mut random, mut others) =
                    (config.random(Draw::Neighbours, step), self.neighbours[entry].clone());
                random.shuffle(&mut others);
                let other = |&other: &usize| {
                    Some((it.maps[other]?, Motion::between(camera, &pose_of(other))))
                };
                Some(MultiView {
                    greys: it.buffer.clone(),
                    own: it.maps[entry]?,
                    others: others.iter().take(COMPARED).filter_map(other).collect(),
                    phase: random.below(4) as u32,
                    weight: weights.multi_view as f32,
                })
            });
        let normals = applies(weights.normals).then_some(weights.normals as f32);
        SurfaceTerms { frame: Raster::of(camera, 0), normals, prior, multi_view }
    }
}

/// A photo's levels at no more than `most_pixels`, with zero where it is masked or empty.
fn grey(entry: &CachedImage, most_pixels: usize) -> Result<(Camera, Vec<u8>)> {
    let (photo, camera) = (entry.photo()?, entry.view.camera);
    let shrink = (most_pixels as f64 / camera.pixels() as f64).sqrt().min(1.0);
    let size = (camera.size.as_dvec2() * shrink).as_uvec2().max(UVec2::ONE);
    let level = |texel: [u8; 4]| {
        let [red, green, blue, cover] = texel.map(u32::from);
        if cover < 250 { 0 } else { ((77 * red + 150 * green + 29 * blue) >> 8).max(1) as u8 }
    };
    let texels = resize(photo.texels.clone(), PixelType::U8x4, photo.size, size)?;
    Ok((camera.resized(size), texels.into_iter().map(level).collect()))
}

/// For each camera, the others that best triangulate what is in the middle of its photo.
pub fn neighbours(cameras: &[Camera], points: &[Point], extent: Extent) -> Vec<Vec<usize>> {
    let [least, best, most] = PARALLAX;
    let of_camera = |camera: &Camera| {
        let seen = sample(points, 5000).filter_map(|it| camera.sees(it.position));
        let depth = Some(quantile(seen.map(|it| it.1), 0.5)).filter(|&it| it > 0.0);
        let middle = camera.unproject(camera.size.as_dvec2() / 2.0, depth.unwrap_or(extent.radius));
        let rank = |(index, other): (usize, &Camera)| {
            let angle =
                (other.position - middle).angle_between(camera.position - middle).to_degrees();
            let zoom = other.sees(middle)?.1 * camera.focal.x
                / (camera.position.distance(middle) * other.focal.x);
            (least..most)
                .contains(&angle)
                .then(|| ((angle / best).ln().abs() + 2.0 * zoom.ln().abs(), index))
        };
        let mut ranked: Vec<_> = cameras.iter().enumerate().filter_map(rank).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked.into_iter().take(NEIGHBOURS).map(|it| it.1).collect()
    };
    cameras.par_iter().map(of_camera).collect()
}
