//! The mapper on made-up matches: each kind of capture, with noise, false matches and no EXIF.

use std::f64::consts::TAU;

use glam::{DVec2, DVec3, UVec2};

use super::bundle::Adjustment;
use super::calibration::{Calibration, OWN_TERMS, SHARED_TERMS, selection};
use super::model::Observation;
use super::residual::Objective;
use super::sparse::BlockSystem;
use super::*;
use crate::core::Random;
use crate::geometry::Projection::{Equidistant, Equirectangular, Perspective};
use crate::geometry::{Camera, Lens, Pose, Shutter, Similarity};
use crate::render::reference::slope;
use crate::sfm::matching::Pair;
use crate::sfm::progress::Watch;

const SIZE: DVec2 = DVec2::new(1000.0, 750.0);

fn vector(random: &mut Random) -> DVec3 {
    DVec3::from([(); 3].map(|()| random.between(-1.0, 1.0)))
}

fn looking(from: DVec3, target: DVec3) -> Pose {
    Camera::look_at(from, target, DVec3::Z, UVec2::ONE, 1.0).pose()
}

fn around(turns: f64, radius: f64, height: f64) -> DVec3 {
    (DVec2::from_angle(TAU * turns) * radius).extend(height)
}

struct World {
    cameras: Vec<(Pose, Lens)>,
    /// Each with its look. Points that look the same may match.
    points: Vec<(DVec3, usize)>,
}

impl World {
    fn new(
        count: usize,
        lens: Lens,
        pose: impl Fn(f64) -> Pose,
        mut point: impl FnMut(DVec3) -> DVec3,
    ) -> Self {
        let mut random = Random::new(&[7]);
        Self {
            cameras: (0..count).map(|index| (pose(index as f64 / count as f64), lens)).collect(),
            points: (0..2500).map(|look| (point(vector(&mut random)), look)).collect(),
        }
    }

    fn orbit(lens: Lens) -> Self {
        Self::new(24, lens, |at| looking(around(at, 4.0, 1.5), DVec3::ZERO), |it| it * 2.2)
    }

    fn walk(count: usize) -> Self {
        let pose = |at: f64| {
            let centre = DVec3::new(0.15 * (40.0 * at).sin(), 14.0 * at, 0.0);
            looking(
                centre,
                centre + DVec3::new(0.2 * (17.0 * at).sin(), 1.0, 0.1 * (29.0 * at).cos()),
            )
        };
        let corridor = |it: DVec3| {
            DVec3::new(1.5f64.copysign(it.x) + 0.5 * it.x, 10.0 + 11.0 * it.y, 1.5 * it.z)
        };
        Self::new(count, Lens::centred(750.0, Perspective), pose, corridor)
    }

    /// Four walls that differ in only so many points.
    fn courtyard(unique: usize) -> Self {
        let pose = |at: f64| {
            looking(around(at, 2.0, 0.3 * (9.0 * TAU * at).sin()), around(at + 0.03, 6.0, 0.0))
        };
        let wall = |it: DVec3| around(it.x / 2.0, 5.0 + it.y, 1.5 * it.z);
        let mut world = Self::new(34, Lens::centred(800.0, Perspective), pose, wall);
        let turned = |&(point, look): &(DVec3, usize)| {
            [0.0, 0.25, 0.5, 0.75].map(|turns| (point.rotate_z(TAU * turns), look))
        };
        let repeated: Vec<_> = world.points[unique..][..600].iter().flat_map(turned).collect();
        world.points.splice(unique.., repeated);
        world
    }

