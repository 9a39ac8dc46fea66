//! The file that resumes a run: a JSON header, the GPU's tables byte for byte, and a checksum.

use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use cubecl::bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::corrections::Fitted;
use super::identity::Identity;
use super::trainer::{Progress, Trainer};
use crate::camera::Extent;
use crate::gpu::Buffer;
use crate::io::{self, TRUNCATED, checksum};

const MAGIC: &[u8; 8] = b"GAUSPLAT";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub identity: Identity,
    pub progress: Progress,
    pub splats: usize,
    /// Positions count from its centre, however a later release would measure the scene.
    pub extent: Extent,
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
            extent: self.extent,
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
                ensure!(size <= len, TRUNCATED);
                let mut section = vec![0; size as usize];
                file.read_exact(&mut section).context(TRUNCATED)?;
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
    file.read_exact(&mut bytes).context(TRUNCATED)?;
    Ok(bytes)
}
