//! `gausplat render`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use glam::{DVec3, UVec2, Vec3};

use super::arguments::{
    DeviceArg, OverwriteArg, parse_colour, parse_positive, parse_size, parse_vector,
};
use super::interrupt::{self, reporter};
use super::messages::{note, print};
use super::model::ModelArgs;
use crate::core::Error;
use crate::export::frames::{CameraPath, Destination, FrameOptions, FramePlan, Medium, Pass};
use crate::geometry::orbit::Direction;
use crate::scene::Split;

const EXAMPLES: &str = "\
Examples:
  gausplat render splats.ply                        an orbit, as PNG frames
  gausplat render splats.ply --tour -o film.mp4     a flight past the training cameras
  gausplat render splats.ply --scene scene/ -o out  the scene's own views
  gausplat render splats.ply -o still.png --transparent
  gausplat render splats.ply -o around.jpg --panorama
  gausplat render splats.ply -o shot.%04d.exr --passes colour,depth,normals --transparent
  gausplat render splats.ply --centre 0,1,0 --distance 3 --height 1 --lens 50 -o turn.gif
  gausplat render splats.ply --tour -o camera.glb   the flight itself, for Blender";

/// Render an orbit, a camera path or a scene's views
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_group("SceneArgs", |flags| flags.requires("scene")), mut_arg("scene", |it| it.help("Render this scene's own views").conflicts_with("path")))]
pub struct Args {
    /// A folder of frames; a picture (.png, .jpg, .exr, .tif, .webp), or many if its name holds
    /// %04d; a film (.mp4, .mov, .mkv, .webm, .gif); or the cameras alone (.glb, .gltf)
    /// [default: <SPLATS>-render, beside the splats]
    #[arg(short, long, value_name = "DIR|FILE")]
    output: Option<PathBuf>,
    /// Which of the scene's views
    #[arg(long, default_value = "all", requires = "scene")]
    split: Split,
    /// Fly smoothly past the cameras of the run or of --scene
    #[arg(long, conflicts_with = "path")]
    tour: bool,
    /// Follow a camera path from the viewer or nerfstudio, or the cameras of a cameras.json or a
    /// transforms.json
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
    #[arg(long, default_value = "png", value_parser = ["png", "jpg", "jpeg", "exr", "tif", "webp"])]
    format: String,
    /// What lies behind the splats: black, white or #rrggbb
    #[arg(long, value_name = "COLOUR", value_parser = parse_colour, default_value = "black")]
    background: Vec3,
    /// Write alpha in place of a background (not in JPEG or a film)
    #[arg(long, conflicts_with = "background")]
    transparent: bool,
    /// What to write of each frame; all but colour add their name to the file's [default: colour]
    #[arg(long, value_name = "PASS,…", value_delimiter = ',')]
    passes: Vec<Pass>,
    /// Write the mean depth of the splats' centres, in place of the colour unless that is asked for
    #[arg(long)]
    depth: bool,
    /// The depth of white, except in EXR [default: chosen from the splats, and printed]
    #[arg(long)]
    far: Option<f32>,
    #[command(flatten)]
    guard: OverwriteArg,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    orbit: OrbitArgs,
    #[command(flatten)]
    device: DeviceArg,
}

#[derive(clap::Args)]
#[group(conflicts_with_all = ["path", "tour", "scene"])]
struct OrbitArgs {
    /// The point to circle and look at [default: the photos' subject]
    #[arg(long, alias = "center", value_name = "X,Y,Z", value_parser = parse_vector, allow_hyphen_values = true, help_heading = "Orbit")]
    centre: Option<DVec3>,
    /// The circle's radius
    #[arg(long, value_parser = parse_positive, help_heading = "Orbit")]
    distance: Option<f64>,
    /// The circle's height above the centre
    #[arg(long, allow_hyphen_values = true, help_heading = "Orbit")]
    height: Option<f64>,
    /// The focal length, for a picture 36 mm wide
    #[arg(long, value_name = "MM", value_parser = parse_positive, help_heading = "Orbit")]
    lens: Option<f64>,
    /// 360 goes round, and less swings to and fro [default: as far as the photos go]
    #[arg(long, value_name = "DEGREES", value_parser = parse_positive, help_heading = "Orbit")]
    arc: Option<f64>,
}

