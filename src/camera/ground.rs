//! Which way is up in a model that does not say, from its floors and tables.

use glam::{DVec2, DVec3};

use crate::statistics::sample;

/// In COLMAP's frame this is roughly up, as photos are mostly taken upright.
pub const USUAL_UP: DVec3 = DVec3::NEG_Y;
/// A layer's thickness, in median distances from the model's centre.
const LAYER: f64 = 0.03;
const LAYERS: usize = 256;
/// The sine of the most that a floor is tilted. The search goes a little further, so that the
/// approach to a wall is not taken for a floor.
const MOST_TILT: f64 = 0.8;
const SEARCHED_TILT: f64 = 0.85;
/// How much more crowded the layers must be along a direction for it to replace the usual up.
const LEAST_GAIN: f64 = 1.25;

/// The direction along which the positions crowd into the fewest layers.
pub fn ground_normal(positions: &[DVec3], centre: DVec3, median_distance: f64) -> Option<DVec3> {
    let layer = LAYER * median_distance;
    let offsets: Vec<_> = sample(positions, 5000).map(|it| (it - centre) / layer).collect();
    let best_near = |around: DVec2, reach: i32, spacing: f64| {
        (-reach..=reach)
            .flat_map(|x| (-reach..=reach).map(move |z| glam::ivec2(x, z).as_dvec2()))
            .map(|cell| around + spacing * cell)
            .filter(|tilt| tilt.length() < SEARCHED_TILT)
            .max_by_key(|&tilt| crowding(&offsets, tilted(tilt)))
    };
    let coarse = best_near(DVec2::ZERO, (SEARCHED_TILT / LAYER) as i32, LAYER)?;
    let tilt = best_near(coarse, 6, LAYER / 6.0)?;
    let [found, usual] = [tilted(tilt), USUAL_UP].map(|up| crowding(&offsets, up) as f64);
    (tilt.length() < MOST_TILT && found > LEAST_GAIN * usual).then(|| tilted(tilt))
}

/// The upward direction with this x and z.
fn tilted(tilt: DVec2) -> DVec3 {
    DVec3::new(tilt.x, -(1.0 - tilt.length_squared()).sqrt(), tilt.y)
}

/// How many pairs of `offsets` share a layer. Those beyond the last layer are backdrop.
fn crowding(offsets: &[DVec3], up: DVec3) -> usize {
    let mut counts = [0usize; LAYERS];
    // The half keeps a floor through the centre from being cut in two.
    let heights = offsets.iter().map(|offset| offset.dot(up) + (LAYERS / 2) as f64 + 0.5);
    for height in heights.filter(|height| (0.0..LAYERS as f64).contains(height)) {
        counts[height as usize] += 1;
    }
    counts.iter().map(|count| count * count.saturating_sub(1) / 2).sum()
}

#[test]
fn a_tilted_floor_gives_the_up_but_a_ball_or_a_wall_does_not() {
    let up_of = |positions: &[DVec3]| super::paths::Orbit::around(positions, None).up;
    let mut random = crate::random::Random::new(&[5]);
    let mut point = || DVec3::from([(); 3].map(|()| random.between(-1.0, 1.0)));
    let ball: Vec<_> = (0..6000).map(|_| point()).filter(|it| it.length() < 1.0).collect();
    let mut beside_ball = |normal: DVec3| {
        let plane = (0..1500).map(|_| 2.0 * point().reject_from(normal) - normal + 0.01 * point());
        up_of(&plane.chain(ball.clone()).collect::<Vec<_>>())
    };
    let floor = DVec3::new(0.3, -0.9, -0.3).normalize();
    assert!(beside_ball(floor).dot(floor) > 0.999);
    assert_eq!(beside_ball(DVec3::new(0.0, -0.3, 0.95)), USUAL_UP);
    assert_eq!(up_of(&ball), USUAL_UP);
    assert_eq!(up_of(&[DVec3::ONE; 9]), USUAL_UP);
    assert_eq!(up_of(&[]), USUAL_UP);
}
