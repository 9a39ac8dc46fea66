//! From a grey photo to its features.

use anyhow::Result;
use glam::{UVec2, Vec2};
use image::GrayImage;

use super::describe::{Descriptor, NO_ANGLE, Site, describe};
use super::detect::{OCTAVE_STRIDE, detect};
use super::pyramid::{Octave, Pyramid, SIGMA, STEPS};
use crate::gpu::{Buffer, Gpu};

pub const MOST_FEATURES: usize = 8192;
/// Extrema with this contrast are all wanted.
const CLEAR: f32 = 0.0067;
/// A plain photo gets fainter ones, down to this contrast, until it has `ENOUGH`.
const FAINT: f32 = 0.0017;
const ENOUGH: usize = 4096;
const MOST_EXTREMA: usize = 1 << 17;
/// The buffers of extrema, sites, angles and descriptors, rounded up.
const FIXED_BYTES: u64 = 4_500_000;
/// Smaller photos are doubled, to find their finest features.
const LONGEST_DOUBLED: u32 = 2000;
const LONGEST_SIDE: u32 = 3200;
/// Still smaller ones are enlarged before that, or they have too few features for exact poses.
const LONGEST_ENLARGED: u32 = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Keypoint {
    /// In the grey photo, whose first pixel's centre is (0.5, 0.5).
    pub position: Vec2,
    pub scale: f32,
}

/// The largest come first.
#[derive(Default)]
pub struct Features {
    pub keypoints: Vec<Keypoint>,
    /// One or two for each keypoint, and which keypoint that is.
    pub descriptors: Vec<Descriptor>,
    pub owners: Vec<u16>,
}

pub struct Extractor {
    gpu: Gpu,
    /// The most pixels in the first octave.
    pixels: usize,
    pyramid: Pyramid,
    extrema: Buffer,
    count: Buffer,
    sites: Buffer,
    angles: Buffer,
    descriptors: Buffer,
}

impl Extractor {
    /// The most pixels in a first octave that the adapter can bind and that the memory holds.
    pub fn max_pixels(gpu: &Gpu) -> usize {
        let affordable = gpu.bytes_free().saturating_sub(FIXED_BYTES) / Pyramid::BYTES_A_PIXEL;
        (gpu.max_words() / Pyramid::WORDS_A_PIXEL).min(affordable.max(1) as usize)
    }

    /// The memory that one takes for first octaves of up to `pixels`.
    pub fn bytes(pixels: usize) -> u64 {
        FIXED_BYTES + pixels as u64 * Pyramid::BYTES_A_PIXEL
    }

    /// The most by which a photo's working size exceeds its own.
    pub fn enlargement(size: UVec2) -> f64 {
        if size.max_element() <= LONGEST_ENLARGED { 2.0 } else { 1.0 }
    }

    /// The size at which to hand over a photo, and the pixels of its first octave.
    pub fn working_size(size: UVec2, max_pixels: usize) -> (UVec2, usize) {
        let pixels = size.as_dvec2().element_product();
        let by_side = f64::from(LONGEST_SIDE) / f64::from(size.max_element());
        let factor = by_side.min((max_pixels as f64 / pixels).sqrt()).min(Self::enlargement(size));
        let size = (size.as_dvec2() * factor).as_uvec2().max(UVec2::ONE);
        (size, (size * zoom(size, max_pixels)).element_product() as usize)
    }

    /// For photos whose first octaves have up to `pixels`.
    pub fn new(gpu: &Gpu, pixels: usize) -> Result<Self> {
        Ok(Self {
            gpu: gpu.clone(),
            pixels,
            pyramid: Pyramid::new(gpu, pixels)?,
            extrema: gpu.alloc(4 * MOST_EXTREMA)?,
            count: gpu.alloc(4)?,
            sites: gpu.alloc(MOST_FEATURES * size_of::<Site>() / 4)?,
            angles: gpu.alloc(2 * MOST_FEATURES)?,
            descriptors: gpu.alloc(2 * MOST_FEATURES * size_of::<Descriptor>() / 4)?,
        })
    }

