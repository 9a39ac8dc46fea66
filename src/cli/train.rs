//! `gausplat train`.

use std::io::IsTerminal;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use indicatif::HumanCount;

use super::arguments::{Address, DeviceArg, parse_bytes};
use super::interrupt::{self, reporter};
use super::messages::{note, print};
use super::settings::Settings;
use super::survey::SurveyArgs;
use super::viewer::{Setting, Shown, Viewer, ViewerCamera};
use crate::core::Error;
use crate::geometry::orbit::Orbit;
use crate::model::run_files::{CONFIG, RESULT};
use crate::run::{ActiveRun, Existing, Folder, Outcome, ROUND, Report, Request};

/// While someone watches, rounds are short, so that frames can be drawn between them.
const WATCHED_ROUND: Duration = Duration::from_millis(20);

const EXAMPLES: &str = "\
Examples:
  gausplat train photos/
  gausplat train walk.mp4
  gausplat train scene/ --preset quality --eval
  gausplat train scene/ -o runs/first --view
  gausplat train scene/ -o runs/first --resume
  gausplat train more/ --add-to runs/first";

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
    /// Replace the run in the folder, once the new one has a checkpoint
    #[arg(long)]
    overwrite: bool,
    /// Place these photos among those of a finished run, and train on from its splats
    #[arg(long, value_name = "RUN", conflicts_with_all = ["init", "model", "gcp", "gps_accuracy"])]
    add_to: Option<PathBuf>,
    /// Watch in a browser as it trains
    #[arg(long)]
    view: bool,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    survey: SurveyArgs,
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
    let mut config = args.settings.resolve(args.resume.then_some(&output.join(CONFIG)))?;
    config.dataset = crate::DatasetOptions { survey: args.survey.options(), ..Default::default() }
        .or(config.dataset);
    let request =
        Request::new(args.scene.clone(), output.clone(), existing, config, args.photo_cache);
    let request = Request { add_to: args.add_to.clone(), ..request };
    let viewer = args.view.then(|| Viewer::start(args.address.listen()?)).transpose()?;
    viewer.iter().for_each(|viewer| note(format_args!("watch at {}", viewer.url)));
    let background = request.config.backdrop();

    let mut run = args.device.open_during(|gpu| ActiveRun::start(request, gpu, reporter()))?;
    suggest_blocks(&args, &run, &output);
    // Until now there was nothing to save.
    interrupt::defer("saving and stopping");
    if let Some(viewer) = &viewer {
        let viewer_camera = |(view, camera, held_out): (&crate::View, _, _)| {
            ViewerCamera::new(view.name(), camera, held_out, Some(view))
        };
        let (orbit, viewer_cameras) = (
            Orbit::among(&run.trainer.cameras()),
            run.posed_views().into_iter().map(viewer_camera),
        );
        let shown = Shown {
            title: &args.scene,
            splats: &output.join(RESULT),
            flags: Vec::new(),
            background,
            is_background_given: false,
            points: run.trainer.splats()?.sample_positions(),
        };
        viewer.show(Setting::new(shown, &orbit, viewer_cameras.collect()), run.progress().splats);
    }
    let mut watched: Option<Instant> = None;
    let trained = run.train(|run| {
        if let Some(viewer) = &viewer {
            viewer.report(run.progress(), run.curve.iter().map(|row| (row.step, row.loss)));
            if viewer
                .serve(Duration::ZERO, |camera, paint| run.trainer.start_render(camera, paint))?
            {
                watched = Some(Instant::now());
            }
        }
        let is_watched = watched.is_some_and(|time| time.elapsed() < 4 * ROUND);
        Ok(ControlFlow::Continue(if is_watched { WATCHED_ROUND } else { ROUND }))
    });
    let (step, resume) = (run.progress().step, resume_command(&args, &output));
    let summary = match trained {
        Ok(Outcome::Trained(report)) => summary(&report),
        Ok(Outcome::WasFinished) => {
            format!("The run had already finished, at step {step}. More --steps train it further.")
        }
        Ok(Outcome::Stopped) => {
            bail!(Error::Cancelled(format!("saved at step {step}. To go on:\n  {resume}")))
        }
        Err(error) if run.is_resumable() => {
            bail!("{error:#}\nTo go on from the last checkpoint:\n  {resume}")
        }
        Err(error) => bail!("{error:#}\nThe earlier run in {} is as it was", output.display()),
    };
    let summary = format!("{summary}\nThe result is {}", output.join(RESULT).display());
    print(&summary)?;
    viewer.map_or(Ok(()), |viewer| linger(&mut run, &viewer, &summary))
}

/// Someone at a terminal wants to go on looking. A script wants its prompt back, as soon as any
/// page has heard of the end.
fn linger(run: &mut ActiveRun, viewer: &Viewer, summary: &str) -> Result<()> {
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
fn suggest_blocks(args: &Args, run: &ActiveRun, output: &Path) {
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

fn summary(report: &Report) -> String {
    let (splats, steps, seconds) =
        (HumanCount(report.splats as u64), report.steps, report.seconds.total);
    let mut lines = vec![format!("Trained {splats} splats in {steps} steps and {seconds:.1} s.")];
    lines.extend(
        report
            .held_out
            .iter()
            .map(|it| format!("Held-out photos: PSNR {:.2} dB, SSIM {:.4}.", it.psnr, it.ssim)),
    );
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
