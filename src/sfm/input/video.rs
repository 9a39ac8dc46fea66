//! A video's best frames as JPEG files. It is decoded twice: small, to choose; then in full.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use glam::Vec2;
use image::{DynamicImage, GrayImage};
use rayon::prelude::*;

use super::ffmpeg::{self, Pixels, Stream};
use super::fix::Fix;
use super::keyframes::{self, Measure};
use super::mend::{Bars, uncomb};
use super::subtitles::Track;
use crate::core::io;
use crate::sfm::progress::{Stage, Watch};

/// The longer side at which sharpness is measured, and at which points are followed.
const MEASURED_SIDE: u32 = 480;
const FOLLOWED_SIDE: u32 = 640;
/// More frames a second than this are skipped when choosing.
const MOST_FPS: f64 = 65.0;
const MOST_FRAMES: usize = 250_000;
/// A video that ffmpeg complains of ends early if it has under this share of its frames.
const WHOLE: f64 = 0.95;
const BATCH: usize = 32;

pub struct Video {
    /// It differs from video to video.
    pub id: usize,
    path: PathBuf,
    stream: Stream,
    /// The share of the width and of the height that lies between any black bars.
    picture: Vec2,
}

#[derive(Clone)]
pub struct Frame {
    pub video: Arc<Video>,
    /// From 0.
    pub number: usize,
}

impl Frame {
    pub fn seconds(&self) -> f64 {
        self.number as f64 / self.video.stream.fps
    }
}

pub struct Extracted {
    pub frames: Vec<(PathBuf, Frame, Option<Fix>)>,
    pub warning: Option<String>,
}

/// Writes `frame_N.jpg` into `folder`, where N is the frame's number.
pub fn extract(path: &Path, id: usize, folder: &Path, watch: &Watch) -> Result<Extracted> {
    let mut video =
        Video { id, path: path.into(), stream: ffmpeg::describe(path)?, picture: Vec2::ONE };
    let (chosen, warning) = video.choose(watch)?;
    let paths: Vec<_> =
        chosen.iter().map(|number| folder.join(format!("frame_{number:06}.jpg"))).collect();
    let (written, video) = (video.write(&chosen, &paths, watch)?, Arc::new(video));
    let track = video.track()?;
    let frame = |(path, number)| {
        let frame = Frame { video: video.clone(), number };
        let fix = track.at(frame.seconds());
        (path, frame, fix)
    };
    Ok(Extracted {
        frames: paths.into_iter().zip(chosen).take(written).map(frame).collect(),
        warning,
    })
}

pub fn subtitle_file(video: &Path) -> Option<PathBuf> {
    ["SRT", "srt"].map(|it| video.with_extension(it)).into_iter().find(|it| it.is_file())
}

fn within(side: u32) -> String {
    format!(
        "scale=w='min(iw,{side})':h='min(ih,{side})':force_original_aspect_ratio=decrease:flags=area"
    )
}

impl Video {
    /// From the subtitles beside it, or else from those in it.
    fn track(&self) -> Result<Track> {
        let text = match subtitle_file(&self.path) {
            Some(path) => io::read_text(&path)?,
            None if self.stream.has_subtitles => ffmpeg::subtitles(&self.path)?,
            None => String::new(),
        };
        Ok(Track::parse(&text))
    }

