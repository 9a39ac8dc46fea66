//! From the gradient of depths and normals to that of the splats' geometry.
//!
//! The sums are those of [`super::sums`], with the normal for the colour. The last three words hold
//! e, e·u and e·v, where e is the gradient by the splat's depth in a pixel.

use anyhow::Result;

use super::bin::Bins;
use super::blend_backward::{row_gradients, sum_row};
use super::blend_surface::{HALF, SurfaceTexel, depth_on, plane_over};
use super::footprint::Footprint;
use super::gpu_splats::{GEOMETRY_COLUMNS, Gaussian, GpuSplats};
use super::hits::{Block, Hit, Hits, LANES, LANES_DIM, PIXELS_A_LANE, STRETCH, own_offset};
use super::projected::{ALPHA_MAX, ALPHA_MIN, PROJECTED_WORDS, Projected, TRANSMITTANCE_MIN};
use super::regroup::{RUN, Regrouper, SIDE};
use super::sums::{GRADIENT_WORDS, Sums, steps_a_unit};
use super::surfel::Surfel;
use super::table::{Table, cell};
use super::tiling::Tiling;
use super::uniforms::CameraUniforms;
use crate::gpu::group::Subgroups;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};

#[derive(Clone)]
pub struct SurfaceGradient {
    /// Holds the surfels, until [`Self::compute`] replaces them with the geometry table's gradient.
    pub table: Buffer,
    pub sums: Buffer,
    /// The bounds on a pixel's gradient by its weights, and by its depths.
    peaks: Buffer,
}

impl SurfaceGradient {
    pub const BYTES_A_SPLAT: u64 = 8 * PROJECTED_WORDS as u64;

    pub fn new(gpu: &Gpu, splats: usize) -> Result<Self> {
        Ok(Self {
            table: Table::new(gpu, splats.max(1), GEOMETRY_COLUMNS)?.buffer,
            sums: gpu.alloc(splats.max(1) * PROJECTED_WORDS)?,
            peaks: gpu.alloc(4)?,
        })
    }

    /// Carries the gradient of `image` back to the page that was blended into it.
    pub fn compute(
        &self,
        gpu: &Gpu,
        (model, camera): (&GpuSplats, &CameraUniforms),
        bins: &Bins,
        images: [&Buffer; 2],
        faintest: f32,
    ) {
        self.sum(gpu, bins, images, faintest);
        self.convert(gpu, (model, camera), &self.sums);
    }

    /// The first half of [`Self::compute`], which fills the sums.
    pub fn sum(&self, gpu: &Gpu, bins: &Bins, [image, upstream]: [&Buffer; 2], faintest: f32) {
        let (Self { table, sums, peaks }, Bins { pairs, starts, tiling, .. }) = (self, bins);
        let pixels = tiling.pixels();
        gpu.stage("surface backward", || {
            gpu.clear(peaks);
            launch!(gpu, find_peaks, grid_for(pixels), GROUP_DIM, image, upstream, peaks, pixels);
            gpu.pace(bins.work());
            // SAFETY: the bins index the splats' buffers, and the images hold the tiling's pixels.
            unsafe {
                launch_unchecked!(
                    gpu,
                    blend_surface_backward,
                    tiling.block_grid(),
                    LANES_DIM,
                    table,
                    pairs.keys,
                    pairs.values,
                    starts,
                    image,
                    upstream,
                    peaks,
                    sums,
                    tiling,
                    faintest,
                    gpu.subgroups(),
                );
            }
            gpu.pace(bins.work());
        });
    }

    /// The second half, from a page's sums.
    pub fn convert(&self, gpu: &Gpu, (page, camera): (&GpuSplats, &CameraUniforms), sums: &Buffer) {
        let (Self { table, peaks, .. }, len, geometry) = (self, page.len, &page.geometry.buffer);
        launch!(
            gpu,
            to_geometry,
            grid_for(len),
            GROUP_DIM,
            geometry,
            peaks,
            sums,
            table,
            camera,
            len
        );
    }
}

/// A thread owns a pixel.
#[cube(launch, create_dummy_kernel)]
#[allow(clippy::needless_range_loop, reason = "a kernel has no iterators")]
fn find_peaks(image: &[Vec4], upstream: &[Vec4], peaks: &mut [Atomic<u32>], pixels: usize) {
    let pixel = ABSOLUTE_POS.min(pixels - 1);
    let (it, by) = (SurfaceTexel::load(image, pixel), SurfaceTexel::load(upstream, pixel));
    let by_weight = extend(by.normal, by.alpha).abs().dot(Vec4::new(1.0));
    let own = vec2(by_weight + by.depth.abs() * it.farthest, by.depth.abs() + by.median.abs());
    #[unroll]
    for peak in 0..2usize {
        // Positive floats order as their bits do.
        let bits = u32::reinterpret(own.extract(peak).max(1e-25));
        if bits > peaks[peak].load() {
            peaks[peak].fetch_max(bits);
        }
    }
}

