//! The photometric loss's kernels: a picture against its photo, and the gradient of that.
//!
//! SSIM = (2·μx·μy + C1)(2·σxy + C2) / ((μx² + μy² + C1)(σx² + σy² + C2)), over a Gaussian window
//! (Wang et al. 2004, Image Quality Assessment).
//!
//! Neighbouring windows overlap so much that training takes only those of every second row and
//! column. Which ones changes from step to step, so the gradient has no bias.

use glam::UVec2;

use super::texels::{cover, level};
use crate::geometry::{Camera, Exposure};
use crate::gpu::group;
use crate::gpu::kernel::*;

const RADIUS: usize = 5;
const TAPS: usize = 2 * RADIUS + 1;
/// A group owns a patch. A thread blurs a column of it from memory, then across in shared memory.
const COLUMNS: usize = 128;
const INNER_COLUMNS: usize = COLUMNS - 2 * RADIUS;
const ROWS: usize = 8;
/// Shared memory limits how many groups run at once.
const SHARED_ROWS: usize = 2;
/// The rows, and enough for a sum over the group.
const SHARED_CELLS: usize = group::SUM_ROOM;
const _: () = assert!(SHARED_CELLS >= SHARED_ROWS * COLUMNS);
pub const PATCH_DIM: CubeDim = CubeDim::new_1d(COLUMNS as u32);
const C1: f32 = 0.01 * 0.01;
const C2: f32 = 0.03 * 0.03;
/// SSIM's derivatives with respect to the local means of x, x² and xy, for each of three channels.
pub const PARTIALS: usize = 9;

uniforms! {
    /// How a picture is compared with its photo.
    Comparison {
        width: u32,
        height: u32,
        /// Shows through both the picture and a photo's transparent parts.
        background: Triple,
        /// The picture's exposure: the vignetting is by squared pixels from the photo's middle.
        gain: Triple,
        vignetting: f32,
        middle_row: f32,
        l1: f32,
        l2: f32,
        ssim: f32,
        /// Whether to round the picture to 8 bits, as scores do.
        quantise: u32,
        /// Windows are centred where x + `left` and y + `above` are multiples of the `stride`.
        stride: u32,
        left: u32,
        above: u32,
    }
}

impl Comparison {
    pub fn of(size: UVec2, background: glam::Vec3, [l1, l2, ssim]: [f32; 3]) -> Self {
        Self {
            width: size.x,
            height: size.y,
            background: background.into(),
            gain: glam::Vec3::ONE.into(),
            vignetting: 0.0,
            middle_row: 0.0,
            l1,
            l2,
            ssim,
            quantise: 0,
            stride: 1,
            left: 0,
            above: 0,
        }
    }

    /// With the quarter of the windows that this step takes.
    pub fn sparse(self, step: usize) -> Self {
        Self { stride: 2, left: step as u32 % 2, above: step as u32 / 2 % 2, ..self }
    }

    pub fn is_sparse(&self) -> bool {
        self.stride > 1
    }

    /// For a picture of the rows from `top` on, of a photo of size `whole`.
    pub fn exposed(self, exposure: Exposure, whole: UVec2, top: u32) -> Self {
        Self {
            gain: exposure.gain.into(),
            vignetting: 4.0 * exposure.vignetting / whole.as_vec2().length_squared(),
            middle_row: (whole.y - 1) as f32 / 2.0 - top as f32,
            ..self
        }
    }

    /// For texels whose top level stands for `white`. The squared error is on their scale.
    pub fn up_to(self, white: f32) -> Self {
        let scaled = |Triple { x, y, z, .. }| (glam::vec3(x, y, z) / white).into();
        Self {
            gain: scaled(self.gain),
            background: scaled(self.background),
            l1: self.l1 * white,
            l2: self.l2 * white * white,
            ..self
        }
    }

    /// Those of [`compare`], for one channel.
    pub fn patches(&self) -> usize {
        self.patches_of(INNER_COLUMNS, ROWS * self.stride as usize)
    }

    /// Those of [`compare_backward`].
    pub fn backward_patches(&self) -> usize {
        let stride = self.stride as usize;
        self.patches_of(inner_windows(stride) * stride, ROWS / stride)
    }

    fn patches_of(&self, columns: usize, rows: usize) -> usize {
        ((self.width + self.left) as usize).div_ceil(columns)
            * ((self.height + self.above) as usize).div_ceil(rows)
    }

    /// The most patches that [`compare`] has: whole ones, and the partial ones along two edges.
    pub fn most_patches(pixels: usize) -> usize {
        pixels / (INNER_COLUMNS * ROWS) + 2 * Camera::MAX_SIDE as usize / ROWS
    }
}

