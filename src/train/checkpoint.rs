//! The file that resumes a run: a JSON header, and the GPU's tables byte for byte.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use glam::DVec3;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::identity::Identity;
use super::refine::{Correction, Corrections, ViewUpdate};
use super::state::State;
use super::trainer::Counters;
use crate::core::io::{self, TRUNCATED, checksum};
use crate::geometry::Extent;
use crate::render::Precision;

const MAGIC: &[u8; 8] = b"GAUSPLAT";
const VERSION: u32 = 4;

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub identity: Identity,
    #[serde(rename = "progress")]
    pub counters: Counters,
    pub splats: usize,
    /// The number of splats on each page. Version 1 has one page.
    #[serde(default)]
    pages: Vec<usize>,
    extent: Extent,
    #[serde(default, rename = "fitted")]
    pub corrections: Corrections,
    #[serde(default, rename = "findings")]
    updates: Vec<Option<ViewUpdate>>,
    /// What version 1 has in place of those two.
    #[serde(default, skip_serializing, rename = "corrections")]
    version_1: Option<EarlyCorrections>,
    /// How the colours are stored. Version 1 has only floats.
    #[serde(default)]
    precision: Precision,
}

/// For each photo its log gain, translation and rotation. Their gradients were a last table.
#[derive(Deserialize)]
struct EarlyCorrections {
    photos: Vec<[EarlyParameter; 3]>,
}

#[derive(Deserialize)]
struct EarlyParameter {
    value: DVec3,
}

pub struct Checkpoint<Table = Vec<u8>> {
    pub identity: Identity,
    pub state: State<Table>,
}

/// The file is whole, but of a later format.
#[derive(Debug, thiserror::Error)]
#[error("it has format version {0}, and this gausplat reads up to {VERSION}: upgrade gausplat")]
pub struct TooNew(u32);

impl Checkpoint<&[u8]> {
    /// After the magic and the version come counted sections, each with its CRC-32.
    pub fn write(&self, out: &mut impl Write) -> Result<()> {
        let State { counters, pages, extent, corrections, updates, tables, precision } =
            &self.state;
        let header = serde_json::to_vec(&Header {
            identity: self.identity.clone(),
            counters: *counters,
            splats: pages.iter().sum(),
            pages: pages.clone(),
            extent: *extent,
            corrections: corrections.clone(),
            updates: updates.clone(),
            version_1: None,
            precision: *precision,
        })?;
        out.write_all(MAGIC)?;
        out.write_all(&VERSION.to_le_bytes())?;
        out.write_all(&(1 + tables.len() as u32).to_le_bytes())?;
        let sections: Vec<_> = [&header[..]].into_iter().chain(tables.iter().copied()).collect();
        let checksums: Vec<_> = sections.par_iter().map(|it| checksum(it)).collect();
        for (section, checksum) in sections.into_iter().zip(checksums) {
            out.write_all(&(section.len() as u64).to_le_bytes())?;
            out.write_all(&checksum.to_le_bytes())?;
            out.write_all(section)?;
        }
        Ok(())
    }
}

impl Checkpoint {
    pub fn read(path: &Path) -> Result<Self> {
        io::reading(path, |file| {
            let (header, tables) = open(file)?;
            let Header {
                identity, counters, pages, extent, corrections, updates, precision, ..
            } = header;
            let tables = tables.collect::<Result<_>>()?;
            let mut state =
                State { counters, pages, extent, corrections, updates, tables, precision };
            if let Some(EarlyCorrections { photos }) = header.version_1 {
                let correction = |it: [EarlyParameter; 3]| {
                    let [log_gain, translation, rotation] = it.map(|it| it.value);
                    Correction { log_gain, translation, rotation, ..Default::default() }
                };
                (state.pages, state.updates) = (vec![header.splats], vec![None; photos.len()]);
                state.corrections.photos = photos.into_iter().map(correction).collect();
                state.tables.pop();
            }
            Ok(Self { identity, state })
        })
    }

    /// The state, if the run is still the one that was saved. `is_inherited` says that another
    /// release saved it.
    pub fn resumed_as(self, now: &Identity, is_inherited: bool) -> Result<State> {
        let Self { identity: old, mut state } = self;
        let mut saved = if is_inherited { now.adopt(&old) } else { old.clone() };
        let config = &mut saved.config;
        // Version 1 has none of these three settings.
        config.loss.transmittance_cutoff =
            config.loss.transmittance_cutoff.or(now.config.loss.transmittance_cutoff);
        if config.detect == Default::default() {
            config.detect = now.config.detect;
        }
        let is_finished = config.steps == Some(state.counters.step);
        // Regularisation follows the length of the run, and a finished one may be made longer.
        if is_finished || config.regularisation == Default::default() {
            config.regularisation = now.config.regularisation;
        }
        if is_finished {
            config.steps = config.steps.max(now.config.steps);
        }
        if let Some(difference) = now.difference(&saved) {
            bail!(difference);
        }
        let [before, after] =
            [&old, now].map(|it| it.photos.iter().map(|photo| &photo.0).collect::<Vec<_>>());
        if before != after {
            let places: HashMap<_, _> = before.into_iter().zip(0..).collect();
            let kept = state.corrections.of(after.iter().map(|name| places.get(name).copied()));
            (state.corrections.photos, state.corrections.blurs) = (kept.photos, kept.blurs);
            state.updates = vec![None; after.len()];
        }
        Ok(state)
    }

    pub fn read_header(path: &Path) -> Result<Header> {
        io::reading(path, |file| Ok(open(file)?.0))
    }
}

/// The header, and the tables that follow it.
fn open(mut file: File) -> Result<(Header, impl Iterator<Item = Result<Vec<u8>>>)> {
    let len = file.metadata()?.len();
    ensure!(&next(&mut file)? == MAGIC, "it is not a gausplat checkpoint");
    let version = u32::from_le_bytes(next(&mut file)?);
    if version > VERSION {
        bail!(TooNew(version));
    }
    ensure!([1, 3, VERSION].contains(&version), "no release wrote its format version, {version}");
    let count = u32::from_le_bytes(next(&mut file)?);
    let mut sections = (0..count).map(move |_| {
        let (size, sum) =
            (u64::from_le_bytes(next(&mut file)?), u32::from_le_bytes(next(&mut file)?));
        ensure!(size <= len, TRUNCATED);
        let mut section = vec![0; size as usize];
        file.read_exact(&mut section).context(TRUNCATED)?;
        ensure!(checksum(&section) == sum, "it is damaged");
        Ok(section)
    });
    let header = serde_json::from_slice(&sections.next().context("it is empty")??)?;
    Ok((header, sections))
}

fn next<const N: usize>(file: &mut impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact(&mut bytes).context(TRUNCATED)?;
    Ok(bytes)
}