    /// Takes only keypoints at positions that are `allowed`.
    pub fn extract(
        &mut self,
        photo: &GrayImage,
        allowed: impl Fn(Vec2) -> bool,
    ) -> Result<Features> {
        let zoom = zoom(photo.dimensions().into(), self.pixels);
        let octaves = self.pyramid.build(photo, zoom);
        let mut found: Vec<_> = self
            .extrema(&octaves)?
            .into_iter()
            .map(|it| Candidate::new(it, &octaves, zoom))
            .collect();
        found.retain(|it| allowed(it.keypoint.position));
        let chosen = choose(found);
        if chosen.is_empty() {
            return Ok(Features::default());
        }

        let (gpu, count) = (&self.gpu, chosen.len());
        gpu.write(&self.sites, &chosen.iter().map(|it| it.site).collect::<Vec<_>>());
        describe(gpu, &self.pyramid.levels, (&self.sites, count), &self.angles, &self.descriptors);
        let words = 2 * count * size_of::<Descriptor>() / 4;
        let read =
            gpu.read_bytes(&[&self.angles.part(0, 2 * count), &self.descriptors.part(0, words)])?;
        let angles: Vec<f32> = bytemuck::pod_collect_to_vec(&read[0]);
        let described = (0..2 * count).filter(|&slot| angles[slot] != NO_ANGLE).take(MOST_FEATURES);
        let (descriptors, owners): (_, Vec<_>) =
            described.map(|slot| (read[1].as_chunks().0[slot], (slot / 2) as u16)).unzip();
        let used = usize::from(owners[owners.len() - 1]) + 1;
        Ok(Features {
            keypoints: chosen[..used].iter().map(|it| it.keypoint).collect(),
            descriptors,
            owners,
        })
    }

    /// Which ones fit a full buffer would be a matter of chance, so the threshold rises until all
    /// do.
    fn extrema(&self, octaves: &[Octave]) -> Result<Vec<[f32; 4]>> {
        let mut threshold = FAINT;
        loop {
            detect(&self.gpu, &self.pyramid.levels, octaves, threshold, &self.extrema, &self.count);
            match self.gpu.read::<u32>(&self.count)?[0] as usize {
                0 => return Ok(Vec::new()),
                count @ ..=MOST_EXTREMA => return self.gpu.read(&self.extrema.part(0, 4 * count)),
                _ => threshold *= 2.0,
            }
        }
    }
}

fn zoom(size: UVec2, max_pixels: usize) -> u32 {
    1 + u32::from(
        size.max_element() <= LONGEST_DOUBLED && 4 * size.element_product() as usize <= max_pixels,
    )
}

struct Candidate {
    keypoint: Keypoint,
    site: Site,
    contrast: f32,
}

impl Candidate {
    fn new([x, y, level, contrast]: [f32; 4], octaves: &[Octave], zoom: u32) -> Self {
        let index = (level / OCTAVE_STRIDE) as usize;
        let (octave, level, stride) = (octaves[index], level % OCTAVE_STRIDE, (1 << index) as f32);
        let scale = SIGMA * (level / STEPS as f32).exp2();
        let start = octave.level(level.round() as usize) as u32;
        Self {
            keypoint: Keypoint {
                position: (Vec2::new(x, y) * stride + 0.5) / zoom as f32,
                scale: scale * stride / zoom as f32,
            },
            site: Site {
                place: [x, y, scale, 0.0],
                level: [start, octave.width, octave.height, 0],
            },
            contrast,
        }
    }

    /// Sorts by `first`, from the highest, and leaves no tie to the order in which they were found.
    fn key(&self, first: f32) -> impl Ord + use<> {
        let Keypoint { position, scale } = self.keypoint;
        std::cmp::Reverse([first, position.x, position.y, scale, self.contrast].map(f32::to_bits))
    }
}

fn choose(mut found: Vec<Candidate>) -> Vec<Candidate> {
    let wanted = found.iter().filter(|it| it.contrast >= CLEAR).count().max(ENOUGH);
    if found.len() > wanted {
        found.select_nth_unstable_by_key(wanted, |it| it.key(it.contrast));
        found.truncate(wanted);
    }
    if found.len() > MOST_FEATURES {
        // Large and clear ones are the likeliest to be found again.
        found.select_nth_unstable_by_key(MOST_FEATURES, |it| {
            it.key(it.keypoint.scale * it.contrast.sqrt())
        });
        found.truncate(MOST_FEATURES);
    }
    found.sort_unstable_by_key(|it| it.key(it.keypoint.scale));
    // Two pixels may settle on one extremum.
    found.dedup_by_key(|it| it.keypoint);
    found
}
