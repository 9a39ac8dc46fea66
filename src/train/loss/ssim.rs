//! The photometric loss's kernels: a picture against its photo, and the gradient of that.
//!
//! SSIM = (2·μx·μy + C1)(2·σxy + C2) / ((μx² + μy² + C1)(σx² + σy² + C2)), over a Gaussian window
//! (Wang et al. 2004, Image Quality Assessment).

use glam::UVec2;

use super::texels::{cover, level};
use crate::geometry::Exposure;
use crate::gpu::group;
use crate::gpu::kernel::*;

const RADIUS: usize = 5;
const TAPS: usize = 2 * RADIUS + 1;
/// A group owns a patch. A thread blurs a column of it from memory, then across in shared memory.
const COLUMNS: usize = 128;
pub const INNER_COLUMNS: usize = COLUMNS - 2 * RADIUS;
pub const ROWS: usize = 8;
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
        }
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

    pub fn patches(&self) -> usize {
        (self.width as usize).div_ceil(INNER_COLUMNS) * (self.height as usize).div_ceil(ROWS)
    }
}

fn gaussian_tap(index: usize) -> f32 {
    let bell = |index: usize| (-(index as f64 - RADIUS as f64).powi(2) / (2.0 * 1.5 * 1.5)).exp();
    (bell(index) / (0..TAPS).map(bell).sum::<f64>()) as f32
}

/// Adds the value of input row `row` to the vertical blur of each output row within its reach.
#[cube]
fn spread(blurred: &mut Array<Vec4>, value: Vec4, #[comptime] row: usize) {
    #[unroll]
    for output in comptime!(row.saturating_sub(TAPS - 1))..comptime!((row + 1).min(ROWS)) {
        blurred[output] += value.times(tap(row - output));
    }
}

