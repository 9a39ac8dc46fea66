//! The cells into which every photo is divided, and sets of them.

use glam::UVec2;
use serde::{Deserialize, Serialize};

use crate::core::Sets;
use crate::core::raster::{cell_at, place_of};

pub const SIDE: usize = 32;
pub const CELLS: usize = SIDE * SIDE;
pub const SIZE: UVec2 = UVec2::splat(SIDE as u32);

pub fn place(cell: usize) -> UVec2 {
    place_of(cell, SIZE)
}

/// A word a row, and a bit a cell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grid(pub [u32; SIDE]);

impl FromIterator<usize> for Grid {
    fn from_iter<T: IntoIterator<Item = usize>>(cells: T) -> Self {
        let mut grid = Self::default();
        cells.into_iter().for_each(|cell| grid.0[cell / SIDE] |= 1 << (cell % SIDE));
        grid
    }
}

impl Grid {
    pub fn has(&self, cell: usize) -> bool {
        self.0[cell / SIDE] >> (cell % SIDE) & 1 != 0
    }

    /// Whether it has the cell of a pixel in a picture of this size.
    pub fn covers(&self, pixel: UVec2, size: UVec2) -> bool {
        self.has(cell_at(pixel * SIZE / size, SIZE))
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// With each cell's eight neighbours.
    pub fn grown(&self) -> Self {
        let wide = self.0.map(|row| row | row << 1 | row >> 1);
        Self(std::array::from_fn(|y| {
            wide[y.saturating_sub(1)] | wide[y] | wide[(y + 1).min(SIDE - 1)]
        }))
    }

    /// The groups of cells that share edges.
    pub fn regions(&self) -> Vec<Vec<usize>> {
        let cells = || (0..CELLS).filter(|&cell| self.has(cell));
        let across = cells().filter(|cell| cell % SIDE > 0).map(|cell| [cell, cell - 1]);
        let down = cells().filter(|&cell| cell >= SIDE).map(|cell| [cell, cell - SIDE]);
        let labels = Sets::linked(CELLS, across.chain(down).filter(|it| self.has(it[1]))).labels();
        let mut regions = vec![Vec::new(); CELLS];
        cells().for_each(|cell| regions[labels[cell]].push(cell));
        regions.retain(|it| !it.is_empty());
        regions
    }
}
