//! Pictures out of ffmpeg, which turns them upright by their rotation tags.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, ErrorKind, Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use image::DynamicImage;
use image::codecs::pnm::PnmDecoder;

use super::hdr::{Hdr, Transfer};
use crate::core::io::Child;

/// ffmpeg's exit code after a signal.
const INTERRUPTED: i32 = 255;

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
    pub hdr: Option<Hdr>,
    pub is_interlaced: bool,
    pub has_subtitles: bool,
}

/// What ffmpeg says of a file's first video stream.
pub fn describe(path: &Path) -> Result<Stream> {
    let said = String::from_utf8_lossy(&started(command(path).output())?.stderr).into_owned();
    let lines = || said.lines().map(str::trim);
    let video = lines().find(|line| line.starts_with("Stream #") && line.contains(": Video: "));
    let video = video.with_context(|| match said.contains("Stream #") {
        true => "it has no pictures".into(),
        false if said.contains("moov atom not found") => {
            "it is cut short, and has lost its index: copy it again".into()
        }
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
    let transfers = [("smpte2084", Transfer::Pq), ("arib-std-b67", Transfer::Hlg)];
    let transfer = transfers.into_iter().find(|it| video.contains(it.0));
    // Its tags are "matrix/primaries/transfer". HDR that names no primaries has BT.2020's.
    let hdr = transfer.map(|(name, transfer)| Hdr {
        transfer,
        is_wide: !video.contains(&format!("bt709/{name}")),
    });
    let is_interlaced =
        ["top first", "bottom first", "coded first"].iter().any(|it| video.contains(it));
    Ok(Stream {
        fps,
        frames: (seconds * fps) as usize,
        hdr,
        is_interlaced,
        has_subtitles: said.contains(": Subtitle: "),
    })
}

/// Its first track of subtitles, as SubRip text. Empty if they are pictures.
pub fn subtitles(path: &Path) -> Result<String> {
    let output = started(command(path).args(["-map", "0:s:0", "-f", "srt", "-"]).output())?;
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn last_line(text: &str) -> String {
    text.trim().lines().next_back().unwrap_or("nothing").chars().take(200).collect()
}

#[derive(Clone, Copy)]
pub enum Pixels {
    Grey,
    Rgb,
    Rgb16,
}

/// Hands over every picture of a video that passes `filters`, none dropped or repeated to keep a
/// frame rate. With no filters it is a photo, whose tiles ffmpeg joins only if it may choose the
/// stream. Returns ffmpeg's complaint, if it had one and yet gave some pictures.
pub fn pictures(
    path: &Path,
    filters: Option<&str>,
    pixels: Pixels,
    mut take: impl FnMut(DynamicImage) -> Result<()>,
) -> Result<Option<String>> {
    let mut command = command(path);
    command.args(["-loglevel", "error"]);
    if let Some(filters) = filters {
        command.args(["-map", "0:V:0", "-vf", &format!("{filters},setpts=N/TB"), "-r", "1"]);
    }
    let (format, codec) = match pixels {
        Pixels::Grey => ("gray", "pgm"),
        Pixels::Rgb => ("rgb24", "ppm"),
        Pixels::Rgb16 => ("rgb48be", "ppm"),
    };
    command.args(["-pix_fmt", format, "-c:v", codec]);
    // A pipe for the messages could fill up and stall it.
    let mut messages = tempfile::tempfile()?;
    command.args(["-f", "image2pipe", "-"]).stdout(Stdio::piped()).stderr(messages.try_clone()?);
    let mut ffmpeg = Child(started(command.spawn())?);
    let mut output =
        BufReader::with_capacity(1 << 16, ffmpeg.0.stdout.take().expect("it was piped"));
    let has_pictures = !output.fill_buf()?.is_empty();
    while !output.fill_buf()?.is_empty() {
        take(DynamicImage::from_decoder(PnmDecoder::new(&mut output)?)?)?;
    }
    let (status, mut said) = (ffmpeg.0.wait()?, Vec::new());
    messages.rewind().and_then(|()| messages.read_to_end(&mut said))?;
    let complaint = format!("ffmpeg says: {}", last_line(&String::from_utf8_lossy(&said)));
    // With no code, it was killed.
    ensure!(
        status.success() || has_pictures && status.code().is_some_and(|it| it != INTERRUPTED),
        complaint
    );
    Ok((!said.is_empty()).then_some(complaint))
}