#[cube]
impl Comparison {
    /// The columns and the rows of windows.
    fn windows(&self, #[comptime] stride: usize) -> (u32, u32) {
        (
            (self.width + self.left).div_ceil(stride as u32),
            (self.height + self.above).div_ceil(stride as u32),
        )
    }

    /// Whether there is a pixel at a place that counts from the first window's centre, and a safe
    /// index for it. Places to the left and above wrap to huge values.
    fn pixel(&self, x: u32, y: u32) -> (bool, usize) {
        let (x, y) = (x - self.left, y - self.above);
        let exists = x < self.width && y < self.height;
        (exists, select(exists, y * self.width + x, 0) as usize)
    }

    /// What vignetting leaves of that pixel.
    fn falloff(&self, x: u32, y: u32) -> f32 {
        let x = (x - self.left) as i32 as f32 - (self.width - 1) as f32 * 0.5;
        let y = (y - self.above) as i32 as f32 - self.middle_row;
        1.0f32 + self.vignetting * (x * x + y * y)
    }
}

fn stride_of(is_sparse: bool) -> usize {
    1 + usize::from(is_sparse)
}

/// Of a backward patch's columns of windows, those that are not its margin.
fn inner_windows(stride: usize) -> usize {
    COLUMNS - 2 * RADIUS.div_ceil(stride)
}

/// The weight of a pixel in a window, along one axis.
fn gaussian_tap(distance: usize) -> f32 {
    let bell = |distance: usize| (-(distance as f64).powi(2) / (2.0 * 1.5 * 1.5)).exp();
    (bell(distance) / (0..TAPS).map(|it| bell(it.abs_diff(RADIUS))).sum::<f64>()) as f32
}

/// Adds `value` to `sum` by that weight, if the two places are within reach.
#[cube]
fn add_tap(sum: Vec4, value: Vec4, #[comptime] from: usize, #[comptime] to: usize) -> Vec4 {
    if comptime!(from.abs_diff(to) <= RADIUS) {
        sum + value.times(comptime!(gaussian_tap(from.abs_diff(to))).runtime())
    } else {
        sum
    }
}

#[cube]
fn zeroed_rows() -> Array<Vec4> {
    let mut rows = Array::<Vec4>::new(ROWS);
    #[unroll]
    for row in 0..ROWS {
        rows[row] = Vec4::new(0.0);
    }
    rows
}

/// Copies `SHARED_ROWS` of a thread's rows, from `first` on, into column `place` of shared memory.
#[cube]
fn share_rows(
    patch: &mut Shared<[Vec4]>,
    place: usize,
    blurred: &Array<Vec4>,
    #[comptime] first: usize,
) {
    sync_cube();
    #[unroll]
    for row in 0..SHARED_ROWS {
        patch[row * COLUMNS + place] = blurred[first + row];
    }
    sync_cube();
}

/// One channel of one pixel. All three are zero where the photo is masked.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
struct Sample {
    rendered: f32,
    photo: f32,
    counts: f32,
}

#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
struct Channel {
    /// One in this channel's lane.
    lane: Vec4,
    shift: u32,
    gain: f32,
    background: f32,
    quantises: bool,
}

#[cube]
impl Channel {
    fn new(index: u32, how: &Comparison) -> Channel {
        let lane = vec3(
            f32::cast_from(index == 0),
            f32::cast_from(index == 1),
            f32::cast_from(index == 2),
        );
        Channel {
            lane: extend(lane, 0.0),
            shift: 8 * index,
            gain: how.gain.get().dot(lane),
            background: how.background.get().dot(lane),
            quantises: how.quantise != 0,
        }
    }

    /// `words` are laid out as [`crate::scene::Photo`] describes.
    fn sample(
        &self,
        exists: bool,
        pixel: Vec4,
        falloff: f32,
        words: &[u32],
        index: usize,
        #[comptime] is_deep: bool,
    ) -> Sample {
        let cover = cover(words, index, is_deep);
        let counts = f32::cast_from(exists && cover != 0);
        let exact =
            self.gain * falloff * pixel.dot(self.lane) + (1.0f32 - pixel.w()) * self.background;
        let rounded = (exact.min(1.0) * 255.0).round() * (1.0f32 / 255.0);
        let behind = (255 - cover) as f32 * (1.0f32 / 254.0) * self.background;
        let photo = level(words, index, self.shift, is_deep) * (1.0f32 / 255.0) + behind;
        Sample {
            rendered: counts * select(self.quantises, rounded, exact),
            photo: counts * photo,
            counts,
        }
    }
}

