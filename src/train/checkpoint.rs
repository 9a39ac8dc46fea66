//! The file that resumes a run: a JSON header, the GPU's tables byte for byte, and a checksum.

use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use cubecl::bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::config::Config;
use super::corrections::Fitted;
use super::trainer::{Progress, Trainer};
use crate::gpu::Buffer;
use crate::io;

const MAGIC: &[u8; 8] = b"GAUSPLAT";
const VERSION: u32 = 1;

/// What must not change between a run and its resumption.
#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    pub config: Config,
    /// Each training photo's name and digest.
    pub photos: Vec<(String, u32)>,
    pub points: u32,
}

impl Identity {
    /// The first thing that differs from the `saved` run, in words.
    pub fn difference(&self, saved: &Self) -> Option<String> {
        // How often a run is saved, and where its files lie, do not change what it learns.
        let matters = |(key, _): &(String, _)| {
            !["checkpoint_every", "scene.model", "scene.images", "scene.masks"]
                .contains(&key.as_str())
        };
        let settings =
            |it: &Self| it.config.settings().into_iter().filter(matters).collect::<Vec<_>>();
        first_difference(&settings(saved), &settings(self))
            .map(|(key, was, is)| {
                let show =
                    |value: Option<toml::Value>| value.map_or("unset".into(), |it| it.to_string());
                format!("{key} was {} and is now {}", show(was), show(is))
            })
            .or_else(|| {
                first_difference(&saved.photos, &self.photos).map(|change| match change {
                    (name, None, _) => format!("the photo {name} is new"),
                    (name, _, None) => format!("the photo {name} is gone"),
                    (name, ..) => format!("the photo {name}, its mask or its camera has changed"),
                })
            })
            .or_else(|| {
                (self.points != saved.points).then(|| "the scene's points have changed".into())
            })
    }
}

type Change<T> = (String, Option<T>, Option<T>);

fn first_difference<T: Clone + PartialEq>(
    before: &[(String, T)],
    after: &[(String, T)],
) -> Option<Change<T>> {
    let [was, is] = [before, after]
        .map(|list| list.iter().cloned().collect::<std::collections::HashMap<_, _>>());
    let (key, _) = before.iter().chain(after).find(|(key, _)| was.get(key) != is.get(key))?;
    Some((key.clone(), was.get(key).cloned(), is.get(key).cloned()))
}

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub identity: Identity,
    pub progress: Progress,
    pub splats: usize,
    corrections: Fitted,
}

pub struct Checkpoint {
    pub header: Header,
    /// The model's four tables, the moments, the evidence, and the log of corrections.
    pub tables: Vec<Bytes>,
}

/// The file is whole, but of a later format.
#[derive(Debug, thiserror::Error)]
#[error("it has format version {0}, and this gausplat reads up to {VERSION}: upgrade gausplat")]
pub struct TooNew(u32);

impl Trainer {
    fn saved_buffers(&self) -> Vec<Buffer> {
        let tables = self.stepper.parameters.tables().map(|table| table.head(self.model().len));
        tables.into_iter().chain([self.corrections.log.clone()]).collect()
    }

    pub fn checkpoint(&self, identity: &Identity) -> Result<Checkpoint> {
        let header = Header {
            identity: identity.clone(),
            progress: self.progress,
            splats: self.model().len,
            corrections: self.corrections.fitted.clone(),
        };
        let tables = self.gpu.read_bytes(&self.saved_buffers().iter().collect::<Vec<_>>())?;
        Ok(Checkpoint { header, tables })
    }

    /// The trainer must have room for the checkpoint's splats.
    pub fn restore(&mut self, Checkpoint { header, tables }: Checkpoint) -> Result<()> {
        self.stepper.parameters.model.len = header.splats;
        let buffers = self.saved_buffers();
        let fits = buffers.iter().map(|it| 4 * it.words()).eq(tables.iter().map(|it| it.len()));
        ensure!(fits, "the checkpoint was made on an adapter that divides the photos differently");
        for (buffer, table) in buffers.iter().zip(tables) {
            self.gpu.writer(buffer)?.write(&table);
            self.gpu.submit_writes();
        }
        self.corrections.set(header.corrections);
        self.progress = Progress {
            budget: header.progress.budget.min(self.progress.budget),
            ..header.progress
        };
        Ok(())
    }
}

impl Checkpoint {
    /// After the magic and the version come counted sections, each with its CRC-32.
    pub fn write(&self, out: &mut impl Write) -> Result<()> {
        out.write_all(MAGIC)?;
        out.write_all(&VERSION.to_le_bytes())?;
        out.write_all(&(1 + self.tables.len() as u32).to_le_bytes())?;
        let header = serde_json::to_vec(&self.header)?;
        for section in [&header[..]].into_iter().chain(self.tables.iter().map(|it| &it[..])) {
            out.write_all(&(section.len() as u64).to_le_bytes())?;
            out.write_all(&checksum(section).to_le_bytes())?;
            out.write_all(section)?;
        }
        Ok(())
    }

    pub fn read(path: &Path) -> Result<Self> {
        io::reading(path, |mut file| {
            let len = file.metadata()?.len();
            ensure!(&next(&mut file)? == MAGIC, "it is not a gausplat checkpoint");
            let version = u32::from_le_bytes(next(&mut file)?);
            if version > VERSION {
                bail!(TooNew(version));
            }
            let count = u32::from_le_bytes(next(&mut file)?);
            let mut sections = (0..count).map(|_| {
                let (size, sum) =
                    (u64::from_le_bytes(next(&mut file)?), u32::from_le_bytes(next(&mut file)?));
                ensure!(size <= len, "the file ends too soon");
                let mut section = vec![0; size as usize];
                file.read_exact(&mut section).context("the file ends too soon")?;
                ensure!(checksum(&section) == sum, "it is damaged");
                Ok(Bytes::from_bytes_vec(section))
            });
            let header = serde_json::from_slice(&sections.next().context("it is empty")??)?;
            Ok(Self { header, tables: sections.collect::<Result<_>>()? })
        })
    }
}

fn next<const N: usize>(file: &mut impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact(&mut bytes).context("the file ends too soon")?;
    Ok(bytes)
}

pub fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}
