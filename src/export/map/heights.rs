//! A grid of heights, from confirmed points.

use glam::{DVec2, DVec3, UVec2, Vec2};
use rayon::prelude::*;

use super::mask::tidied;

/// Heights are of one surface if they differ by at most this many cells.
const ONE_SURFACE: f32 = 3.0;
/// A point counts this many times more against a surface that it lies above, since the map shows
/// the top of what overhangs.
const ABOVE: f32 = 2.0;
/// A gap is filled from the cells around it that lie within this slope of the lowest. The others
/// are walls and trees, behind which the ground was hidden.
const STEEPEST: f32 = 1.5;
/// Of this many cells around one, so many must be on its surface.
const SUPPORTS: u8 = 24;
const FEWEST_SUPPORTS: usize = 9;
const RELAXATIONS: usize = 12;

pub struct Heights {
    /// The south-west corner of the first cell, and the level from which heights count.
    corner: DVec3,
    cell: f64,
    size: UVec2,
    /// Each cell's height, and the weight that it has in hand. That is zero where there is none.
    cells: Vec<Vec2>,
}

impl Heights {
    pub fn new([low, high]: [DVec3; 2], cell: f64) -> Self {
        let size = ((high - low).truncate() / cell).ceil().as_uvec2();
        Self { corner: low, cell, size, cells: vec![Vec2::ZERO; size.x as usize * size.y as usize] }
    }

    /// Finds the cell and the height for a place on the map.
    pub fn locator(&self) -> impl Fn(DVec3) -> Option<(u32, f32)> + Copy + use<> {
        let Self { corner, cell, size, .. } = *self;
        move |place| {
            let at = (place - corner).truncate() / cell;
            let is_inside = at.min_element() >= 0.0 && at.cmplt(size.as_dvec2()).all();
            is_inside.then(|| (at.y as u32 * size.x + at.x as u32, (place.z - corner.z) as f32))
        }
    }

    /// Each cell keeps the mean of the surface that most of its points lie on, by a running
    /// majority vote (Boyer and Moore 1991).
    pub fn add(&mut self, (index, height): (u32, f32), weight: f32) {
        let Vec2 { x: mean, y: held } = self.cells[index as usize];
        let against = if height > mean { ABOVE * weight } else { weight };
        self.cells[index as usize] = match (height - mean).abs() < ONE_SURFACE * self.cell as f32 {
            true => Vec2::new(mean + (height - mean) * weight / (held + weight), held + weight),
            false if held > against => Vec2::new(mean, held - against),
            false => Vec2::new(height, weight),
        };
    }

    /// Removes spikes, closes gaps of up to twice `radius` cells, and tidies the outline. Returns
    /// the corners of what is left.
    pub fn complete(&mut self, radius: u16) -> Option<[DVec2; 2]> {
        let width = self.size.x as usize;
        let cells = despiked(&self.cells, width, ONE_SURFACE * self.cell as f32);
        let cells = supported(&cells, width, radius, self.cell as f32);
        let mask = tidied(&Vec::from_iter(cells.iter().map(|it| it.y > 0.0)), width, radius);
        let kept =
            cells.par_iter().zip(&mask).map(|(&it, &is_in)| if is_in { it } else { Vec2::ZERO });
        let heights =
            interpolated(&kept.collect::<Vec<_>>(), self.size, STEEPEST * self.cell as f32);
        self.cells = heights
            .into_iter()
            .zip(&mask)
            .map(|(it, &is_in)| Vec2::new(it, is_in.into()))
            .collect();
        let places = (0..mask.len())
            .filter(|&it| mask[it])
            .map(|it| glam::vec3((it % width) as f32, (it / width) as f32, 0.0));
        let [low, high] = crate::core::bounds(places)?;
        Some([low, high + 1.0].map(|it| (self.corner + self.cell * it.as_dvec3()).truncate()))
    }

    pub fn at(&self, place: DVec2) -> Option<f64> {
        let at = (place - self.corner.truncate()) / self.cell - 0.5;
        let is_inside = at.min_element() >= 0.0 && at.cmplt(self.size.as_dvec2() - 1.0).all();
        let it = is_inside.then(|| bilinear(&self.cells, self.size, at))?;
        (it.y >= 0.5).then(|| self.corner.z + f64::from(it.x))
    }
}

/// Whole numbers are the middles of cells.
pub fn bilinear<T: Copy + std::ops::Mul<f32, Output = T> + std::ops::Add<Output = T>>(
    cells: &[T],
    size: UVec2,
    at: DVec2,
) -> T {
    let (first, Vec2 { x, y }) = (at.as_uvec2(), at.max(DVec2::ZERO).fract().as_vec2());
    let cell = |step: UVec2| {
        let it = (first + step).min(size - 1).as_usizevec2();
        cells[it.y * size.x as usize + it.x]
    };
    (cell(UVec2::ZERO) * (1.0 - x) + cell(UVec2::X) * x) * (1.0 - y)
        + (cell(UVec2::Y) * (1.0 - x) + cell(UVec2::ONE) * x) * y
}

