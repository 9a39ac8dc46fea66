//! Fitting a photo's blur to the sharp picture, by diagonal Gauss-Newton steps on a few of its
//! pixels.
//!
//! A photo comes round only some dozens of times, too few for gradient descent, so each visit takes
//! several steps.

use anyhow::Result;
use burn::tensor::Tensor;

use super::blur::{Blur, TAPS, Window, offset};
use super::cells::{Sampling, grey, shown, taken};
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu, Graph, Operand, group};
use crate::render::device::OVERFLOWED;
use crate::train::loss::{Texels, cover};

const SAMPLES: usize = 8192;
/// Two rows for each sample, and two for the taps' mean.
pub const SCRATCH_WORDS: usize = 8 * (SAMPLES + 1);
const ROUNDS: u32 = 3;
/// The share of its own Gauss-Newton step that a tap takes, and the same for a move of all
/// together.
const PACE: f32 = 0.1;
const COMMON_PACE: f32 = 0.3;
/// The share of their mean offset that the taps lose in a step. Without it, the model and all its
/// photos could drift together.
const CENTRING: f32 = 0.1;
/// The share of its distance from that mean that a tap loses. Of the blurs that fit, the narrowest
/// wins, so the splats get no sharper than they must. Defocus is spared, as its place in depth ties
/// it down.
const NARROWING: f32 = 0.004;
/// The longest step, in pixels of the picture.
const STRIDE: f32 = 0.4;
/// An error of this much counts for half.
const OUTLIER: f32 = 0.1;
const DAMPING: f32 = 0.3;

pub struct BlurFit {
    pub blur: Blur,
    pub how: Sampling,
    pub scratch: Buffer,
    /// From 1 down to 0, as the run ends.
    pub pace: f32,
    pub seed: u32,
}

impl BlurFit {
    /// Fits the blur to a picture, and blurs that, as an autodiff operation whose result is in
    /// `blurred`. `spare` is overwritten in both directions.
    pub fn record(
        &self,
        (gpu, graph): (&Gpu, &Graph),
        picture: Tensor<3>,
        (photo, status): (&Texels, &Buffer),
        [blurred, spare]: [&Buffer; 2],
    ) -> Result<Tensor<3>> {
        let (inputs, blur) = ([Operand::new(gpu, picture)?], self.blur.clone());
        blur.sharpen(gpu, &inputs[0].values, spare);
        self.run(gpu, spare, photo, status);
        blur.apply(gpu, spare, blurred, 1.0);
        let shape = [blur.window.height as usize, blur.window.width as usize, 4];
        let (device, spare) = (gpu.clone(), spare.clone());
        Ok(gpu.record("blur", graph, inputs, (blurred, shape), move |upstream| {
            blur.apply(&device, upstream, &spare, -1.0);
            blur.sharpen(&device, &spare, upstream);
            [upstream.clone()]
        }))
    }

    /// Nothing moves if the `status` says that a step has overflowed.
    pub fn run(&self, gpu: &Gpu, picture: &Buffer, photo: &Texels, status: &Buffer) {
        let Self { blur: Blur { taps, inverse_depths, window }, how, scratch, pace, .. } = self;
        gpu.stage("blur fit", || {
            for round in 0..ROUNDS {
                let seed = self.seed.wrapping_mul(ROUNDS).wrapping_add(round);
                launch!(
                    gpu,
                    sample_errors,
                    grid_for(SAMPLES),
                    GROUP_DIM,
                    picture,
                    photo.words,
                    taps,
                    inverse_depths,
                    scratch,
                    window,
                    how,
                    seed,
                    photo.is_deep
                );
                launch!(
                    gpu,
                    move_taps,
                    grid(TAPS),
                    GROUP_DIM,
                    picture,
                    scratch,
                    status,
                    taps,
                    window,
                    how,
                    pace
                );
            }
        });
    }
}

/// The grey at a place, and its slopes.
#[cube]
fn grey_at(picture: &[Vec4], window: &Window, how: &Sampling, place: Vec2) -> Vec3 {
    let ((first, share), width, gain) =
        (window.locate(place), window.width as usize, how.gain.get());
    let left = vec2(
        grey(shown(picture[first], gain, how)),
        grey(shown(picture[first + width], gain, how)),
    );
    let right = vec2(
        grey(shown(picture[first + 1], gain, how)),
        grey(shown(picture[first + width + 1], gain, how)),
    );
    let (rows, down) =
        (left + (right - left).times(share.x()), vec2(1.0f32 - share.y(), share.y()));
    vec3(rows.dot(down), (right - left).dot(down), rows.y() - rows.x())
}

