//! Where a visitor may walk: among the photographer's places, and clear of walls.
//!
//! It is a cage, and not the scene's own surface, which has holes where nothing was photographed.
//! Its floor lies one eye's height below the cameras. Lengths are in the viewer's metres, and y is
//! up.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use anyhow::Result;
use glam::{DQuat, DVec3, IVec2, IVec3, Vec3Swizzles, ivec2, ivec3};
use rayon::prelude::*;
use serde_json::json;

use crate::core::io::gltf::Glb;

/// The viewer's, for a visitor who is 0.4 wide.
pub const EYE_HEIGHT: f64 = 1.5;
const HEADROOM: f64 = 0.5;
const CELL: f64 = 0.2;
/// How far a visitor may go into what a photo shows.
const AHEAD: f64 = 1.5;
/// How many cells from things a visitor stays, wherever there is room for that.
const ELBOW_ROOM: i32 = 6;
/// A plain wall is made of faint splats over some depth, so a cell is solid if it stops this much
/// light.
const SOLID: f64 = 0.2;
/// The voxels below and above the eye in which things are in the way.
const CHEST: RangeInclusive<i32> = -2..=1;
/// Cells that are this far apart in height are on different floors.
const STOREY: f64 = 1.4;
/// Places are joined over this distance if nothing is between them, and one photo to the next
/// over the second in any case.
const LONGEST_CHORD: f64 = 4.0;
const STEP: f64 = 1.0;
/// Only one place in a cube of this side has chords.
const CHORD_SPACING: f64 = 0.6;
const SMOOTHING_ROUNDS: usize = 40;
const RING: [IVec2; 8] = [
    ivec2(1, 0),
    ivec2(1, 1),
    ivec2(0, 1),
    ivec2(-1, 1),
    ivec2(-1, 0),
    ivec2(-1, -1),
    ivec2(0, -1),
    ivec2(1, -1),
];
const SIDES: [IVec2; 4] = [IVec2::X, IVec2::Y, IVec2::NEG_X, IVec2::NEG_Y];

fn voxel(point: DVec3) -> IVec3 {
    (point / CELL).floor().as_ivec3()
}

fn square(half: i32) -> impl Iterator<Item = IVec2> {
    (-half..=half).flat_map(move |x| (-half..=half).map(move |y| ivec2(x, y)))
}

fn line(from: DVec3, to: DVec3) -> impl Iterator<Item = DVec3> + Clone {
    let steps = (2.0 * from.distance(to) / CELL).ceil().max(1.0);
    (0..=steps as usize).map(move |it| from.lerp(to, it as f64 / steps))
}

/// The voxels in which an eye would be in something.
struct Solids(HashSet<IVec3>);

impl Solids {
    fn of(patches: impl Iterator<Item = (DVec3, f64)>) -> Self {
        let mut areas = HashMap::<_, f64>::new();
        for (place, area) in patches {
            CHEST.for_each(|y| *areas.entry(voxel(place) - y * IVec3::Y).or_default() += area);
        }
        let least = SOLID * CELL * CELL * CHEST.count() as f64;
        Self(areas.into_iter().filter(|it| it.1 > least).map(|it| it.0).collect())
    }

    fn lets_pass(&self, from: DVec3, to: DVec3) -> bool {
        line(from, to).all(|it| !self.0.contains(&voxel(it)))
    }

    /// The level distance in cells to the nearest, up to [`ELBOW_ROOM`].
    fn clearance(&self, at: IVec2, height: f64) -> f64 {
        let eye = ivec3(at.x, voxel(DVec3::splat(height)).y, at.y);
        let solids = square(ELBOW_ROOM).filter(|it| self.0.contains(&(eye + ivec3(it.x, 0, it.y))));
        solids.map(|it| it.as_dvec2().length()).fold(ELBOW_ROOM.into(), f64::min)
    }
}

