//! A step's residuals, summed over each cell of a grid.

use super::grid::{CELLS, SIDE};
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};
use crate::train::loss::{Texels, cover, level};

/// Along each side of a cell.
pub const SAMPLES: u32 = 8;
/// A fainter pixel shows more of the background than of the model. Young models reach little more.
pub const OPAQUE: f32 = 0.7;
pub const CELL_WORDS: usize = 4 * COLUMNS;
const COLUMNS: usize = 7;
/// In pixels of the picture.
pub const SPANS: [u32; 2] = [2, 6];
const FINE: u32 = SPANS[0];
const COARSE: u32 = SPANS[1];

/// Sums over the samples where both are opaque. The error is the photo's grey less the
/// picture's, and the grey and its slope are the picture's.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Cell {
    pub picture: glam::Vec3,
    pub samples: f32,
    pub photo: glam::Vec3,
    pub squared_error: f32,
    /// The slope times the slope between the nearest pixels: xx, xy and yy. That is how the error
    /// answers a move. The wide slope's own square is less on fine textures, and steps would
    /// overshoot.
    pub products: glam::Vec3,
    pub squared_grey: f32,
    pub error_by_slope: glam::Vec2,
    pub slope: glam::Vec2,
    pub error_by_grey: f32,
    /// The curvatures are the picture's second derivatives xx, yy and xy.
    pub error_by_curvature: glam::Vec3,
    pub squared_curvatures: glam::Vec3,
    /// The photo's squared second differences over the first of the [`SPANS`].
    pub fine_detail: f32,
    /// Each by the next, and the last by the first.
    pub crossed_curvatures: glam::Vec3,
    /// The same over the second.
    pub coarse_detail: f32,
}

uniforms! {
    Sampling {
        width: u32,
        /// The cells divide the whole photo, of which the picture may be a band.
        whole_height: u32,
        top: u32,
        height: u32,
        /// Image gradients are taken between pixels this far to either side.
        reach: u32,
        gain: Triple,
        vignetting: f32,
        background: Triple,
    }
}

pub fn sum_cells(gpu: &Gpu, picture: &Buffer, photo: &Texels, how: Sampling, cells: &Buffer) {
    let (groups, threads) = (grid(CELLS), CubeDim::new_1d(SAMPLES * SAMPLES));
    launch!(gpu, sum_cell, groups, threads, picture, photo.words, cells, how, photo.is_deep);
}

#[cube]
pub fn grey(colour: Vec3) -> f32 {
    colour.dot(Vec3::new(1.0f32 / 3.0))
}

#[cube]
pub fn shown(pixel: Vec4, gain: Vec3, how: &Sampling) -> Vec3 {
    gain * pixel.xyz() + how.background.get().times(1.0f32 - pixel.w())
}

#[cube]
pub fn taken(photo: &[u32], pixel: usize, #[comptime] is_deep: bool) -> Vec3 {
    vec3(
        level(photo, pixel, 0, is_deep),
        level(photo, pixel, 8, is_deep),
        level(photo, pixel, 16, is_deep),
    )
    .times(1.0f32 / 255.0)
}

#[cube]
impl Sampling {
    /// The vignetting's factor at a pixel of the whole photo.
    pub fn falloff(&self, x: u32, y: u32) -> f32 {
        let size = vec2(self.width as f32, self.whole_height as f32);
        let offset = vec2((2 * x + 1) as f32, (2 * y + 1) as f32) - size;
        1.0f32 + self.vignetting * (offset.dot(offset) / size.dot(size))
    }
}

/// The squared second difference of the photo's grey over `step` pixels, and 1 if its ends count.
#[cube]
fn bend(photo: &[u32], pixel: usize, step: u32, #[comptime] is_deep: bool) -> Vec2 {
    let (before, after) = (pixel - step as usize, pixel + step as usize);
    let ends = taken(photo, before, is_deep) + taken(photo, after, is_deep);
    let difference = grey(ends - taken(photo, pixel, is_deep).times(2.0));
    let counts = cover(photo, before, is_deep).min(cover(photo, after, is_deep)) == 255;
    vec2(difference * difference, select(counts, 1.0f32, 0.0f32))
}

