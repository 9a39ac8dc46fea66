//! Grids whose cells are numbered row by row.

use glam::UVec2;

pub fn place_of(cell: usize, size: UVec2) -> UVec2 {
    UVec2::new(cell as u32 % size.x, cell as u32 / size.x)
}

pub fn cell_at(place: UVec2, size: UVec2) -> usize {
    place.y as usize * size.x as usize + place.x as usize
}

/// Every cell's place, in order.
pub fn places(size: UVec2) -> impl Iterator<Item = UVec2> + Clone {
    (0..size.y).flat_map(move |y| (0..size.x).map(move |x| UVec2::new(x, y)))
}

/// A cell, and those of its eight neighbours that are in the grid.
pub fn neighbourhood(cell: usize, size: UVec2) -> impl Iterator<Item = usize> {
    let place = place_of(cell, size);
    let (first, end) = (place.saturating_sub(UVec2::ONE), (place + 2).min(size));
    (first.y..end.y)
        .flat_map(move |y| (first.x..end.x).map(move |x| cell_at(UVec2::new(x, y), size)))
}

#[test]
fn a_neighbourhood_ends_at_the_edges_and_does_not_wrap() {
    let of = |cell| Vec::from_iter(neighbourhood(cell, UVec2::new(4, 3)));
    assert_eq!(of(5), [0, 1, 2, 4, 5, 6, 8, 9, 10]);
    assert_eq!(of(3), [2, 3, 6, 7]);
    assert_eq!(of(8), [4, 5, 8, 9]);
}
