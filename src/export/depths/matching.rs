//! Refining a depth map by PatchMatch (Bleyer et al. 2011; in parallel as in Galliani et al. 2015):
//! each pixel tries its neighbours' planes and small changes of its own, and keeps the one through
//! which other photos look most like its own.

use super::neighbours::PARTNERS;
use super::seed::normal_across;
use super::texel::{AGREED, MATCHED, PLAIN, UNKNOWN, bilinear, decode, encode, most};
use crate::geometry::Camera;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};
use crate::scene::Photo;
use crate::train::loss::{Motion, Raster};

/// Each round's reach in pixels of the depth map, and its step in pixels of parallax.
const ROUNDS: [(f32, f32); 6] =
    [(27.0, 5.0), (11.0, 2.5), (5.0, 1.2), (3.0, 0.6), (2.0, 0.3), (3.0, 0.12)];
const CANDIDATES: u32 = 10;
/// A patch has this many samples on each side of its middle. They are so many pixels apart, or
/// further if that finds a variance under `FAINT`, in levels².
const REACH: u32 = 2;
const SIDE: u32 = 2 * REACH + 1;
const SPACING: f32 = 1.5;
const WIDE_SPACING: f32 = 3.5;
const FAINT: f32 = 16.0;
/// Added to each variance, so that noise on a plain wall matches nothing.
const NOISE: f32 = 1.5;
/// A sample counts for 1/e if it differs from the middle by this many levels. That keeps an edge's
/// depth from spreading across it.
const UNLIKE: f32 = 40.0;
/// A pixel that scores this well takes only steps of up to a pixel.
const SETTLED: f32 = 0.9;
/// A step must gain this much for each pixel of parallax, since what repeats matches in many
/// places.
const GAIN_A_PIXEL: f32 = 0.02;
/// What one partner's correlation loses where no second sees the patch.
const ALONE: f32 = 0.1;
/// No plane is tried whose cosine with the ray is smaller.
const GRAZING: f32 = 0.15;
/// Words of [`greys`] for a pixel that is masked, and for one that is not wholly opaque.
const IGNORED: u32 = 0;
const SEE_THROUGH: u32 = 1;
const OPAQUE: u8 = 250;

/// For each pixel, the grey levels of the square of four that it begins, so that one load serves an
/// interpolation.
pub fn greys(photo: Photo) -> Vec<u32> {
    let grey = |&[red, green, blue, cover]: &[u8; 4]| {
        let sum = 5 * u16::from(red) + 9 * u16::from(green) + 2 * u16::from(blue);
        if cover < OPAQUE { 0 } else { ((sum + 8) / 16).max(1) as u8 }
    };
    let (levels, width) = (Vec::from_iter(photo.texels.iter().map(grey)), photo.size.x as usize);
    let word = |(index, texel): (usize, &[u8; 4])| {
        let square = [0, 1, width, width + 1].map(|it| levels[(index + it).min(levels.len() - 1)]);
        match (texel[3], square.contains(&0)) {
            (0, _) => IGNORED,
            (_, true) => SEE_THROUGH,
            _ => u32::from_le_bytes(square),
        }
    };
    photo.texels.iter().enumerate().map(word).collect()
}

uniforms! {
    Partner {
        raster: Raster,
        motion: Motion,
    }
}

uniforms! {
    Round {
        number: u32,
        reach: f32,
        step: f32,
        /// The share by which a depth changes for a pixel of parallax.
        a_pixel: f32,
    }
}

pub struct Matcher<'a> {
    pub grid: &'a Camera,
    /// Each with its [`greys`].
    pub own: (Camera, Buffer),
    pub partners: Vec<(Camera, Buffer)>,
    /// The usual angle between the rays.
    pub angle: f64,
}

