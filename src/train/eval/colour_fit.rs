//! The error that is left when a render's colours have been fitted to its photo's.

use glam::{DMat4, DVec3, DVec4, U8Vec3};

/// The mean squared error after the best affine map from the first of each pair to the second.
pub fn corrected_error(pairs: impl Iterator<Item = [[u8; 3]; 2]> + Clone) -> f64 {
    let pairs = pairs.map(|it| it.map(|colour| U8Vec3::from(colour).as_dvec3() / 255.0));
    let outer = |a: DVec4, b: DVec4| DMat4::from_cols(a * b.x, a * b.y, a * b.z, a * b.w);
    // A slight prior towards the identity, since a grey render does not determine the map.
    let (mut spread, mut right_side) = (DMat4::IDENTITY * 1e-6, DMat4::IDENTITY * 1e-6);
    for [from, to] in pairs.clone().map(|it| it.map(|colour| colour.extend(1.0))) {
        (spread, right_side) = (spread + outer(from, from), right_side + outer(to, from));
    }
    let map = right_side * spread.inverse();
    let error = |[from, to]: [DVec3; 2]| {
        (map * from.extend(1.0)).truncate().saturate().distance_squared(to)
    };
    pairs.clone().map(error).sum::<f64>() / (3 * pairs.count()) as f64
}

#[test]
fn a_tint_is_forgiven_and_noise_is_not() {
    let colours = (0..4000u32).map(|it| [it % 97, it % 89, it % 83].map(|it| it as u8));
    assert!(
        corrected_error(colours.clone().map(|[r, g, b]| [[r, g, b], [2 * r, g + b, b + 9]]))
            < 1e-12
    );
    let noisy =
        colours.zip([0, 10].into_iter().cycle()).map(|(it, noise)| [it, it.map(|it| it + noise)]);
    assert!((corrected_error(noisy).sqrt() * 255.0 - 5.0).abs() < 0.01);
}