/// A splat may be the median wherever it shows at all, so that area bounds its depth's sums.
#[cube]
fn depth_steps_a_unit(shape: Vec3, pixels: u32, peak: u32) -> f32 {
    steps_a_unit(comptime!(-ALPHA_MIN.ln()), shape, pixels, peak)
}

/// A pixel as the blend is retraced.
#[derive(CubeType)]
struct Retraced {
    /// By the normal and alpha; by the mean and the median depth.
    by_facing: Vec4,
    by_depths: Vec4,
    transmittance: f32,
    /// The gradient times all that is still to be blended into the pixel.
    remainder: f32,
}

#[cube]
impl Retraced {
    fn new(
        block: &Block,
        #[comptime] right: usize,
        image: &[Vec4],
        upstream: &[Vec4],
        tiling: &Tiling,
    ) -> Retraced {
        let (exists, pixel) = block.pixel(UNIT_POS as usize * PIXELS_A_LANE + right, tiling);
        let (by_facing, by_depths) = (upstream[2 * pixel], upstream[2 * pixel + 1]);
        Retraced {
            by_facing,
            by_depths,
            transmittance: f32::cast_from(exists),
            remainder: by_facing.dot(image[2 * pixel]) + by_depths.x() * image[2 * pixel + 1].x(),
        }
    }

    /// Blends one more hit, and returns its w, negative if it is the median, and its q.
    fn blend(&mut self, hit: &Hit, plane: Vec4, offset: Vec2, #[comptime] right: usize) -> Vec2 {
        let alpha = hit.alpha(offset, right);
        let (taken, is_before) = (alpha * self.transmittance, self.transmittance > HALF);
        self.transmittance -= taken;
        let goes_on = self.transmittance >= TRANSMITTANCE_MIN;
        let weight = select(goes_on, taken, 0.0);
        let shade = self.by_facing.dot(extend(hit.colour, 1.0))
            + self.by_depths.x() * depth_on(plane, offset, right);
        self.remainder -= weight * shade;
        let by_log_alpha = taken * (shade - self.remainder / self.transmittance);
        vec2(
            select(is_before && self.transmittance <= HALF, -weight, weight),
            select(goes_on && alpha < ALPHA_MAX, by_log_alpha, 0.0),
        )
    }
}

/// Sums one row of the block for one hit.
#[cube]
fn sum_surface_row(
    hit: &Hit,
    row: usize,
    shares: &mut Array<Vec2>,
    by_normals: &Array<Vec3>,
    by_depths: &Array<Vec3>,
) -> Array<f32> {
    let mut moments = Vec2::new(0.0);
    #[unroll]
    for column in 0..SIDE {
        let (weight, by) = (shares[column].x(), by_depths[column]);
        let e = weight.abs() * by.x() + select(weight < 0.0, by.y(), 0.0);
        moments += vec2(1.0, column as f32).times(e);
        shares[column] = vec2(weight.abs(), shares[column].y());
    }
    let common = sum_row(hit, row, &*shares, by_normals, false);
    let mut sums = Array::<f32>::new(PROJECTED_WORDS);
    #[unroll]
    for word in 0..GRADIENT_WORDS {
        sums[word] = common[word];
    }
    sums[9] = moments.x();
    sums[10] = hit.a * moments.y() + fma(hit.b, row as f32, hit.u0) * moments.x();
    sums[11] = fma(hit.d, row as f32, hit.v0) * moments.x();
    sums
}

