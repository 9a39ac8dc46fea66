//! Settings, what is chosen from a scene, and the initial splats.

use glam::{DVec3, UVec2, Vec3};

use crate::geometry::Extent;
use crate::scene::{Dataset, ImageCache, Point, Sky, View};
use crate::testing::{as_editors_save, damage, in_repository, message, put};
use crate::train::init::Initial;
use crate::train::schedule::Schedule;
use crate::train::{Background, Config, Plan, Prepared, Preset};

fn tiny() -> Dataset {
    Dataset::open(in_repository("assets/tiny")).unwrap()
}

#[test]
fn a_file_lies_over_a_preset_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let (path, fast) = (folder.path().join("my.toml"), Config::preset(Preset::Fast));
    let mut expected =
        Config { steps: Some(70), background: Some(Background::Colour([255; 3])), ..fast.clone() };
    expected.loss.l2 = Some(1.0);
    for bytes in as_editors_save("# café\nsteps = 70\nbackground = \"White\"\n[loss]\nl2 = 1\n") {
        put(&path, bytes);
        assert_eq!(fast.with_file(&path).unwrap(), expected);
    }
    put(&path, toml::to_string(&expected).unwrap());
    assert_eq!(Config::preset(Preset::Quality).with_file(&path).unwrap(), expected);
    damage(&path, "my.toml", || Ok(fast.with_file(&path).map(drop)?));
}

#[test]
fn a_wrong_setting_is_named() {
    for (text, named) in [
        ("stepz = 3", "stepz"),
        ("[growth]\nevry = 3", "evry"),
        ("steps = 'many'", "steps"),
        ("steps = 0", "steps is 0"),
        ("rates.scale = nan", "rates.scale is nan"),
        ("background = 'mauve'", "mauve"),
    ] {
        let error = message(Config::default().with(toml::from_str(text).unwrap()));
        assert!(error.contains(named), "{error}");
    }
}

#[test]
fn the_downscale_is_known_before_the_lens_unless_undistorting_adds_much() {
    let (photo, mut scene) = (UVec2::new(6000, 4000), tiny());
    let before_poses = Config::default().downscaling().factor([6000.0]);
    for (undistorted, downscale) in [(6200, before_poses), (8800, 8000.0 / 1920.0)] {
        for view in &mut scene.views {
            view.source = view.source.resized(photo);
            view.camera = view.camera.resized(photo.with_x(undistorted));
        }
        assert!((Plan::choose(&Config::default(), &scene).downscale - downscale).abs() < 1e-9);
    }
}

#[test]
fn one_rule_serves_16_photos_and_3000() {
    let plan = |photos: usize, size: UVec2, preset| {
        let mut scene = tiny();
        let mut view = scene.views[1].clone();
        [view.camera, view.source] = [view.camera.resized(size); 2];
        scene.views = vec![view; photos];
        Plan::choose(&Config::preset(preset), &scene)
    };
    let few = plan(16, UVec2::new(800, 532), Preset::Quality);
    assert_eq!((few.steps, few.resolution, few.checkpoint_every), (2400, [800, 532], 1200));
    let survey = plan(3000, UVec2::new(5472, 3648), Preset::Balanced);
    assert_eq!((survey.resolution, survey.max_splats), ([1920, 1280], 6_000_000));
    let [thin, dense] = [24, 160].map(|photos| {
        [Preset::Balanced, Preset::Quality].map(|it| plan(photos, UVec2::new(1000, 750), it))
    });
    assert_eq!(thin[0], thin[1]);
    assert_eq!(
        dense.map(|plan| (plan.steps, plan.max_splats, plan.l2)),
        [(5800, 1_200_000, 3.0), (8800, 1_847_000, 8.0)]
    );
    let hidden = |plan: Plan| (plan.fill, plan.transmittance_cutoff);
    assert!(
        hidden(thin[0]) == (0.0, 0.02) && hidden(dense[0]).0 > 0.11 && hidden(dense[0]).1 > 0.19
    );
    assert_eq!(plan(160, UVec2::splat(500), Preset::Fast).steps, 3900);
    assert!((15 * 3000..25 * 3000).contains(&survey.steps));
}