impl Matcher<'_> {
    /// The result is in `map` again.
    pub fn refine(&self, gpu: &Gpu, map: &Buffer, spare: &Buffer) {
        let (own, greys) = &self.own;
        // A partner that is lacking has a picture of no size.
        let [a, b, c, d] = std::array::from_fn::<_, PARTNERS, _>(|index| {
            self.partners.get(index).map_or((Partner::default(), greys), |(camera, greys)| {
                (
                    Partner { raster: Raster::of(camera, 0), motion: Motion::between(own, camera) },
                    greys,
                )
            })
        });
        let (raster, photo) = (Raster::of(self.grid, 0), Raster::of(own, 0));
        let a_pixel = (own.focal.x * self.angle.max(0.02)).recip().min(0.05) as f32;
        for (number, (reach, step)) in (0..).zip(ROUNDS) {
            let [from, to] = if number % 2 == 0 { [map, spare] } else { [spare, map] };
            let round = Round { number, reach, step, a_pixel };
            launch!(
                gpu,
                patch_match,
                grid_for(raster.pixels()),
                GROUP_DIM,
                from,
                to,
                greys,
                a.1,
                b.1,
                c.1,
                d.1,
                raster,
                photo,
                a.0,
                b.0,
                c.0,
                d.0,
                round
            );
        }
    }
}

/// The grey level at a place. It is zero if the photo has none there.
#[cube]
fn grey(greys: &[u32], raster: &Raster, x: f32, y: f32) -> f32 {
    let mut level = 0.0f32;
    if raster.holds(vec2(x, y), 0.5) {
        let place = vec2(x - 0.5, y - 0.5);
        let word = greys[(place.y() as u32 * raster.width + place.x() as u32) as usize];
        let square = unpack_bytes(word);
        level = select(word > SEE_THROUGH, square.dot(bilinear(place - place.floor())), 0.0);
    }
    level
}

#[cube]
fn offset_of(sample: u32) -> Vec2 {
    vec2((sample % SIDE) as f32, (sample / SIDE) as f32) - Vec2::new(REACH as f32)
}

#[cube]
fn weight_of(level: f32, middle: f32) -> f32 {
    select(level > 0.0, (-(level - middle).abs() / UNLIKE).exp(), 0.0)
}

/// A patch's weighted mean and variance, and the sum of its weights.
#[cube]
fn moments(greys: &[u32], photo: &Raster, place: Vec2, middle: f32, spacing: f32) -> Vec3 {
    let mut sums = Vec3::new(0.0);
    for sample in 0..SIDE * SIDE {
        let at = place + offset_of(sample).times(spacing);
        let level = grey(greys, photo, at.x(), at.y());
        let offset = level - middle;
        sums += vec3(offset, offset * offset, 1.0).times(weight_of(level, middle));
    }
    let (mean, total) = (sums.x() / sums.z().max(1e-6), sums.z().max(1e-6));
    vec3(middle + mean, sums.y() / total - mean * mean, total)
}

/// Where a patch lands in each partner, a lane each: its middle, and the steps for a sample to the
/// right and for one down.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
struct Warps {
    x: Vec4,
    y: Vec4,
    right_x: Vec4,
    right_y: Vec4,
    down_x: Vec4,
    down_y: Vec4,
}

#[cube]
fn lanes_x(a: Vec2, b: Vec2, c: Vec2, d: Vec2) -> Vec4 {
    vec4(a.x(), b.x(), c.x(), d.x())
}

#[cube]
fn lanes_y(a: Vec2, b: Vec2, c: Vec2, d: Vec2) -> Vec4 {
    vec4(a.y(), b.y(), c.y(), d.y())
}

#[cube]
impl Partner {
    fn lands(&self, point: Vec3) -> Vec2 {
        let there = self.motion.apply(point);
        select(there.z() > 0.0, self.raster.place(there), Vec2::new(-1e6f32))
    }
}