/// A group owns a block, and takes each run of hits as the colours' backward pass does.
#[cube(launch, create_dummy_kernel)]
fn blend_surface_backward(
    surfels: &[Vec4],
    keys: &[u32],
    splats: &[u32],
    starts: &[u32],
    image: &[Vec4],
    upstream: &[Vec4],
    peaks: &[u32],
    sums: &mut [Atomic<i32>],
    tiling: Tiling,
    faintest: f32,
    #[comptime] subgroups: Subgroups,
) {
    let block = Block::here(&tiling);
    if !block.in_picture {
        terminate!();
    }
    let (lane, pixels) = (UNIT_POS as usize, tiling.width * tiling.height);
    let mut regrouper = Regrouper::new(comptime!(subgroups == Subgroups::Wide));
    let mut owners = Shared::<[u32]>::new_slice(LANES);
    let mut units = Shared::<[Vec2]>::new_slice(LANES);
    let mut planes = Shared::<[Vec4]>::new_slice(LANES);
    let mut left = Retraced::new(&block, 0usize, image, upstream, &tiling);
    let mut right = Retraced::new(&block, 1usize, image, upstream, &tiling);
    let (slot, row, offset) = (lane % RUN, lane / RUN, own_offset());
    let by_normals = row_gradients(left.by_facing, right.by_facing, &mut regrouper);
    let by_depths = row_gradients(left.by_depths, right.by_depths, &mut regrouper);
    let mut hits = Hits::new(block, starts, subgroups);
    loop {
        let (count, splat) = hits.next_batch(keys, splats, surfels);
        let it = Projected::load(surfels, splat as usize);
        let both = vec2(
            steps_a_unit(it.opacity, it.shape, pixels, peaks[0]),
            depth_steps_a_unit(it.shape, pixels, peaks[1]),
        );
        owners[lane] = splat * PROJECTED_WORDS as u32;
        units[lane] = select(lane < count, both, Vec2::new(0.0));
        planes[lane] = plane_over(&block, &it, lane < count);
        sync_cube();
        let mut goes_on = count == LANES;
        for first in range_stepped(0, count, RUN) {
            let mut own = Array::<Vec4>::new(RUN);
            #[unroll]
            for next in 0..RUN {
                let (hit, plane) = (hits.get(first + next), planes[first + next]);
                let one = left.blend(&hit, plane, offset, 0usize);
                let other = right.blend(&hit, plane, offset, 1usize);
                own[next] = vec4(one.x(), one.y(), other.x(), other.y());
            }
            let mut shares = regrouper.rows(&mut own);
            let (hit, unit) = (hits.get(first + slot), units[first + slot]);
            let of_row = sum_surface_row(&hit, row, &mut shares, &by_normals, &by_depths);
            let unit = vec2(unit.x(), select(SIDE + row < GRADIENT_WORDS, unit.x(), unit.y()));
            let steps = (regrouper.totals(&of_row, PROJECTED_WORDS) * unit).round();
            let word = owners[first + slot] as usize + row;
            if steps.x() != 0.0 {
                sums[word].fetch_add(i32::cast_from(steps.x()));
            }
            if steps.y() != 0.0 && SIDE + row < PROJECTED_WORDS {
                sums[word + SIDE].fetch_add(i32::cast_from(steps.y()));
            }
            let is_clear = left.transmittance.max(right.transmittance) >= faintest;
            if hits.ballot.threads_where(is_clear) == 0 {
                goes_on = false;
                break;
            }
        }
        if !goes_on {
            break;
        }
    }
}

/// A thread owns a splat, and turns its sums into the gradient of its row of the geometry table.
#[cube(launch, create_dummy_kernel)]
fn to_geometry(
    geometry: &[Vec4],
    peaks: &[u32],
    sums: &mut [UVec4],
    gradient: &mut [Vec4],
    camera: CameraUniforms,
    len: usize,
) {
    let splat = ABSOLUTE_POS;
    if splat >= len {
        terminate!();
    }
    let by_depth = Sums::take_last_three(sums, splat);
    let own = Sums::take(sums, splat);
    if own.is_touched() || by_depth.x() != 0.0 {
        let (gaussian, pixels) = (Gaussian::load(geometry, splat), camera.x.size * camera.y.size);
        let it = Footprint::of(&gaussian, &camera);
        let surfel = Surfel::of(&gaussian, &it, &camera);
        let e = by_depth.times(1.0f32 / depth_steps_a_unit(it.shape, pixels, peaks[1]));
        let e_dy = e.z() / (STRETCH * it.shape.z());
        let mut by = own.gradient(it.opacity, it.shape, pixels, peaks[0]);
        by.centre -= surfel.slopes.times(e.x());
        by.depth = e.x();
        by.spare = vec2((e.y() / STRETCH - it.shape.y() * e_dy) / it.shape.x(), e_dy);
        surfel.backward(&gaussian, &it, &camera, &by).store(gradient, splat);
    } else {
        #[unroll]
        for column in 0..GEOMETRY_COLUMNS {
            gradient[cell(splat, column, GEOMETRY_COLUMNS)] = Vec4::new(0.0);
        }
    }
}
