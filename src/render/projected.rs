//! A splat on the screen: what projection writes and rasterisation reads.

use crate::gpu::kernel::*;

pub const PROJECTED_WORDS: usize = 12;
pub const ALPHA_MIN: f32 = 1.0 / 255.0;
pub const ALPHA_MAX: f32 = 0.99;
/// A pixel stops before its transmittance would fall under this.
pub const TRANSMITTANCE_MIN: f32 = 1e-4;
/// Fixed-point sums have room for colours up to this, and take coarser units past it.
pub const USUAL_BRIGHTEST: f32 = 8.0;

/// At (dx, dy) from the centre, α = opacity · exp(−u² − v²) with u = a·dx + b·dy and v = d·dy.
/// Unlike a conic, this form cannot turn positive by rounding, and u and v are bounded whatever
/// the splat's size, which lets gradients be summed in fixed point.
///
/// A gradient has the same layout. While training densifies, its `spare` is the absolute gradient,
/// Σ|∂L/∂centre| over the pixels (Ye et al. 2024, AbsGS).
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub struct Projected {
    pub centre: Vec2,
    /// Zero for a splat that is out of sight, whose other values mean nothing.
    pub opacity: f32,
    pub depth: f32,
    /// (a, b, d).
    pub shape: Vec3,
    pub colour: Vec3,
    pub spare: Vec2,
}

#[cube]
impl Projected {
    pub fn load(table: &[Vec4], splat: usize) -> Projected {
        let (place, shape, colour) = (table[3 * splat], table[3 * splat + 1], table[3 * splat + 2]);
        Projected {
            centre: vec2(place.x(), place.y()),
            opacity: place.z(),
            depth: place.w(),
            shape: shape.xyz(),
            colour: colour.xyz(),
            spare: vec2(shape.w(), colour.w()),
        }
    }

    pub fn store(&self, table: &mut [Vec4], splat: usize) {
        table[3 * splat] = vec4(self.centre.x(), self.centre.y(), self.opacity, self.depth);
        table[3 * splat + 1] = extend(self.shape, self.spare.x());
        table[3 * splat + 2] = extend(self.colour, self.spare.y());
    }

    pub fn store_hidden(table: &mut [Vec4], splat: usize) {
        table[3 * splat] = Vec4::new(0.0);
    }

    pub fn is_hidden(table: &[Vec4], splat: usize) -> bool {
        table[3 * splat].z() < ALPHA_MIN
    }
}

/// The value of √(u² + v²) at which α falls under its threshold, with room for rounding.
#[cube]
pub fn reach(opacity: f32) -> f32 {
    ((opacity / ALPHA_MIN).ln().max(0.0) + 1e-3).sqrt()
}

/// The first and last pixel columns (x, y) and rows (z, w) that a splat may touch. A first one
/// lies past its last when the splat misses the picture.
#[cube]
pub fn pixel_bounds(centre: Vec2, shape: Vec3, opacity: f32, width: u32, height: u32) -> Vec4 {
    let slant = shape.y() / shape.z();
    let half_width = reach(opacity) * (1.0f32 + slant * slant).sqrt() / shape.x();
    let half_height = reach(opacity) / shape.z();
    vec4(
        (centre.x() - half_width - 0.5).ceil().max(0.0),
        (centre.x() + half_width - 0.5).floor().min(width as f32 - 1.0),
        (centre.y() - half_height - 0.5).ceil().max(0.0),
        (centre.y() + half_height - 0.5).floor().min(height as f32 - 1.0),
    )
}

#[cube]
pub fn covers_a_pixel(bounds: Vec4) -> bool {
    bounds.x() <= bounds.y() && bounds.z() <= bounds.w()
}
