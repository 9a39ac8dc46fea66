//! Folds and loose ties are found, and a model is split at them.

use super::*;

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