/// The open lines between the cameras and places a little ahead of them. Nothing is known of what
/// lies behind a camera, so no line leads there.
fn chords(path: &[[DVec3; 2]], stops: &[DVec3], solids: &Solids) -> Vec<[DVec3; 2]> {
    let ahead = |&[eye, forward]: &[DVec3; 2]| {
        let places =
            [-0.5, 0.5].map(|it| eye + AHEAD * (DQuat::from_rotation_y(it) * forward.with_y(0.0)));
        places.into_iter().filter(move |&it| solids.lets_pass(eye, it))
    };
    let mut taken = HashSet::new();
    let places = path.iter().map(|it| it[0]).chain(path.iter().flat_map(ahead));
    let places = places.filter(|it| taken.insert((*it / CHORD_SPACING).floor().as_ivec3()));
    let places = Vec::from_iter(stops.iter().copied().chain(places));
    let from_one = |(index, &from): (usize, &DVec3)| {
        let is_near = move |to: &&DVec3| {
            from.distance(**to) < LONGEST_CHORD && (from.y - to.y).abs() < STOREY
        };
        places[..index]
            .iter()
            .filter(is_near)
            .filter(move |&&to| solids.lets_pass(from, to))
            .map(move |&to| [from, to])
    };
    places.par_iter().enumerate().flat_map_iter(from_one).collect()
}

#[derive(Default)]
pub struct FloorPlan {
    /// Each cell's place, and the eye's height there.
    cells: Vec<(IVec2, f64)>,
    floors: HashMap<IVec2, Vec<usize>>,
}

impl FloorPlan {
    /// From the cameras' places and directions in their order, `stops` that must stay open, and
    /// patches of surface with their areas. There is none if no two places are joined.
    pub fn new(
        path: &[[DVec3; 2]],
        stops: &[DVec3],
        patches: impl Iterator<Item = (DVec3, f64)>,
    ) -> Option<Self> {
        let (solids, mut eyes) = (Solids::of(patches), Self::default());
        stops.iter().for_each(|it| eyes.open(voxel(*it).xz(), it.y));
        let fixed = eyes.cells.len();
        let steps =
            path.windows(2).map(|it| [it[0][0], it[1][0]]).filter(|[a, b]| a.distance(*b) < STEP);
        for [from, to] in steps.chain(chords(path, stops, &solids)) {
            line(from, to).for_each(|it| eyes.open(voxel(it).xz(), it.y));
        }
        // This closes the gaps between the chords.
        for (at, height) in eyes.cells.clone() {
            let clear =
                square(1).map(|it| at + it).filter(|&it| solids.clearance(it, height) > 1.0);
            clear.for_each(|it| eyes.open(it, height));
        }
        let mut plan = Self::default();
        for (at, height) in eyes.away_from(&solids, fixed) {
            square(1).for_each(|it| plan.open(at + it, height));
        }
        plan.smooth();
        (!plan.cells.is_empty()).then_some(plan)
    }

    /// Photographers stand with their backs to a wall, which from there is a blur. So this leaves
    /// out the cells from which one can step back to more room, unless they are a way through or
    /// among the first `stops`.
    fn away_from(&self, solids: &Solids, stops: usize) -> impl Iterator<Item = (IVec2, f64)> {
        let room: Vec<_> =
            self.cells.par_iter().map(|&(at, height)| solids.clearance(at, height)).collect();
        let mut order =
            Vec::from_iter((stops..room.len()).filter(|&it| room[it] < ELBOW_ROOM.into()));
        order.sort_by(|&a, &b| room[a].total_cmp(&room[b]));
        let mut is_kept = vec![true; room.len()];
        // A cell that was a way through may have become a dead end.
        for &cell in order.iter().cycle().take(ELBOW_ROOM as usize * order.len()) {
            let (at, height) = self.cells[cell];
            let kept = |offset: IVec2| self.find(at + offset, height).filter(|&it| is_kept[it]);
            let ring = RING.map(|it| kept(it).is_some());
            // Yokoi's connectivity number, which is 1 if the neighbours stay joined without the
            // cell.
            let gaps = [0, 2, 4, 6]
                .into_iter()
                .filter(|&it| !ring[it] && (ring[it + 1] || ring[(it + 2) % 8]));
            let has_more_room = || square(3).filter_map(kept).any(|it| room[it] > room[cell] + 0.9);
            if is_kept[cell] && gaps.count() == 1 && has_more_room() {
                is_kept[cell] = false;
            }
        }
        self.cells.iter().zip(is_kept).filter(|it| it.1).map(|it| *it.0)
    }

