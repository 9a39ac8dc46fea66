use gausplat::Splats;

use super::stage::{level_disc, random};
use super::*;

const SETTINGS: &str =
    "--eval --steps 300 --max-splats 3000 --downscale 8 --fit-exposure --set growth.every=20";

#[test]
fn blocks_come_near_one_run_and_a_second_call_does_only_what_is_missing() {
    let desk = Desk::new();
    let blocks = format!("blocks TINY -o site --count 2 {SETTINGS}");
    let commands = desk.run(&format!("{blocks} --commands"));
    let ends: Vec<_> = commands.lines().filter_map(|it| it.split(' ').next_back()).collect();
    assert_eq!(ends[..3], ["coarse", "0", "1"]);
    assert!(desk.fails("block site 1").contains("coarse model"));
    desk.run("block site coarse");
    desk.run("block site 1");
    assert!(desk.fails("merge site").contains("missing blocks, 0"));
    assert_eq!(desk.json("info site")["jobs"][1]["finished"], false);

    let said = desk.says(&blocks);
    assert!(said.contains("block-0 is done") && !said.contains("block-1"), "{said}");
    assert!(!desk.says("blocks TINY -o site").contains("block-"));
    assert!(desk.fails("blocks TINY -o site --steps 9").contains("steps was not 9"));

    desk.run(&format!("train TINY -o whole {SETTINGS}"));
    let [merged, whole] = ["site", "whole"].map(|it| desk.json(&format!("eval {it}/splats.ply")));
    assert!((2500..3500).contains(&merged["splats"].as_u64().unwrap()), "{merged}");
    assert!(
        merged["psnr"].as_f64() > whole["psnr"].as_f64().map(|it| it - 0.5),
        "{merged} {whole}"
    );
}

#[test]
fn a_worker_does_not_outlive_a_killed_command() {
    let desk = Desk::new();
    let blocks = "blocks TINY -o site --count 2 --steps 90000 --max-splats 3000 --downscale 8";
    let mut run = desk.command(blocks).stderr(Stdio::null()).spawn().unwrap();
    while !desk.path("site/coarse/cameras.json").exists() {
        assert!(run.try_wait().unwrap().is_none(), "it ended too soon");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    run.kill().and_then(|()| run.wait()).unwrap();
    // A worker that went on would hold the lock, and this would say so.
    assert!(desk.fails("train TINY -o site/coarse").contains("already holds a run"));
}

#[test]
fn a_run_that_is_short_of_memory_gives_the_command_for_blocks() {
    let said = Desk::new()
        .says("train TINY -o run --steps 1 --downscale 8 --max-splats 900000 --memory 20MB");
    assert!(said.contains("-o run-blocks") && said.contains("gausplat blocks"), "{said}");
}

#[test]
fn merged_files_go_where_their_geo_references_say() {
    let desk = Desk::new();
    let cameras =
        std::fs::read(Path::new(TINY).join("../../tests/data/frame-v1/cameras.json")).unwrap();
    for (run, latitude) in [("south", 45.0), ("north", 45.001)] {
        let origin = format!(r#"{{"latitude": {latitude}, "longitude": 9, "altitude": 0}}"#);
        let record = format!(
            r#"{{"format": 1, "gausplat": "0.1.0", "scene": "gone", "geo": {{"format": 1, "origin": {origin}}}}}"#
        );
        desk.write(&format!("{run}/run.json"), record);
        desk.write(&format!("{run}/cameras.json"), &cameras);
        Splats::from(vec![level_disc([0.0; 3], 1.0, [0.5; 3])])
            .save(desk.path(run).join("splats.ply"))
            .unwrap();
    }
    desk.run("convert north/splats.ply turned.ply --rotate 0,0,90 --translate 5,0,0");
    desk.run("merge south/splats.ply turned.ply -o both.ply");
    let [x, y, _] = Splats::load(desk.path("both.ply")).unwrap().as_slice()[1].position;
    assert!(x.abs() < 1e-3 && (y - 111.13).abs() < 0.01, "{x} {y}");
    let both = gausplat::Model::load(desk.path("both.ply")).unwrap();
    assert_eq!((both.cameras().len(), both.geo_reference().unwrap().origin.latitude), (2, 45.0));
}

#[test]
fn a_streamed_sog_has_levels_reads_back_and_replaces_an_older_one() {
    let (desk, mut random) = (Desk::new(), random());
    let disc = |_| level_disc([40.0 * random(), 10.0 * random(), 0.0], 0.05, [random(), 0.5, 0.5]);
    Splats::from((0..70_000).map(disc).collect::<Vec<_>>()).save(desk.path("in.splat")).unwrap();
    desk.run("convert SPLATS web/lod-meta.json");
    desk.run("convert in.splat web/lod-meta.json");
    let index: Value = serde_json::from_slice(&desk.read("web/lod-meta.json")).unwrap();
    assert_eq!(index["counts"], serde_json::json!([70_000, 35_000, 17_500]));
    assert_eq!(desk.list("web"), ["0_0", "1_0", "2_0", "lod-meta.json"]);
    let leaf = &index["tree"]["children"][1]["children"][0];
    for level in ["0", "2"] {
        let [offset, count] =
            ["offset", "count"].map(|it| leaf["lods"][level][it].as_u64().unwrap() as usize);
        let [low, high] = ["min", "max"].map(|it| leaf["bound"][it][0].as_f64().unwrap() as f32);
        let file = Splats::load(desk.path(format!("web/{level}_0"))).unwrap();
        assert!(
            high - low < 11.0
                && file.as_slice()[offset..][..count]
                    .iter()
                    .all(|it| (low..high).contains(&it.position[0]))
        );
    }
    assert_eq!(desk.json("info web")["splats"], 70_000);
}
