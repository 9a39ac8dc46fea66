//! Packing charts into one square texture, on shelves.

use anyhow::{Result, ensure};
use glam::UVec2;

use super::charts::Chart;

const SIDES: [u32; 6] = [256, 512, 1024, 2048, 4096, 8192];
/// A texture is large enough if it has this many texels to a pixel of the photos, since both are
/// resampled.
const SHARP_ENOUGH: f32 = 1.2;

pub struct Atlas {
    /// Each with its corner.
    pub charts: Vec<(UVec2, Chart)>,
    pub side: u32,
    /// Texels to a unit.
    pub density: f32,
}

impl Atlas {
    /// With no `side` given, it has one that gives about the `wanted` density.
    pub fn pack(mut charts: Vec<Chart>, side: Option<u32>, wanted: f32) -> Result<Self> {
        charts.sort_by(|a, b| b.size.y.total_cmp(&a.size.y));
        let fits = |side: u32, density: f32| shelve(&charts, side, density).is_some();
        let enough = || SIDES.into_iter().find(|&it| fits(it, SHARP_ENOUGH * wanted));
        let side = side.or_else(enough).unwrap_or(SIDES[SIDES.len() - 1]);
        let (mut low, mut high) = (0.0, side as f32 / charts[0].size.x.max(1e-6));
        for _ in 0..20 {
            let middle = (low + high) / 2.0;
            *if fits(side, middle) { &mut low } else { &mut high } = middle;
        }
        ensure!(
            low > 0.0,
            "a texture of {side} pixels is too small for this mesh: give a larger --texture-size, or fewer --faces"
        );
        let corners = shelve(&charts, side, low).expect("it fitted before");
        Ok(Self { charts: corners.into_iter().zip(charts).collect(), side, density: low })
    }
}

/// The charts' corners, if they fit. They come tallest first, and are stacked in columns for as
/// long as their shelf has room.
fn shelve(charts: &[Chart], side: u32, density: f32) -> Option<Vec<UVec2>> {
    let (mut top, mut bottom, mut at, mut right) = (0, 0, UVec2::ZERO, 0);
    let place = |chart: &Chart| {
        let size = chart.texels(density);
        if at.y + size.y > bottom || at.x + size.x > side {
            at = UVec2::new(right, top);
        }
        if at.x + size.x > side || top == bottom {
            (top, at, right) = (bottom, UVec2::new(0, bottom), 0);
            bottom += size.y;
        }
        let corner = at;
        (at.y, right) = (at.y + size.y, right.max(at.x + size.x));
        (bottom.max(right) <= side).then_some(corner)
    };
    charts.iter().map(place).collect()
}