#[cube]
impl Warps {
    fn of(
        middle: Vec3,
        right: Vec3,
        down: Vec3,
        a: &Partner,
        b: &Partner,
        c: &Partner,
        d: &Partner,
    ) -> Warps {
        let (ma, mb, mc, md) = (a.lands(middle), b.lands(middle), c.lands(middle), d.lands(middle));
        let (ra, rb, rc, rd) = (a.lands(right), b.lands(right), c.lands(right), d.lands(right));
        let (da, db, dc, dd) = (a.lands(down), b.lands(down), c.lands(down), d.lands(down));
        let (x, y) = (lanes_x(ma, mb, mc, md), lanes_y(ma, mb, mc, md));
        Warps {
            x,
            y,
            right_x: lanes_x(ra, rb, rc, rd) - x,
            right_y: lanes_y(ra, rb, rc, rd) - y,
            down_x: lanes_x(da, db, dc, dd) - x,
            down_y: lanes_y(da, db, dc, dd) - y,
        }
    }
}

/// The mean of the two best correlations, since the other partners may not see the patch. A lane
/// under −1 has none.
#[cube]
fn best_two(of: Vec4) -> f32 {
    let (first, second) = (of.x().max(of.y()), of.z().max(of.w()));
    let next = first.min(second).max(of.x().min(of.y()).max(of.z().min(of.w())));
    select(next < -1.0f32, most(of) - ALONE, (most(of) + next) * 0.5).max(-1.0f32)
}

#[cube]
fn point_at(map: &[Vec4], raster: &Raster, place: Vec2) -> Vec3 {
    let index = raster.index(place);
    raster.ray(index as u32 % raster.width, index as u32 / raster.width).times(map[index].x())
}

/// The normal and the depth along `ray` that a pixel tries: the plane that it has, then those of
/// four neighbours, two other normals, and three other depths.
#[cube]
fn candidate(
    number: u32,
    best: Vec4,
    pixel: Vec2,
    ray: Vec3,
    map: &[Vec4],
    raster: &Raster,
    round: &Round,
) -> Vec4 {
    let (mut normal, mut depth) = (best.xyz(), best.w());
    let (across, down) = (vec2(round.reach, 0.0), vec2(0.0, round.reach));
    let key = hash(ABSOLUTE_POS as u32 * 64 + round.number * 8);
    if number >= 7 {
        let steps =
            select(number == 7, 1.0f32, select(number == 8, -1.0f32, chance(key + 3) * 1.4 - 0.7));
        depth *= 1.0f32 + steps * round.step * round.a_pixel;
    } else if number == 6 {
        let turn = vec3(chance(key), chance(key + 1), chance(key + 2)) - Vec3::new(0.5);
        normal = (normal + turn.times(round.step.sqrt() * 0.6)).normalize();
    } else if number == 5 {
        normal = normal_across(
            point_at(map, raster, pixel - across),
            point_at(map, raster, pixel + across),
            point_at(map, raster, pixel - down),
            point_at(map, raster, pixel + down),
        );
    } else if number > 0 {
        let place = pixel
            + select(number > 2, down, across).times(select(number & 1 == 0, 1.0f32, -1.0f32));
        let other = map[raster.index(place)];
        normal = decode(other.y());
        let on_plane = normal.dot(point_at(map, raster, place)) / normal.dot(ray).min(-1e-6f32);
        depth = select(other.z() > PLAIN, on_plane, 0.0);
    }
    extend(normal, depth)
}

