//! `gausplat info`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use glam::DVec3;

use super::interrupt::reporter;
use super::messages::{print, print_json};
use super::settings::Settings;
use crate::core::io;
use crate::geometry::GeoReference;
use crate::model::run_files::RESULT;
use crate::run::RunSummary;
use crate::run::blocks::{Job, Site};
use crate::scene::holds_a_model;
use crate::sfm::{CaptureSummary, holds_a_capture};
use crate::splats::SplatsSummary;
use crate::train::{DatasetSummary, Plan};
use crate::{Dataset, Splats};

/// Describe photos or a video, a scene and how it would be trained, a folder of a run or of blocks,
/// or a file of splats. Needs no GPU
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  gausplat info scene/ --preset quality\n  gausplat info output/scene/\n  gausplat info splats.ply --json"
)]
pub struct Args {
    #[arg(value_name = "SCENE|RUN|SPLATS")]
    path: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(args: Args) -> Result<()> {
    const SCENES: [&str; 8] = ["json", "bin", "txt", "xml", "xmp", "csv", "sfm", "zip"];
    let is_scene = args.path.is_dir() || SCENES.contains(&io::extension(&args.path).as_str());
    if Site::is_at(&args.path) {
        blocks(&Site::open(&args.path)?, args.json)
    } else if RunSummary::applies_to(&args.path) {
        training_run(&args.path, args.json)
    } else if is_capture(&args)? {
        capture(&args)
    } else if is_scene && !Splats::is_unpacked_sog(&args.path) {
        scene(&args)
    } else {
        splats(&args.path, args.json)
    }
}

fn is_capture(args: &Args) -> Result<bool> {
    let has_no_model =
        args.settings.resolve(None)?.dataset.model.is_none() && !holds_a_model(&args.path);
    Ok(has_no_model && !Splats::is_unpacked_sog(&args.path) && holds_a_capture(&args.path))
}

fn list(counts: &BTreeMap<String, usize>) -> String {
    let named = counts.iter().take(4).map(|(kind, count)| format!("{kind} ({count})"));
    named
        .chain((counts.len() > 4).then(|| format!("{} more", counts.len() - 4)))
        .collect::<Vec<_>>()
        .join(", ")
}

fn capture(args: &Args) -> Result<()> {
    let info = CaptureSummary::of(&args.path, &args.settings.resolve(None)?.dataset, reporter())?;
    if args.json {
        return print_json(&info);
    }
    let mut rows = vec![
        ("model", "none: `train` and `poses` find the poses".into()),
        ("photos", info.photos.to_string()),
        ("sizes", list(&info.sizes)),
        ("cameras", list(&info.cameras)),
        ("GPS", format!("in {} photos", info.gps)),
        ("masks", info.masks.to_string()),
        ("blurred", if info.blurred.is_empty() { "none".into() } else { info.blurred.join(", ") }),
    ];
    rows.extend(info.warnings.into_iter().map(|warning| ("warning", warning)));
    rows.extend(info.skipped.iter().map(|it| ("skipped", format!("{}: {}", it.name, it.reason))));
    print_rows(&rows)
}

fn scene(args: &Args) -> Result<()> {
    let config = args.settings.resolve(None)?;
    let info =
        DatasetSummary::of(&Dataset::open_with(&args.path, &config.dataset)?, &config, reporter())?;
    if args.json {
        return print_json(&info);
    }
    let Plan { steps, max_splats, resolution: [width, height], .. } = info.training;
    let mut rows = vec![("model", format!("{} ({})", info.model, info.format))];
    rows.extend(info.chosen_as.map(|reason| ("chosen", reason.into())));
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
        (
            "points",
            info.points_file.map_or("0".into(), |file| format!("{} from {file}", info.points)),
        ),
    ]);
    rows.extend(
        (info.views > info.photos)
            .then(|| ("views", format!("{}, cut from the wide photos", info.views))),
    );
    rows.extend(info.geo.map(|geo| ("origin", place(geo))));
    rows.extend(info.warnings.into_iter().map(|warning| ("warning", warning)));
    rows.extend(info.skipped.iter().map(|it| ("skipped", format!("{}: {}", it.name, it.reason))));
    let unlisted = |first| format!("{} not in the model, such as {first}", info.unlisted.len());
    rows.extend(info.unlisted.first().map(|first| ("unlisted", unlisted(first))));
    rows.push((
        "training",
        format!("{steps} steps at {width}x{height}, up to {max_splats} splats"),
    ));
    print_rows(&rows)
}