/// A thread owns a sample. Its first row is its pixel and the blurred picture's slopes, and its
/// second the basis, with the weighted error in place of the 1.
#[cube(launch, create_dummy_kernel)]
#[allow(clippy::too_many_arguments, reason = "a kernel's buffers cannot be grouped")]
fn sample_errors(
    picture: &[Vec4],
    photo: &[u32],
    taps: &[Vec4],
    inverse_depths: &[f32],
    samples: &mut [Vec4],
    window: Window,
    how: Sampling,
    seed: u32,
    #[comptime] is_deep: bool,
) {
    let pixel = hash(hash(seed) + ABSOLUTE_POS as u32) % (window.width * window.height);
    let (x, y) = (pixel % window.width, pixel / window.width);
    let (basis, place) = (window.basis(inverse_depths, x, y), vec2(x as f32, y as f32));
    let mut blurred = Vec3::new(0.0);
    for tap in 0..TAPS {
        let at = place + offset(taps, tap, basis).times(window.scale);
        blurred += grey_at(picture, &window, &how, at).times(1.0f32 / TAPS as f32);
    }
    let error =
        grey(taken(photo, pixel as usize, is_deep)) - blurred.x() * how.falloff(x, y + window.top);
    let weighted = error / ((error / OUTLIER) * (error / OUTLIER) + 1.0);
    let counts = cover(photo, pixel as usize, is_deep) == 255 && is_finite(error);
    samples[2 * ABSOLUTE_POS] = vec4(place.x(), place.y(), blurred.y(), blurred.z());
    samples[2 * ABSOLUTE_POS + 1] =
        vec4(select(counts, weighted, 0.0), basis.y(), basis.z(), basis.w());
    if ABSOLUTE_POS < 2 {
        let mut mean = Vec4::new(0.0);
        for tap in 0..TAPS {
            mean += taps[2 * tap + ABSOLUTE_POS].times(1.0f32 / TAPS as f32);
        }
        samples[2 * SAMPLES + ABSOLUTE_POS] = mean;
    }
}

/// A group owns a tap.
#[cube(launch, create_dummy_kernel)]
fn move_taps(
    picture: &[Vec4],
    samples: &[Vec4],
    status: &[u32],
    taps: &mut [Vec4],
    window: Window,
    how: Sampling,
    pace: f32,
) {
    let tap = CUBE_POS;
    let (mut right, mut down) = (Vec4::new(0.0), Vec4::new(0.0));
    let (mut right_weights, mut down_weights) = (Vec4::new(0.0), Vec4::new(0.0));
    for sample in range_stepped(UNIT_POS as usize, SAMPLES, GROUP) {
        let (first, second) = (samples[2 * sample], samples[2 * sample + 1]);
        let basis = vec4(1.0, second.y(), second.z(), second.w());
        let at = vec2(first.x(), first.y()) + offset(&*taps, tap, basis).times(window.scale);
        let seen = grey_at(picture, &window, &how, at);
        if second.x() != 0.0 {
            // All taps at once would overshoot by their number in what they share.
            let shared =
                vec2(first.z(), first.w()).times(1.0f32 - COMMON_PACE / (PACE * TAPS as f32));
            right += basis.times(second.x() * (seen.y() - shared.x()));
            down += basis.times(second.x() * (seen.z() - shared.y()));
            right_weights += (basis * basis + Vec4::new(DAMPING)).times(seen.y() * seen.y());
            down_weights += (basis * basis + Vec4::new(DAMPING)).times(seen.z() * seen.z());
        }
    }
    let mut room = Shared::<[Vec4]>::new_slice(group::SUM_ROOM);
    let right =
        group::sum(right, &mut room) / (group::sum(right_weights, &mut room) + Vec4::new(1e-3));
    let down =
        group::sum(down, &mut room) / (group::sum(down_weights, &mut room) + Vec4::new(1e-3));
    if UNIT_POS == 0 && status[OVERFLOWED] == 0 {
        #[unroll]
        for axis in 0..2usize {
            let step = if comptime!(axis == 0) { right } else { down };
            let step = step.times(PACE * TAPS as f32).clamp(Vec4::new(-STRIDE), Vec4::new(STRIDE));
            let mean = samples[2 * SAMPLES + axis];
            let spread = (taps[2 * tap + axis] - mean) * vec4(1.0, 1.0, 1.0, 0.0);
            let prior = mean.times(CENTRING) + spread.times(NARROWING);
            taps[2 * tap + axis] += (step.times(1.0f32 / window.scale) - prior).times(pace);
        }
    }
}