#[cube]
fn tap(#[comptime] index: usize) -> f32 {
    comptime!(gaussian_tap(index)).runtime()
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

/// Shares the rows from `first` on that there is room for.
#[cube]
fn share_rows(patch: &mut Shared<[Vec4]>, blurred: &Array<Vec4>, #[comptime] first: usize) {
    sync_cube();
    #[unroll]
    for row in 0..SHARED_ROWS {
        patch[row * COLUMNS + UNIT_POS as usize] = blurred[first + row];
    }
    sync_cube();
}

#[cube]
fn blur_across(patch: &Shared<[Vec4]>, row: usize) -> Vec4 {
    let mut sum = Vec4::new(0.0);
    #[unroll]
    for index in 0..TAPS {
        sum += patch[row % SHARED_ROWS * COLUMNS + UNIT_POS as usize + index - RADIUS]
            .times(tap(index));
    }
    sum
}

/// This thread's column of the picture.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
struct Column {
    /// Both wrap to huge values left of and above the picture.
    x: u32,
    top: u32,
    width: u32,
    height: u32,
    /// Whether the column's results are this group's to write.
    is_inner: bool,
}

#[cube]
impl Column {
    fn here(how: &Comparison, patch: u32) -> Column {
        let patches_across = how.width.div_ceil(INNER_COLUMNS as u32);
        let radius = RADIUS as u32;
        Column {
            x: patch % patches_across * INNER_COLUMNS as u32 + UNIT_POS - radius,
            top: patch / patches_across * ROWS as u32,
            width: how.width,
            height: how.height,
            is_inner: UNIT_POS >= radius && UNIT_POS < COLUMNS as u32 - radius,
        }
    }

    /// Whether there is a pixel `row` − `above` rows into the patch, and a safe index for it.
    fn pixel(&self, row: usize, above: usize) -> (bool, usize) {
        let y = self.top + row as u32 - above as u32;
        let exists = self.x < self.width && y < self.height;
        (exists, select(exists, y * self.width + self.x, 0) as usize)
    }

    /// What vignetting leaves of that pixel.
    fn falloff(&self, how: &Comparison, row: usize, above: usize) -> f32 {
        let x = self.x as i32 as f32 - (self.width - 1) as f32 * 0.5;
        let y = self.top as f32 - how.middle_row + (row as f32 - above as f32);
        1.0f32 + how.vignetting * (x * x + y * y)
    }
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

/// A group owns one channel of a patch.
#[cube(launch, create_dummy_kernel)]
pub fn compare(
    image: &[Vec4],
    photo: &[u32],
    partials: &mut [f32],
    patch_sums: &mut [Vec4],
    how: Comparison,
    #[comptime] is_deep: bool,
) {
    let column = Column::here(&how, CUBE_POS as u32 / 3);
    if column.top >= how.height {
        terminate!();
    }
    let pixels = (how.width * how.height) as usize;
    let mut patch = Shared::<[Vec4]>::new_slice(SHARED_CELLS);
    // |error|, error², SSIM and the number of samples.
    let mut sums = Vec4::new(0.0);
    let index = CUBE_POS as u32 % 3;
    let channel = Channel::new(index, &how);
    let mut blurred = zeroed_rows();
    let mut counted = Array::<f32>::new(ROWS);
    #[unroll]
    for row in 0..ROWS + 2 * RADIUS {
        let (exists, pixel) = column.pixel(row, RADIUS);
        let falloff = column.falloff(&how, row, RADIUS);
        let sample = channel.sample(exists, image[pixel], falloff, photo, pixel, is_deep);
        let (x, y) = (sample.rendered, sample.photo);
        spread(&mut blurred, vec4(x, y, x * x + y * y, x * y), row);
        if comptime!((RADIUS..RADIUS + ROWS).contains(&row)) {
            let error = select(column.is_inner, x - y, 0.0);
            counted[row - RADIUS] = sample.counts;
            sums += vec4(error.abs(), error * error, 0.0, 0.0);
        }
    }
    #[unroll]
    for row in 0..ROWS {
        if comptime!(row % SHARED_ROWS == 0) {
            share_rows(&mut patch, &blurred, row);
        }
        let (exists, pixel) = column.pixel(row, 0);
        if exists && column.is_inner {
            let means = blur_across(&patch, row);
            let (cross, squares) =
                (means.x() * means.y(), means.x() * means.x() + means.y() * means.y());
            let (luminance, structure) = (2.0 * cross + C1, 2.0 * (means.w() - cross) + C2);
            let per_luminance = 1.0f32 / (squares + C1);
            let per_structure = 1.0f32 / (means.z() - squares + C2);
            let per_both = counted[row] * per_luminance * per_structure;
            let ssim = luminance * structure * per_both;
            let plane = 3 * index as usize * pixels + pixel;
            partials[plane] = 2.0
                * (means.y() * (structure - luminance) * per_both
                    + means.x() * ssim * (per_structure - per_luminance));
            partials[plane + pixels] = -ssim * per_structure;
            partials[plane + 2 * pixels] = 2.0 * luminance * per_both;
            sums += vec4(0.0, 0.0, ssim, counted[row]);
        }
    }
    let loss = sums.dot(vec4(how.l1, how.l2, -how.ssim, how.ssim)) / (3 * pixels) as f32;
    let total = group::sum(vec4(loss, sums.y(), sums.z(), sums.w()), &mut patch);
    if UNIT_POS == 0 {
        patch_sums[CUBE_POS] = total;
    }
}

#[cube(launch, create_dummy_kernel)]
pub fn compare_backward(
    image: &[Vec4],
    photo: &[u32],
    partials: &[f32],
    upstream: &[f32],
    grad_image: &mut [Vec4],
    how: Comparison,
    #[comptime] is_deep: bool,
) {
    let column = Column::here(&how, CUBE_POS as u32);
    if column.top >= how.height {
        terminate!();
    }
    let pixels = (how.width * how.height) as usize;
    let per_sample = upstream[0] / (3 * pixels) as f32;
    let mut patch = Shared::<[Vec4]>::new_slice(SHARED_CELLS);
    let mut grad_rendered = zeroed_rows();
    for index in 0..3u32 {
        let channel = Channel::new(index, &how);
        let mut blurred = zeroed_rows();
        #[unroll]
        for row in 0..ROWS + 2 * RADIUS {
            let (exists, pixel) = column.pixel(row, RADIUS);
            let plane = 3 * index as usize * pixels + pixel;
            let partial =
                vec4(partials[plane], partials[plane + pixels], partials[plane + 2 * pixels], 0.0);
            spread(&mut blurred, select(exists, partial, Vec4::new(0.0)), row);
        }
        #[unroll]
        for row in 0..ROWS {
            if comptime!(row % SHARED_ROWS == 0) {
                share_rows(&mut patch, &blurred, row);
            }
            if column.is_inner {
                let (exists, pixel) = column.pixel(row, 0);
                let falloff = column.falloff(&how, row, 0);
                let sample = channel.sample(exists, image[pixel], falloff, photo, pixel, is_deep);
                let factors = vec3(1.0, 2.0 * sample.rendered, sample.photo);
                let grad_ssim = blur_across(&patch, row).xyz().dot(factors);
                let error = sample.rendered - sample.photo;
                let sign = f32::cast_from(error > 0.0) - f32::cast_from(error < 0.0);
                let slope = how.l1 * sign + 2.0 * how.l2 * error - how.ssim * grad_ssim;
                grad_rendered[row] += channel.lane.times(slope * sample.counts * per_sample);
            }
        }
    }
    #[unroll]
    for row in 0..ROWS {
        let (exists, pixel) = column.pixel(row, 0);
        if exists && column.is_inner {
            let grad_colour = grad_rendered[row].xyz();
            grad_image[pixel] = extend(
                grad_colour * how.gain.get().times(column.falloff(&how, row, 0)),
                -grad_colour.dot(how.background.get()),
            );
        }
    }
}
