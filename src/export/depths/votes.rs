//! Confirming a view's depths by those of other views (as in Schönberger et al. 2016, Pixelwise
//! View Selection for Unstructured Multi-View Stereo).

use anyhow::Result;

use super::texel::{AGREED, GUESSED, LEAST_FACING, MATCHED, Sighting, decode};
use crate::geometry::Camera;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};
use crate::train::loss::{Motion, Raster};

/// Two matched depths agree within this many pixels of parallax, and any two within so many widths
/// of a pixel.
const MOST_PARALLAX: f32 = 0.5;
const LEAST_TOLERANCE: f32 = 1.5;
const MOST_TOLERANCE: f32 = 6.0;
/// Views at a smaller angle than this sine tell each other nothing.
const LEAST_ANGLE: f32 = 0.025;
/// Two views with sure matches confirm a depth. Others count for less, so it takes three of them.
const UNMATCHED_VOTE: f32 = 0.5;
const UNMATCHED_WEIGHT: f32 = 0.1;
/// In the mean depth, another view counts by this power of its cosine.
const VOTE_POWER: f32 = 3.0;
/// A match has a whole vote if it scores this well.
const SURE: f32 = 0.85;
/// Rendered depths need no matching if this many views agree, within so many widths of a pixel and
/// at over this sine.
const ALL_ROUND: f32 = 3.0;
const CLOSE: f32 = 1.5;
const WIDE_ANGLE: f32 = 0.25;

pub struct Ballot {
    /// The weighted sum of the moves along the ray, that of the weights, and the votes for and
    /// against.
    tallies: Buffer,
    is_repeated: Buffer,
}

impl Ballot {
    pub fn new(gpu: &Gpu, pixels: usize) -> Result<Self> {
        Ok(Self { tallies: gpu.alloc(4 * pixels)?, is_repeated: gpu.alloc(pixels)? })
    }

    /// `before_matching`, it counts only the views that agree closely and from afar.
    pub fn add(
        &self,
        gpu: &Gpu,
        own: (&Camera, &Buffer),
        other: (&Camera, &Buffer),
        before_matching: bool,
    ) {
        let (raster, theirs) = (Raster::of(own.0, 0), Raster::of(other.0, 0));
        let motion = Motion::between(own.0, other.0);
        launch!(
            gpu,
            vote,
            grid_for(raster.pixels()),
            GROUP_DIM,
            own.1,
            other.1,
            self.tallies,
            self.is_repeated,
            raster,
            theirs,
            motion,
            before_matching
        );
    }

    /// Writes the confirmed depths, or `before_matching` marks the [`AGREED`] ones, and empties the
    /// ballot. With few `views`, fewer must agree.
    pub fn count(
        &self,
        gpu: &Gpu,
        (camera, map): (&Camera, &Buffer),
        views: usize,
        before_matching: bool,
    ) {
        let (pixels, needed) = (camera.pixels(), (UNMATCHED_VOTE * (views - 1) as f32).min(1.0));
        launch!(
            gpu,
            confirm,
            grid_for(pixels),
            GROUP_DIM,
            map,
            self.tallies,
            self.is_repeated,
            pixels,
            needed,
            before_matching
        );
    }
}

/// A thread owns a pixel. The other view is for its depth if it has the same, and against it if it
/// sees through the point.
#[cube(launch, create_dummy_kernel)]
fn vote(
    own: &[Vec4],
    other: &[Vec4],
    tallies: &mut [Vec4],
    is_repeated: &mut [u32],
    raster: Raster,
    theirs: Raster,
    motion: Motion,
    #[comptime] before_matching: bool,
) {
    let (x, y) = (ABSOLUTE_POS as u32 % raster.width, ABSOLUTE_POS as u32 / raster.width);
    if y >= raster.height {
        terminate!();
    }
    let it = own[ABSOLUTE_POS];
    let point = raster.ray(x, y).times(it.x());
    let there = motion.apply(point);
    let seen = Sighting::of(there, &theirs, other, false);
    if it.x() > 0.0 && seen.room > 0.0 && seen.texel.x() > 0.0 {
        let (range, their_range) = (point.dot(point).sqrt(), there.dot(there).sqrt());
        let across = cross(motion.rotation().apply(point.normalize()), there.normalize());
        let sine = across.dot(across).sqrt();
        let (is_matched, other_is_matched) = (it.z() >= MATCHED, seen.texel.z() >= MATCHED);
        let both = is_matched && other_is_matched;
        let pixels = select(
            both && it.z().max(seen.texel.z()) < AGREED,
            MOST_PARALLAX / sine.max(1e-3),
            MOST_TOLERANCE,
        );
        let footprint = seen.footprint.max(it.x() / raster.focal_x);
        let tolerance = pixels.clamp(LEAST_TOLERANCE, MOST_TOLERANCE) * footprint;
        let (counts, is_guess) = (f32::cast_from(sine > LEAST_ANGLE), seen.texel.z() <= GUESSED);
        if before_matching {
            let agrees = seen.ahead.abs() < footprint * CLOSE && sine > WIDE_ANGLE;
            tallies[ABSOLUTE_POS] += vec4(0.0, 0.0, f32::cast_from(agrees), 0.0);
        } else if seen.ahead.abs() < tolerance {
            let facing = (-decode(it.y()).dot(point) / range).max(LEAST_FACING);
            let weight =
                select(other_is_matched, 1.0, UNMATCHED_WEIGHT) * seen.facing.powf(VOTE_POWER);
            let weight = select(is_guess && it.z() > GUESSED, 0.0, weight);
            let vote = select(it.z().min(seen.texel.z()) >= SURE, 1.0, UNMATCHED_VOTE) * counts;
            tallies[ABSOLUTE_POS] +=
                vec4(weight * seen.ahead / (facing * range), weight, vote, 0.0);
            let is_nearer = their_range / theirs.focal_x < range / raster.focal_x;
            if is_nearer && !is_guess && (other_is_matched || !is_matched) {
                is_repeated[ABSOLUTE_POS] = 1;
            }
        } else if seen.ahead_range.x() > tolerance * 2.0 && !is_guess {
            let vote = select(other_is_matched, 1.0, UNMATCHED_VOTE * 0.5);
            tallies[ABSOLUTE_POS] += vec4(0.0, 0.0, 0.0, vote * counts);
        }
    }
}

/// A thread owns a pixel.
#[cube(launch, create_dummy_kernel)]
fn confirm(
    map: &mut [Vec4],
    tallies: &mut [Vec4],
    is_repeated: &mut [u32],
    pixels: usize,
    needed: f32,
    #[comptime] before_matching: bool,
) {
    let pixel = ABSOLUTE_POS;
    if pixel < pixels {
        let (it, tally) = (map[pixel], tallies[pixel]);
        let weight = tally.y() + select(it.z() >= MATCHED, 1.0, UNMATCHED_WEIGHT);
        // The mean takes the noise out of matches. Rendered depths have none, and it would only
        // round their edges.
        let depth = it.x() * (select(it.z() < AGREED, tally.x() / weight, 0.0) + 1.0);
        let holds = it.x() > 0.0 && tally.z() >= needed && tally.z() >= tally.w();
        let signed = select(is_repeated[pixel] == 0, depth, -depth);
        if before_matching {
            map[pixel] =
                vec4(it.x(), it.y(), select(tally.z() >= ALL_ROUND, AGREED, it.z()), it.w());
        } else {
            map[pixel] = extend(it.xyz(), select(holds, signed, 0.0));
        }
        tallies[pixel] = Vec4::new(0.0);
        is_repeated[pixel] = 0;
    }
}