/// A group owns a cell, and a thread one of its samples.
#[cube(launch, create_dummy_kernel)]
fn sum_cell(
    picture: &[Vec4],
    photo: &[u32],
    cells: &mut [Vec4],
    how: Sampling,
    #[comptime] is_deep: bool,
) {
    let (cell, sample) = (CUBE_POS, UNIT_POS);
    let (column, row) = ((cell % SIDE) as u32, (cell / SIDE) as u32);
    let mut pictures = Vec4::new(0.0);
    let mut photos = Vec4::new(0.0);
    let mut products = Vec4::new(0.0);
    let mut slopes = Vec4::new(0.0);
    let mut by_error = Vec4::new(0.0);
    let mut curvatures = Vec3::new(0.0);
    let mut details = Vec2::new(0.0);
    let steps = 2 * SAMPLES * SIDE as u32;
    let x = (2 * (column * SAMPLES + sample % SAMPLES) + 1) * how.width / steps;
    let whole_y = (2 * (row * SAMPLES + sample / SAMPLES) + 1) * how.whole_height / steps;
    let is_in_rows = whole_y >= how.top + how.reach && whole_y + how.reach < how.top + how.height;
    if is_in_rows && x >= how.reach && x + how.reach < how.width {
        let pixel = ((whole_y - how.top) * how.width + x) as usize;
        if cover(photo, pixel, is_deep) == 255 && picture[pixel].w() >= OPAQUE {
            let gain = how.gain.get().times(how.falloff(x, whole_y));
            let (across, down) = (how.reach as usize, (how.reach * how.width) as usize);
            let right = shown(picture[pixel + across], gain, &how);
            let below = shown(picture[pixel + down], gain, &how);
            let per_pixel = 0.5f32 / how.reach as f32;
            let left = shown(picture[pixel - across], gain, &how);
            let above = shown(picture[pixel - down], gain, &how);
            let (dx, dy) = (grey(right - left) * per_pixel, grey(below - above) * per_pixel);
            let (drawn, taken) = (shown(picture[pixel], gain, &how), taken(photo, pixel, is_deep));
            let error = grey(taken - drawn);
            let falling = shown(picture[pixel + down + across], gain, &how)
                + shown(picture[pixel - down - across], gain, &how);
            let rising = shown(picture[pixel + down - across], gain, &how)
                + shown(picture[pixel + across - down], gain, &how);
            let twice = drawn.times(2.0);
            curvatures = vec3(
                grey(left + right - twice),
                grey(above + below - twice),
                grey(falling - rising) * 0.25,
            )
            .times(per_pixel * per_pixel * 4.0);
            pictures = extend(drawn, 1.0);
            photos = extend(taken, error * error);
            let row = how.width as usize;
            let near_dx = 0.5f32
                * grey(
                    shown(picture[pixel + 1], gain, &how) - shown(picture[pixel - 1], gain, &how),
                );
            let near_dy = 0.5f32
                * grey(
                    shown(picture[pixel + row], gain, &how)
                        - shown(picture[pixel - row], gain, &how),
                );
            let crossed = 0.5f32 * (dx * near_dy + dy * near_dx);
            products = vec4(dx * near_dx, crossed, dy * near_dy, grey(drawn) * grey(drawn));
            by_error =
                vec4(grey(drawn), curvatures.x(), curvatures.y(), curvatures.z()).times(error);
            slopes = vec4(error * dx, error * dy, dx, dy);
            let y = whole_y - how.top;
            if x.min(y) >= COARSE && x + COARSE < how.width && y + COARSE < how.height {
                let fine = bend(photo, pixel, FINE, is_deep)
                    + bend(photo, pixel, FINE * how.width, is_deep);
                let coarse = bend(photo, pixel, COARSE, is_deep)
                    + bend(photo, pixel, COARSE * how.width, is_deep);
                if fine.y() + coarse.y() == 4.0 {
                    details = vec2(fine.x(), coarse.x());
                }
            }
        }
    }
    let mut shared = Shared::<[Vec4]>::new_slice(COLUMNS * (SAMPLES * SAMPLES) as usize);
    let first = COLUMNS * sample as usize;
    shared[first] = pictures;
    shared[first + 1] = photos;
    shared[first + 2] = products;
    shared[first + 3] = slopes;
    shared[first + 4] = by_error;
    shared[first + 5] = extend(curvatures * curvatures, details.x());
    shared[first + 6] =
        extend(curvatures * vec3(curvatures.y(), curvatures.z(), curvatures.x()), details.y());
    sync_cube();
    let column = sample as usize;
    if column < COLUMNS {
        let mut sum = Vec4::new(0.0);
        for other in 0..(SAMPLES * SAMPLES) as usize {
            sum += shared[COLUMNS * other + column];
        }
        cells[COLUMNS * cell + column] = sum;
    }
}
