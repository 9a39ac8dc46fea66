use std::process::Command;

use glam::DVec3;

use super::budget::Budget;
use super::*;
use crate::core::Random;
use crate::scene::Dataset;
use crate::testing::{damage, in_repository, message, put};
use crate::train::{Config, Plan, splats_within};

#[test]
fn plots_tile_the_ground_and_share_the_points_evenly() {
    let (mut random, up) = (Random::new(&[1]), DVec3::new(0.0, 0.6, 0.8));
    let mut point =
        |_| DVec3::from([1.0, 5.0, 2.0].map(|side| random.between(0.0, side).powi(3) + 4e6));
    let points: Vec<_> = (0..7000).map(&mut point).collect();
    for count in [1, 2, 7] {
        let plots = cut::plots(&points, up, count);
        let held = |point: DVec3| plots.iter().filter(|it| it.0.holds(point)).count();
        assert!(points.iter().all(|&it| held(it) == 1 && held(-1e3 * it) == 1));
        for (plot, margin) in &plots {
            assert_eq!(
                points
                    .iter()
                    .filter(|&&it| plot.holds(it + 1e-9 * plot.axes[0] + 1e-9 * plot.axes[1]))
                    .count()
                    .abs_diff(7000 / count)
                    / 4,
                0
            );
            assert!(*margin > 0.0 && plot.axes[0].cross(plot.axes[1]).abs_diff_eq(up, 1e-9));
        }
    }
    assert_eq!(cut::plots(&points[..2], up, 5).len(), 5);
}

#[test]
fn less_memory_takes_more_blocks_and_each_fits() {
    let config = Config::default().with_toml("max_splats = 5_000_000").unwrap();
    let plan = Plan::choose(&config, &Dataset::open(in_repository("assets/tiny")).unwrap());
    let choose = |memory| Budget::choose(&plan, &config, None, Some(memory));
    let [ample, tight] = [8_000_000_000, 1_000_000_000].map(|it| choose(it).unwrap());
    assert!(ample.blocks == 1 && tight.blocks > 3);
    assert!(
        tight.splats / tight.blocks + tight.coarse_splats
            < splats_within(1_000_000_000, 320 * 240, false)
    );
    assert!(message(choose(10_000_000)).contains("no room"));
}

#[cfg(unix)]
#[test]
fn a_job_script_passes_names_as_text_and_ends_as_its_command_does() {
    let (folder, name) = (tempfile::tempdir().unwrap(), "a b'\"$(echo x)`y`;\n#SBATCH \\%j");
    let words = ["sh", "-c", r#"printf %s "$0"; exit 3"#, name].map(String::from);
    put(&folder.path().join("job.sh"), slurm::script(&words, "").unwrap());
    let output = Command::new("sh").arg(folder.path().join("job.sh")).output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(3), name.as_bytes()));
}

#[test]
fn version_1_of_a_folder_is_read_and_damage_is_named() {
    let (folder, names) =
        (tempfile::tempdir().unwrap(), ["blocks.json", "cut.json", "config.toml"]);
    for name in names {
        put(
            &folder.path().join(name),
            std::fs::read(in_repository("tests/data/blocks-v1").join(name)).unwrap(),
        );
    }
    let site = Site::open(folder.path()).unwrap();
    assert_eq!((site.missing_blocks().len(), site.cut().unwrap().photos.len()), (2, 35));
    assert!(message(site.merged(&Default::default())).ends_with("missing blocks, 0, 1"));
    for name in &names[..2] {
        damage(&folder.path().join(name), ".json", || Site::open(folder.path())?.cut().map(drop));
    }
}
