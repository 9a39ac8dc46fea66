//! Decoding every photo once, for its features, its tags and its colours.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use glam::UVec2;
use image::DynamicImage;
use rayon::prelude::*;

use super::decoded::Decoded;
use super::features::{Extractor, Features};
use super::input::{Source, Tags};
use super::panorama::is_panorama;
use super::progress::{Stage, Watch};
use crate::core::is_out_of_memory;
use crate::gpu::Gpu;
use crate::scene::{self, DatasetOptions};

/// While one waits for the GPU, others can queue their work.
const EXTRACTORS: usize = 3;

/// What is known of a photo besides its features.
pub struct Shot {
    pub source: Source,
    pub size: UVec2,
    /// The size in which its keypoints are given.
    pub working_size: UVec2,
    pub tags: Tags,
    pub sharpness: f64,
    pub is_panorama: bool,
    /// Whether a mask or its alpha leaves out some of it.
    pub is_masked: bool,
    /// At each keypoint.
    pub colours: Vec<[u8; 3]>,
    /// Kept for training, while there is room.
    pub picture: Option<DynamicImage>,
}

pub struct Extracted {
    pub shots: Vec<Shot>,
    pub features: Vec<Features>,
    pub broken: Vec<scene::Skipped>,
    /// If the photos had to be searched at a lower resolution.
    pub warning: Option<String>,
}

pub fn extract(
    gpu: &Gpu,
    sources: Vec<Source>,
    options: &DatasetOptions,
    cache_bytes: u64,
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
        let is_masked = decoded.is_masked();
        let Decoded { picture, grey, sharpness, tags, .. } = decoded;
        let (size, working_size) =
            (UVec2::new(picture.width(), picture.height()), UVec2::from(grey.dimensions()));
        let bytes = picture.as_bytes().len() as u64;
        let picture = room
            .try_update(Relaxed, Relaxed, |room| room.checked_sub(bytes))
            .is_ok()
            .then_some(picture);
        watch.advance(1)?;
        Ok(Ok((
            Shot {
                source,
                size,
                working_size,
                tags,
                sharpness,
                is_panorama: is_panorama(&grey),
                is_masked,
                colours,
                picture,
            },
            features,
        )))
    };
    let all: Result<Vec<_>> = scene::decoders(sizes)?
        .install(|| sources.into_par_iter().with_max_len(1).enumerate().map(one).collect());
    let mut extracted =
        Extracted { shots: Vec::new(), features: Vec::new(), broken: Vec::new(), warning };
    for outcome in all? {
        match outcome {
            Ok((shot, features)) => {
                extracted.shots.push(shot);
                extracted.features.push(features);
            }
            Err(skipped) => extracted.broken.push(skipped),
        }
    }
    Ok(extracted)
}
