//! Each kind of capture and of lens is solved.

use super::*;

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