fn place(GeoReference { origin, .. }: GeoReference) -> String {
    format!("{:.7}, {:.7}, {:.1} m", origin.latitude, origin.longitude, origin.altitude)
}

fn training_run(path: &Path, json: bool) -> Result<()> {
    let info = RunSummary::read(path)?;
    if json {
        return print_json(&info);
    }
    let state = match info.finished {
        true => format!("finished, {} steps", info.steps),
        false => format!("saved at step {} of {} (train --resume goes on)", info.step, info.steps),
    };
    let rows = [
        ("run", Some(state)),
        ("scene", info.scene),
        ("gausplat", info.gausplat),
        ("origin", info.geo.map(place)),
        ("splats", info.splats.map(|it| it.to_string())),
        (
            "trained",
            info.seconds.zip(info.device).map(|(time, on)| format!("in {time:.1} s on {on}")),
        ),
        (
            "held out",
            info.held_out.map(|it| format!("PSNR {:.2} dB, SSIM {:.4}", it.psnr, it.ssim)),
        ),
        ("result", info.result),
    ];
    let rows = rows.into_iter().chain(info.warnings.into_iter().map(|it| ("warning", Some(it))));
    print_rows(&rows.filter_map(|(name, it)| Some((name, it?))).collect::<Vec<_>>())
}

fn blocks(site: &Site, json: bool) -> Result<()> {
    let job = |job: Job| {
        let run = RunSummary::read(&site.folder(job)).ok();
        (job.name(), site.is_done(job), run.map(|it| [it.step, it.steps]))
    };
    let jobs: Vec<_> = [Job::Coarse].into_iter().chain(site.blocks()).map(job).collect();
    let result = site.is_merged().then(|| site.path.join(RESULT).display().to_string());
    if json {
        let job = |(name, done, steps): &(_, _, Option<[usize; 2]>)| serde_json::json!({"name": name, "finished": done, "step": steps.map(|it| it[0]), "steps": steps.map(|it| it[1])});
        let jobs: Vec<_> = jobs.iter().map(job).collect();
        return print_json(
            &serde_json::json!({"scene": site.order.scene, "jobs": jobs, "result": result}),
        );
    }
    let state = |done: bool, steps: Option<[usize; 2]>| match steps {
        _ if done => "finished".into(),
        Some([step, steps]) => format!("saved at step {step} of {steps}"),
        None => "not begun".into(),
    };
    let mut rows = vec![("scene", site.order.scene.display().to_string())];
    rows.extend(jobs.iter().map(|(name, done, steps)| (name.as_str(), state(*done, *steps))));
    rows.push(("result", result.unwrap_or("not merged".into())));
    print_rows(&rows)
}

fn splats(path: &Path, json: bool) -> Result<()> {
    let info = SplatsSummary::read(path)?;
    if json {
        return print_json(&info);
    }
    let SplatsSummary {
        splats,
        non_finite,
        sh_degree,
        antialiased,
        up,
        axes_assumed,
        origin,
        bounds,
    } = info;
    let mut rows = vec![
        ("splats", splats.to_string()),
        ("not finite", non_finite.to_string()),
        ("SH degree", sh_degree.to_string()),
        ("antialiased", if antialiased { "yes" } else { "no" }.into()),
    ];
    rows.extend(up.map(|up| ("up", format!("{up:.3}"))));
    rows.extend(axes_assumed.then(|| ("axes", "not named: assuming y down and z forward".into())));
    rows.extend((origin != DVec3::ZERO).then(|| ("origin", origin.to_string())));
    rows.extend(bounds.map(|[low, high]| ("bounds", format!("{low:.3} to {high:.3}"))));
    print_rows(&rows)
}

fn print_rows(rows: &[(&str, String)]) -> Result<()> {
    rows.iter().try_for_each(|(name, value)| print(format_args!("{name:13}{value}")))
}