    /// The numbers of the frames to keep, and a warning if some could not be read.
    fn choose(&mut self, watch: &Watch) -> Result<(Vec<usize>, Option<String>)> {
        let Stream { fps, frames: expected, .. } = self.stream;
        let stride = (fps / MOST_FPS).ceil().max(1.0) as usize;
        let too_long = || format!("it has more than {MOST_FRAMES} frames: cut it into parts");
        ensure!(expected / stride <= MOST_FRAMES, too_long());
        watch.begin(Stage::Reading, expected / stride)?;
        let (mut measures, mut waiting, mut last, mut bars) =
            (Vec::new(), Vec::new(), None, Bars::default());
        let mut measure = |frames: Vec<GrayImage>| {
            let small: Vec<_> = frames.par_iter().map(keyframes::reduced).collect();
            let before = |index: usize| {
                index.checked_sub(1).map_or(last.as_ref().unwrap_or(&small[0]), |it| &small[it])
            };
            let each = frames.par_iter().enumerate();
            measures.par_extend(
                each.map(|(index, frame)| Measure::of(frame, [before(index), &small[index]])),
            );
            frames.iter().step_by(4).for_each(|frame| bars.add(frame));
            last = small.last().cloned();
            ensure!(measures.len() <= MOST_FRAMES, too_long());
            watch.advance(frames.len())
        };
        let filters = format!("select='not(mod(n,{stride}))',{}", within(MEASURED_SIDE));
        let complaint = ffmpeg::pictures(&self.path, Some(&filters), Pixels::Grey, |frame| {
            waiting.push(frame.into_luma8());
            if waiting.len() < BATCH { Ok(()) } else { measure(std::mem::take(&mut waiting)) }
        })?;
        measure(waiting)?;
        self.picture = bars.picture();
        let chosen: Vec<_> =
            keyframes::choose(&measures).into_iter().map(|it| it * stride).collect();
        ensure!(!chosen.is_empty(), "it has no pictures");
        let [read, whole] = [measures.len() * stride, expected].map(|it| it as f64 / fps);
        let warning = complaint.map(|complaint| match read < WHOLE * whole {
            true => format!("ends early, after {read:.1} of its {whole:.1} seconds: copy it again"),
            false => format!("is damaged, and some frames may be spoilt ({complaint})"),
        });
        Ok((chosen, warning.map(|it| format!("{} {it}", self.path.display()))))
    }

    /// The filters that give the frames within `spans`, with square pixels and without their bars.
    fn filters(&self, spans: &[[usize; 2]]) -> String {
        let fields = if self.stream.is_interlaced { "bwdif=mode=send_frame" } else { "null" };
        let matrix = if self.stream.hdr.is_some_and(|it| it.is_wide) { "bt2020" } else { "auto" };
        let Vec2 { x, y } = self.picture;
        format!(
            "{fields},select='{}',scale=w='round(iw*sar)':h=ih:in_color_matrix={matrix}:\
             flags=bicubic+accurate_rnd+full_chroma_int,format={},\
             crop='iw-2*round(iw*(1-{x})/2)':'ih-2*round(ih*(1-{y})/2)'",
            any_of(spans),
            if self.stream.hdr.is_some() { "rgb48be" } else { "rgb24" },
        )
    }

    /// Returns how many of the `chosen` frames there were.
    fn write(&self, chosen: &[usize], paths: &[PathBuf], watch: &Watch) -> Result<usize> {
        watch.begin(Stage::Reading, chosen.len())?;
        let (mut written, mut waiting) = (0, Vec::new());
        let mut write = |frames: Vec<DynamicImage>| {
            let count = frames.len();
            frames.into_par_iter().zip(&paths[written..]).try_for_each(|(frame, path)| {
                let mut frame = match self.stream.hdr {
                    Some(hdr) => hdr.to_srgb(&frame.into_rgb16()),
                    None => frame.into_rgb8(),
                };
                uncomb(&mut frame);
                io::write_image(path, frame)
            })?;
            written = paths.len().min(written + count);
            watch.advance(count)
        };
        let filters = self.filters(&Vec::from_iter(chosen.iter().map(|&it| [it; 2])));
        let pixels = if self.stream.hdr.is_some() { Pixels::Rgb16 } else { Pixels::Rgb };
        ffmpeg::pictures(&self.path, Some(&filters), pixels, |frame| {
            waiting.push(frame);
            if waiting.len() < rayon::current_num_threads() {
                Ok(())
            } else {
                write(std::mem::take(&mut waiting))
            }
        })?;
        write(waiting)?;
        Ok(written)
    }

    /// Hands over every frame from the first to the last of each span, reduced.
    pub fn small_frames(
        &self,
        spans: &[[usize; 2]],
        take: impl FnMut(DynamicImage) -> Result<()>,
    ) -> Result<()> {
        let filters = format!("{},{}", self.filters(spans), within(FOLLOWED_SIDE));
        ffmpeg::pictures(&self.path, Some(&filters), Pixels::Rgb, take).map(drop)
    }
}

/// An expression for the frames of these spans. It is a balanced tree, as ffmpeg limits its depth.
fn any_of(spans: &[[usize; 2]]) -> String {
    match spans {
        [[first, last]] => format!("between(n,{first},{last})"),
        _ => {
            let (early, late) = spans.split_at(spans.len() / 2);
            format!("({}+{})", any_of(early), any_of(late))
        }
    }
}
