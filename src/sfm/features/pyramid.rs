//! The Gaussian scale space: octaves of ever more blurred levels, all in one buffer.

use anyhow::Result;
use glam::UVec2;
use image::GrayImage;

use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};

/// Levels from one doubling of the blur to the next.
pub const STEPS: usize = 3;
/// Extrema need a difference of levels above and below.
pub const LEVELS: usize = STEPS + 3;
/// The blur of each octave's first level, in its pixels.
pub const SIGMA: f32 = 1.6;
const PHOTO_SIGMA: f32 = 0.5;
const MOST_OCTAVES: usize = 5;
const SMALLEST_SIDE: u32 = 24;
const MOST_TAPS: usize = 16;

uniforms! {
    Octave {
        /// Where its first level starts.
        start: u32,
        width: u32,
        height: u32,
    }
}

impl Octave {
    pub fn pixels(&self) -> usize {
        (self.width * self.height) as usize
    }

    pub fn level(&self, level: usize) -> usize {
        self.start as usize + level * self.pixels()
    }
}

/// The blur that takes each level to the next; then that which takes a photo to the first level,
/// as it is and doubled.
pub fn blurs() -> Vec<f32> {
    let of_level = |level: usize| SIGMA * 2f32.powf(level as f32 / STEPS as f32);
    let steps = (1..LEVELS).map(|level| (of_level(level - 1), of_level(level)));
    let steps = steps.chain([(PHOTO_SIGMA, SIGMA), (2.0 * PHOTO_SIGMA, SIGMA)]);
    steps.map(|(from, to)| (to * to - from * from).sqrt()).collect()
}

fn radius(sigma: f32) -> usize {
    (3.5 * sigma).ceil() as usize
}

pub struct Pyramid {
    gpu: Gpu,
    pub levels: Buffer,
    photo: Buffer,
    half_blurred: Buffer,
    taps: Buffer,
}

impl Pyramid {
    /// For each pixel of the first octave. Later octaves add a third.
    pub const WORDS_A_PIXEL: usize = LEVELS * 4 / 3;
    pub const BYTES_A_PIXEL: u64 = 4 * (Self::WORDS_A_PIXEL as u64 + 1) + 1;

    pub fn new(gpu: &Gpu, pixels: usize) -> Result<Self> {
        let taps = |sigma: f32| -> [f32; MOST_TAPS] {
            let bell = |offset: usize| (-0.5 * (offset as f32 / sigma).powi(2)).exp();
            let total = 1.0 + 2.0 * (1..=radius(sigma)).map(bell).sum::<f32>();
            std::array::from_fn(|offset| bell(offset) / total)
        };
        Ok(Self {
            gpu: gpu.clone(),
            levels: gpu.alloc(pixels * Self::WORDS_A_PIXEL)?,
            photo: gpu.alloc(pixels.div_ceil(4))?,
            half_blurred: gpu.alloc(pixels)?,
            taps: gpu.upload(&blurs().into_iter().map(taps).collect::<Vec<_>>())?,
        })
    }

    /// Queues the scale space of a photo enlarged by `zoom`, which is 1 or 2.
    pub fn build(&self, photo: &GrayImage, zoom: u32) -> Vec<Octave> {
        let (gpu, mut size) = (&self.gpu, zoom * UVec2::from(photo.dimensions()));
        let (mut octaves, mut start) = (Vec::<Octave>::new(), 0);
        while octaves.len() < MOST_OCTAVES && size.min_element() >= SMALLEST_SIDE {
            let octave = Octave { start, width: size.x, height: size.y };
            let (groups, levels) = (grid_for(octave.pixels()), &self.levels);
            match octaves.last() {
                Some(above) => {
                    launch!(gpu, halve, groups, GROUP_DIM, levels, above, octave)
                }
                None => {
                    let mut bytes = photo.to_vec();
                    bytes.resize(bytes.len().next_multiple_of(4), 0);
                    self.gpu.write(&self.photo, &bytes);
                    launch!(gpu, enlarge, groups, GROUP_DIM, self.photo, levels, octave, zoom);
                    self.blur(octave, 0, 0, LEVELS - 2 + zoom as usize);
                }
            }
            (1..LEVELS).for_each(|level| self.blur(octave, level - 1, level, level - 1));
            octaves.push(octave);
            (start, size) = (octave.level(LEVELS) as u32, size / 2);
        }
        octaves
    }

