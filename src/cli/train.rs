//! `gausplat train`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, bail};
use indicatif::HumanCount;

use super::arguments::{Address, DeviceArg, parse_bytes};
use super::console::{Console, ROUND};
use super::interrupt::{self, Interrupted};
use super::messages::{note, print};
use super::settings::Settings;
use super::viewer::{Setting, Viewer, ViewerCamera};
use crate::geometry::orbit::Orbit;
use crate::run::{self, Event, Existing, Folder, Report, Request, Run};

const EXAMPLES: &str = "\
Examples:
  gausplat train photos/
  gausplat train walk.mp4
  gausplat train scene/ --preset quality --eval
  gausplat train scene/ -o runs/first --view
  gausplat train scene/ -o runs/first --resume";

/// Train splats on photos or a video, finding their poses first if they have none
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_group("Address", |flags| flags.requires("view")))]
pub struct Args {
    /// A folder of photos, a video or a zip of either; or a project of COLMAP, nerfstudio,
    /// RealityScan, Metashape, OpenDroneMap, Meshroom or Polycam
    scene: PathBuf,
    /// The run's folder [default: output/<scene>]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Continue the run in the folder; with more --steps, train a finished one further
    #[arg(long, conflicts_with = "overwrite")]
    resume: bool,
    /// Replace the run in the folder
    #[arg(long)]
    overwrite: bool,
    /// Watch in a browser as it trains
    #[arg(long)]
    view: bool,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    device: DeviceArg,
    /// RAM for photos that do not fit on the GPU; the rest are read ahead from disk
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes, default_value = "4GB", help_heading = "GPU")]
    photo_cache: u64,
}

pub fn run(args: Args) -> Result<()> {
    let existing = match (args.resume, args.overwrite) {
        (true, _) => Existing::Resume,
        (_, true) => Existing::Overwrite,
        _ => Existing::Refuse,
    };
    let output = args.output.clone().unwrap_or_else(|| Folder::default_path(&args.scene, existing));
    let saved = output.join(run::CONFIG);
    let request = Request {
        scene: args.scene.clone(),
        output: output.clone(),
        existing,
        config: args.settings.resolve(args.resume.then_some(&saved))?,
        photo_cache: args.photo_cache,
        part: None,
    };
    let listener = args.view.then(|| args.address.listen()).transpose()?;
    let background = request.config.backdrop();

    let console = Console::default();
    let notify = |event: Event| console.show(event);
    let mut run = args.device.open_during(|gpu| Run::start(request, gpu, &notify))?;
    suggest_blocks(&args, &run, &output);
    // Until now there was nothing to save.
    interrupt::defer("saving and stopping");
    let viewer = listener.map(|listener| {
        let viewer_camera = |(view, camera, held_out): (&crate::View, _, _)| {
            ViewerCamera::new(view.name(), camera, held_out, Some(view))
        };
        let (orbit, viewer_cameras) = (
            Orbit::among(&run.trainer.cameras()),
            run.posed_views().into_iter().map(viewer_camera),
        );
        let setting =
            Setting::new(&args.scene, &output.join(run::RESULT), &orbit, viewer_cameras.collect());
        Viewer::start(listener, setting, run.progress().splats, background)
    });
    let viewer =
        viewer.transpose()?.inspect(|viewer| note(format_args!("watch at {}", viewer.url)));
    let trained = console.train(&mut run, viewer.as_ref());

    let resume = || resume_command(&args, &output);
    match trained {
        Ok(Some(report)) => {
            let summary = summary(&report, &output);
            print(&summary)?;
            viewer.map_or(Ok(()), |viewer| linger(&mut run, &viewer, &summary))
        }
        Ok(None) => {
            run.suspend()?;
            bail!(Interrupted(format!(
                "saved at step {}. To go on:\n  {}",
                run.progress().step,
                resume()
            )))
        }
        Err(error) => bail!("{error:#}\nTo go on from the last checkpoint:\n  {}", resume()),
    }
}

/// Someone at a terminal wants to go on looking. A script wants its prompt back, as soon as any
/// page has heard of the end.
fn linger(run: &mut Run, viewer: &Viewer, summary: &str) -> Result<()> {
    let (end, stays) = (Instant::now() + viewer.finish(summary), std::io::stdin().is_terminal());
    if stays {
        note(format_args!("still showing it at {} (Ctrl-C stops)", viewer.url));
    }
    while (stays || Instant::now() < end) && !interrupt::asked() {
        viewer.serve(ROUND, |camera, paint| run.trainer.start_render(camera, paint))?;
    }
    Ok(())
}

/// Says how to train a scene that has far more detail than the run has room for.
fn suggest_blocks(args: &Args, run: &Run, output: &Path) {
    let (plan, allowed) = (run.plan, run.progress().max_splats);
    if allowed < plan.max_splats || 2 * allowed < plan.wanted_splats {
        let (scene, folder) = (args.scene.display(), output.components().as_path().display());
        let mut words = vec![
            "gausplat".into(),
            "blocks".into(),
            scene.to_string(),
            "-o".into(),
            format!("{folder}-blocks"),
        ];
        words.push(format!("--max-splats={}", plan.wanted_splats));
        words.push(format!("--downscale={}", plan.downscale));
        words.extend(args.device.memory().map(|it| format!("--memory={}MB", it / 1_000_000)));
        note(format_args!(
            "this scene is too large for one run. For all of its detail:\n  {}",
            crate::core::io::shell_line(&words)
        ));
    }
}

fn summary(report: &Report, output: &Path) -> String {
    let (splats, steps, seconds) =
        (HumanCount(report.splats as u64), report.steps, report.seconds.total);
    let mut lines = vec![format!("Trained {splats} splats in {steps} steps and {seconds:.1} s.")];
    lines.extend(
        report
            .held_out
            .iter()
            .map(|it| format!("Held-out photos: PSNR {:.2} dB, SSIM {:.4}.", it.psnr, it.ssim)),
    );
    lines.push(format!("The result is {}", output.join(run::RESULT).display()));
    lines.join("\n")
}

/// The command that was typed, made to resume.
fn resume_command(args: &Args, output: &Path) -> String {
    let mut words: Vec<String> =
        std::env::args_os().map(|word| word.to_string_lossy().into()).collect();
    words.retain(|word| word != "--overwrite" && word != "--resume");
    let mut added = vec!["--resume".into()];
    if args.output.is_none() {
        added.extend(["-o".into(), output.display().to_string()]);
    }
    let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
    words.splice(end..end, added);
    crate::core::io::shell_line(&words)
}
