//! Decoding every photo once, for its features, its tags and its colours.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use image::DynamicImage;
use rayon::prelude::*;

use super::decoded::Decoded;
use super::features::{Extractor, Features};
use super::input::Source;
use super::progress::{Stage, Watch};
use super::shot::{Shot, originals};
use crate::core::is_out_of_memory;
use crate::gpu::Gpu;
use crate::scene::{self, DatasetOptions, Downscale};

/// While one waits for the GPU, others can queue their work.
const EXTRACTORS: usize = 3;

pub struct Extracted {
    pub shots: Vec<Shot>,
    pub features: Vec<Features>,
    pub broken: Vec<scene::Skipped>,
    pub warnings: Vec<String>,
}

pub fn extract(
    gpu: &Gpu,
    sources: Vec<Source>,
    options: &DatasetOptions,
    (cache_bytes, downscale): (u64, Downscale),
    watch: &Watch,
) -> Result<Extracted> {
    watch.begin(Stage::Features, sources.len())?;
    let sizes: Vec<_> =
        sources.par_iter().filter_map(|source| scene::stored_size(&source.path).ok()).collect();
    let max_pixels = Extractor::max_pixels(gpu);
    let largest = |limit| sizes.iter().map(|&size| Extractor::working_size(size, limit).1).max();
    let [pixels, wanted] = [max_pixels, usize::MAX].map(|limit| largest(limit).unwrap_or(1));
    let warning = (pixels < wanted).then(|| {
        let cause = match Extractor::bytes(wanted) > gpu.bytes_free() {
            true => format!(
                "for the full one, give --memory {}MB",
                Gpu::limit_for(Extractor::bytes(wanted)).div_ceil(1_000_000)
            ),
            false => "this adapter's buffers hold no more".into(),
        };
        format!("features were found at a lower resolution, which gives fewer points: {cause}")
    });
    let mut extractors = vec![Mutex::new(Extractor::new(gpu, pixels)?)];
    for _ in 1..if gpu.adapter().is_software() { 1 } else { EXTRACTORS } {
        match Extractor::new(gpu, pixels) {
            Err(error) if is_out_of_memory(&error) => break,
            extractor => extractors.push(Mutex::new(extractor?)),
        }
    }
    let factor = downscale.factor(sizes.iter().map(|it| it.max_element().into()));
    let room = AtomicU64::new(cache_bytes);
    let one = |(index, source): (usize, Source)| {
        watch.check()?;
        let decoded = match Decoded::new(&source, options, max_pixels) {
            Ok(decoded) => decoded,
            Err(error) => {
                return watch.advance(1).map(|()| Err(scene::Skipped::new(&source.name, &error)));
            }
        };
        let free = extractors.iter().find_map(|it| it.try_lock().ok());
        let mut extractor =
            free.unwrap_or_else(|| extractors[index % extractors.len()].lock().unwrap());
        let features = extractor.extract(&decoded.grey, |position| decoded.allows(position))?;
        drop(extractor);
        let colours = features.keypoints.iter().map(|it| decoded.colour(it.position)).collect();
        let mut shot = Shot::new(source, decoded, factor)?;
        let is_too_large = |it: &mut DynamicImage| {
            room.try_update(Relaxed, Relaxed, |room| room.checked_sub(it.as_bytes().len() as u64))
                .is_err()
        };
        shot.picture.take_if(is_too_large);
        shot.colours = colours;
        watch.advance(1)?;
        Ok(Ok((shot, features)))
    };
    let all: Result<Vec<_>> = scene::decoders(sizes)?
        .install(|| sources.into_par_iter().with_max_len(1).enumerate().map(one).collect());
    let mut extracted = Extracted {
        shots: Vec::new(),
        features: Vec::new(),
        broken: Vec::new(),
        warnings: Vec::from_iter(warning),
    };
    for outcome in all? {
        match outcome {
            Ok((shot, features)) => {
                extracted.shots.push(shot);
                extracted.features.push(features);
            }
            Err(skipped) => extracted.broken.push(skipped),
        }
    }
    extracted.drop_copies();
    Ok(extracted)
}

impl Extracted {
    /// A copy shows no parallax, and would be held out while its original is trained on.
    fn drop_copies(&mut self) {
        let originals = originals(&self.shots);
        let copies: Vec<_> =
            (0..).zip(&originals).filter_map(|(copy, it)| Some([copy, (*it)?])).collect();
        self.warnings.extend(copies.first().map(|first| {
            let [copy, original] = first.map(|it| &self.shots[it].source.name);
            format!(
                "passed over {} copies of other photos, such as {copy} of {original}",
                copies.len()
            )
        }));
        let all = self.shots.drain(..).zip(self.features.drain(..)).zip(originals);
        (self.shots, self.features) = all.filter(|it| it.1.is_none()).map(|it| it.0).unzip();
    }
}