    /// A point is matched only from directions less than about 40° apart. A fifth of the matches
    /// are false.
    fn capture(&self) -> Capture {
        let mut random = Random::new(&[8]);
        let mut sightings = |(pose, lens): &(Pose, Lens)| -> Vec<(usize, Keypoint)> {
            let sight = |(index, (point, _)): (usize, &(DVec3, usize))| {
                let local = pose.local(*point);
                let pixel = lens.project(local)?.pixel;
                let is_seen = pixel.abs().cmplt(SIZE / 2.0).all()
                    && lens.ray(pixel).dot(local.normalize()) > 0.9999;
                let pixel = (pixel + 0.6 * vector(&mut random).truncate()).as_vec2();
                (is_seen && local.length() < 9.0 && random.below(3) > 0)
                    .then_some((index, Keypoint { pixel, weight: 1.0 }))
            };
            self.points.iter().enumerate().filter_map(sight).collect()
        };
        let seen: Vec<_> = self.cameras.iter().map(&mut sightings).collect();
        let mut pairs = Vec::new();
        for (a, b) in (0..seen.len()).flat_map(|a| (a + 1..seen.len()).map(move |b| (a, b))) {
            let by_look: std::collections::HashMap<_, _> =
                (0u16..).zip(&seen[b]).map(|(it, seen)| (self.points[seen.0].1, it)).collect();
            let ray = |photo: usize, index: u16| {
                let (pose, point) =
                    (self.cameras[photo].0, self.points[seen[photo][usize::from(index)].0].0);
                (pose.local(point).normalize(), (point - pose.position).normalize())
            };
            let mut matches = Vec::new();
            for (index, (point, _)) in (0u16..).zip(&seen[a]) {
                let Some(&other) = by_look.get(&self.points[*point].1) else { continue };
                let is_twin = seen[b][usize::from(other)].0 != *point;
                let (first, second) = (ray(a, index), ray(b, other));
                if (if is_twin { first.0.dot(second.0) } else { first.1.dot(second.1) }) > 0.77 {
                    matches.push([
                        index,
                        if random.below(5) == 0 {
                            random.below(seen[b].len()) as u16
                        } else {
                            other
                        },
                    ]);
                }
            }
            pairs.extend((matches.len() >= 10).then_some(Pair { photos: [a, b], matches }));
        }
        let photo = |seen: Vec<(usize, Keypoint)>| Photo {
            size: SIZE,
            keypoints: seen.into_iter().map(|it| it.1).collect(),
        };
        Capture { photos: seen.into_iter().map(photo).collect(), pairs, seed: 0 }
    }

    fn solve(&self, focal: Option<f64>) -> Reconstructed {
        let (capture, watch) = (self.capture(), Watch::silent());
        let groups = [LensGroup {
            photos: (0..self.cameras.len()).collect(),
            focal,
            uncropped_focal: None,
            factory: None,
            is_panorama: self.cameras[0].1.projection() == Equirectangular,
        }];
        let cameras = calibrate(&capture, &groups, &watch).unwrap();
        let mut edges = verify(&capture, &capture.pairs, &cameras, &watch).unwrap();
        reconstruct(&capture, &groups, &mut edges, cameras, &watch).unwrap()
    }

    fn assert_solved(&self, focal: Option<f64>) -> Model {
        let Reconstructed { mut parts, is_doubtful, .. } = self.solve(focal);
        assert!(parts.len() == 1 && !is_doubtful);
        let model = parts.remove(0);
        let centres: Vec<_> = model
            .cameras
            .placed()
            .map(|(photo, it)| [it.position, self.cameras[photo].0.position])
            .collect();
        let fit = Similarity::fit(&centres, 0.04, false, &mut Random::new(&[0]));
        assert_eq!(
            fit.map(|fit| fit.1.len()),
            Some(self.cameras.len()),
            "{} placed",
            centres.len()
        );
        for (photo, (_, truth)) in self.cameras.iter().enumerate() {
            let rotation = model.cameras.poses[photo].unwrap().rotation;
            assert!((rotation * rotation.transpose()).abs_diff_eq(glam::DMat3::IDENTITY, 1e-13));
            let lens = model.cameras.lens(photo);
            let is_right = (lens.focal.x / truth.focal.x - 1.0).abs() < 0.015
                && lens.projection() == truth.projection();
            assert!(is_right, "photo {photo}: {lens:?}");
        }
        model
    }
}

