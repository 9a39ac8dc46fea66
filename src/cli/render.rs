//! `gausplat render`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use glam::{DVec3, UVec2, Vec3};
use image::{DynamicImage, Rgba32FImage};

use super::arguments::{DeviceArg, UpArg, parse_colour, parse_size};
use super::film::Film;
use super::interrupt::{self, Interrupted};
use super::messages::{note, print, read_splats, tell_of};
use super::pictures::{ensure_apart, picture_paths};
use super::progress::Meter;
use super::stage::{Stage, orbit, run_cameras};
use crate::camera::{Camera, Extent, files, paths};
use crate::render::Paint;
use crate::scene::{Scene, SceneOptions, Split};
use crate::splats::Splats;
use crate::statistics::quantile;
use crate::{io, picture};

const EXAMPLES: &str = "\
Examples:
  gausplat render splats.ply                        an orbit, as PNG frames
  gausplat render splats.ply --tour -o film.mp4     a flight past the training cameras
  gausplat render splats.ply --scene scene/ -o out  the scene's own views
  gausplat render splats.ply -o still.png --transparent";
const DEFAULT_SIZE: UVec2 = UVec2::new(1280, 720);
const FILM_EXTENSIONS: [&str; 4] = ["mp4", "mov", "mkv", "webm"];
/// Frames that wait to be encoded take about this much memory at most.
const BYTES_IN_FLIGHT: usize = 600_000_000;

/// Render an orbit, a camera path or a scene's views
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_group("SceneOptions", |flags| flags.requires("scene")))]
pub struct Args {
    splats: PathBuf,
    /// A folder of frames, one picture (.png, .jpg) or a film (.mp4, .mov, .mkv, .webm)
    /// [default: <SPLATS>-render, beside the splats]
    #[arg(short, long, value_name = "DIR|FILE")]
    output: Option<PathBuf>,
    /// Render this scene's own views
    #[arg(long, conflicts_with = "path")]
    scene: Option<PathBuf>,
    /// Which of the scene's views
    #[arg(long, default_value = "all", requires = "scene")]
    split: Split,
    /// Fly smoothly past the cameras of the run or of --scene
    #[arg(long, conflicts_with = "path")]
    tour: bool,
    /// Follow a camera path in nerfstudio's format, given in the splats' frame
    #[arg(long, value_name = "FILE")]
    path: Option<PathBuf>,
    /// Frames of an orbit or a tour [default: 60 pictures, or 240 in a film]
    #[arg(long, value_name = "N", conflicts_with = "path", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    frames: Option<u32>,
    /// [default: 1280x720, or that of the path or the photos]
    #[arg(long, value_name = "WxH", value_parser = parse_size)]
    size: Option<UVec2>,
    /// A film's frames a second [default: 30, or the path's]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=1000))]
    fps: Option<u32>,
    /// The format of the frames in a folder
    #[arg(long, default_value = "png", value_parser = ["png", "jpg", "jpeg"])]
    format: String,
    /// What lies behind the splats: black, white or #rrggbb
    #[arg(long, value_name = "COLOUR", value_parser = parse_colour, default_value = "black")]
    background: Vec3,
    /// Write alpha in place of a background (PNG only)
    #[arg(long, conflicts_with_all = ["background", "depth"])]
    transparent: bool,
    /// Write depth maps: 16-bit in PNG, black for nothing and white at --far
    #[arg(long, conflicts_with = "background")]
    depth: bool,
    /// The depth of white, in the scene's units [default: chosen from the splats, and printed]
    #[arg(long, requires = "depth")]
    far: Option<f32>,
    #[command(flatten)]
    up: UpArg,
    #[command(flatten)]
    options: SceneOptions,
    #[command(flatten)]
    device: DeviceArg,
}

/// What to render.
struct Shoot {
    /// Each with the name of its picture. None for an orbit, which is placed once it can be seen.
    frames: Option<Vec<(String, Camera)>>,
    orbit: paths::Orbit,
    extent: Extent,
    fps: Option<f64>,
    scene: Option<Scene>,
}

