//! The keys that splats are sorted by, front to back.

use super::projected::{Projected, USUAL_BRIGHTEST, covers_a_pixel, pixel_bounds};
use crate::gpu::DROPPED;
use crate::gpu::kernel::*;

uniforms! {
    /// How a depth becomes a sort key: the bits of the float, counted from those of `near`.
    DepthOrder {
        near: f32,
        shift: u32,
        bits: u32,
    }
}

impl DepthOrder {
    /// Tells any two positive depths apart.
    pub const EXACT: Self = Self { near: 0.0, shift: 0, bits: 31 };

    /// Saves a pass of the sort. Five bits of exponent reach 2³² times as far as `near`, and 19
    /// of mantissa tell depths two millionths apart.
    pub fn beyond(near: f32) -> Self {
        Self { near, shift: 4, bits: 24 }
    }
}

/// The key of a splat in sight. Also keeps the brightest colour in `glare`.
#[cube]
pub fn depth_key(splat: &Projected, order: &DepthOrder, glare: &mut [Atomic<u32>]) -> u32 {
    let colour = splat.colour.abs();
    let brightness = colour.x().max(colour.y()).max(colour.z());
    // Positive floats order as their bits do.
    if brightness > USUAL_BRIGHTEST && u32::reinterpret(brightness) > glare[0].load() {
        glare[0].fetch_max(u32::reinterpret(brightness));
    }
    let beyond = u32::reinterpret(splat.depth.max(order.near)) - u32::reinterpret(order.near);
    let key = (beyond >> order.shift).min((1u32 << order.bits) - 1);
    select(splat.shape.x().min(splat.shape.z()) > 0.0, key, DROPPED)
}

/// A thread owns a splat that was projected elsewhere, and finds its key.
#[cube(launch, create_dummy_kernel)]
pub fn find_keys(
    projected: &[Vec4],
    keys: &mut [u32],
    glare: &mut [Atomic<u32>],
    order: DepthOrder,
    width: u32,
    height: u32,
    len: usize,
) {
    let splat = ABSOLUTE_POS;
    if splat < len {
        let it = Projected::load(projected, splat);
        let bounds = pixel_bounds(it.centre, it.shape, it.opacity, width, height);
        keys[splat] = DROPPED;
        if !Projected::is_hidden(projected, splat) && covers_a_pixel(bounds) {
            keys[splat] = depth_key(&it, &order, glare);
        }
    }
}