#[test]
fn plain_photos_get_fewer_splats_and_as_many_steps() {
    let mut scene = tiny();
    let mut view = scene.views[1].clone();
    view.camera = view.camera.resized(UVec2::new(1000, 750));
    scene.views = vec![view; 160];
    let plans = [0.6, 0.15, 0.015].map(|it| Plan::choose_for(&Config::default(), &scene, &[], it));
    assert_eq!(
        plans.map(|it| (it.steps, it.max_splats / 10_000)),
        [(5800, 120), (5800, 120), (5800, 12)]
    );
}

#[test]
fn only_a_thin_capture_with_steps_and_splats_to_spare_is_restrained() {
    let strength = |photos: usize, text: &str| {
        let mut scene = tiny();
        scene.views = vec![scene.views[1].clone(); photos];
        let config = Config::default().with_toml(text).unwrap();
        let chosen = config.regularisation.against(Plan::choose(&config, &scene).risk, false);
        ((100.0 * chosen.dropout.unwrap()).round(), chosen.rate_divisor.unwrap())
    };
    let given = ["", "steps = 750", "steps = 12000", "steps = 900000", "max_splats = 3900"];
    let expected = [(10.0, 1.0), (5.0, 1.0), (20.0, 4.0), (20.0, 300.0), (1.0, 1.0)];
    assert_eq!(given.map(|it| strength(20, it)), expected);
    assert_eq!(strength(60, "steps = 900000"), (0.0, 1.0));
}

#[test]
fn only_cameras_that_look_one_way_from_all_over_a_site_are_a_survey() {
    let is_survey = |place: &dyn Fn(f64, f64) -> [DVec3; 2]| {
        let camera = |it: u8| {
            let [from, to] = place(f64::from(it % 6) - 2.5, f64::from(it / 6) - 2.5);
            crate::geometry::Camera::look_at(
                from,
                to,
                DVec3::new(0.1, 1.0, 0.2),
                UVec2::splat(8),
                1.0,
            )
        };
        crate::geometry::survey_axis(&(0..36).map(camera).collect::<Vec<_>>(), 50.0).is_some()
    };
    let above = |x, y, gap: f64| DVec3::new(gap * x, gap * y, 50.0);
    assert!(is_survey(&|x, y| [above(x, y, 40.0), above(x, y, 40.0) - DVec3::Z]));
    // From one spot, around one thing, and along a street.
    assert!(!is_survey(&|x, y| [above(x, y, 2.0), above(x, y, 2.0) - DVec3::Z]));
    assert!(!is_survey(&|x, y| [above(x, y, 40.0), DVec3::ZERO]));
    assert!(!is_survey(&|x, y| [above(6.0 * x + y, 0.0, 9.0), DVec3::X * 1e4]));
}

#[test]
fn a_background_that_is_given_or_photographed_gets_no_noise() {
    let noise = |level: u8, text: &str| {
        let camera = tiny().views[0].camera.resized(UVec2::splat(16));
        let view = View::from_rgb("a", camera, &[[level; 3]; 256]).unwrap();
        let scene = Dataset::from_views(vec![view], Vec::new()).unwrap();
        let config = Config::default().with_toml(text).unwrap();
        Prepared::new(&scene, config, (None, 0), &Default::default())
            .unwrap()
            .config
            .regularisation
            .background
            .unwrap()
    };
    assert_eq!([noise(90, ""), noise(90, "background = 'white'"), noise(0, "")], [0.5, 0.0, 0.0]);
}

#[test]
fn a_loss_weight_that_is_given_is_not_held_back_on_a_thin_capture() {
    let mut scene = tiny();
    scene.views.truncate(10);
    for (text, l2) in [("auto.l2 = 9", 3.0), ("loss.l2 = 9", 9.0)] {
        let mut config = Config::default().with(toml::from_str(text).unwrap()).unwrap();
        Plan::choose(&config, &scene).fix(&mut config);
        assert_eq!(config.loss_weights(), [0.7, l2, 0.5], "{text}");
    }
}

