//! Encoding a film through ffmpeg.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use glam::UVec2;

use crate::io::{self, Child, unfinished::Unfinished};

pub struct Film {
    /// First, so that it is stopped before its file is removed.
    ffmpeg: Child,
    unfinished: Unfinished,
    path: PathBuf,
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
        // Players want 4:2:0 in BT.709, and that needs even sides.
        command.args([
            "-vf",
            "pad=ceil(iw/2)*2:ceil(ih/2)*2,scale=out_color_matrix=bt709",
            "-pix_fmt",
            "yuv420p",
        ]);
        command.args([
            "-colorspace",
            "bt709",
            "-crf",
            "18",
            "-f",
            if extension == "mkv" { "matroska" } else { &extension },
        ]);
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
            }),
        }
    }

    pub fn add(&self, rgb: &[u8]) -> Result<()> {
        let mut input = self.ffmpeg.0.stdin.as_ref().expect("it was piped");
        input
            .write_all(rgb)
            .with_context(|| format!("ffmpeg stopped writing {}", self.path.display()))
    }

    pub fn finish(mut self) -> Result<()> {
        let status = self.ffmpeg.0.wait()?;
        ensure!(status.success(), "ffmpeg could not write {} ({status})", self.path.display());
        self.unfinished
            .finish_as(&self.path)
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}
