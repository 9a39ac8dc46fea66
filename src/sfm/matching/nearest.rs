//! Each descriptor's nearest two in another photo, by brute force: a tiled matrix product that is
//! never stored. Bytes are multiplied four at a time where the adapter can, and else as floats.
//! Both are exact.

use rayon::prelude::*;

use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};
use crate::sfm::features::{DESCRIPTOR_LENGTH, Descriptor, MOST_FEATURES};

/// Descriptors in a tile.
pub const TILE: usize = 128;
pub const TILE_WORDS: usize = TILE * WORDS;
const WORDS: usize = size_of::<Descriptor>() / 4;
const QUADS: usize = TILE / 4;
/// The words or floats of each descriptor that pass through shared memory together.
const DEPTH: usize = 16;
const INDEX_BITS: u32 = MOST_FEATURES.ilog2();
/// The product of two equal descriptors, less one so that it fits 18 bits.
const SAME: u32 = (DESCRIPTOR_LENGTH * DESCRIPTOR_LENGTH) as u32 - 1;
/// A match is within 0.7 radians.
const MOST_GAP: u32 = SAME / 1000 * 235;

/// Whether a match with this product stands out from its rival: Lowe's ratio test at 0.8. The gap
/// to [`SAME`] is half the squared distance.
#[cube]
pub fn is_distinct(product: u32, rival: u32) -> bool {
    SAME - product < MOST_GAP && 100 * (SAME - product) < 64 * (SAME - rival)
}

/// One descriptor's result.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Nearest(u32);

impl Nearest {
    pub fn index(self) -> usize {
        self.0 as usize % MOST_FEATURES
    }

    pub fn product(self) -> u32 {
        self.0 >> INDEX_BITS & SAME
    }

    pub fn is_distinct(self) -> bool {
        self.0 >> 31 == 1
    }
}

/// Each photo's descriptors in whole tiles. A tile goes word by word, so that loads coalesce.
pub fn tiled<'a>(photos: impl IntoIterator<Item = &'a [Descriptor]>) -> Vec<u32> {
    let tiles = Vec::from_iter(photos.into_iter().flat_map(|it| it.chunks(TILE)));
    let mut words = vec![0; tiles.len() * TILE_WORDS];
    words.par_chunks_mut(TILE_WORDS).zip(tiles).for_each(|(words, tile)| {
        for (index, descriptor) in tile.iter().enumerate() {
            for (word, bytes) in descriptor.as_chunks().0.iter().enumerate() {
                words[word * TILE + index] = u32::from_le_bytes(*bytes);
            }
        }
    });
    words
}

/// Each job is a tile of `queries`, then the first tile of `targets` and how many there are, and
/// a spare. It gives a [`Nearest`] for each descriptor of its tile.
pub fn find_nearest(
    gpu: &Gpu,
    queries: &Buffer,
    targets: &Buffer,
    (jobs, count): (&Buffer, usize),
    results: &Buffer,
    is_packed: bool,
) {
    // SAFETY: the jobs name tiles of the two buffers, and `results` holds a tile for each.
    unsafe {
        launch_unchecked!(
            gpu,
            nearest,
            grid(count),
            GROUP_DIM,
            queries,
            targets,
            jobs,
            results,
            count,
            is_packed,
        );
    }
}

/// A thread's dot products of 8 queries with 8 targets, from the two tiles that begin at `firsts`.
/// Each comes as two quads of descriptors. `products[8·half + 2·lane + side]` holds the queries'
/// quad number `side` times descriptor `lane` of the targets' quad number `half`.
#[cube]
fn packed_products(
    queries: &[UVec4],
    targets: &[UVec4],
    firsts: (usize, usize),
    shared: &mut Shared<[UVec4]>,
    products: &mut Array<UVec4>,
) {
    let thread = UNIT_POS as usize;
    let (row, column) = (thread / 16, thread % 16);
    #[unroll]
    for cell in 0..16usize {
        products[cell] = UVec4::new(0);
    }
    for pass in 0..WORDS / DEPTH {
        sync_cube();
        #[unroll]
        for turn in 0..DEPTH * QUADS / GROUP {
            let at = turn * GROUP + thread;
            shared[at] = queries[firsts.0 + pass * DEPTH * QUADS + at];
            shared[DEPTH * QUADS + at] = targets[firsts.1 + pass * DEPTH * QUADS + at];
        }
        sync_cube();
        for word in 0..DEPTH {
            #[unroll]
            for cell in 0..16usize {
                let ours = shared[word * QUADS + row + 16 * (cell % 2)];
                let theirs = shared[(DEPTH + word) * QUADS + column + 16 * (cell / 8)];
                let mut sums = products[cell];
                #[unroll]
                for lane in 0..4usize {
                    let product = dot_bytes(ours.extract(lane), theirs.extract(cell / 2 % 4));
                    sums.insert(lane, sums.extract(lane) + product);
                }
                products[cell] = sums;
            }
        }
    }
}

