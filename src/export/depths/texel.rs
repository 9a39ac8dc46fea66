//! A pixel of a depth map, and what such a map says of a point in space.

use bytemuck::{Pod, Zeroable};

use crate::gpu::kernel::*;
use crate::train::loss::Raster;

/// A depth is matched if its patch correlates this well with other photos.
pub const MATCHED: f32 = 0.65;
/// The score of a rendered depth that views from all round agree on, which needs no matching.
pub const AGREED: f32 = 1.5;
/// Scores below any correlation: for a patch with no texture, for one that took its depth from the
/// rim of its region, and for one that should have and could not.
pub const PLAIN: f32 = -2.0;
pub const FILLED: f32 = -3.0;
pub const GUESSED: f32 = -4.0;
/// The depth of a pixel that its photo says nothing of.
pub const UNKNOWN: f32 = -1.0;
/// Normals are not trusted to stretch a distance by more than the inverse of this.
pub const LEAST_FACING: f32 = 0.3;
/// Depths are interpolated if they differ by at most this many widths of a pixel.
const CONTINUOUS: f32 = 8.0;
/// A normal is stored as a place on an octahedron (Cigolle et al. 2014), with this many steps each
/// way. A float holds that number exactly.
const STEPS: f32 = 4096.0;
const MIDDLE: f32 = 2047.0;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct Texel {
    /// Zero where there is no surface, or [`UNKNOWN`].
    pub depth: f32,
    /// In the camera's frame, by [`normal_code`].
    pub normal: f32,
    pub score: f32,
    /// The mean of the depths that agree, or zero. It is negative if a nearer view has the same
    /// point. Until the views have voted, it is the rendered depth.
    pub confirmed: f32,
}

pub fn normal_code(normal: glam::Vec3) -> f32 {
    let flat = normal.truncate() / normal.abs().element_sum().max(1e-30);
    let folded = (1.0 - glam::vec2(flat.y, flat.x).abs()).copysign(flat);
    let steps = (MIDDLE * (if normal.z > 0.0 { folded } else { flat } + 1.0)).round();
    steps.x + STEPS * steps.y
}

pub fn normal_from(code: f32) -> glam::Vec3 {
    let row = (code / STEPS).floor();
    let flat = glam::vec2(code - STEPS * row, row) / MIDDLE - 1.0;
    let z = flat.abs().element_sum() - 1.0;
    (flat - glam::Vec2::splat(z.max(0.0)).copysign(flat)).extend(z).normalize()
}

#[cube]
fn with_sign(size: f32, of: f32) -> f32 {
    select(of < 0.0, -size, size)
}

/// As [`normal_code`].
#[cube]
pub fn encode(normal: Vec3) -> f32 {
    let sum = normal.abs().dot(Vec3::new(1.0)).max(1e-30);
    let (x, y) = (normal.x() / sum, normal.y() / sum);
    let across = select(normal.z() > 0.0, with_sign(1.0f32 - y.abs(), x), x);
    let down = select(normal.z() > 0.0, with_sign(1.0f32 - x.abs(), y), y);
    ((across + 1.0) * MIDDLE).round() + ((down + 1.0) * MIDDLE).round() * STEPS
}

/// As [`normal_from`].
#[cube]
pub fn decode(code: f32) -> Vec3 {
    let row = (code / STEPS).floor();
    let (x, y) = ((code - row * STEPS) / MIDDLE - 1.0, row / MIDDLE - 1.0);
    let z = x.abs() + y.abs() - 1.0;
    vec3(x - with_sign(z.max(0.0), x), y - with_sign(z.max(0.0), y), z).normalize()
}

#[cube]
pub fn least(of: Vec4) -> f32 {
    of.x().min(of.y()).min(of.z().min(of.w()))
}

#[cube]
pub fn most(of: Vec4) -> f32 {
    of.x().max(of.y()).max(of.z().max(of.w()))
}

/// The weights of four pixels, row by row, at a place that is `share` of the way between them.
#[cube]
pub fn bilinear(share: Vec2) -> Vec4 {
    let (x, y) = (share.x(), share.y());
    vec4(1.0f32 - x, x, 1.0f32 - x, x) * vec4(1.0f32 - y, 1.0f32 - y, y, y)
}

/// What a depth map holds along the ray to a point.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub struct Sighting {
    /// The nearest [`Texel`].
    pub texel: Vec4,
    /// Pixels from the picture's edge. It is not positive if the point is out of sight.
    pub room: f32,
    /// The cosine between the surface's normal and the ray.
    pub facing: f32,
    /// The width of a pixel at the point.
    pub footprint: f32,
    /// How far the point is in front of the surface, along its normal.
    pub ahead: f32,
    /// The same for the nearest and the farthest of the four pixels around. They differ at an edge.
    pub ahead_range: Vec2,
}

#[cube]
impl Sighting {
    /// `point` is in the camera's frame.
    pub fn of(
        point: Vec3,
        raster: &Raster,
        map: &[Vec4],
        #[comptime] only_confirmed: bool,
    ) -> Sighting {
        let z = point.z().max(1e-20);
        let place = raster.place(vec3(point.x(), point.y(), z));
        let beyond = vec2(raster.width as f32, raster.height as f32) - place;
        let room = place.x().min(place.y()).min(beyond.x().min(beyond.y()));
        let room = select(point.z() > 0.0, room, 0.0);
        let place = select(room > 0.0, place, Vec2::new(0.0));
        let corner = (place - Vec2::new(0.5)).floor();
        let mut depths = Vec4::new(0.0);
        #[unroll]
        for index in 0..4usize {
            let texel = map[raster.index(corner + vec2((index % 2) as f32, (index / 2) as f32))];
            depths.insert(index, surface_depth(texel, only_confirmed));
        }
        let (texel, footprint) = (map[raster.index(place)], z / raster.focal_x);
        let is_smooth = most(depths) - least(depths) < footprint * CONTINUOUS;
        let between = depths.dot(bilinear(place - Vec2::new(0.5) - corner));
        let depth = select(is_smooth, between, surface_depth(texel, only_confirmed));
        let range = point.dot(point).sqrt();
        let facing = (-decode(texel.y()).dot(point) / range).max(LEAST_FACING);
        let stretch = range / z * facing;
        Sighting {
            texel,
            room,
            facing,
            footprint,
            ahead: (depth - z) * stretch,
            ahead_range: (vec2(least(depths), most(depths)) - Vec2::new(z)).times(stretch),
        }
    }
}

#[cube]
fn surface_depth(texel: Vec4, #[comptime] only_confirmed: bool) -> f32 {
    if only_confirmed { texel.w().abs() } else { texel.x() }
}

#[test]
fn normals_of_every_direction_survive_their_code() {
    let mut random = crate::core::Random::new(&[1]);
    let any =
        (0..500).map(|_| glam::Vec3::from([(); 3].map(|()| random.between(-1.0, 1.0) as f32)));
    for normal in any.chain(glam::Vec3::AXES).flat_map(|it| [it.normalize(), -it.normalize()]) {
        assert!(normal_from(normal_code(normal)).distance(normal) < 2e-3, "{normal}");
    }
}