pub fn run(args: Args) -> Result<()> {
    let stem = args.model.splats.file_stem().unwrap_or_default().display();
    let beside = || args.model.splats.with_file_name(format!("{stem}-render"));
    let to = Destination::new(args.output.clone().unwrap_or_else(beside), &args.format)?;
    let passes = args.passes();
    args.check(&to, &passes)?;
    let ((model, plan, paths), gpu) = args.device.open_with(|| {
        let model = args.model.load()?;
        let plan = FramePlan::plan(
            &model,
            args.camera_path(to.medium),
            args.size,
            args.panorama,
            args.split,
        )?;
        let first = to.paths(&plan.names()[..1], passes[0], &passes);
        let guard = model.guard(&first, args.guard.overwrite).reading(&args.path);
        let paths = plan.outputs(&to, &passes, guard, reporter())?;
        Ok((model, plan, paths))
    })?;

    let mut frames = plan.upload(&gpu, model.splats)?;
    frames.fps = args.fps.map(f64::from).or(frames.fps);
    ensure!(frames.cameras.iter().all(|it| it.is_sound()), "the orbit's camera is impossible");
    if to.medium == Medium::Cameras {
        frames.export(&paths[0][0])?;
        return print(format_args!(
            "Wrote {} poses to {}",
            frames.cameras.len(),
            to.path.display()
        ));
    }
    ensure!(
        !frames.is_panorama || !passes.iter().any(|it| it.is_geometry()),
        "depths and normals need a perspective camera path"
    );
    let background = (!args.transparent).then_some(args.background);
    let options = FrameOptions { passes, background, far: args.far.unwrap_or(frames.farthest) };
    if options.passes.iter().any(|it| it.is_depth()) && to.format != "exr" {
        note(format_args!("white is a depth of {}", options.far));
    }
    if to.medium == Medium::Still
        && frames.cameras.len() > 1
        && (args.frames.is_some() || !args.is_orbit())
    {
        reporter().warn(format_args!(
            "{} holds only the first frame: put %04d in its name for all",
            to.path.display()
        ));
    }
    if to.medium == Medium::Film {
        // ffmpeg must be stopped before its file is removed.
        interrupt::defer("stopping");
    }
    let written = frames.write(to.medium, &paths, &options, reporter());
    // Ctrl-C reaches ffmpeg too, and its failure is then no news.
    ensure!(
        written.is_ok() || !interrupt::asked(),
        Error::Cancelled("stopped; the film was not saved".into())
    );
    written?;
    let count = frames.cameras.len();
    let plural = if count == 1 { "" } else { "s" };
    print(format_args!("Wrote {count} frame{plural} to {}", to.path.display()))
}

impl Args {
    fn passes(&self) -> Vec<Pass> {
        let has_colour = self.passes.is_empty() && (!self.depth || self.transparent);
        let is_asked = |pass: &Pass| {
            self.passes.contains(pass)
                || (has_colour && *pass == Pass::Colour)
                || (self.depth && *pass == Pass::CentreDepth)
        };
        <Pass as clap::ValueEnum>::value_variants().iter().copied().filter(is_asked).collect()
    }

    fn check(&self, to: &Destination, passes: &[Pass]) -> Result<()> {
        let (format, is_timed) = (&to.format, matches!(to.medium, Medium::Film | Medium::Cameras));
        ensure!(
            !self.transparent || !(is_timed || format.starts_with("jp")),
            "only PNG, EXR, TIFF and WebP frames can be --transparent, not {format}"
        );
        ensure!(self.fps.is_none() || is_timed, "--fps is for a film: give -o film.mp4");
        ensure!(self.far.is_none_or(|far| far > 0.0), "--far must be above zero");
        ensure!(
            self.far.is_none() || passes.iter().any(|it| it.is_depth()),
            "--far is for depths: add --depth or --passes"
        );
        ensure!(
            self.frames.is_none() || self.model.scene.is_none() || self.tour,
            "--scene renders one frame a photo: leave out --frames, or add --tour"
        );
        Ok(())
    }

    fn is_orbit(&self) -> bool {
        self.path.is_none() && !self.tour && self.model.scene.is_none()
    }

    fn camera_path(&self, medium: Medium) -> CameraPath {
        let is_timed = matches!(medium, Medium::Film | Medium::Cameras);
        let frames = self.frames.unwrap_or(if is_timed { 240 } else { 60 }) as usize;
        let OrbitArgs { centre, distance, height, lens, arc } = self.orbit;
        match &self.path {
            Some(path) => CameraPath::File(path.clone()),
            None if self.tour => CameraPath::Tour { frames },
            None if self.model.scene.is_some() => CameraPath::Views,
            None => CameraPath::Orbit {
                frames,
                direction: Direction { centre, distance, height, lens, arc },
            },
        }
    }
}
