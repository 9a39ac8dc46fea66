//! A site under a sky, photographed from the ground and judged from above and behind the path.

use gausplat::Splats;
use glam::Vec3;

use super::*;

#[test]
fn the_sky_stays_far_away_and_can_be_dropped() {
    let desk = Desk::new();
    desk.run("train WALK -o run --steps 400");
    let psnr = |model: &str| {
        let line = format!("eval {model} --scene TRUTH --split all --no-exposures");
        desk.json(&line)["psnr"].as_f64().unwrap()
    };
    // With neither free space nor a far background it is 12.8 dB.
    let whole = psnr("run/splats.ply");
    assert!(whole > 18.0, "{whole}");
    for name in ["site.compressed.ply", "site.spz", "site.sog"] {
        desk.run(&format!("convert run/splats.ply {name}"));
        assert!(psnr(name) > whole - 0.2, "{name}");
    }

    let places = |name: &str| {
        let splats = Splats::load(desk.path(name)).unwrap();
        Vec::from_iter(splats.as_slice().iter().map(|it| Vec3::from(it.position)))
    };
    let all = places("run/splats.ply");
    let over_the_roofs = all.iter().filter(|it| it.z > 10.0 && it.length() < 200.0);
    assert!(over_the_roofs.count() < 10);
    assert!(all.iter().any(|it| it.z > 0.98 * it.length() && it.z > 500.0), "the zenith is bare");
    desk.run("convert run/splats.ply ground.ply --drop-sky");
    let ground = places("ground.ply");
    assert!(ground.len() > all.len() / 2 && ground.iter().all(|it| it.length() < 600.0));
}