#[test]
fn every_frame_comes_once_an_epoch_wherever_a_round_starts() {
    let schedule = Schedule { config: Config::default(), steps: 100, frames: 7, scene_size: 1.0 };
    let mut all = schedule.frames(0..21);
    assert_eq!(schedule.frames(5..16), all[5..16]);
    assert_ne!(all[..7], all[7..14]);
    all.chunks_mut(7).for_each(<[_]>::sort);
    assert_eq!(all, [[0, 1, 2, 3, 4, 5, 6]; 3].concat());
}

fn short_run() -> Schedule {
    Schedule { config: Config::default(), steps: 10, frames: 1, scene_size: 1.0 }
}

#[test]
fn initial_splats_lose_strays_and_repeats_and_keep_a_survey_s_precision() {
    let origin = DVec3::new(465_000.0, 5_430_000.0, 310.0);
    let point = |x: f64| Point::at(origin + DVec3::X * x, [255, 0, 0]);
    let mut points: Vec<_> = (0..400).map(|index| point(f64::from(index % 200) * 0.001)).collect();
    points.extend([point(1e7), point(f64::NAN)]);
    let splats = Initial::Points(points).splats(
        &[],
        Extent { centre: origin, radius: 1.0 },
        None,
        None,
        1000,
        &short_run(),
    );
    let middle = splats.iter().find(|splat| (splat.position[0] - 0.1).abs() < 1e-6).unwrap();
    assert_eq!(splats.len(), 200);
    assert!((middle.log_scale[0].exp() - 0.001 * 2f32.sqrt()).abs() < 1e-6);
    assert!(Vec3::from(middle.base_colour()).abs_diff_eq(Vec3::X, 1e-6));
}

#[test]
fn with_no_points_the_photos_supply_initial_splats() {
    let scene = tiny();
    let (cache, _) = ImageCache::decode(scene.views.clone(), 0, &Default::default()).unwrap();
    let views: Vec<_> =
        cache.entries.iter().map(|it| (it.view.camera, &it.thumbnail.photo)).collect();
    let extent = scene.profile(&scene.views).extent;
    let splats =
        Initial::Points(Vec::new()).splats(&views, extent, None, None, 10_000, &short_run());
    let is_on_the_subject = |at: DVec3| at.truncate().length() < 1.6 && (-0.3..1.2).contains(&at.z);
    let found = splats
        .iter()
        .filter(|it| is_on_the_subject(extent.centre + Vec3::from(it.position).as_dvec3()));
    assert!(splats.len() > 1000 && found.count() > splats.len() * 2 / 3);
}

#[test]
fn splats_among_many_photos_are_trained_between_densifications() {
    let first = |frames| {
        Schedule { config: Config::default(), steps: 6000, frames, scene_size: 1.0 }.next_densify(0)
    };
    assert_eq!([20, 185, 4500].map(first), [80, 80, 1500].map(Some));
}

#[test]
fn a_dome_is_dormant_if_its_sky_is_scant_and_the_run_can_wake_it() {
    let scene = Dataset::open(in_repository("tests/data/site/walk")).unwrap();
    let (cache, _) = ImageCache::decode(scene.views.clone(), 0, &Default::default()).unwrap();
    let mut sky = Sky::find(&cache.entries, &scene.points, DVec3::Z).unwrap();
    let extent = scene.profile(&scene.views).extent;
    let mut unseen = |is_ample, steps| {
        sky.is_ample = is_ample;
        let (initial, schedule) =
            (Initial::Points(scene.points.clone()), Schedule { steps, ..short_run() });
        let splats = initial.splats(&[], extent, None, Some(&sky), 2000, &schedule);
        splats.iter().filter(|it| it.alpha() < 1e-6).count()
    };
    assert_eq!([unseen(false, 1000), unseen(true, 1000), unseen(false, 10)], [100, 0, 0]);
}