/// A group owns one channel of a patch. A thread owns a column of pixels, and then some windows.
#[cube(launch, create_dummy_kernel)]
pub fn compare(
    image: &[Vec4],
    photo: &[u32],
    partials: &mut [f32],
    patch_sums: &mut [Vec4],
    how: Comparison,
    #[comptime] is_deep: bool,
    #[comptime] is_sparse: bool,
) {
    let stride = comptime!(stride_of(is_sparse));
    let (thread, number, index) = (UNIT_POS as usize, CUBE_POS as u32 / 3, CUBE_POS as u32 % 3);
    let across = (how.width + how.left).div_ceil(INNER_COLUMNS as u32);
    let left = number % across * INNER_COLUMNS as u32;
    let top = number / across * comptime!((ROWS * stride) as u32);
    if top >= how.height + how.above {
        terminate!();
    }
    let radius = RADIUS as u32;
    let x = left + UNIT_POS - radius;
    let is_inner = UNIT_POS >= radius && UNIT_POS < COLUMNS as u32 - radius;
    let channel = Channel::new(index, &how);
    // |error|, error², SSIM and the number of samples.
    let mut sums = Vec4::new(0.0);
    let mut blurred = zeroed_rows();
    #[unroll]
    for row in 0..comptime!((ROWS - 1) * stride + TAPS) {
        let y = top + row as u32 - radius;
        let (exists, pixel) = how.pixel(x, y);
        let sample = channel.sample(exists, image[pixel], how.falloff(x, y), photo, pixel, is_deep);
        let (a, b) = (sample.rendered, sample.photo);
        let moments = vec4(a, b, a * a + b * b, a * b);
        #[unroll]
        for window in 0..ROWS {
            blurred[window] =
                add_tap(blurred[window], moments, row, comptime!(RADIUS + window * stride));
        }
        if comptime!((RADIUS..RADIUS + ROWS * stride).contains(&row)) {
            let error = select(is_inner, a - b, 0.0);
            sums += vec4(error.abs(), error * error, 0.0, 0.0);
        }
    }

    // Even columns are shared before odd ones, so that neighbouring windows read neighbours.
    let lanes = comptime!(COLUMNS / stride);
    let (place, column) = (thread % stride * lanes + thread / stride, thread % lanes);
    let (columns, rows) = how.windows(stride);
    let (mut patch, windows) =
        (Shared::<[Vec4]>::new_slice(SHARED_CELLS), (columns * rows) as usize);
    #[unroll]
    for turn in 0..comptime!(ROWS / stride) {
        if comptime!((turn * stride).is_multiple_of(SHARED_ROWS)) {
            share_rows(&mut patch, place, &blurred, comptime!(turn * stride));
        }
        let row = turn * stride + thread / lanes;
        let (x, y) = (left / stride as u32 + column as u32, top / stride as u32 + row as u32);
        if column < comptime!(INNER_COLUMNS / stride) && x < columns && y < rows {
            let mut means = Vec4::new(0.0);
            #[unroll]
            for tap in 0..TAPS {
                let at = row % SHARED_ROWS * COLUMNS + column;
                let value = patch[at + comptime!(tap % stride * lanes + tap / stride)];
                means = add_tap(means, value, tap, RADIUS);
            }
            let (exists, pixel) = how.pixel(x * stride as u32, y * stride as u32);
            let counts = exists && cover(photo, pixel, is_deep) != 0;
            let weight = f32::cast_from(counts) * comptime!((stride * stride) as f32);
            let (cross, squares) =
                (means.x() * means.y(), means.x() * means.x() + means.y() * means.y());
            let (luminance, structure) = (2.0 * cross + C1, 2.0 * (means.w() - cross) + C2);
            let per_luminance = 1.0f32 / (squares + C1);
            let per_structure = 1.0f32 / (means.z() - squares + C2);
            let per_both = weight * per_luminance * per_structure;
            let ssim = luminance * structure * per_both;
            let plane = 3 * index as usize * windows + (y * columns + x) as usize;
            partials[plane] = 2.0
                * (means.y() * (structure - luminance) * per_both
                    + means.x() * ssim * (per_structure - per_luminance));
            partials[plane + windows] = -ssim * per_structure;
            partials[plane + 2 * windows] = 2.0 * luminance * per_both;
            sums += vec4(0.0, 0.0, ssim, weight);
        }
    }
    let samples = (3 * how.width * how.height) as f32;
    let loss = sums.dot(vec4(how.l1, how.l2, -how.ssim, how.ssim)) / samples;
    let total = group::sum(vec4(loss, sums.y(), sums.z(), sums.w()), &mut patch);
    if UNIT_POS == 0 {
        patch_sums[CUBE_POS] = total;
    }
}

