//! A bit for each cell of space, where cells grow with their distance from the cameras. It is an
//! octree whose leaves are bricks of 16³ cells.

use glam::{UVec3, Vec3};

/// Places are whole numbers of this many bits on each axis, which a float holds exactly.
pub const PLACE_BITS: u32 = 23;
pub const BRICK_BITS: u32 = 4;
pub const BRICK_WORDS: usize = (1 << (3 * BRICK_BITS)) / 32;
/// A node with this bit holds the number of a brick. Any other holds the index of its first child.
pub const LEAF: u32 = 1 << 31;
/// A cell is at most the distance to the nearest camera divided by this.
const CELLS_A_DISTANCE: f32 = 32.0;
/// Past this many bricks, which take 512 bytes each, all cells are made larger.
const MOST_BRICKS: u32 = 1 << 17;

/// A camera's place, and the distance within which cells get no smaller.
pub type Eye = (Vec3, f32);

pub struct Octree {
    pub nodes: Vec<u32>,
    pub bricks: u32,
}

/// A leaf, which serves again for as long as places stay within it.
#[derive(Clone, Copy)]
pub struct Cursor {
    brick: u32,
    /// A place within it, shifted by `shift`.
    corner: UVec3,
    /// The base-2 logarithm of its side.
    shift: u32,
}

impl Cursor {
    pub const NOWHERE: Self = Self { brick: 0, corner: UVec3::MAX, shift: BRICK_BITS };

    pub fn cell_size(&self) -> f32 {
        (1u32 << (self.shift - BRICK_BITS)) as f32
    }
}

impl Octree {
    pub fn around(eyes: &[Eye]) -> Self {
        let mut cells_a_distance = CELLS_A_DISTANCE;
        loop {
            let mut tree = Self { nodes: vec![0], bricks: 0 };
            let reach = cells_a_distance / (1 << BRICK_BITS) as f32;
            tree.split(0, (Vec3::ZERO, PLACE_BITS), eyes, reach);
            if tree.bricks <= MOST_BRICKS {
                return tree;
            }
            cells_a_distance *= 0.7;
        }
    }

    /// A node is split if a camera is within `reach` times its side.
    fn split(&mut self, node: usize, (corner, shift): (Vec3, u32), eyes: &[Eye], reach: f32) {
        let side = (1u32 << shift) as f32;
        let is_within = |&(eye, near): &Eye, distance: f32| {
            eye.distance(corner + side / 2.0).max(near) < distance
        };
        let is_too_coarse = eyes.iter().any(|it| is_within(it, reach.max(1.0) * side));
        if !is_too_coarse || shift == BRICK_BITS || self.bricks > MOST_BRICKS {
            self.nodes[node] = LEAF | self.bricks;
            self.bricks += 1;
            return;
        }
        let eyes: Vec<_> =
            eyes.iter().filter(|it| is_within(it, (reach + 1.0) * side)).copied().collect();
        let first = self.nodes.len();
        self.nodes[node] = first as u32;
        self.nodes.resize(first + 8, 0);
        for child in 0..8 {
            let offset = UVec3::new(child & 1, child >> 1 & 1, child >> 2).as_vec3() * side / 2.0;
            self.split(first + child as usize, (corner + offset, shift - 1), &eyes, reach);
        }
    }

    /// The word and the bit of a place's cell, unless it lies outside.
    #[inline]
    pub fn locate(&self, place: Vec3, cursor: &mut Cursor) -> Option<(usize, u32)> {
        let is_inside =
            place.min_element() >= 0.0 && place.max_element() < (1 << PLACE_BITS) as f32;
        let place = is_inside.then(|| place.as_uvec3())?;
        if place >> cursor.shift != cursor.corner {
            let (mut node, mut shift) = (self.nodes[0], PLACE_BITS);
            while node & LEAF == 0 {
                shift -= 1;
                let half = (place >> shift) & 1;
                node = self.nodes[(node + half.x + 2 * half.y + 4 * half.z) as usize];
            }
            *cursor = Cursor { brick: node ^ LEAF, corner: place >> shift, shift };
        }
        let cell = (place >> (cursor.shift - BRICK_BITS)) & ((1 << BRICK_BITS) - 1);
        let index = cell.x | cell.y << BRICK_BITS | cell.z << (2 * BRICK_BITS);
        Some((cursor.brick as usize * BRICK_WORDS + index as usize / 32, 1 << (index % 32)))
    }
}
