//! Whether a photo is sharp down to its pixels, by its own content alone.
//!
//! Along one direction, the energy of the second differences over that of the first ones is a
//! mean squared frequency. Blur lowers it, whatever the contrast.

use glam::{DVec2, IVec2, UVec2};

use super::photo::{Photo, grey};
use crate::core::quantile;
use crate::core::raster::places;

/// Along each side of the photo, and along each side of a region.
const REGIONS: u32 = 4;
const SAMPLES: u32 = 40;
/// Each with a factor that makes up for the longer step of a diagonal.
const DIRECTIONS: [(IVec2, f64); 4] =
    [(IVec2::X, 1.0), (IVec2::Y, 1.0), (IVec2::ONE, 0.72), (IVec2::new(1, -1), 0.72)];
/// Sharp photos mostly reach 1.1 to 1.5. A streak of two pixels leaves about 0.95, and one of five
/// 0.6.
const CRISP: f64 = 1.05;

/// Whether three quarters of it are sharp in every direction.
pub fn is_crisp(photo: &Photo) -> bool {
    let at = |pixel: IVec2| photo.at(pixel.max(IVec2::ZERO).as_uvec2());
    let along = |region: UVec2, (step, factor): (IVec2, f64)| {
        let energies = |sample: UVec2| {
            let middle =
                (2 * (region * SAMPLES + sample) + 1) * photo.size / (2 * REGIONS * SAMPLES);
            let texels = [-1, 0, 1].map(|it| at(middle.as_ivec2() + it * step));
            let [a, b, c] = texels.map(|it| f64::from(grey(it)));
            let counts = texels.iter().all(|it| it[3] == u8::MAX);
            counts.then(|| DVec2::new(a - 2.0 * b + c, a - b).map(|it| it * it))
        };
        let sums: DVec2 = places(UVec2::splat(SAMPLES)).filter_map(energies).sum();
        (sums.y > 0.0).then(|| factor * sums.x / sums.y)
    };
    let softest = |region| DIRECTIONS.iter().filter_map(|&it| along(region, it)).reduce(f64::min);
    quantile(places(UVec2::splat(REGIONS)).filter_map(softest), 0.25) > CRISP
}

#[test]
fn furrows_are_crisp_until_a_streak_or_a_soft_half_blurs_them() {
    let (size, mut random) = (UVec2::splat(200), crate::core::Random::new(&[1]));
    // As in nature, each octave has about the same energy.
    let wave = |_| {
        let frequency = 3.0 * random.between(-3.0, 0.0).exp();
        (frequency * DVec2::from_angle(random.between(0.0, 6.3)), random.between(0.0, 6.3))
    };
    let waves = Vec::from_iter((0..200).map(wave));
    let level = |at: UVec2| {
        let grain: f64 = waves.iter().map(|it| (it.0.dot(at.as_dvec2()) + it.1).sin()).sum();
        120.0 + 10.0 * (0.9 * f64::from(at.y)).sin() + 3.0 * grain
    };
    let levels = Vec::from_iter(places(size + 5).map(level));
    let field = |at: UVec2| levels[crate::core::raster::cell_at(at, size + 5)];
    let is_crisp_with = |taps: &dyn Fn(UVec2) -> UVec2| {
        let texel = |at: UVec2| {
            let all = places(taps(at)).map(|it| field(at + it));
            let grey = (all.sum::<f64>() / f64::from(taps(at).element_product())) as u8;
            [grey, grey, grey, u8::MAX]
        };
        is_crisp(&Photo { size, texels: places(size).map(texel).collect(), remainders: Vec::new() })
    };
    assert!(is_crisp_with(&|_| UVec2::ONE));
    assert!(!is_crisp_with(&|_| UVec2::new(1, 5)) && !is_crisp_with(&|_| UVec2::new(5, 1)));
    assert!(!is_crisp_with(&|at| UVec2::splat(if at.y < 100 { 5 } else { 1 })));
}