#[test]
fn an_orbit_gives_the_same_bytes_on_any_number_of_threads() {
    let world = World::orbit(Lens::centred(1030.0, Perspective));
    let on = |threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
            .install(|| world.assert_solved(None))
    };
    let model = on(1);
    assert_eq!(model.cameras.lens(0).radial(), DVec3::ZERO);
    assert!(model == on(5));
}

#[test]
fn wide_lenses_and_fisheyes_are_calibrated_even_against_their_exif() {
    World::orbit(Lens::centred(540.0, Perspective).with_radial(DVec3::new(-0.12, 0.02, 0.0)))
        .assert_solved(Some(1100.0));
    World::orbit(Lens::centred(370.0, Equidistant)).assert_solved(None);
}

#[test]
fn panoramas_inside_a_room_are_solved() {
    let pose =
        |at: f64| looking(around(at, 1.0, 0.3 * (9.0 * at).sin()), around(3.0 * at, 9.0, 0.0));
    World::new(12, Lens { centre: DVec2::ZERO, ..Lens::panorama(SIZE) }, pose, |it| {
        4.0 * it / it.abs().max_element()
    })
    .assert_solved(None);
}

#[test]
fn photos_at_another_zoom_get_a_lens_of_their_own() {
    let mut world = World::orbit(Lens::centred(800.0, Perspective));
    world.cameras.iter_mut().step_by(5).for_each(|camera| camera.1.focal = DVec2::splat(1500.0));
    world.assert_solved(None);
}

#[test]
fn a_pan_is_known_through_any_lens_and_a_walk_along_a_wall_is_none() {
    let motion_of = |lens, pose: &dyn Fn(f64) -> Pose| {
        let wall = |it: DVec3| DVec3::new(4.0, 4.0 * it.y, 3.0 * it.z);
        let capture = World::new(6, lens, pose, wall).capture();
        let (watch, photos) = (Watch::silent(), (0..6).collect());
        let group = LensGroup {
            photos,
            focal: None,
            uncropped_focal: None,
            factory: None,
            is_panorama: false,
        };
        let cameras = calibrate(&capture, &[group], &watch).unwrap();
        let edges = verify(&capture, &capture.pairs, &cameras, &watch).unwrap();
        assert!(edges.len() >= 5);
        motion(&capture, &Vec::from_iter(&edges))
    };
    let pan = |at: f64| looking(DVec3::ZERO, around(0.1 * at, 1.0, 0.0));
    let walk = |at: f64| looking(2.0 * at * DVec3::Y, DVec3::new(4.0, 2.0 * at, 0.0));
    let barrel = Lens::centred(650.0, Perspective).with_radial(DVec3::X * -0.07);
    for lens in [Lens::centred(1010.0, Perspective), barrel, Lens::centred(420.0, Equidistant)] {
        assert_eq!(motion_of(lens, &pan), Motion::Turned);
        assert_ne!(motion_of(lens, &walk), Motion::Turned);
    }
    assert_eq!(motion_of(barrel, &walk), Motion::Moved);
    assert_eq!(motion_of(Lens::centred(2700.0, Perspective), &|at| pan(0.3 * at)), Motion::Unclear);
}

#[test]
fn a_straight_walk_is_solved_and_its_first_guess_keeps_its_scale() {
    let world = World::walk(28);
    let (capture, cameras) = (world.capture(), world.assert_solved(None).cameras);
    let edges = verify(&capture, &capture.pairs, &cameras, &Watch::silent()).unwrap();
    let moved: Vec<_> = edges.iter().filter_map(|it| Some((it, it.support, it.depths?))).collect();
    let rotations: Vec<_> = cameras.placed().map(|it| it.1.rotation).collect();
    let depths = baselines::usual_depths(&capture, &cameras, &moved);
    let centres = positions::average(&rotations, &moved, &depths).centres;
    let ratio = centres[27].distance(centres[20]) / centres[7].distance(centres[0]);
    assert!((ratio - 1.0).abs() < 0.1, "{ratio}");
}

