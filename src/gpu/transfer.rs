//! Copies between the host and the GPU.

use std::sync::mpsc;

use anyhow::Result;
use bytemuck::Pod;
use rayon::prelude::*;

use super::buffer::Buffer;
use super::device::Gpu;

impl Gpu {
    pub(crate) fn upload<T: Pod>(&self, data: &[T]) -> Result<Buffer> {
        let buffer = self.alloc(size_of_val(data) / 4)?;
        self.write(&buffer, data);
        self.submit_writes();
        Ok(buffer)
    }

    /// Overwrites the start of `buffer`, in order with the kernels.
    pub(crate) fn write<T: Pod>(&self, buffer: &Buffer, data: &[T]) {
        self.submit();
        self.write_ahead(buffer, data);
    }

    /// As [`Self::write`], but may overtake queued kernels, so none of them may use the buffer.
    pub(crate) fn write_ahead<T: Pod>(&self, buffer: &Buffer, data: &[T]) {
        let bytes = bytemuck::cast_slice(data);
        assert!(bytes.len() <= 4 * buffer.words(), "a write passes the end of its buffer");
        self.setup.queue.write_buffer(buffer.raw(), buffer.offset(), bytes);
    }

    /// Starts the copies of earlier writes, so that their staging memory is soon free again.
    pub(crate) fn submit_writes(&self) {
        self.setup.queue.submit([]);
    }

    /// Waits for the kernels queued so far, and reads what they wrote.
    pub(crate) fn read_bytes(&self, buffers: &[&Buffer]) -> Result<Vec<Vec<u8>>> {
        self.start_read(buffers, None).wait()
    }

    pub(crate) fn read<T: Pod>(&self, buffer: &Buffer) -> Result<Vec<T>> {
        Ok(bytemuck::pod_collect_to_vec(&self.read_bytes(&[buffer])?[0]))
    }

    /// Queues a read of what the kernels so far will have written. Later ones may overwrite it.
    pub(crate) fn start_read(&self, buffers: &[&Buffer], landing: Option<Landing>) -> Reading {
        self.submit();
        let parts = buffers.iter().map(|it| (it.raw(), it.offset(), 4 * it.words() as u64));
        self.start_copies(&parts.collect::<Vec<_>>(), landing)
    }

    /// Host memory for a read of buffers of up to these many words. Large ones take a while to
    /// make, which need not be on the thread that queues kernels.
    pub(crate) fn landing(&self, words: impl Iterator<Item = usize>) -> Landing {
        let buffer = |words: usize| {
            self.setup.device.create_buffer(&wgpu::BufferDescriptor {
                label: Some("landing"),
                size: 4 * words.max(1) as u64,
                usage: wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST,
                mapped_at_creation: false,
            })
        };
        Landing(words.map(buffer).collect())
    }

    /// Each part is a buffer, an offset and a size.
    pub(super) fn start_copies(
        &self,
        parts: &[(&wgpu::Buffer, u64, u64)],
        landing: Option<Landing>,
    ) -> Reading {
        let landing =
            landing.unwrap_or_else(|| self.landing(parts.iter().map(|it| it.2 as usize / 4)));
        let mut encoder = self.setup.device.create_command_encoder(&Default::default());
        let (sender, mapped) = mpsc::channel();
        for (&(from, offset, size), to) in parts.iter().zip(&landing.0).filter(|it| it.0.2 > 0) {
            encoder.copy_buffer_to_buffer(from, offset, to, 0, size);
            let sender = sender.clone();
            encoder.map_buffer_on_submit(to, wgpu::MapMode::Read, ..size, move |outcome| {
                sender.send(outcome).ok();
            });
        }
        let submission = self.setup.queue.submit([encoder.finish()]);
        let sizes = parts.iter().map(|it| it.2).collect();
        Reading { gpu: self.clone(), landing, sizes, submission, mapped }
    }
}

#[derive(Clone)]
pub struct Landing(Vec<wgpu::Buffer>);

/// A read under way, which any thread can wait for.
pub struct Reading {
    gpu: Gpu,
    landing: Landing,
    sizes: Vec<u64>,
    submission: wgpu::SubmissionIndex,
    mapped: mpsc::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

impl Reading {
    pub fn wait(self) -> Result<Vec<Vec<u8>>> {
        let Self { gpu, landing, sizes, submission, mapped } = self;
        gpu.wait_for(submission)?;
        gpu.check(mapped.iter().collect::<Result<(), _>>())?;
        let copy = |(buffer, &size): (&wgpu::Buffer, &u64)| {
            if size == 0 {
                return Ok(Vec::new());
            }
            let bytes = gpu.check(buffer.get_mapped_range(..size))?.to_vec();
            buffer.unmap();
            Ok(bytes)
        };
        // Faulting in fresh pages is most of a large read.
        match sizes.iter().sum::<u64>() > 1 << 24 {
            true => landing.0.par_iter().zip(&sizes).map(copy).collect(),
            false => landing.0.iter().zip(&sizes).map(copy).collect(),
        }
    }
}
