//! Rolling shutters: in a shaky hand, and on a drone.

use super::*;
use crate::geometry::Shutter;

fn skewed(world: &World, mut shutter: impl FnMut(&Pose) -> Shutter) -> Capture {
    let mut capture = world.capture();
    for (photo, (pose, lens)) in capture.photos.iter_mut().zip(&world.cameras) {
        let shutter = shutter(pose);
        let pixel = |point: DVec3| Some(lens.project(point)?.pixel.as_vec2());
        let local = world.points.iter().map(|it| pose.local(it.0));
        let moves = Vec::from_iter(local.filter_map(|it| pixel(it).zip(pixel(shutter.apply(it)))));
        for it in &mut photo.keypoints {
            let distance = |from: glam::Vec2| from.distance_squared(it.pixel);
            let (from, to) =
                moves.iter().min_by(|a, b| distance(a.0).total_cmp(&distance(b.0))).unwrap();
            it.pixel += to - from;
        }
    }
    capture
}

#[test]
fn a_shaky_hands_skew_is_taken_out_of_the_keypoints() {
    let (world, mut random) = (World::orbit(Lens::centred(900.0, Perspective)), Random::new(&[3]));
    let spins = [(); 24].map(|()| 0.012 * vector(&mut random));
    let mut each = spins.into_iter();
    let capture = skewed(&world, |_| Shutter {
        sweep: DVec2::Y,
        spin: each.next().unwrap(),
        velocity: DVec3::ZERO,
    });
    let model = world.solve_from(&capture, None).parts.remove(0);
    let [error, least] =
        [&model, &world.assert_solved(None)].map(|it| it.cameras.usual_error(&it.points, 0.8));
    assert!(model.placed_count() == 24 && error < 1.1 * least, "{error}, and {least} with no skew");
    let misses =
        spins.iter().zip(&model.cameras.shutters).map(|(a, b)| a.distance(b.unwrap().spin));
    let miss = crate::core::quantile(misses, 0.5);
    assert!(miss < 0.005, "{miss}");
}

/// Four lines of eight photos, flown at 10 m/s with a photo every 2 s and 60 m above hilly ground,
/// in units of 10 m. The drone turns at each end. If the flight `is_crossed`, it then flies the
/// same across. Returns the readout time found, and the cameras' worst error in metres.
fn flown(readout: f64, is_crossed: bool, has_rtk: bool) -> (f64, f64) {
    let (lens, count) = (Lens::centred(800.0, Perspective), if is_crossed { 64 } else { 32 });
    let pose = |at: f64| {
        let index = (at * count as f64).round() as usize;
        let way = if (index / 8).is_multiple_of(2) { 1.0 } else { -1.0 };
        let turned = |it: DVec3| if index < 32 { it } else { it.rotate_z(TAU / 4.0) };
        let [line, along] = [index / 8 % 4, index % 8].map(|it| it as f64);
        let centre = turned(DVec3::new(3.0 * line - 4.5, way * (2.0 * along - 7.0), 6.0));
        let (below, ahead) = (centre - DVec3::Z, turned(way * DVec3::Y));
        Camera::look_at(centre, below, ahead, UVec2::ONE, 1.0).pose()
    };
    let world = World::new(count, lens, pose, |it| it * DVec3::new(9.0, 9.0, 0.8));
    // The top of each picture is ahead.
    let per_second = -lens.focal.x / SIZE.y * DVec3::Y;
    let shutter = Shutter { sweep: DVec2::Y, spin: DVec3::ZERO, velocity: readout * per_second };
    let mut capture = skewed(&world, |_| shutter);
    for (index, photo) in capture.photos.iter_mut().enumerate() {
        let seconds = (2 * index + 20 * (index / 8)) as f64;
        photo.timing = Some(Timing { camera: 0, seconds, rows: SIZE * DVec2::Y });
    }

    let mut model = world.solve_from(&capture, Some(800.0)).parts.remove(0);
    let centres = |model: &Model| {
        let placed = model.cameras.placed();
        Vec::from_iter(placed.map(|(photo, it)| [it.position, world.cameras[photo].0.position]))
    };
    model.transform(
        &Similarity::fit(&centres(&model), 1.0, false, &mut Random::new(&[0])).unwrap().0,
    );
    if has_rtk {
        let fix = |it: &(Pose, _)| {
            Some(Anchor { position: it.0.position, precision: DVec3::splat(500.0) })
        };
        let anchors =
            Anchors { cameras: world.cameras.iter().map(fix).collect(), points: Vec::new() };
        anchor(&mut model, &mut [], &anchors, true, &Watch::silent()).unwrap();
    }
    let found = model.cameras.shutter(3).map_or(0.0, |it| it.velocity.y / per_second.y);
    (found, 10.0 * centres(&model).iter().map(|[a, b]| a.distance(*b)).fold(0.0, f64::max))
}

#[test]
fn a_drones_readout_time_is_found_from_crossed_lines_or_from_rtk() {
    for (is_crossed, has_rtk) in [(true, false), (false, true)] {
        let (readout, error) = flown(0.033, is_crossed, has_rtk);
        assert!((readout - 0.033).abs() < 0.006 && error < 0.15, "{readout} s, {error} m");
        assert_eq!(flown(0.0, is_crossed, has_rtk).0, 0.0);
    }
}

#[test]
fn skew_over_flat_ground_is_not_taken_for_a_zoom() {
    let (lens, mut random) = (Lens::centred(740.0, Perspective), Random::new(&[3]));
    let pose = |at: f64| looking(around(at, 4.0, 4.0), DVec3::ZERO);
    let world = World::new(24, lens, pose, |it| it * DVec3::new(4.0, 4.0, 0.5));
    let capture = skewed(&world, |_| Shutter {
        sweep: DVec2::Y,
        spin: DVec3::new(0.02, 0.005, 0.005) * vector(&mut random),
        velocity: DVec3::ZERO,
    });
    let Model { cameras, points } = world.solve_from(&capture, None).parts.remove(0);
    assert_eq!((cameras.calibrations.len(), cameras.shutters.len()), (1, 24));
    assert!(cameras.usual_error(&points, 0.5) < 0.5);
}