#[derive(Clone, Copy, PartialEq)]
enum Target {
    Folder,
    Still,
    Film,
}

pub fn run(args: Args) -> Result<()> {
    let beside = || {
        args.splats.with_file_name(format!(
            "{}-render",
            args.splats.file_stem().unwrap_or_default().display()
        ))
    };
    let output = args.output.clone().unwrap_or_else(beside);
    let (target, format) = match io::extension(&output) {
        extension if FILM_EXTENSIONS.contains(&extension.as_str()) => (Target::Film, extension),
        extension if ["png", "jpg", "jpeg"].contains(&extension.as_str()) => {
            (Target::Still, extension)
        }
        _ => (Target::Folder, args.format.clone()),
    };
    ensure!(
        !args.transparent || format == "png",
        "only PNG frames can be --transparent, not {format}"
    );
    ensure!(args.fps.is_none() || target == Target::Film, "--fps is for a film: give -o film.mp4");
    ensure!(args.far.is_none_or(|far| far > 0.0), "--far must be above zero");
    ensure!(
        args.frames.is_none() || args.scene.is_none() || args.tour,
        "--scene renders one frame a photo: leave out --frames, or add --tour"
    );
    let ((splats, shoot), gpu) = args.device.open_with(|| {
        let splats = args.up.applied_to(read_splats(&args.splats)?);
        let shoot = plan(&args, &splats, target)?;
        Ok((splats, shoot))
    })?;

    let size = args.size.unwrap_or(DEFAULT_SIZE);
    let largest = shoot.frames.iter().flatten().map(|frame| frame.1.pixels()).max();
    let (pixels, positions) =
        (largest.unwrap_or(size.element_product() as usize), splats.sample_positions());
    let mut stage = Stage::new(&gpu, splats, shoot.extent, pixels)?;
    let mut frames = match shoot.frames {
        Some(frames) => frames,
        None => {
            let (orbit, count) = (stage.clear(shoot.orbit)?, args.frame_count(target));
            numbered(
                (0..count).map(|index| orbit.camera(index as f64 / count as f64, size)).collect(),
            )
        }
    };
    if target == Target::Still {
        frames.truncate(1);
    }

    let far = args.far.unwrap_or_else(|| farthest(&positions, &frames[0].1));
    if args.depth {
        note(format_args!("white is a depth of {far}"));
    }
    let develop = |picture: Rgba32FImage| -> DynamicImage {
        match (args.depth, args.transparent) {
            (true, _) if format == "png" => picture::depth(&picture, far).into(),
            (true, _) => DynamicImage::from(picture::depth(&picture, far)).into_rgb8().into(),
            (_, true) => picture::transparent(&picture).into(),
            _ => picture::over(&picture, args.background).into(),
        }
    };
    let cameras: Vec<_> = frames.iter().map(|frame| frame.1).collect();
    let paint = if args.depth { Paint::Depth } else { Paint::Colour };
    let draw = |camera: &Camera| stage.render(camera, paint);

    if target == Target::Film {
        // ffmpeg must be stopped before its file is removed.
        interrupt::defer("stopping");
        ensure!(
            cameras.iter().all(|it| it.size == cameras[0].size),
            "a film needs frames of one size: give --size"
        );
        let film = Film::start(
            &output,
            cameras[0].size,
            args.fps.map(f64::from).or(shoot.fps).unwrap_or(30.0),
        )?;
        overlap(&cameras, 1, draw, |_, picture| film.add(develop(picture).as_bytes()))?;
        film.finish()?;
    } else {
        let paths = match target {
            Target::Still => vec![output.clone()],
            _ => picture_paths(&output, frames.iter().map(|frame| frame.0.as_str()), &format),
        };
        if let Some(scene) = &shoot.scene {
            ensure_apart(scene, &paths)?;
        }
        let encoders = (BYTES_IN_FLIGHT / (24 * pixels)).clamp(1, rayon::current_num_threads());
        overlap(&cameras, encoders, draw, |index, picture| {
            io::write_image(&paths[index], develop(picture))
        })?;
    }
    let count = cameras.len();
    print(format_args!(
        "Wrote {count} frame{} to {}",
        if count == 1 { "" } else { "s" },
        output.display()
    ))
}

