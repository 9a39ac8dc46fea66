//! `gausplat render`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use glam::{UVec2, Vec3};

use super::arguments::{DeviceArg, UpArg, parse_colour, parse_size};
use super::interrupt::{self, Interrupted};
use super::messages::{note, print, read_splats, run_cameras, tell_of};
use super::progress::Meter;
use super::scene::{SceneArgs, SplitArg};
use crate::film::{CameraPath, Destination, Look, Medium, Shoot};

const EXAMPLES: &str = "\
Examples:
  gausplat render splats.ply                        an orbit, as PNG frames
  gausplat render splats.ply --tour -o film.mp4     a flight past the training cameras
  gausplat render splats.ply --scene scene/ -o out  the scene's own views
  gausplat render splats.ply -o still.png --transparent
  gausplat render splats.ply -o around.jpg --panorama";

/// Render an orbit, a camera path or a scene's views
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_group("SceneArgs", |flags| flags.requires("scene")))]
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
    split: SplitArg,
    /// Fly smoothly past the cameras of the run or of --scene
    #[arg(long, conflicts_with = "path")]
    tour: bool,
    /// Follow a camera path in nerfstudio's format, given in the splats' frame
    #[arg(long, value_name = "FILE")]
    path: Option<PathBuf>,
    /// Frames of an orbit or a tour [default: 60 pictures, or 240 in a film]
    #[arg(long, value_name = "N", conflicts_with = "path", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    frames: Option<u32>,
    /// Draw all around each camera, as an equirectangular 360° picture
    #[arg(long, conflicts_with = "depth")]
    panorama: bool,
    /// [default: 1280x720, 4096x2048 for a panorama, or that of the path or the photos]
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
    options: SceneArgs,
    #[command(flatten)]
    device: DeviceArg,
}

pub fn run(args: Args) -> Result<()> {
    let stem = args.splats.file_stem().unwrap_or_default().display();
    let beside = || args.splats.with_file_name(format!("{stem}-render"));
    let to = Destination::new(args.output.clone().unwrap_or_else(beside), &args.format);
    args.check(&to)?;
    let ((splats, dataset, shoot), gpu) = args.device.open_with(|| {
        let splats = args.up.applied_to(read_splats(&args.splats)?);
        let dataset = args.scene.as_ref().map(|path| args.options.open(path)).transpose()?;
        let views = dataset.as_ref().map(|dataset| (dataset, args.split.into()));
        let path = args.camera_path(to.medium);
        let shoot = Shoot::plan(&splats, path, args.size, args.panorama, views, || {
            run_cameras(&args.splats)
        })?;
        Ok((splats, dataset, shoot))
    })?;
    dataset.iter().for_each(|dataset| tell_of(dataset, &[]));

    let mut frames = shoot.upload(&gpu, splats)?;
    frames.fps = args.fps.map(f64::from).or(frames.fps);
    ensure!(!(frames.is_panorama && args.depth), "--depth needs a perspective camera path");
    let look = match (args.depth, args.transparent) {
        (true, _) => Look::Depth { far: args.far.unwrap_or(frames.farthest) },
        (_, true) => Look::Transparent,
        _ => Look::Over(args.background),
    };
    if let Look::Depth { far } = look {
        note(format_args!("white is a depth of {far}"));
    }
    if to.medium == Medium::Film {
        // ffmpeg must be stopped before its file is removed.
        interrupt::defer("stopping");
    }
    let mut meter = Meter::new("frame");
    let written = frames.write(&to, look, dataset.as_ref(), move |done, total| {
        meter.show(done, total, "");
        interrupt::flow()
    });
    // Ctrl-C reaches ffmpeg too, and its failure is then no news.
    let is_stopped = written.is_err() && interrupt::asked();
    ensure!(!is_stopped, Interrupted("stopped; the film was not saved".into()));
    let count = written?;
    let plural = if count == 1 { "" } else { "s" };
    print(format_args!("Wrote {count} frame{plural} to {}", to.path.display()))
}

impl Args {
    fn check(&self, to: &Destination) -> Result<()> {
        let format = &to.format;
        ensure!(
            !self.transparent || format == "png",
            "only PNG frames can be --transparent, not {format}"
        );
        ensure!(
            self.fps.is_none() || to.medium == Medium::Film,
            "--fps is for a film: give -o film.mp4"
        );
        ensure!(self.far.is_none_or(|far| far > 0.0), "--far must be above zero");
        ensure!(
            self.frames.is_none() || self.scene.is_none() || self.tour,
            "--scene renders one frame a photo: leave out --frames, or add --tour"
        );
        Ok(())
    }

    fn camera_path(&self, medium: Medium) -> CameraPath {
        let frames = self.frames.unwrap_or(if medium == Medium::Film { 240 } else { 60 }) as usize;
        match &self.path {
            Some(path) => CameraPath::File(path.clone()),
            None if self.tour => CameraPath::Tour { frames },
            None if self.scene.is_some() => CameraPath::Views,
            None => CameraPath::Orbit { frames },
        }
    }
}