    fn blur(&self, octave: Octave, from: usize, to: usize, kind: usize) {
        let passes = [
            (&self.levels, octave.level(from), &self.half_blurred, 0, true),
            (&self.half_blurred, 0, &self.levels, octave.level(to), false),
        ];
        for (source, source_start, target, target_start, goes_across) in passes {
            // SAFETY: the kernel stays within the octave's pixels, which both buffers hold.
            unsafe {
                launch_unchecked!(
                    self.gpu,
                    blur,
                    grid_for(octave.pixels()),
                    GROUP_DIM,
                    source,
                    target,
                    self.taps,
                    octave,
                    Pass {
                        source: source_start as u32,
                        target: target_start as u32,
                        taps: (kind * MOST_TAPS) as u32,
                        radius: radius(blurs()[kind]) as u32,
                        goes_across: goes_across.into(),
                    },
                );
            }
        }
    }
}

uniforms! {
    /// Where one pass of a blur finds its pixels and its taps.
    Pass {
        source: u32,
        target: u32,
        taps: u32,
        radius: u32,
        goes_across: u32,
    }
}

#[cube]
fn byte(photo: &[u32], index: u32) -> f32 {
    ((photo[(index / 4) as usize] >> (index % 4 * 8)) & 255) as f32
}

/// A thread owns a pixel of the first level.
#[cube(launch, create_dummy_kernel)]
fn enlarge(photo: &[u32], levels: &mut [f32], octave: Octave, zoom: u32) {
    let pixel = ABSOLUTE_POS as u32;
    if pixel < octave.width * octave.height {
        let (width, height) = (octave.width / zoom, octave.height / zoom);
        let x = (((pixel % octave.width) as f32 + 0.5) / zoom as f32 - 0.5).max(0.0);
        let y = (((pixel / octave.width) as f32 + 0.5) / zoom as f32 - 0.5).max(0.0);
        let (left, top) = (x as u32, y as u32);
        let (right, bottom) = ((left + 1).min(width - 1), (top + 1).min(height - 1));
        let (across, down) = (x - left as f32, y - top as f32);
        let upper = byte(photo, top * width + left) * (1.0 - across)
            + byte(photo, top * width + right) * across;
        let lower = byte(photo, bottom * width + left) * (1.0 - across)
            + byte(photo, bottom * width + right) * across;
        levels[ABSOLUTE_POS] = (upper * (1.0 - down) + lower * down) / 255.0;
    }
}

/// A thread owns a pixel of an octave's first level, and takes every other one from the octave
/// above.
#[cube(launch, create_dummy_kernel)]
fn halve(levels: &mut [f32], above: Octave, octave: Octave) {
    let pixel = ABSOLUTE_POS as u32;
    if pixel < octave.width * octave.height {
        let (x, y) = (2 * (pixel % octave.width), 2 * (pixel / octave.width));
        let source = above.start + (STEPS as u32 * above.height + y) * above.width + x;
        levels[(octave.start + pixel) as usize] = levels[source as usize];
    }
}

/// A thread owns a pixel, and blurs along its row or its column. The edge repeats outward.
#[cube(launch, create_dummy_kernel)]
fn blur(source: &[f32], target: &mut [f32], taps: &[f32], octave: Octave, pass: Pass) {
    let pixel = ABSOLUTE_POS as u32;
    if pixel < octave.width * octave.height {
        let goes_across = pass.goes_across != 0;
        let before = select(goes_across, pixel % octave.width, pixel / octave.width);
        let after = select(goes_across, octave.width, octave.height) - 1 - before;
        let (stride, middle) = (select(goes_across, 1, octave.width), pass.source + pixel);
        let mut sum = source[middle as usize] * taps[pass.taps as usize];
        for offset in 1..pass.radius + 1 {
            let pair = source[(middle - offset.min(before) * stride) as usize]
                + source[(middle + offset.min(after) * stride) as usize];
            sum += pair * taps[(pass.taps + offset) as usize];
        }
        target[(pass.target + pixel) as usize] = sum;
    }
}
