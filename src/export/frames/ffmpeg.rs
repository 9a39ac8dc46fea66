//! Encoding a film through ffmpeg.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use glam::UVec2;

use crate::core::io::unfinished::Unfinished;
use crate::core::io::{self, Child};

/// ffmpeg's name for the transfer curve of sRGB.
const SRGB: &str = "iec61966-2-1";

pub struct Film {
    /// First, so that it is stopped before its file is removed.
    ffmpeg: Child,
    unfinished: Unfinished,
    path: PathBuf,
    encoder: &'static str,
}

impl Film {
    pub fn start(path: &Path, size: UVec2, fps: f64) -> Result<Self> {
        let (unfinished, _) =
            Unfinished::beside(path).with_context(|| format!("cannot write {}", path.display()))?;
        let extension = io::extension(path);
        let mut command = Command::new("ffmpeg");
        command.args(["-loglevel", "error", "-y", "-f", "rawvideo", "-pixel_format", "rgb24"]);
        command.args([
            "-video_size",
            &format!("{}x{}", size.x, size.y),
            "-framerate",
            &fps.to_string(),
            "-i",
            "-",
        ]);
        let encoder = match extension.as_str() {
            // A palette for each frame, since one for all would keep them all in memory.
            "gif" => {
                command.args([
                    "-vf",
                    "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1",
                ]);
                "gif"
            }
            // ffmpeg's default depends on how it was built, and may be one that ignores the
            // quality.
            "webm" => as_video(&mut command, size, "libvpx-vp9"),
            _ => as_video(&mut command, size, "libx264"),
        };
        command.args(["-f", if extension == "mkv" { "matroska" } else { &extension }]);
        // With its index at the front, a film plays while it downloads.
        if ["mp4", "mov"].contains(&extension.as_str()) {
            command.args(["-movflags", "+faststart"]);
        }
        // The prefix keeps a name with a colon or a leading dash a file's name.
        let mut file = std::ffi::OsString::from("file:");
        file.push(unfinished.path());
        match command.arg(file).stdin(Stdio::piped()).stdout(Stdio::null()).spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!(
                    "{} needs ffmpeg, which is not on the PATH: install it, or give -o a folder for frames",
                    path.display()
                )
            }
            ffmpeg => Ok(Self {
                ffmpeg: Child(ffmpeg.context("cannot start ffmpeg")?),
                unfinished,
                path: path.into(),
                encoder,
            }),
        }
    }

    fn failure(&self) -> String {
        format!("ffmpeg could not write {} with its encoder {}", self.path.display(), self.encoder)
    }

    pub fn add(&self, rgb: &[u8]) -> Result<()> {
        let mut input = self.ffmpeg.0.stdin.as_ref().expect("it was piped");
        input.write_all(rgb).with_context(|| self.failure())
    }

    pub fn finish(mut self) -> Result<()> {
        let status = self.ffmpeg.0.wait()?;
        ensure!(status.success(), "{} ({status})", self.failure());
        self.unfinished
            .finish_as(&self.path)
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

fn as_video(command: &mut Command, size: UVec2, encoder: &'static str) -> &'static str {
    // Players want 4:2:0 in BT.709. That needs even sides, so an odd one repeats its edge.
    let (UVec2 { x: right, y: bottom }, [width, height]) = (size % 2, (size + size % 2).to_array());
    let filters = format!(
        "pad={width}:{height},fillborders=right={right}:bottom={bottom}:mode=smear,\
             scale=out_color_matrix=bt709:out_range=tv,format=yuv420p,\
             setparams=range=tv:colorspace=bt709:color_primaries=bt709:color_trc={SRGB}"
    );
    command.args(["-vf", &filters, "-colorspace", "bt709", "-color_primaries", "bt709"]);
    command.args(["-color_trc", SRGB, "-color_range", "tv"]);
    command.args(["-c:v", encoder, "-crf", "18", "-b:v", "0"]);
    encoder
}