/// Each cell becomes the mean of those around it that lie near their median. A lone one is dropped.
fn despiked(cells: &[Vec2], width: usize, tolerance: f32) -> Vec<Vec2> {
    let of_cell = |index: usize| {
        let rows = [index.wrapping_sub(width), index, index + width];
        let around = rows.into_iter().flat_map(|it| [it.wrapping_sub(1), it, it.wrapping_add(1)]);
        let mut around: arrayvec::ArrayVec<_, 9> =
            around.filter_map(|it| cells.get(it)).filter(|it| it.y > 0.0).collect();
        let middle = Some(around.len() / 2).filter(|&it| it > 0)?;
        let median = around.select_nth_unstable_by(middle, |a, b| a.x.total_cmp(&b.x)).1.x;
        let near = around.iter().filter(|it| (it.x - median).abs() < tolerance);
        let sums: Vec2 = near.map(|it| Vec2::new(it.x, 1.0) * it.y.sqrt()).sum();
        Some(Vec2::new(sums.x / sums.y, 1.0))
    };
    (0..cells.len())
        .into_par_iter()
        .map(|it| (cells[it].y > 0.0).then(|| of_cell(it)).flatten().unwrap_or_default())
        .collect()
}

/// Drops the cells that too few of those within `radius` go on from. False matches come in such
/// specks.
fn supported(cells: &[Vec2], width: usize, radius: u16, cell: f32) -> Vec<Vec2> {
    let sample = |index: u8| {
        let step = Vec2::from_angle(2.4 * f32::from(index))
            * f32::from(radius + 1)
            * (f32::from(index + 1) / f32::from(SUPPORTS)).sqrt();
        (
            step.y.round() as isize * width as isize + step.x.round() as isize,
            cell * (ONE_SURFACE + step.length()),
        )
    };
    let samples: Vec<_> = (0..SUPPORTS).map(sample).collect();
    let of_cell = |(index, it): (usize, &Vec2)| {
        let goes_on = |&&(step, most): &&(isize, f32)| {
            cells
                .get(index.wrapping_add_signed(step))
                .is_some_and(|other| other.y > 0.0 && (other.x - it.x).abs() < most)
        };
        if it.y > 0.0 && samples.iter().filter(goes_on).nth(FEWEST_SUPPORTS - 1).is_some() {
            *it
        } else {
            Vec2::ZERO
        }
    };
    cells.par_iter().enumerate().map(of_cell).collect()
}

/// The weighted mean of the heights that lie within `step` of the lowest, and 1. Zeros if there is
/// none.
fn low_mean(cells: &[Vec2], step: f32) -> Vec2 {
    let lowest = cells.iter().filter(|it| it.y > 0.0).map(|it| it.x).fold(f32::MAX, f32::min);
    let sums: Vec2 =
        cells.iter().filter(|it| it.x <= lowest + step).map(|it| Vec2::new(it.x, 1.0) * it.y).sum();
    if sums.y > 0.0 { Vec2::new(sums.x / sums.y, 1.0) } else { Vec2::ZERO }
}

/// A height for every cell. Gaps get a membrane, from coarse to fine.
fn interpolated(cells: &[Vec2], size: UVec2, step: f32) -> Vec<f32> {
    if size.max_element() == 1 {
        return vec![cells[0].x];
    }
    let (half, width) = ((size + 1) / 2, size.x as usize);
    let place = |index: usize, width: u32| {
        UVec2::new((index % width as usize) as u32, (index / width as usize) as u32)
    };
    let index =
        |place: UVec2| place.y.min(size.y - 1) as usize * width + place.x.min(size.x - 1) as usize;
    let mean = |cell: usize| {
        let four = [UVec2::ZERO, UVec2::X, UVec2::Y, UVec2::ONE]
            .map(|it| cells[index(2 * place(cell, half.x) + it)]);
        low_mean(&four, step)
    };
    let coarse: Vec<_> = (0..half.x as usize * half.y as usize).into_par_iter().map(mean).collect();
    let coarse = interpolated(&coarse, half, 2.0 * step);
    let start = |(cell, it): (usize, &Vec2)| match it.y > 0.0 {
        true => it.x,
        false => bilinear(&coarse, half, place(cell, size.x).as_dvec2() / 2.0 - 0.25),
    };
    let mut heights: Vec<_> = cells.par_iter().enumerate().map(start).collect();
    let gaps: Vec<_> = (0..cells.len()).filter(|&it| cells[it].y == 0.0).collect();
    for _ in 0..RELAXATIONS {
        let relaxed = |&cell: &usize| {
            let at = place(cell, size.x);
            let around = [
                at + UVec2::X,
                at + UVec2::Y,
                at.saturating_sub(UVec2::X),
                at.saturating_sub(UVec2::Y),
                at,
            ];
            low_mean(&around.map(|it| Vec2::new(heights[index(it)], 1.0)), step).x
        };
        let relaxed: Vec<_> = gaps.par_iter().map(relaxed).collect();
        gaps.iter().zip(relaxed).for_each(|(&cell, it)| heights[cell] = it);
    }
    heights
}

#[test]
fn a_slope_keeps_its_heights_through_strays_and_across_a_hole() {
    let mut heights = Heights::new([DVec3::splat(-10.0), DVec3::splat(110.0)], 1.0);
    let (locate, mut random) = (heights.locator(), crate::core::Random::new(&[1]));
    for index in 0..80_000 {
        let at = DVec2::from([(); 2].map(|()| random.between(0.0, 100.0)));
        let stray = if index % 11 == 0 { random.between(-40.0, 40.0) } else { 0.0 };
        if at.distance(DVec2::splat(50.0)) > 7.0 {
            heights.add(locate(at.extend(0.2 * at.x + stray)).unwrap(), 1.0);
        }
    }
    let [low, high] = heights.complete(2).unwrap();
    assert!(low.length() < 2.0 && high.distance(DVec2::splat(100.0)) < 2.0);
    for at in (3..98).map(|it| DVec2::new(it.into(), 50.3)) {
        assert!((heights.at(at).unwrap() - 0.2 * at.x).abs() < 0.4, "{at}");
    }
    assert_eq!(heights.at(DVec2::new(104.0, 50.0)), None);
}