    fn find(&self, at: IVec2, height: f64) -> Option<usize> {
        self.floors.get(&at)?.iter().copied().find(|&it| (self.cells[it].1 - height).abs() < STOREY)
    }

    fn open(&mut self, at: IVec2, height: f64) {
        if self.find(at, height).is_none() {
            self.floors.entry(at).or_default().push(self.cells.len());
            self.cells.push((at, height));
        }
    }

    /// Photos are taken high and low, which would make steps in the floor.
    fn smooth(&mut self) {
        let around = |(own, &(at, height)): (usize, &(IVec2, f64))| {
            SIDES.map(|side| self.find(at + side, height).unwrap_or(own))
        };
        let neighbours = Vec::from_iter(self.cells.iter().enumerate().map(around));
        for _ in 0..SMOOTHING_ROUNDS {
            for (cell, four) in neighbours.iter().enumerate() {
                self.cells[cell].1 = four.iter().map(|&it| self.cells[it].1).sum::<f64>() / 4.0;
            }
        }
    }

    /// The nearest place where a visitor fits, at the height of their eye.
    pub fn standing(&self, eye: DVec3) -> DVec3 {
        let fits = |&&(at, height): &&(IVec2, f64)| {
            square(1).all(|it| self.find(at + it, height).is_some())
        };
        let places = self
            .cells
            .iter()
            .filter(fits)
            .map(|&(at, height)| ((at.as_dvec2() + 0.5) * CELL).extend(height).xzy());
        places.min_by(|a, b| a.distance(eye).total_cmp(&b.distance(eye))).unwrap_or(eye)
    }

    /// Floor, ceiling and walls.
    fn quads(&self) -> Vec<[DVec3; 4]> {
        let (down, up, mut quads) = (-EYE_HEIGHT * DVec3::Y, HEADROOM * DVec3::Y, Vec::new());
        for &(at, height) in &self.cells {
            let corners = [IVec2::X, IVec2::ONE, IVec2::Y, IVec2::ZERO].map(|offset| {
                let around = [IVec2::ZERO, IVec2::X, IVec2::Y, IVec2::ONE]
                    .map(|it| self.find(at + offset - it, height));
                let heights = || around.iter().flatten().map(|&it| self.cells[it].1);
                let place = (at + offset).as_dvec2() * CELL;
                DVec3::new(place.x, heights().sum::<f64>() / heights().count() as f64, place.y)
            });
            quads.extend([[3, 2, 1, 0].map(|it| corners[it] + down), corners.map(|it| it + up)]);
            for side in (0..4).filter(|&it| self.find(at + SIDES[it], height).is_none()) {
                let (a, b) = (corners[side], corners[(side + 1) % 4]);
                quads.push([a + down, b + down, b + up, a + up]);
            }
        }
        quads
    }