/// A thread owns a pixel of the depth map.
#[cube(launch, create_dummy_kernel)]
#[allow(clippy::too_many_arguments, reason = "each partner has a buffer of its own")]
fn patch_match(
    from: &[Vec4],
    to: &mut [Vec4],
    own: &[u32],
    greys_a: &[u32],
    greys_b: &[u32],
    greys_c: &[u32],
    greys_d: &[u32],
    raster: Raster,
    photo: Raster,
    a: Partner,
    b: Partner,
    c: Partner,
    d: Partner,
    round: Round,
) {
    let (x, y) = (ABSOLUTE_POS as u32 % raster.width, ABSOLUTE_POS as u32 / raster.width);
    if y >= raster.height {
        terminate!();
    }
    let (it, ray) = (from[ABSOLUTE_POS], raster.ray(x, y));
    let place = photo.place(ray);
    let (is_ignored, middle) =
        (own[photo.index(place)] == IGNORED, grey(own, &photo, place.x(), place.y()));
    to[ABSOLUTE_POS] = select(is_ignored, vec4(UNKNOWN, it.y(), 0.0, 0.0), it);
    let is_settled = it.z() > SETTLED && round.step > 1.0 || it.z() >= AGREED;
    if is_ignored || is_settled || it.x() <= 0.0 || it.z() <= PLAIN || middle <= 0.0 {
        terminate!();
    }
    let mut patch = moments(own, &photo, place, middle, SPACING);
    let spacing = select(patch.y() < FAINT, WIDE_SPACING, SPACING);
    if patch.y() < FAINT {
        patch = moments(own, &photo, place, middle, WIDE_SPACING);
    }
    let (right, down) = (
        ray + vec3(spacing / photo.focal_x, 0.0, 0.0),
        ray + vec3(0.0, spacing / photo.focal_y, 0.0),
    );
    let (mut best, mut score) = (extend(decode(it.y()), it.x()), it.z());
    let first = select(round.number == 0, 0u32, 1u32);
    let last = select(patch.y() < NOISE * 2.0, first, CANDIDATES);
    for number in first..last {
        let plane = candidate(number, best, vec2(x as f32, y as f32), ray, from, &raster, &round);
        let (normal, offset) = (plane.xyz(), plane.xyz().dot(ray) * plane.w());
        let pixels = ((plane.w() / best.w() - 1.0) / round.a_pixel).abs();
        let needed = select(number == 0, -9.0f32, score + pixels.min(10.0) * GAIN_A_PIXEL);
        let faces = -normal.dot(ray) * inverse_length(ray) > GRAZING;
        let is_idle = number > 0 && score > SETTLED && round.step > 1.0;
        if plane.w() > 0.0 && faces && needed < 1.0 && !is_idle {
            let warps = Warps::of(
                ray.times(plane.w()),
                right.times(offset / normal.dot(right)),
                down.times(offset / normal.dot(down)),
                &a,
                &b,
                &c,
                &d,
            );
            let (mut sums, mut squares) = (Vec4::new(0.0), Vec4::new(0.0));
            let (mut products, mut darkest) = (Vec4::new(0.0), Vec4::new(1.0));
            for sample in 0..SIDE * SIDE {
                let steps = offset_of(sample);
                let at = place + steps.times(spacing);
                let level = grey(own, &photo, at.x(), at.y());
                let u = warps.x + warps.right_x.times(steps.x()) + warps.down_x.times(steps.y());
                let v = warps.y + warps.right_y.times(steps.x()) + warps.down_y.times(steps.y());
                let seen = vec4(
                    grey(greys_a, &a.raster, u.x(), v.x()),
                    grey(greys_b, &b.raster, u.y(), v.y()),
                    grey(greys_c, &c.raster, u.z(), v.z()),
                    grey(greys_d, &d.raster, u.w(), v.w()),
                );
                let (weight, centred) =
                    (weight_of(level, middle) / patch.z(), seen - Vec4::new(patch.x()));
                darkest = darkest.min(seen + Vec4::new(f32::cast_from(level <= 0.0)));
                sums += centred.times(weight);
                squares += (centred * centred).times(weight);
                products += centred.times(weight * (level - patch.x()));
            }
            let variances = (squares - sums * sums + Vec4::new(NOISE)).times(patch.y() + NOISE);
            let lacking = (Vec4::new(1.0) - darkest.min(Vec4::new(1.0)).ceil()).times(4.0);
            let found = best_two(products * variances.inverse_sqrt() - lacking);
            if found > needed {
                best = plane;
                score = found;
            }
        }
    }
    // What is faint and has found no match by the last round is as good as plain.
    let is_plain =
        patch.y() < NOISE * 2.0 || (round.step < 0.2 && patch.y() < FAINT && score < MATCHED);
    to[ABSOLUTE_POS] = vec4(best.w(), encode(best.xyz()), select(is_plain, PLAIN, score), it.w());
}
