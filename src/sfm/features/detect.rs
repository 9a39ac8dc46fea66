//! Keypoints: extrema of the difference of Gaussians, placed between pixels by a quadratic fit.

use super::pyramid::{Octave, STEPS};
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};

/// The most that one principal curvature may exceed the other, before a blob is an edge.
pub const EDGE_RATIO: f32 = 10.0;
pub const BORDER: u32 = 4;
/// An extremum's third word is its level plus this many for each octave.
pub const OCTAVE_STRIDE: f32 = 8.0;

/// Appends x, y, level and contrast for each extremum, in no order. `count` goes on past the
/// room in `found`.
pub fn detect(
    gpu: &Gpu,
    levels: &Buffer,
    octaves: &[Octave],
    threshold: f32,
    found: &Buffer,
    count: &Buffer,
) {
    gpu.clear(count);
    for (index, octave) in octaves.iter().enumerate() {
        // SAFETY: the kernel keeps a border inside the octave, and checks the room in `found`.
        unsafe {
            launch_unchecked!(
                gpu,
                find_extrema,
                grid_for(STEPS * octave.pixels()),
                GROUP_DIM,
                levels,
                found,
                count,
                octave,
                index as f32 * OCTAVE_STRIDE,
                threshold,
                (found.words() / 4) as u32,
            );
        }
    }
}

#[cube]
fn difference(levels: &[f32], at: u32, plane: u32) -> f32 {
    levels[(at + plane) as usize] - levels[at as usize]
}

#[cube]
fn is_inside(x: u32, y: u32, octave: &Octave) -> bool {
    x >= BORDER && y >= BORDER && x < octave.width - BORDER && y < octave.height - BORDER
}

/// The first and the second difference along one axis.
#[cube]
fn along(levels: &[f32], at: u32, plane: u32, stride: u32) -> Vec2 {
    let (after, before) =
        (difference(levels, at + stride, plane), difference(levels, at - stride, plane));
    vec2(0.5f32 * (after - before), after + before - 2.0f32 * difference(levels, at, plane))
}

#[cube]
fn mixed(levels: &[f32], at: u32, plane: u32, a: u32, b: u32) -> f32 {
    0.25f32
        * (difference(levels, at + a + b, plane) + difference(levels, at - a - b, plane)
            - difference(levels, at + a - b, plane)
            - difference(levels, at - a + b, plane))
}

/// A thread owns a pixel of one difference of levels.
#[cube(launch, create_dummy_kernel)]
fn find_extrema(
    levels: &[f32],
    found: &mut [Vec4],
    count: &mut [Atomic<u32>],
    octave: Octave,
    level_offset: f32,
    threshold: f32,
    room: u32,
) {
    let (width, plane) = (octave.width, octave.width * octave.height);
    let (level, pixel) = (1 + ABSOLUTE_POS as u32 / plane, ABSOLUTE_POS as u32 % plane);
    let mut x = pixel % width;
    let mut y = pixel / width;
    if level > STEPS as u32 || !is_inside(x, y, &octave) {
        terminate!();
    }
    let first = octave.start + level * plane;
    let value = difference(levels, first + pixel, plane);
    let sign = select(value > 0.0, 1.0f32, -1.0f32);
    let mut is_extremum = value.abs() > 0.8f32 * threshold;
    // Of the 27 around, the 14th is the pixel itself.
    let mut neighbour = 1u32;
    while is_extremum && neighbour < 27 {
        let cell = (13 + neighbour) % 27;
        let at =
            first + pixel + cell / 9 * plane + cell / 3 % 3 * width + cell % 3 - plane - width - 1;
        is_extremum = sign * (value - difference(levels, at, plane)) > 0.0;
        neighbour += 1;
    }
    let mut moves = 0u32;
    while is_extremum && moves < 4 {
        let at = first + y * width + x;
        let (by_x, by_y) = (along(levels, at, plane, 1), along(levels, at, plane, width));
        let by_level = along(levels, at, plane, plane);
        let xy = mixed(levels, at, plane, 1, width);
        let (xs, ys) = (mixed(levels, at, plane, 1, plane), mixed(levels, at, plane, width, plane));
        let (a, b, c) =
            (vec3(by_x.y(), xy, xs), vec3(xy, by_y.y(), ys), vec3(xs, ys, by_level.y()));
        let gradient = vec3(by_x.x(), by_y.x(), by_level.x());
        let adjugate = Mat3 { x: cross(b, c), y: cross(c, a), z: cross(a, b) };
        let offset = adjugate.apply(gradient).times(-1.0f32 / a.dot(adjugate.x));
        let far = offset.abs();
        is_extremum = is_finite(far.dot(Vec3::new(1.0))) && far.z() < 1.0;
        if is_extremum && far.x().max(far.y()) <= 0.6 {
            let contrast = (difference(levels, at, plane) + 0.5f32 * gradient.dot(offset)).abs();
            let (trace, determinant) = (a.x() + b.y(), a.x() * b.y() - xy * xy);
            let is_blob =
                trace * trace * EDGE_RATIO < (EDGE_RATIO + 1.0) * (EDGE_RATIO + 1.0) * determinant;
            if is_blob && contrast > threshold {
                let slot = count[0].fetch_add(1);
                if slot < room {
                    let level = level_offset + level as f32 + offset.z();
                    found[slot as usize] =
                        vec4(x as f32 + offset.x(), y as f32 + offset.y(), level, contrast);
                }
            }
            is_extremum = false;
        }
        x = x + u32::cast_from(offset.x() > 0.6) - u32::cast_from(offset.x() < -0.6f32);
        y = y + u32::cast_from(offset.y() > 0.6) - u32::cast_from(offset.y() < -0.6f32);
        is_extremum = is_extremum && is_inside(x, y, &octave);
        moves += 1;
    }
}
