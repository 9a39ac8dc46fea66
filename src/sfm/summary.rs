//! What `gausplat info` says of photos or a video that have no poses yet.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::Serialize;

use super::decoded::Decoded;
use super::input::{Source, gather};
use super::progress::{Stage, Watch};
use super::shot::{Shot, blurred, originals};
use crate::core::io::unfinished::Unfinished;
use crate::core::{Error, Reporter};
use crate::scene::{self, DatasetOptions, Skipped};

#[derive(Serialize)]
pub struct CaptureSummary {
    /// Photos or chosen frames that can be read, without copies.
    pub photos: usize,
    pub sizes: BTreeMap<String, usize>,
    pub cameras: BTreeMap<String, usize>,
    /// How many photos have a position, and how many a mask.
    pub gps: usize,
    pub masks: usize,
    pub blurred: Vec<String>,
    pub skipped: Vec<Skipped>,
    pub warnings: Vec<String>,
}

impl CaptureSummary {
    /// Decodes every photo, so that broken and blurred ones are found.
    pub fn of(input: &Path, options: &DatasetOptions, reporter: &Reporter) -> Result<Self> {
        let (watch, temporary) = (Watch::new(|it| it.tell(reporter)), std::env::temp_dir());
        let scratch =
            Unfinished::folder_in(&temporary).with_context(|| Error::writing(temporary))?;
        let (sources, warnings) = gather(&[input.into()], scratch.path(), options, &watch)?;
        watch.begin(Stage::Reading, sources.len())?;
        let sizes = sources.iter().filter_map(|it| scene::stored_size(&it.path).ok());
        let read = |source: Source| {
            let name = source.name.clone();
            let shot = Decoded::new(&source, options, usize::MAX)
                .and_then(|it| Shot::new(source, it, 1.0));
            let shot = shot.map(|mut it| {
                it.picture = None;
                it
            });
            watch.advance(1).map(|()| shot.map_err(|error| Skipped::new(&name, &error)))
        };
        let decoders = scene::decoders(sizes.collect::<Vec<_>>())?;
        let read: Vec<_> =
            decoders.install(|| sources.into_par_iter().map(read).collect::<Result<_>>())?;
        let (mut shots, mut skipped) = (Vec::new(), Vec::new());
        for outcome in read {
            outcome.map_or_else(|it| skipped.push(it), |it| shots.push(it));
        }
        let mut kept = Vec::new();
        for ((shot, original), is_blurred) in
            shots.iter().zip(originals(&shots)).zip(blurred(&shots))
        {
            match original.map(|it| format!("it is a copy of {}", shots[it].source.name)) {
                Some(reason) => skipped.push(Skipped { name: shot.source.name.clone(), reason }),
                None => kept.push((shot, is_blurred)),
            }
        }
        let tally = |kind: fn(&Shot) -> String| {
            let mut counts = BTreeMap::new();
            kept.iter().for_each(|it| *counts.entry(kind(it.0)).or_default() += 1);
            counts
        };
        Ok(Self {
            photos: kept.len(),
            sizes: tally(|it| format!("{}x{}", it.size.x, it.size.y)),
            cameras: tally(camera),
            gps: kept.iter().filter(|it| it.0.tags.fix.is_some()).count(),
            masks: kept.iter().filter(|it| it.0.source.mask.is_some()).count(),
            blurred: kept.iter().filter(|it| it.1).map(|it| it.0.source.name.clone()).collect(),
            skipped,
            warnings,
        })
    }
}

fn camera(shot: &Shot) -> String {
    let name = Some(shot.tags.camera.trim()).filter(|it| !it.is_empty()).unwrap_or("unknown");
    match shot.tags.focal_length {
        _ if shot.is_panorama => format!("{name}, 360°"),
        Some(millimetres) => format!("{name} at {} mm", millimetres as f32),
        None => name.into(),
    }
}
