//! Decoding every photo once, for its features, its tags and its colours.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use image::DynamicImage;
use rayon::prelude::*;

use super::decoded::Decoded;
use super::features::{Extractor, ExtractorPool, Features};
use super::input::Source;
use super::progress::{Stage, Watch};
use super::shot::{Shot, originals};
use crate::gpu::Gpu;
use crate::scene::{self, DatasetOptions, Downscale};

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
    let extractors = ExtractorPool::new(gpu, pixels)?;
    let factor = downscale.factor(sizes.iter().map(|it| it.max_element().into()));
    let room = AtomicU64::new(cache_bytes);
    let one = |source: Source| {
        watch.check()?;
        let decoded = match Decoded::new(&source, options, max_pixels) {
            Ok(decoded) => decoded,
            Err(error) => {
                return watch.advance(1).map(|()| Err(scene::Skipped::new(&source.name, &error)));
            }
        };
        let features = extractors.extract(&decoded.grey, |position| decoded.allows(position))?;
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
        .install(|| sources.into_par_iter().with_max_len(1).map(one).collect());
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
