//! Buffers that stay on the GPU while there is room, and otherwise wait in a temporary file.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};

use anyhow::{Context, Result};

use crate::core::Error;
use crate::gpu::{Buffer, Gpu};

pub enum Stashed {
    Resident(Buffer),
    Spilled { offset: u64, bytes: usize },
}

pub struct Stash {
    gpu: Gpu,
    /// It keeps buffers on the GPU while more bytes than this are free.
    reserve: u64,
    file: Option<File>,
}

impl Stash {
    pub fn new(gpu: &Gpu) -> Self {
        Self { gpu: gpu.clone(), reserve: gpu.bytes_free() / 3 * 2, file: None }
    }

    pub fn put(&mut self, buffer: Buffer) -> Result<Stashed> {
        if self.gpu.bytes_free() > self.reserve {
            return Ok(Stashed::Resident(buffer));
        }
        let offset = self.file_at(SeekFrom::End(0))?.stream_position()?;
        let stashed = Stashed::Spilled { offset, bytes: 4 * buffer.words() };
        self.keep(&stashed, &buffer).map(|()| stashed)
    }

    pub fn get(&mut self, stashed: &Stashed) -> Result<Buffer> {
        match *stashed {
            Stashed::Resident(ref buffer) => Ok(buffer.clone()),
            Stashed::Spilled { offset, bytes } => {
                let mut data = vec![0u8; bytes];
                self.file_at(SeekFrom::Start(offset))?.read_exact(&mut data)?;
                self.gpu.upload(&data)
            }
        }
    }

    /// Stores the changes to what [`Self::get`] gave.
    pub fn keep(&mut self, stashed: &Stashed, buffer: &Buffer) -> Result<()> {
        let Stashed::Spilled { offset, .. } = *stashed else { return Ok(()) };
        let data = self.gpu.read::<u8>(buffer)?;
        let written = self.file_at(SeekFrom::Start(offset))?.write_all(&data);
        written.with_context(|| Error::writing(std::env::temp_dir()))
    }

    fn file_at(&mut self, place: SeekFrom) -> Result<&mut File> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok);
        let file = self.file.insert(file.with_context(|| Error::writing(std::env::temp_dir()))?);
        file.seek(place)?;
        Ok(file)
    }
}
