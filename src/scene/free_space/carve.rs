//! Carving free space along rays, from the cameras to their points and into the sky.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use glam::{DVec3, IVec3, Vec3};
use rayon::prelude::*;

use super::octree::{BRICK_WORDS, Cursor, LEAF, Octree, PLACE_BITS};
use crate::core::{Random, quantile};
use crate::geometry::Extent;
use crate::scene::sky::Sky;
use crate::scene::visibility::Visibility;

/// Rays for each trusted point, and in all.
const RAYS_A_POINT: usize = 40;
const MOST_RAYS: usize = 400_000;
/// A ray ends at this share of the way to its point.
const END: f64 = 0.9;
/// Cells this near a point, along each axis, hold a surface.
const MARGIN: i32 = 1;

pub struct FreeSpace {
    /// A point of the world has the place (point − `corner`) · `scale`.
    pub corner: DVec3,
    pub scale: f64,
    pub octree: Octree,
    /// Brick 0 is empty, and stands for all that are.
    pub bits: Vec<u32>,
}

/// One bit for each cell. Setting bits in any order gives the same result.
struct Bits(Vec<AtomicU32>);

impl Bits {
    fn new(octree: &Octree) -> Self {
        let words = 0..octree.bricks as usize * BRICK_WORDS;
        Self(words.into_par_iter().map(|_| AtomicU32::new(0)).collect())
    }

    fn has(&self, (word, bit): (usize, u32)) -> bool {
        self.0[word].load(Relaxed) & bit != 0
    }

    fn set(&self, (word, bit): (usize, u32)) {
        if !self.has((word, bit)) {
            self.0[word].fetch_or(bit, Relaxed);
        }
    }
}

impl FreeSpace {
    /// None if no point is known to be seen.
    pub fn carve(visibility: &Visibility, sky: Option<&Sky>) -> Option<Self> {
        let Visibility { points, cameras, near } = visibility;
        if near.is_empty() {
            return None;
        }
        let seen: Vec<_> = points.iter().filter(|it| !it.track.photos().is_empty()).collect();
        let middle = Extent::of_cameras(cameras).centre;
        let spread = quantile(seen.iter().map(|it| it.position.distance(middle)), 0.99)
            .max(quantile(cameras.iter().map(|it| it.position.distance(middle)), 0.99));
        let half = sky.map_or(1.2 * spread, |it| it.horizon.radius);
        let (corner, scale) = (middle - half, f64::from(1u32 << PLACE_BITS) / (2.0 * half));
        let place = |point: DVec3| ((point - corner) * scale).as_vec3();
        let eyes =
            cameras.iter().zip(near).map(|(it, near)| (place(it.position), (near * scale) as f32));
        let octree = Octree::around(&eyes.collect::<Vec<_>>());

        let (surfaces, free) = (Bits::new(&octree), Bits::new(&octree));
        points.par_iter().for_each(|point| {
            let (place, mut cursor, side) =
                (place(point.position), Cursor::NOWHERE, 2 * MARGIN + 1);
            octree.locate(place, &mut cursor);
            let size = cursor.cell_size();
            for step in (0..side.pow(3))
                .map(|it| IVec3::new(it, it / side, it / side / side) % side - MARGIN)
            {
                octree
                    .locate(place + size * step.as_vec3(), &mut cursor)
                    .inspect(|&it| surfaces.set(it));
            }
        });
        // A ray stops at any surface, so one that was drawn between cameras cannot pierce a wall.
        let march = |from: DVec3, to: DVec3, phase: f64| {
            let (from, mut cursor) = (place(from), Cursor::NOWHERE);
            let (direction, length) = (place(to) - from).normalize_and_length();
            octree.locate(from, &mut cursor);
            let mut along = phase as f32 * cursor.cell_size();
            while along < length {
                match octree.locate(from + along * direction, &mut cursor) {
                    Some(cell) if !surfaces.has(cell) => free.set(cell),
                    _ => break,
                }
                along += cursor.cell_size();
            }
        };
        let rays = (RAYS_A_POINT * seen.len()).min(MOST_RAYS);
        (0..rays).into_par_iter().for_each(|ray| {
            let (point, mut random) = (seen[ray * seen.len() / rays], Random::new(&[ray as u64]));
            // Starting between three of its cameras is what clears the air between the photos.
            let track = point.track.photos();
            let three = [(); 3].map(|()| {
                (track[random.below(track.len())] as usize, random.between(1e-9, 1.0).ln())
            });
            let total: f64 = three.iter().map(|it| it.1).sum();
            let from: DVec3 =
                three.iter().map(|(view, weight)| cameras[*view].position * (weight / total)).sum();
            march(from, from.lerp(point.position, END), random.between(0.0, 1.0));
        });
        if let Some(sky) = sky {
            (0..rays / 4).into_par_iter().for_each(|ray| {
                let mut random = Random::new(&[ray as u64]);
                if let Some((from, direction)) =
                    sky.ray(ray as f64 / (rays / 4) as f64, &mut random)
                {
                    march(from, from + half * direction, random.between(0.0, 1.0));
                }
            });
        }
        Some(Self { corner, scale, octree, bits: Vec::new() }.with_bricks_of(free))
    }

    /// Keeps only the bricks that have a free cell.
    fn with_bricks_of(mut self, free: Bits) -> Self {
        self.bits = vec![0; BRICK_WORDS];
        for node in self.octree.nodes.iter_mut().filter(|it| **it & LEAF != 0) {
            let words = free.0[(*node ^ LEAF) as usize * BRICK_WORDS..][..BRICK_WORDS].iter();
            let words = words.map(|it| it.load(Relaxed));
            *node = LEAF;
            if words.clone().any(|it| it != 0) {
                *node |= (self.bits.len() / BRICK_WORDS) as u32;
                self.bits.extend(words);
            }
        }
        self
    }

    pub fn holds(&self, point: DVec3) -> bool {
        let place: Vec3 = ((point - self.corner) * self.scale).as_vec3();
        let cell = self.octree.locate(place, &mut { Cursor::NOWHERE });
        cell.is_some_and(|(word, bit)| self.bits[word] & bit != 0)
    }
}