#[test]
fn flat_ground_from_above_is_solved_with_its_exif() {
    let pose = |at: f64| {
        let centre = DVec3::new(
            (at * 30.0).round() % 6.0 - 2.5,
            ((at * 30.0).round() / 6.0).floor() - 2.0,
            3.0,
        );
        looking(centre, centre + DVec3::new(0.0, 1e-3, -1.0))
            .moved(around(7.0 * at, 0.03, 0.1), DVec3::ZERO)
    };
    World::new(30, Lens::centred(900.0, Perspective), pose, |it| it * DVec3::new(4.5, 3.5, 0.0))
        .assert_solved(Some(900.0));
}

#[test]
fn a_courtyard_whose_opposite_walls_look_alike_is_not_folded() {
    let pose = |at: f64| {
        looking(around(at, 2.0, 0.3 * (9.0 * TAU * at).sin()), around(at + 0.03, 6.0, 0.0))
    };
    let wall = |it: DVec3| around(it.x / 2.0, 5.0 + it.y, 1.5 * it.z);
    let mut world = World::new(36, Lens::centred(800.0, Perspective), pose, wall);
    let reference: Vec<_> = world.points[..700]
        .iter()
        .map(|&(it, look)| (it * DVec3::new(-1.0, -1.0, 1.0), look))
        .collect();
    world.points.extend(reference);
    world.assert_solved(None);
}

#[test]
fn a_courtyard_that_matches_its_look_alikes_best_is_solved_by_the_order_of_its_photos() {
    World::courtyard(200).assert_solved(None);
}

#[test]
fn photos_of_a_courtyard_in_no_order_are_doubted() {
    let mut world = World::courtyard(200);
    world.cameras = (0..34).map(|photo| world.cameras[9 * photo % 34]).collect();
    assert!(world.solve(None).is_doubtful);
    assert!(!World::orbit(Lens::centred(1000.0, Perspective)).solve(None).is_doubtful);
}

#[test]
fn a_ring_that_does_not_close_is_contradicted_and_loses_to_one_that_does() {
    let mut world = World::courtyard(1900);
    world.points.truncate(1900);
    let (closed, capture, watch) = (world.assert_solved(None), world.capture(), Watch::silent());
    let edges = verify(&capture, &capture.pairs, &closed.cameras, &watch).unwrap();
    // Too short a lens overstates every turn, and only the ends can tell.
    let (mut cut, mut cameras) = (world.capture(), closed.cameras.clone());
    cut.pairs.retain(|pair| pair.photos[1] - pair.photos[0] < 17);
    cameras.calibrations[0].lens.focal *= 0.9;
    cameras.calibrations[0].free = Default::default();
    let mut steps = verify(&cut, &cut.pairs, &cameras, &watch).unwrap();
    assert!(global::place(&cut, &mut steps, &mut cameras, &watch).unwrap());
    let open = refine::refine(&cut, cameras, &watch).unwrap();
    assert!(folds::is_contradicted(&capture, &edges, &open));
    assert!(!folds::is_contradicted(&capture, &edges, &closed));
    assert!(folds::is_likelier(&capture, &edges, &closed, &open));
    assert!(!folds::is_likelier(&capture, &edges, &open, &closed));
}

#[test]
fn a_model_that_lies_on_itself_is_cut_in_two() {
    let pose = |at: f64| looking(around(0.3 * at, 4.0, 1.5), DVec3::ZERO);
    let world = World::new(24, Lens::centred(1000.0, Perspective), pose, |it| it * 2.2);
    let (mut model, mut capture) = (world.assert_solved(None), world.capture());
    let mut other = model.clone();
    other.retain(|photo| photo < 12);
    other.points.iter_mut().flat_map(|point| &mut point.track).for_each(|seen| seen.photo += 24);
    // Enough points look alike to hold the two together firmly.
    for twin in other.points.extract_if(..60, |_| true) {
        model
            .points
            .iter_mut()
            .find(|it| it.position == twin.position)
            .unwrap()
            .track
            .extend(twin.track);
    }
    model.points.extend(other.points);
    model.cameras.poses.extend(other.cameras.poses);
    model.cameras.calibration_of.extend([0; 24]);
    capture.photos.extend_from_within(..);
    let parts = ties::firm_parts(&capture, model);
    let photos: Vec<Vec<_>> =
        parts.iter().map(|it| it.cameras.placed().map(|it| it.0).collect()).collect();
    assert_eq!(photos, [Vec::from_iter(0..24), Vec::from_iter(24..36)]);
}