/// As [`packed_products`].
#[cube]
fn float_products(
    queries: &[UVec4],
    targets: &[UVec4],
    firsts: (usize, usize),
    shared: &mut Shared<[UVec4]>,
    products: &mut Array<UVec4>,
) {
    let thread = UNIT_POS as usize;
    let (row, column) = (thread / 16, thread % 16);
    let mut sums = Array::<Vec4>::new(16usize);
    #[unroll]
    for cell in 0..16usize {
        sums[cell] = Vec4::new(0.0);
    }
    for pass in 0..4 * WORDS / DEPTH {
        let at = pass * TILE + thread % TILE;
        let mut words = queries[firsts.0 + at];
        if thread >= TILE {
            words = targets[firsts.1 + at];
        }
        sync_cube();
        #[unroll]
        for byte in 0..4usize {
            let values = Vec4::cast_from((words >> UVec4::new(8 * byte as u32)) & UVec4::new(255));
            shared[(thread / QUADS * 4 + byte) * QUADS + thread % QUADS] =
                UVec4::reinterpret(values);
        }
        sync_cube();
        #[unroll]
        for dimension in 0..DEPTH {
            let low = Vec4::reinterpret(shared[dimension * QUADS + row]);
            let high = Vec4::reinterpret(shared[dimension * QUADS + row + 16]);
            #[unroll]
            for half in 0..2usize {
                let theirs =
                    Vec4::reinterpret(shared[(DEPTH + dimension) * QUADS + column + 16 * half]);
                #[unroll]
                for lane in 0..4usize {
                    let (value, cell) = (Vec4::new(theirs.extract(lane)), 8 * half + 2 * lane);
                    sums[cell] = fma(low, value, sums[cell]);
                    sums[cell + 1] = fma(high, value, sums[cell + 1]);
                }
            }
        }
    }
    #[unroll]
    for cell in 0..16usize {
        products[cell] = UVec4::cast_from(sums[cell]);
    }
}

/// A group owns a job, and a thread the products of 8 queries with 8 of each tile of targets.
#[cube(launch, create_dummy_kernel)]
fn nearest(
    queries: &[UVec4],
    targets: &[UVec4],
    jobs: &[UVec4],
    results: &mut [u32],
    count: usize,
    #[comptime] is_packed: bool,
) {
    if CUBE_POS >= count {
        terminate!();
    }
    let (job, thread) = (jobs[CUBE_POS], UNIT_POS as usize);
    let (query, first_target) = (job.extract(0usize) as usize, job.extract(1usize) as usize);
    // Values by tile, dimension and descriptor; in the end, each thread's best keys.
    let mut shared = Shared::<[UVec4]>::new_slice(2 * DEPTH * QUADS);
    let (row, column) = (thread / 16, thread % 16);
    // A key is a product above the target's index, for four queries.
    let mut best = Array::<UVec4>::new(2usize);
    let mut second = Array::<UVec4>::new(2usize);
    #[unroll]
    for half in 0..2usize {
        best[half] = UVec4::new(0);
        second[half] = UVec4::new(0);
    }
    for tile in 0..job.extract(2usize) as usize {
        let firsts = (query * (TILE_WORDS / 4), (first_target + tile) * (TILE_WORDS / 4));
        let mut products = Array::<UVec4>::new(16usize);
        if is_packed {
            packed_products(queries, targets, firsts, &mut shared, &mut products);
        } else {
            float_products(queries, targets, firsts, &mut shared, &mut products);
        }
        #[unroll]
        for cell in 0..16usize {
            let index = tile * TILE + 4 * (column + 16 * (cell / 8)) + cell / 2 % 4;
            let product = products[cell].min(UVec4::new(SAME));
            let key = (product << UVec4::new(INDEX_BITS)) | UVec4::new(index as u32);
            second[cell % 2] = second[cell % 2].max(best[cell % 2].min(key));
            best[cell % 2] = best[cell % 2].max(key);
        }
    }
    sync_cube();
    #[unroll]
    for half in 0..2usize {
        shared[2 * column * QUADS + row + 16 * half] = best[half];
        shared[(2 * column + 1) * QUADS + row + 16 * half] = second[half];
    }
    sync_cube();
    if thread < QUADS {
        let mut top = UVec4::new(0);
        let mut next = UVec4::new(0);
        for other in 0..32usize {
            let key = shared[other * QUADS + thread];
            next = next.max(top.min(key));
            top = top.max(key);
        }
        #[unroll]
        for lane in 0..4usize {
            let key = top.extract(lane);
            let distinct = is_distinct(key >> INDEX_BITS, next.extract(lane) >> INDEX_BITS);
            results[CUBE_POS * TILE + 4 * thread + lane] = key | (u32::cast_from(distinct) << 31);
        }
    }
}
