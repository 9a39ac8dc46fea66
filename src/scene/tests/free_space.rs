//! Visibility, free space and the sky.

use glam::DVec3;

use crate::scene::{Dataset, FreeSpace, ImageCache, Sky, View, Visibility};
use crate::testing::in_repository;

fn site() -> Dataset {
    Dataset::open(in_repository("tests/data/site/walk")).unwrap()
}

fn visibility(scene: &Dataset, views: &[View]) -> Visibility {
    Visibility::of(&scene.points, views, |it| views[it].load().ok().map(Into::into))
}

#[test]
fn the_air_before_a_wall_is_free_in_a_short_street_and_a_long_one_whatever_the_units() {
    for (photos, scale) in [(12, 1e-3), (12, 1e4), (400, 1.0)] {
        let space = FreeSpace::carve(&Visibility::of_a_street(photos, scale), None).unwrap();
        let share_free = |y: f64| {
            let along = (20..10 * (photos - 3)).map(|it| DVec3::new(f64::from(it) / 10.0, y, 0.1));
            along.clone().filter(|&it| space.holds(scale * it)).count() as f64
                / along.count() as f64
        };
        assert!([0.5, 1.5, 3.0].iter().all(|&y| share_free(y) > 0.9), "{photos}, {scale}");
        assert_eq!([-1.0, 3.95, 4.0, 4.5].map(share_free), [0.0; 4], "{photos}, {scale}");
    }
}

#[test]
fn photos_that_are_left_out_give_no_free_space() {
    let scene = site();
    let before = |view: &View| view.camera.position + 2.0 * view.camera.forward();
    let is_free = |views: &[View]| {
        let space = FreeSpace::carve(&visibility(&scene, views), None).unwrap();
        [6, 18].map(|it| space.holds(before(&scene.views[it])))
    };
    assert_eq!((is_free(&scene.views), is_free(&scene.views[..12])), ([true; 2], [true, false]));
}

#[test]
fn without_tracks_the_air_is_still_free_and_the_houses_are_not() {
    let mut scene = site();
    scene.points.iter_mut().for_each(|it| it.track = Default::default());
    let space = FreeSpace::carve(&visibility(&scene, &scene.views), None).unwrap();
    let ahead = scene.views.iter().map(|it| it.camera.position + 2.0 * it.camera.forward());
    assert!(ahead.filter(|&it| space.holds(it)).count() >= 12);
    let inside =
        (0..45).map(|it| DVec3::new(f64::from(it % 9) - 4.0, f64::from(it / 9) - 2.0, 3.0));
    assert!(inside.filter(|&it| space.holds(it)).count() <= 4);
}

#[test]
fn a_site_has_a_sky_above_its_ground_and_a_still_life_has_none() {
    let sky = |scene: &Dataset| {
        let (cache, _) = ImageCache::decode(scene.views.clone(), 0, &Default::default()).unwrap();
        Sky::find(&cache.entries, &scene.points, DVec3::Z)
    };
    assert!(sky(&Dataset::open(in_repository("assets/tiny")).unwrap()).is_none());
    let rising = |it: u8| DVec3::new(f64::from(20 - it), 0.0, f64::from(it) - 3.0).normalize();
    let sky = sky(&site()).unwrap();
    assert!(sky.is_ample);
    let colours = sky.colours(&Vec::from_iter((0..=20).map(rising)));
    assert_eq!([colours[0].max_position(), colours[20].max_position()], [1, 2], "green, then blue");
}