#[test]
fn a_part_whose_scale_nothing_fixes_is_split_off() {
    let world = World::walk(28);
    let (mut model, capture) = (world.assert_solved(None), world.capture());
    // The two halves keep only points that photos 13 and 14 see, and no other does.
    for (index, Point { track, .. }) in model.points.iter_mut().enumerate() {
        let is_split = track[0].photo() < 14 && track[track.len() - 1].photo() >= 14;
        let kept = [0..14, 13..15, 14..28][index % 3].clone();
        track.retain(|seen| !is_split || kept.contains(&seen.photo()));
    }
    model.retain(|_| true);
    let sizes: Vec<_> = ties::firm_parts(&capture, model).iter().map(Model::placed_count).collect();
    assert_eq!(sizes, [14, 14]);
}

#[test]
fn two_places_with_nothing_in_common_are_both_solved() {
    let mut world = World::orbit(Lens::centred(1000.0, Perspective));
    let (away, looks) = (100.0 * DVec3::X, world.points.len());
    let cameras =
        world.cameras[..10].iter().map(|(pose, lens)| (pose.moved(DVec3::ZERO, away), *lens));
    world.cameras.extend(cameras.collect::<Vec<_>>());
    world
        .points
        .extend(world.points.clone().into_iter().map(|(it, look)| (it + away, look + looks)));
    assert_eq!(Vec::from_iter(world.solve(None).parts.iter().map(Model::placed_count)), [24, 10]);
}

#[test]
fn a_slow_zoom_two_cameras_crops_and_a_decentred_lens_are_found() {
    let with = |pixels: f64, change: fn(f64) -> [f64; 9]| {
        let mut world = World::orbit(Lens::centred(800.0, Perspective));
        (0..)
            .zip(&mut world.cameras)
            .for_each(|(photo, it)| it.1 = it.1.moved(change(f64::from(photo))));
        let cameras = world.assert_solved(None).cameras;
        let corner = DVec3::new(0.45, 0.3, 1.0);
        for (photo, (_, truth)) in world.cameras.iter().enumerate() {
            let [found, truth] =
                [cameras.lens(photo), truth].map(|it| it.project(corner).unwrap().pixel);
            assert!(found.distance(truth) < pixels, "photo {photo}: {:?}", cameras.lens(photo));
        }
        std::collections::BTreeSet::from_iter(cameras.calibration_of).len()
    };
    assert!(with(6.0, |it| [0.02 * it, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]) > 12);
    assert_eq!(with(6.0, |it| [0.08 * (it % 2.0), 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]), 2);
    assert_eq!(
        with(6.0, |it| [
            0.0,
            0.0,
            0.0,
            0.0,
            0.0,
            0.0,
            40.0 * (2.0 * it).sin(),
            30.0 * it.cos(),
            0.0
        ]),
        24
    );
    // A shifted principal point does much of what the tangential terms do.
    assert_eq!(with(12.0, |_| [0.0, -0.1, 0.0, 0.0, 0.015, -0.01, 0.0, 0.0, 0.0]), 1);
}