    pub fn to_glb(&self) -> Result<Vec<u8>> {
        let (mut vertices, mut numbers) = (Vec::new(), HashMap::new());
        let number = |corner: DVec3| {
            let corner = corner.as_vec3().to_array();
            *numbers.entry(corner.map(f32::to_bits)).or_insert_with(|| {
                vertices.push(corner);
                vertices.len() as u32 - 1
            })
        };
        let triangles = self.quads().into_iter().flat_map(|[a, b, c, d]| [a, b, c, a, c, d]);
        let indices = Vec::from_iter(triangles.map(number));
        let (mut glb, mut bytes) = (Glb::default(), Vec::new());
        let primitive = json!({"attributes": {"POSITION": glb.attribute(&vertices)}, "indices": glb.indices(&indices)});
        glb.write(
            json!({"nodes": [{"mesh": 0}], "meshes": [{"primitives": [primitive]}]}),
            &mut bytes,
        )?;
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use glam::dvec3;

    use super::*;

    /// For cameras that look along x.
    fn plan(
        path: &[DVec3],
        stops: &[DVec3],
        patches: impl Iterator<Item = (DVec3, f64)>,
    ) -> FloorPlan {
        FloorPlan::new(&Vec::from_iter(path.iter().map(|&it| [it, DVec3::X])), stops, patches)
            .unwrap()
    }

    fn is_open(plan: &FloorPlan, eye: DVec3) -> bool {
        plan.find(voxel(eye).xz(), eye.y).is_some()
    }

    #[test]
    fn a_visitor_stays_near_the_path_and_never_passes_a_wall() {
        let wall = (0..4000)
            .map(|it| (dvec3(f64::from(it % 100) / 10.0, f64::from(it / 100) / 10.0, 1.1), 0.02));
        let path = [
            dvec3(1.0, 1.5, 0.0),
            dvec3(4.0, 1.5, 0.0),
            dvec3(5.0, 1.5, 0.0),
            dvec3(5.0, 1.5, 3.0),
            dvec3(7.0, 1.5, 3.0),
        ];
        let plan = plan(&path, &[], wall);
        let open = [-2.0, -0.7, -0.2, 0.5, 1.1, 1.5].map(|z| is_open(&plan, dvec3(4.0, 1.5, z)));
        assert_eq!(open, [false, true, true, false, false, false]);
        assert!(!is_open(&plan, dvec3(5.0, 1.5, 1.1)) && is_open(&plan, path[4]));

        let mut edges = HashMap::<_, i32>::new();
        for quad in plan.quads().into_iter().map(|it| it.map(|it| (1e4 * it).round().as_ivec3())) {
            for (a, b) in (0..4).map(|it| (quad[it], quad[(it + 1) % 4])) {
                *edges.entry((a, b)).or_default() += 1;
                *edges.entry((b, a)).or_default() -= 1;
            }
        }
        assert!(edges.values().all(|&it| it == 0), "the cage has a gap");
    }

    #[test]
    fn a_visitor_steps_back_from_a_wall_but_gets_down_a_narrow_corridor() {
        let wall = |z: f64| {
            (0..8000).map(move |it| {
                (dvec3(f64::from(it % 200) / 10.0, f64::from(it / 200) / 10.0, z), 0.02)
            })
        };
        let path = Vec::from_iter((2..18).map(|x| dvec3(x.into(), 1.5, 0.1)));
        let (hall, stop) = (plan(&path, &[path[3]], wall(0.5)), path[3]);
        assert!(!is_open(&hall, path[10]) && hall.standing(path[10]).z < -0.4);
        assert!(hall.standing(stop).distance(stop) < 0.15);
        let corridor = plan(&path, &[], wall(0.5).chain(wall(-0.3)));
        assert!(path.iter().all(|&it| is_open(&corridor, it)));
    }

    #[test]
    fn stairs_lead_to_a_floor_above() {
        let turn = |it: i32| glam::DVec2::from_angle(f64::from(it) / 10.0) * 4.0;
        let path = Vec::from_iter((0..120).map(|it| turn(it).extend(f64::from(it) / 20.0).xzy()));
        let plan = plan(&path, &[], std::iter::empty());
        assert!(path.iter().all(|&it| is_open(&plan, it) && plan.standing(it).distance(it) < 0.3));
        assert_eq!(plan.floors[&voxel(path[20]).xz()].len(), 2);
    }
}
