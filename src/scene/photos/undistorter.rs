//! Undistorting 8-bit photos on the GPU, to the same bytes as on the CPU.

use std::sync::Mutex;

use anyhow::Result;
use glam::UVec2;
use rayon::prelude::*;

use super::photo::{Distorted, Photo};
use super::resample::WHOLLY;
use super::undistort::{NOWHERE, PHASE_BITS, PHASES, locate_row, weights};
use super::view::View;
use crate::core::sample;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu, Staging};

const NO_COLUMN: i32 = NOWHERE.x;
const LEAST_COUNT: u32 = WHOLLY as u32;

/// Finding a lens's places takes about as long as undistorting one photo on the CPU, so it pays
/// only if several share the lens. Those are sought among the first views, which hold each face
/// of a wide photo, and a sample of the rest.
pub const FEWEST_SHARING: usize = 8;
const SAMPLED_VIEWS: usize = 32;

/// Many threads can share it.
pub struct Undistorter {
    gpu: Gpu,
    /// A view through each common lens, and where its pixels lie in its photo.
    lenses: Vec<(View, Buffer)>,
    weights: Buffer,
    idle: Mutex<Vec<Workspace>>,
}

/// One thread's buffers.
struct Workspace {
    texels: Buffer,
    counts: Buffer,
    result: Buffer,
    staging: Staging,
}

impl Undistorter {
    /// None if the GPU's memory is short.
    pub fn new(gpu: &Gpu, views: &[View]) -> Option<Self> {
        gpu.ensure_memory_limit();
        let mut lenses: Vec<(View, Buffer)> = Vec::new();
        let candidates = views.iter().take(SAMPLED_VIEWS).chain(sample(views, SAMPLED_VIEWS));
        for view in candidates.filter(|it| !it.distortion.is_none()) {
            let sharing = views.iter().filter(|it| it.shares_lens(view));
            if !lenses.iter().any(|it| it.0.shares_lens(view)) && sharing.count() >= FEWEST_SHARING
            {
                let (canvas, locate) = (&view.camera, view.locator());
                let mut places = vec![NOWHERE; canvas.pixels()];
                let rows = places.par_chunks_mut(canvas.size.x as usize).enumerate();
                rows.for_each(|(y, row)| locate_row(canvas, &locate, y, row));
                lenses.push((view.clone(), gpu.upload(&places).ok()?));
            }
        }
        let weights = gpu.upload(&weights()).ok()?;
        Some(Self { gpu: gpu.clone(), lenses, weights, idle: Mutex::default() })
    }

    /// None if the photo is left to the CPU: its lens is rare, it has more than 8 bits, or the
    /// GPU's memory is short.
    pub fn run(&self, view: &View, photo: &Distorted) -> Option<Photo> {
        let (gpu, pixels) = (&self.gpu, view.camera.pixels());
        let (_, places) =
            self.lenses.iter().find(|it| it.0.shares_lens(view) && photo.deep.is_none())?;
        let kept = self.idle.lock().unwrap().pop();
        let room = kept.or_else(|| self.workspace().ok())?;
        gpu.write_ahead(&room.texels, &photo.texels);
        if let Some(counts) = &photo.counts {
            gpu.write_ahead(&room.counts, &bytemuck::pod_collect_to_vec::<u8, u32>(counts));
        }
        let (UVec2 { x: width, y: height }, wraps) = view.source_shape();
        launch!(
            gpu,
            remap,
            grid_for(pixels),
            GROUP_DIM,
            places,
            self.weights,
            room.texels,
            room.counts,
            room.result,
            width,
            height,
            pixels,
            wraps,
            photo.counts.is_some()
        );
        let reading = gpu.start_read(&[&room.result.part(0, pixels)], &room.staging);
        let texels = reading.wait_with(|it| bytemuck::cast_slice(it[0]).to_vec()).ok()?;
        self.idle.lock().unwrap().push(room);
        Some(Photo { size: view.camera.size, texels, remainders: Vec::new() })
    }

    fn workspace(&self) -> Result<Workspace> {
        let most =
            |of: fn(&View) -> usize| self.lenses.iter().map(|it| of(&it.0)).fold(0, usize::max);
        let source = most(|it| it.source.pixels());
        Ok(Workspace {
            texels: self.gpu.alloc(source)?,
            counts: self.gpu.alloc(source.div_ceil(4))?,
            result: self.gpu.alloc(most(|it| it.camera.pixels()))?,
            staging: Staging::default(),
        })
    }
}

/// A thread owns a pixel of the result, whose last byte is as in a [`Photo`].
#[cube(launch, create_dummy_kernel)]
#[allow(clippy::too_many_arguments, reason = "a kernel's buffers cannot be grouped")]
fn remap(
    places: &[i32],
    weights: &[f32],
    texels: &[u32],
    counts: &[u32],
    result: &mut [u32],
    width: u32,
    height: u32,
    pixels: usize,
    #[comptime] wraps: bool,
    #[comptime] is_masked: bool,
) {
    if ABSOLUTE_POS >= pixels {
        terminate!();
    }
    let (x, y) = (places[2 * ABSOLUTE_POS], places[2 * ABSOLUTE_POS + 1]);
    let (across, down) = (4 * (x as u32 as usize % PHASES), 4 * (y as u32 as usize % PHASES));
    let (left, top) = ((x >> PHASE_BITS as i32) - 1, (y >> PHASE_BITS as i32) - 1);
    let mut sum = Vec4::new(0.0);
    let mut has_source = x != NO_COLUMN;
    #[unroll]
    for tap in 0..16usize {
        let (column, row) = (left + (tap % 4) as i32, top + (tap / 4) as i32);
        let column = if wraps {
            (column + width as i32) as u32 % width
        } else {
            column.max(0).min(width as i32 - 1) as u32
        };
        let source = row.max(0).min(height as i32 - 1) as u32 * width + column;
        let weight = weights[across + tap % 4] * weights[down + tap / 4];
        sum += unpack_bytes(texels[source as usize]).times(weight);
        if is_masked {
            let count = (counts[source as usize / 4] >> (8 * (source % 4))) & 255;
            has_source = has_source && count >= LEAST_COUNT;
        }
    }
    let levels = sum.clamp(Vec4::new(0.0), Vec4::new(255.0)).round();
    let cover = levels.w() as u32 + select(levels.w() < 128.0, 1u32, 0u32);
    let colour = levels.x() as u32 | ((levels.y() as u32) << 8) | ((levels.z() as u32) << 16);
    result[ABSOLUTE_POS] = select(has_source, colour | (cover << 24), 0u32);
}