#[test]
fn a_date_stamp_is_not_matched() {
    let mut capture = World::orbit(Lens::centred(1000.0, Perspective)).capture();
    capture.photos.iter_mut().for_each(|photo| photo.keypoints[0].pixel = glam::vec2(450.0, 350.0));
    for pair in &mut capture.pairs {
        pair.matches.retain(|it| !it.contains(&0));
    }
    let clean: Vec<_> = capture.pairs.iter().map(|pair| pair.matches.clone()).collect();
    capture.pairs.iter_mut().for_each(|pair| pair.matches.push([0, 0]));
    let all = (0..24).flat_map(|a| (a + 1..24).map(move |b| [a, b]));
    let others: Vec<_> =
        all.filter(|it| capture.pairs.iter().all(|pair| pair.photos != *it)).collect();
    capture.pairs.extend(others.into_iter().map(|photos| Pair { photos, matches: vec![[0, 0]] }));
    capture.drop_overlays();
    assert!(capture.pairs.iter().zip(clean).all(|(pair, clean)| pair.matches == clean));
}

#[test]
fn a_false_match_does_not_spoil_two_tracks() {
    let capture = World::orbit(Lens::centred(1000.0, Perspective)).capture();
    let sound = [[0, 0], [1, 1]];
    let pairs = [([0, 2], &[[0, 1]][..]), ([0, 1], &sound), ([1, 2], &sound)];
    let tracks = tracks::join(&capture, pairs.into_iter());
    let indices: Vec<Vec<_>> =
        tracks.iter().map(|track| track.iter().map(|it| it.index).collect()).collect();
    assert_eq!(indices, [[0; 3], [1; 3]]);
}

#[test]
fn the_slopes_of_both_errors_match_finite_differences() {
    let lens = Lens::centred(700.0, Perspective)
        .moved([0.0, -0.05, 0.01, 0.02, 0.01, -0.02, 9.0, -4.0, 0.01]);
    let (pose, point) =
        (looking(DVec3::new(3.0, 1.0, 2.0), DVec3::ZERO), DVec3::new(0.4, -0.7, 0.3));
    let seen = Observation {
        photo: 0,
        index: 0,
        keypoint: Keypoint { pixel: glam::vec2(-120.0, 20.0), weight: 0.6 },
    };
    for by_angle in [false, true] {
        let objective = Objective { by_angle, scale: 9.0 };
        // A rotation, a translation, the lens's own terms, its family's, and the point.
        let cameras = |step: [f64; 21]| {
            let terms = |terms: &[usize], at: usize| {
                selection(terms) * nalgebra::Vector6::from_row_slice(&step[at..][..6])
            };
            let lens = lens.moved((terms(&OWN_TERMS, 6) + terms(&SHARED_TERMS, 12)).into());
            Cameras {
                calibrations: vec![Calibration::new(lens, false, 0)],
                calibration_of: vec![0],
                poses: vec![Some(
                    pose.moved(DVec3::from_slice(&step), DVec3::from_slice(&step[3..])),
                )],
            }
        };
        let it = objective.linearise(&cameras([0.0; 21]), point, &seen).unwrap();
        let columns = it.jacobians.iter().flat_map(|[x, y]| x.iter().zip(y));
        let columns = columns.chain(it.jacobian_point[0].iter().zip(&it.jacobian_point[1]));
        for (term, column) in
            columns.enumerate().filter(|(term, _)| !(by_angle && (6..18).contains(term)))
        {
            let expected = slope(|size| {
                let step = std::array::from_fn(|it| if it == term { size } else { 0.0 });
                objective.cost(&cameras(step), point + DVec3::from_slice(&step[18..]), &seen)
            });
            let got = 2.0 * (column.0 * it.residual[0] + column.1 * it.residual[1]);
            assert!(
                (got - expected).abs() < 1e-4 * (1.0 + expected.abs()),
                "{term}: {got}, not {expected}"
            );
        }
    }
}

