use gausplat::{Camera, Splat, Splats};
use glam::{DAffine3, Vec3};

use super::stage::{level_disc, random};
use super::*;

/// A green floor, a red ball above its middle, and a blue one off to the side.
fn yard(desk: &Desk) -> Splats {
    let mut random = random();
    let floor = |cell: usize| {
        let [x, y] = [cell % 70, cell / 70].map(|it| 0.1 * it as f32 - 3.5);
        level_disc([x, y, 0.0], 0.07, [0.1, 0.4 + 0.4 * random(), 0.1])
    };
    let mut rows: Vec<_> = (0..70 * 70).map(floor).collect();
    for (centre, colour) in
        [(Vec3::new(0.0, 0.0, 0.55), Vec3::X), (Vec3::new(2.2, 0.0, 0.5), Vec3::Z)]
    {
        rows.extend((0..2000).map(|_| {
            let position =
                centre + 0.45 * (Vec3::from([(); 3].map(|()| random())) - 0.5).normalize();
            Splat::new(
                position.into(),
                [-3.4; 3],
                [1.0; 4],
                (colour * (0.6 + 0.4 * random())).into(),
                0.9,
            )
        }));
    }
    let camera = |index: u32| {
        let (sine, cosine) = (0.39 * f64::from(index)).sin_cos();
        Camera::looking_at(
            [3.0 * cosine, 3.0 * sine, 2.0],
            [0.0, 0.0, 0.4],
            [0.0, 0.0, 1.0],
            [96, 72],
            0.7,
        )
    };
    let splats = Splats::from(rows);
    desk.photograph("yard", &splats, &(0..16).map(camera).collect::<Vec<_>>(), DAffine3::IDENTITY);
    splats
}

fn count(desk: &Desk, name: &str, is_counted: impl Fn([f32; 3]) -> bool) -> usize {
    Splats::load(desk.path(name))
        .unwrap()
        .as_slice()
        .iter()
        .filter(|it| is_counted(it.base_colour()))
        .count()
}

fn psnr(desk: &Desk, name: &str) -> f64 {
    desk.json(&format!("eval {name} --scene yard --split all"))["psnr"].as_f64().unwrap()
}

#[test]
fn floaters_and_hidden_splats_go_and_the_subject_can_be_cut_out() {
    let (desk, mut random) = (Desk::new(), random());
    let mut splats = yard(&desk);
    for _ in 0..60 {
        let position = [3.0 * random() - 1.5, 3.0 * random() - 1.5, 1.2 + 0.6 * random()];
        splats.as_mut_vec().push(Splat::new(position, [-3.0; 3], [1.0; 4], [1.0; 3], 0.6));
        let hidden = [0.1 * random(), 0.1 * random(), 0.55];
        splats.as_mut_vec().push(Splat::new(hidden, [-4.0; 3], [1.0; 4], [1.0, 1.0, 0.0], 0.3));
    }
    splats.save(desk.path("dirty.ply")).unwrap();
    assert!(desk.fails("clean dirty.ply -o ./dirty.ply").contains("--overwrite"));
    let said = desk.says("clean dirty.ply --scene yard -o clean.ply");
    let floaters = said.split_once(" floaters (").unwrap().0.rsplit(' ').next().unwrap();
    // The floor behind them is not blamed, though some of the hidden ones may be.
    assert!((57..150).contains(&floaters.parse().unwrap()), "{said}");
    assert!(count(&desk, "clean.ply", |[red, _, blue]| red.min(blue) > 0.9) <= 3);
    // A few of the hidden ones show through gaps in the ball.
    assert!(count(&desk, "clean.ply", |[red, green, _]| red.min(green) > 0.9) <= 10);
    assert!(psnr(&desk, "clean.ply") > psnr(&desk, "dirty.ply") + 10.0);

    desk.run("clean dirty.ply --scene yard --subject -o ball.ply");
    let is_ball = |[red, _, blue]: [f32; 3]| red > 0.5 && blue < 0.05;
    assert_eq!(count(&desk, "ball.ply", |it| !is_ball(it)), 0);
    assert!(10 * count(&desk, "ball.ply", is_ball) > 9 * count(&desk, "clean.ply", is_ball));
}