impl Args {
    fn frame_count(&self, target: Target) -> usize {
        self.frames.map_or(if target == Target::Film { 240 } else { 60 }, |it| it as usize)
    }
}

fn numbered(cameras: Vec<Camera>) -> Vec<(String, Camera)> {
    (0..).map(|index| format!("frame_{index:04}")).zip(cameras).collect()
}

fn plan(args: &Args, splats: &Splats, target: Target) -> Result<Shoot> {
    let scene = args.scene.as_ref().map(|path| Scene::open(path, &args.options)).transpose()?;
    let shots = scene.as_ref().map(|scene| scene.split(args.split)).unwrap_or_default();
    if let Some(scene) = &scene {
        scene.ensure_usable(shots.len())?;
        tell_of(scene);
    }
    let cameras = match scene {
        Some(_) => shots.iter().map(|shot| shot.camera).collect(),
        None => run_cameras(&args.splats),
    };
    let orbit = orbit(splats, &cameras);
    let extent = scene.as_ref().map_or(orbit.extent(), |scene| scene.extent(&scene.shots));

    let (frames, fps) = if let Some(path) = &args.path {
        let (cameras, fps) = files::read_path(path, args.size)?;
        (Some(numbered(cameras)), fps)
    } else if args.tour {
        ensure!(
            !cameras.is_empty(),
            "--tour needs the run's cameras.json beside the splats, or --scene"
        );
        let size = args.size.unwrap_or(DEFAULT_SIZE);
        (Some(numbered(paths::tour(&cameras, args.frame_count(target), size))), None)
    } else {
        let sized = |camera: Camera| args.size.map_or(camera, |size| camera.reframed(size));
        (
            scene
                .is_some()
                .then(|| shots.into_iter().map(|shot| (shot.name, sized(shot.camera))).collect()),
            None,
        )
    };
    Ok(Shoot { frames, orbit, extent, fps, scene })
}

/// A depth that takes in nearly all splats.
fn farthest(positions: &[DVec3], camera: &Camera) -> f32 {
    let distances = positions.iter().map(|it| it.distance(camera.position));
    (1.25 * quantile(distances, 0.98)).max(1e-6) as f32
}

/// Draws on this thread while `encoders` others take the pictures; one encoder keeps their order.
fn overlap(
    cameras: &[Camera],
    encoders: usize,
    mut draw: impl FnMut(&Camera) -> Result<Rgba32FImage>,
    encode: impl Fn(usize, Rgba32FImage) -> Result<()> + Sync,
) -> Result<()> {
    let mut meter = Meter::new("frame", 0, cameras.len());
    let outcome = std::thread::scope(|scope| {
        let mut running = std::collections::VecDeque::new();
        let join = |job: std::thread::ScopedJoinHandle<Result<()>>| {
            job.join().expect("encoders do not panic")
        };
        for (index, camera) in cameras.iter().enumerate().take_while(|_| !interrupt::asked()) {
            let (picture, encode) = (draw(camera)?, &encode);
            running.drain(..(running.len() + 1).saturating_sub(encoders)).try_for_each(join)?;
            running.push_back(scope.spawn(move || encode(index, picture)));
            meter.show(index + 1, "");
        }
        running.into_iter().try_for_each(join)
    });
    // Ctrl-C reaches ffmpeg too, and its failure is then no news.
    ensure!(!interrupt::asked(), Interrupted("stopped; the film was not saved".into()));
    outcome
}