#[test]
fn bundle_adjustment_finds_an_exact_model_again() {
    let (mut model, mut random) =
        (World::orbit(Lens::centred(1000.0, Perspective)).assert_solved(None), Random::new(&[1]));
    let Model { cameras, points } = &mut model;
    for Point { position, track } in points.iter_mut() {
        for seen in track {
            let local = cameras.poses[seen.photo()].unwrap().local(*position);
            seen.keypoint.pixel = cameras.lens(0).project(local).unwrap().pixel.as_vec2();
        }
        *position += 0.01 * vector(&mut random);
    }
    cameras.calibrations[0].prior = cameras.calibrations[0].lens;
    cameras.calibrations[0].lens.focal += 30.0;
    cameras
        .poses
        .iter_mut()
        .flatten()
        .for_each(|it| *it = it.moved(0.01 * vector(&mut random), 0.01 * vector(&mut random)));
    let adjustment = Adjustment { most_steps: 30, ..Adjustment::USUAL };
    let cost = adjustment.run(cameras, points, &Watch::silent()).unwrap();
    assert!(cost < 1e-3, "{cost}");
}

#[test]
fn both_linear_solvers_agree_with_a_dense_one() {
    const SIZE: usize = 6;
    let (nodes, mut random) = (70, Random::new(&[2]));
    // A loop, and a last node that all are linked to.
    let are_linked =
        |a: usize, b: usize| !(3..67).contains(&a.abs_diff(b)) || a.max(b) == nodes - 1;
    let columns: Vec<Vec<_>> =
        (0..nodes).map(|row| (row..nodes).filter(|&it| are_linked(row, it)).collect()).collect();
    let is_free = |unknown: usize| unknown % 7 != 3;
    let half = nalgebra::DMatrix::from_fn(SIZE * nodes, SIZE * nodes, |a, b| {
        let is_set = are_linked(a / SIZE, b / SIZE) && is_free(a) && is_free(b);
        f64::from(is_set) * random.between(-1.0, 1.0) + f64::from(a == b) * 20.0
    });
    let side = nalgebra::DVector::from_fn(SIZE * nodes, |it, _| f64::from(is_free(it)) * it as f64);
    let matrix = &half + half.transpose();
    let block = |row: usize, column: usize| {
        matrix.view((SIZE * row, SIZE * column), (SIZE, SIZE)).iter().copied().collect::<Vec<_>>()
    };
    let rows: Vec<Vec<_>> = (0..nodes)
        .map(|row| columns[row].iter().flat_map(|&it| block(row, it)).collect())
        .collect();
    let expected = matrix.clone().cholesky().unwrap().solve(&side);
    let system = || BlockSystem::<SIZE>::new(columns.clone(), is_free);
    // Only the direct method is exact with so wide a tolerance.
    for (system, tolerance) in [(system(), 1.0), (system().iterative(), 1e-11)] {
        let mut solution = side.clone();
        system.solve(&rows, solution.as_mut_slice(), tolerance).unwrap();
        assert!((solution - &expected).norm() < 1e-7);
    }
}

#[test]
fn a_rolling_shutter_is_taken_out_of_the_keypoints() {
    let world = World::orbit(Lens::centred(900.0, Perspective));
    let (mut capture, mut random, watch) = (world.capture(), Random::new(&[3]), Watch::silent());
    for (photo, (_, lens)) in capture.photos.iter_mut().zip(&world.cameras) {
        let shutter =
            Shutter { sweep: DVec2::Y, spin: 0.012 * vector(&mut random), ..Shutter::default() };
        for it in &mut photo.keypoints {
            it.pixel =
                lens.project(shutter.apply(lens.ray(it.pixel.as_dvec2()))).unwrap().pixel.as_vec2();
        }
    }
    let groups = [LensGroup {
        photos: (0..24).collect(),
        focal: None,
        uncropped_focal: None,
        factory: None,
        is_panorama: false,
    }];
    let cameras = calibrate(&capture, &groups, &watch).unwrap();
    let mut edges = verify(&capture, &capture.pairs, &cameras, &watch).unwrap();
    let model =
        reconstruct(&capture, &groups, &mut edges, cameras, &watch).unwrap().parts.remove(0);
    let [error, least] =
        [&model, &world.assert_solved(None)].map(|it| it.cameras.usual_error(&it.points, 0.8));
    assert!(model.placed_count() == 24 && error < 1.1 * least, "{error}, and {least} with no skew");
}
