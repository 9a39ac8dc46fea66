//! `gausplat info`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use glam::DVec3;
use serde::Serialize;

use super::messages::{print, print_json};
use super::settings::Settings;
use crate::io;
use crate::scene::{Scene, Shot, Skipped};
use crate::splats::Splats;
use crate::train::{Album, Plan};

/// Describe a scene and how it would be trained, or a file of splats. Needs no GPU
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  gausplat info scene/ --preset quality\n  gausplat info splats.ply --json"
)]
pub struct Args {
    #[arg(value_name = "SCENE|SPLATS")]
    path: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Serialize)]
struct SceneInfo {
    model: String,
    other_models: Vec<String>,
    photo_folder: String,
    photos: usize,
    held_out: usize,
    masks: usize,
    points: usize,
    sizes: BTreeMap<String, usize>,
    lenses: BTreeMap<String, usize>,
    skipped: Vec<Skipped>,
    training: Plan,
}

#[derive(Serialize)]
struct SplatsInfo {
    splats: usize,
    non_finite: usize,
    sh_degree: usize,
    antialiased: bool,
    up: Option<DVec3>,
    origin: DVec3,
    /// The corners of the box around all splats.
    bounds: Option<[DVec3; 2]>,
}

pub fn run(args: Args) -> Result<()> {
    let is_scene =
        args.path.is_dir() || ["json", "bin", "txt"].contains(&io::extension(&args.path).as_str());
    if is_scene && !Splats::is_unpacked_sog(&args.path) {
        scene(&args)
    } else {
        splats(&args.path, args.json)
    }
}

fn scene(args: &Args) -> Result<()> {
    let config = args.settings.resolve(None)?;
    let mut scene = Scene::open(&args.path, &config.scene)?;
    let training = Plan::choose(&config, &scene);
    let (album, broken) = Album::decode(
        scene.shots.iter().map(|it| it.clone().downscaled(training.downscale)).collect(),
        0,
    )?;
    scene.skipped.extend(broken);
    scene.ensure_usable(album.entries.len())?;
    let shots = || album.entries.iter().map(|entry| &entry.shot);
    let tally = |kind: fn(&Shot) -> String| {
        let mut counts = BTreeMap::new();
        shots().for_each(|shot| *counts.entry(kind(shot)).or_default() += 1);
        counts
    };
    let info = SceneInfo {
        model: scene.model.display().to_string(),
        other_models: scene.other_models.iter().map(|it| it.display().to_string()).collect(),
        photo_folder: scene.photo_folder.display().to_string(),
        photos: shots().count(),
        held_out: shots().filter(|shot| shot.held_out).count(),
        masks: shots().filter(|shot| shot.mask.is_some()).count(),
        points: scene.points.len(),
        sizes: tally(|shot| format!("{}x{}", shot.stored_size.x, shot.stored_size.y)),
        lenses: tally(|shot| shot.lens_model.into()),
        skipped: scene.skipped,
        training,
    };
    if args.json {
        return print_json(&info);
    }
    let list = |counts: &BTreeMap<String, usize>| {
        let named = counts.iter().take(4).map(|(kind, count)| format!("{kind} ({count})"));
        named
            .chain((counts.len() > 4).then(|| format!("{} more", counts.len() - 4)))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let Plan { steps, max_splats, resolution: [width, height], .. } = training;
    let mut rows = vec![("model", info.model)];
    rows.extend(info.other_models.into_iter().map(|path| ("passed over", path)));
    rows.extend([
        (
            "photos",
            format!(
                "{} in {} ({} held out with --eval)",
                info.photos, info.photo_folder, info.held_out
            ),
        ),
        ("sizes", list(&info.sizes)),
        ("lenses", list(&info.lenses)),
        ("masks", info.masks.to_string()),
        ("points", info.points.to_string()),
    ]);
    rows.extend(info.skipped.iter().map(|it| ("skipped", format!("{}: {}", it.name, it.reason))));
    rows.push((
        "training",
        format!("{steps} steps at {width}x{height}, up to {max_splats} splats"),
    ));
    print_rows(&rows)
}

fn splats(path: &Path, json: bool) -> Result<()> {
    let (splats, non_finite) = Splats::read(path)?;
    let Splats { sh_degree, antialiased, up, origin, .. } = splats;
    let bounds = splats.bounds().map(|corners| corners.map(|it| origin + it.as_dvec3()));
    if json {
        return print_json(&SplatsInfo {
            splats: splats.rows.len(),
            non_finite,
            sh_degree,
            antialiased,
            up,
            origin,
            bounds,
        });
    }
    let mut rows = vec![
        ("splats", splats.rows.len().to_string()),
        ("not finite", non_finite.to_string()),
        ("SH degree", sh_degree.to_string()),
        ("antialiased", if antialiased { "yes" } else { "no" }.into()),
    ];
    rows.extend(up.map(|up| ("up", format!("{up:.3}"))));
    rows.extend((origin != DVec3::ZERO).then(|| ("origin", origin.to_string())));
    rows.extend(bounds.map(|[low, high]| ("bounds", format!("{low:.3} to {high:.3}"))));
    print_rows(&rows)
}

fn print_rows(rows: &[(&str, String)]) -> Result<()> {
    rows.iter().try_for_each(|(name, value)| print(format_args!("{name:13}{value}")))
}