/// A group owns a patch. A thread owns a column of windows, and then the pixels from that to the
/// next.
#[cube(launch, create_dummy_kernel)]
#[allow(clippy::too_many_arguments, reason = "a kernel's buffers cannot be grouped")]
pub fn compare_backward(
    image: &[Vec4],
    photo: &[u32],
    partials: &[f32],
    upstream: &[f32],
    grad_image: &mut [Vec4],
    how: Comparison,
    #[comptime] is_deep: bool,
    #[comptime] is_sparse: bool,
) {
    let stride = comptime!(stride_of(is_sparse));
    let (height, margin) = comptime!((ROWS / stride, RADIUS.div_ceil(stride)));
    let (thread, (columns, rows)) = (UNIT_POS as usize, how.windows(stride));
    let across = columns.div_ceil(comptime!(inner_windows(stride) as u32));
    let column = CUBE_POS as u32 % across * comptime!(inner_windows(stride) as u32) + UNIT_POS
        - margin as u32;
    let (left, top) = (column * stride as u32, CUBE_POS as u32 / across * height as u32);
    if top >= how.height + how.above {
        terminate!();
    }
    let is_inner = thread >= margin && thread < comptime!(COLUMNS - margin);
    let windows = (columns * rows) as usize;
    let per_sample = upstream[0] / (3 * how.width * how.height) as f32;
    let mut patch = Shared::<[Vec4]>::new_slice(SHARED_CELLS);
    // Row by row.
    let mut grad_rendered = zeroed_rows();
    for index in 0..3u32 {
        let channel = Channel::new(index, &how);
        let mut blurred = zeroed_rows();
        let above = comptime!(RADIUS / stride);
        #[unroll]
        for window in 0..comptime!(above + (height - 1 + RADIUS) / stride + 1) {
            let row = top / stride as u32 + window as u32 - above as u32;
            let exists = column < columns && row < rows;
            let plane =
                3 * index as usize * windows + select(exists, row * columns + column, 0) as usize;
            let partial = vec4(
                partials[plane],
                partials[plane + windows],
                partials[plane + 2 * windows],
                0.0,
            );
            let partial = select(exists, partial, Vec4::new(0.0));
            #[unroll]
            for row in 0..height {
                let (from, to) = comptime!((window * stride, above * stride + row));
                blurred[row] = add_tap(blurred[row], partial, from, to);
            }
        }
        #[unroll]
        for row in 0..height {
            if comptime!(row % SHARED_ROWS == 0) {
                share_rows(&mut patch, thread, &blurred, row);
            }
            if is_inner {
                #[unroll]
                for own in 0..stride {
                    let mut sum = Vec4::new(0.0);
                    #[unroll]
                    for other in 0..comptime!(2 * margin + 1) {
                        let value = patch[row % SHARED_ROWS * COLUMNS + thread + other - margin];
                        let (from, to) = comptime!((other * stride, margin * stride + own));
                        sum = add_tap(sum, value, from, to);
                    }
                    let (x, y) = (left + own as u32, top + row as u32);
                    let ((exists, pixel), falloff) = (how.pixel(x, y), how.falloff(x, y));
                    let sample =
                        channel.sample(exists, image[pixel], falloff, photo, pixel, is_deep);
                    let grad_ssim = sum.xyz().dot(vec3(1.0, 2.0 * sample.rendered, sample.photo));
                    let error = sample.rendered - sample.photo;
                    let sign = f32::cast_from(error > 0.0) - f32::cast_from(error < 0.0);
                    let slope = how.l1 * sign + 2.0 * how.l2 * error - how.ssim * grad_ssim;
                    grad_rendered[row * stride + own] +=
                        channel.lane.times(slope * sample.counts * per_sample);
                }
            }
        }
    }
    #[unroll]
    for own in 0..ROWS {
        let (x, y) =
            (left + comptime!((own % stride) as u32), top + comptime!((own / stride) as u32));
        let (exists, pixel) = how.pixel(x, y);
        if exists && is_inner {
            let grad_colour = grad_rendered[own].xyz();
            grad_image[pixel] = extend(
                grad_colour * how.gain.get().times(how.falloff(x, y)),
                -grad_colour.dot(how.background.get()),
            );
        }
    }
}
