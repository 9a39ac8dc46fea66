//! A video's best frames as JPEG files. It is decoded twice: small, to choose; then in full.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use image::{DynamicImage, GrayImage};
use rayon::prelude::*;

use super::ffmpeg;
use super::keyframes::{self, Measure};
use crate::core::io;
use crate::sfm::progress::{Stage, Watch};

/// Sharpness is measured at up to this size.
const SMALL: &str =
    "scale=w='min(iw,480)':h='min(ih,480)':force_original_aspect_ratio=decrease:flags=area";
const TO_SDR: &str = "zscale=t=linear:npl=203,format=gbrpf32le,zscale=p=bt709,tonemap=mobius:desat=0,zscale=t=iec61966-2-1";
/// More frames a second than this are skipped.
const MOST_FPS: f64 = 65.0;
const MOST_FRAMES: usize = 250_000;
const BATCH: usize = 32;

/// Writes `frame_N.jpg` into `folder`, where N counts the video's frames from 0.
pub fn extract(video: &Path, folder: &Path, watch: &Watch) -> Result<Vec<PathBuf>> {
    let stream = ffmpeg::describe(video)?;
    let stride = (stream.fps / MOST_FPS).ceil().max(1.0) as usize;
    let too_long = || format!("it has more than {MOST_FRAMES} frames: cut it into parts");
    ensure!(stream.frames / stride <= MOST_FRAMES, too_long());
    watch.begin(Stage::Reading, stream.frames / stride)?;
    let (mut measures, mut waiting, mut last) = (Vec::new(), Vec::new(), None);
    let mut measure = |frames: Vec<GrayImage>| {
        let small: Vec<_> = frames.par_iter().map(keyframes::reduced).collect();
        let before = |index: usize| {
            index.checked_sub(1).map_or(last.as_ref().unwrap_or(&small[0]), |it| &small[it])
        };
        let each = frames.par_iter().enumerate();
        measures.par_extend(
            each.map(|(index, frame)| Measure::of(frame, [before(index), &small[index]])),
        );
        last = small.last().cloned();
        ensure!(measures.len() <= MOST_FRAMES, too_long());
        watch.advance(frames.len())
    };
    ffmpeg::pictures(video, &format!("select='not(mod(n,{stride}))',{SMALL}"), true, |frame| {
        waiting.push(frame.into_luma8());
        if waiting.len() < BATCH { Ok(()) } else { measure(std::mem::take(&mut waiting)) }
    })?;
    measure(waiting)?;
    let chosen: Vec<_> = keyframes::choose(&measures).into_iter().map(|it| it * stride).collect();
    ensure!(!chosen.is_empty(), "it has no pictures");

    watch.begin(Stage::Reading, chosen.len())?;
    let mut paths: Vec<_> =
        chosen.iter().map(|index| folder.join(format!("frame_{index:06}.jpg"))).collect();
    let (mut written, mut waiting) = (0, Vec::new());
    let mut write = |frames: Vec<DynamicImage>| {
        let count = frames.len();
        frames
            .into_par_iter()
            .zip(&paths[written..])
            .try_for_each(|(frame, path)| io::write_image(path, frame))?;
        written = paths.len().min(written + count);
        watch.advance(count)
    };
    let colour = if stream.is_hdr { TO_SDR } else { "null" };
    let filters = format!(
        "select='{}',{colour},scale=w='round(iw*sar)':h=ih:flags=bicubic+accurate_rnd+full_chroma_int",
        any_of(&chosen)
    );
    ffmpeg::pictures(video, &filters, false, |frame| {
        waiting.push(frame);
        if waiting.len() < rayon::current_num_threads() {
            Ok(())
        } else {
            write(std::mem::take(&mut waiting))
        }
    })?;
    write(waiting)?;
    paths.truncate(written);
    Ok(paths)
}

/// An expression for these frames. It is a balanced tree, as ffmpeg limits its depth.
fn any_of(frames: &[usize]) -> String {
    match frames {
        [frame] => format!("eq(n,{frame})"),
        _ => {
            let (early, late) = frames.split_at(frames.len() / 2);
            format!("({}+{})", any_of(early), any_of(late))
        }
    }
}
