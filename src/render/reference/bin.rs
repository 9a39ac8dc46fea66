//! Binning, by trying every pixel.

use glam::UVec2;

use super::project::Ellipse;

/// The splats that show in a pixel from `low` up to `high`, front to back.
pub fn bin(ellipses: &[Ellipse], low: UVec2, high: UVec2) -> Vec<usize> {
    let pixels = || (low.y..high.y).flat_map(|y| (low.x..high.x).map(move |x| UVec2::new(x, y)));
    let shows = |splat: &usize| {
        pixels().any(|pixel| ellipses[*splat].alpha_at(pixel.as_dvec2() + 0.5).is_some())
    };
    let mut splats: Vec<_> = (0..ellipses.len()).filter(shows).collect();
    splats.sort_by(|&a, &b| ellipses[a].depth.total_cmp(&ellipses[b].depth));
    splats
}