#[test]
fn highlights_that_only_dark_photos_show_are_kept() {
    let desk = Desk::new();
    let mut splats = yard(&desk);
    desk.run("train yard -o run --steps 1 --max-splats 1000");
    // The run found every photo to be half as bright as its model.
    for splat in splats.as_mut_vec() {
        let colour = splat.base_colour().map(|it| 2.0 * it);
        *splat = Splat::new(splat.position, splat.log_scale, splat.rotation, colour, splat.alpha());
    }
    splats.save(desk.path("run/splats.ply")).unwrap();
    let gains = Value::from_iter((0..16).map(|it| (format!("{it:02}.png"), [0.5; 3])));
    desk.write(
        "run/exposures.json",
        format!(r#"{{"format": 1, "vignetting": 0, "gains": {gains}}}"#),
    );
    assert!(desk.says("clean run/splats.ply -o run/clean.ply").contains("removed 0 floaters"));
    let psnr = psnr(&desk, "run/clean.ply");
    assert!(psnr > 36.0, "{psnr}");
}

#[test]
fn a_limit_is_met_and_costs_less_with_the_scene_at_hand() {
    let desk = Desk::new();
    yard(&desk).save(desk.path("all.ply")).unwrap();
    desk.run("convert all.ply blind.ply --max-splats 2000");
    desk.run("convert all.ply refitted.ply --max-splats 2000 --scene yard");
    assert!(["blind.ply", "refitted.ply"].iter().all(|it| (1900..=2000).contains(&count(
        &desk,
        it,
        |_| true
    ))));
    assert!(psnr(&desk, "refitted.ply") > psnr(&desk, "blind.ply") + 2.0);
    desk.run("convert all.ply small.spz --max-size 30KB");
    assert!((24_000..=30_000).contains(&desk.read("small.spz").len()));
    assert!(
        desk.fails("convert all.ply none.sog --max-size 0.1KB")
            .contains("none.sog cannot be as small")
    );
}

#[test]
fn a_cut_out_that_is_made_smaller_does_not_grow_back() {
    let desk = Desk::new();
    yard(&desk);
    desk.run("train yard -o run --steps 150 --max-splats 3000");
    desk.run("convert run/splats.ply cut.ply --crop-sphere 0,0,0.55,0.6");
    // As another program would cut it, in the run's own place.
    let mut foreign = Splats::from(Splats::load(desk.path("cut.ply")).unwrap().as_slice().to_vec());
    foreign.as_mut_vec().pop();
    foreign.save(desk.path("run/splats.ply")).unwrap();
    let covered = |name: &str| {
        desk.run(&format!("render {name} --scene yard -o a.png --transparent"));
        image::open(desk.path("a.png"))
            .unwrap()
            .into_rgba8()
            .pixels()
            .map(|it| f64::from(it[3]))
            .sum::<f64>()
    };
    let (most, expected) = (foreign.len() / 2, covered("cut.ply"));
    for input in ["cut.ply", "cut.ply --scene yard", "run/splats.ply"] {
        desk.run(&format!("convert {input} small.ply --max-splats {most}"));
        assert!((covered("small.ply") / expected - 1.0).abs() < 0.05, "{input}");
    }
}

#[test]
fn a_model_is_cleaned_and_meshed_within_the_memory_that_trained_it() {
    let desk = Desk::new();
    let said = desk.says("train TINY -o run --steps 30 --set growth.every=3 --max-splats 900000 --downscale 4 --memory 16MB");
    assert!(said.contains("going on with fewer"), "{said}");
    desk.run("clean run/splats.ply -o clean.ply --memory 16MB");
    desk.run("mesh run/splats.ply -o mesh.ply --memory 16MB");
    assert!(
        desk.fails("clean run/splats.ply -o clean.ply --memory 2MB")
            .contains("raise --memory from 2.0 MB")
    );
}

#[test]
fn a_turned_box_and_a_sphere_crop_or_cut_out() {
    let desk = Desk::new();
    let at = |x, y| level_disc([x, y, 0.0], 0.1, [0.5; 3]);
    Splats::from(vec![at(0.0, 0.0), at(1.0, 1.0), at(1.0, -1.0)])
        .save(desk.path("in.ply"))
        .unwrap();
    for (flags, kept) in [
        ("--crop-box 0,0,0,4,1,1,0,0,45", &[[0.0, 0.0], [1.0, 1.0]][..]),
        ("--crop-sphere 1,1,0,1.5 --invert --scale 2 --translate 0,1,0", &[[2.0, -1.0]]),
    ] {
        desk.run(&format!("convert in.ply out.ply {flags}"));
        let left = Splats::load(desk.path("out.ply")).unwrap();
        let [x, y, _] = left.origin().map(|it| it as f32);
        assert_eq!(
            left.as_slice()
                .iter()
                .map(|it| [x + it.position[0], y + it.position[1]])
                .collect::<Vec<_>>(),
            kept
        );
    }
}
