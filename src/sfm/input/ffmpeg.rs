//! Pictures out of ffmpeg, which turns them upright by their rotation tags.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, ErrorKind, Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use image::DynamicImage;
use image::codecs::pnm::PnmDecoder;

use crate::core::io::Child;

fn command(path: &Path) -> Command {
    // The prefix keeps a name with a colon or a leading dash a file's name, and the list keeps a
    // playlist from reaching the network.
    let mut file = OsString::from("file:");
    file.push(path);
    let mut command = Command::new("ffmpeg");
    command.args(["-hide_banner", "-nostdin", "-protocol_whitelist", "file", "-i"]).arg(file);
    command.stdin(Stdio::null());
    command
}

fn started<T>(outcome: std::io::Result<T>) -> Result<T> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("it needs ffmpeg, which is not on the PATH: install it")
        }
        outcome => outcome.context("cannot start ffmpeg"),
    }
}

pub struct Stream {
    pub fps: f64,
    /// An estimate.
    pub frames: usize,
    pub is_hdr: bool,
}

/// What ffmpeg says of a file's first video stream.
pub fn describe(path: &Path) -> Result<Stream> {
    let said = String::from_utf8_lossy(&started(command(path).output())?.stderr).into_owned();
    let lines = || said.lines().map(str::trim);
    let video = lines().find(|line| line.starts_with("Stream #") && line.contains(": Video: "));
    let video = video.with_context(|| match said.contains("Stream #") {
        true => "it has no pictures".into(),
        false => format!("ffmpeg says: {}", last_line(&said)),
    })?;
    let rate =
        |unit: &str| video.split(", ").find_map(|part| part.strip_suffix(unit)?.parse().ok());
    let fps = rate(" fps").or(rate(" tbr")).unwrap_or(30.0);
    let duration = lines().find_map(|line| line.strip_prefix("Duration: ")?.split(',').next());
    let seconds = duration
        .unwrap_or("")
        .split(':')
        .fold(0.0, |sum, it| 60.0 * sum + it.parse().unwrap_or(0.0));
    let is_hdr = ["smpte2084", "arib-std-b67"].iter().any(|transfer| video.contains(transfer));
    Ok(Stream { fps, frames: (seconds * fps) as usize, is_hdr })
}

fn last_line(text: &str) -> String {
    text.trim().lines().next_back().unwrap_or("nothing").chars().take(200).collect()
}

/// Hands over every picture that passes `filters`, none dropped or repeated to keep a frame rate.
pub fn pictures(
    path: &Path,
    filters: &str,
    is_grey: bool,
    mut take: impl FnMut(DynamicImage) -> Result<()>,
) -> Result<()> {
    let mut command = command(path);
    command.args([
        "-loglevel",
        "error",
        "-map",
        "0:V:0",
        "-vf",
        &format!("{filters},setpts=N/TB"),
        "-r",
        "1",
    ]);
    command.args(if is_grey {
        ["-pix_fmt", "gray", "-c:v", "pgm"]
    } else {
        ["-pix_fmt", "rgb24", "-c:v", "ppm"]
    });
    // A pipe for the messages could fill up and stall it.
    let mut messages = tempfile::tempfile()?;
    command.args(["-f", "image2pipe", "-"]).stdout(Stdio::piped()).stderr(messages.try_clone()?);
    let mut ffmpeg = Child(started(command.spawn())?);
    let mut output =
        BufReader::with_capacity(1 << 16, ffmpeg.0.stdout.take().expect("it was piped"));
    while !output.fill_buf()?.is_empty() {
        take(DynamicImage::from_decoder(PnmDecoder::new(&mut output)?)?)?;
    }
    let (status, mut said) = (ffmpeg.0.wait()?, Vec::new());
    messages.rewind().and_then(|()| messages.read_to_end(&mut said))?;
    ensure!(status.success(), "ffmpeg says: {}", last_line(&String::from_utf8_lossy(&said)));
    Ok(())
}
