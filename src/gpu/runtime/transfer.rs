//! Copies between the host and the GPU.

use std::sync::{Arc, Mutex, mpsc};

use anyhow::Result;
use bytemuck::Pod;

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
        self.start_read(buffers, &Staging::default()).wait()
    }

    pub(crate) fn read<T: Pod>(&self, buffer: &Buffer) -> Result<Vec<T>> {
        self.start_read(&[buffer], &Staging::default())
            .wait_with(|it| bytemuck::pod_collect_to_vec(it[0]))
    }

    /// Queues a read of what the kernels so far will have written. Later ones may overwrite it.
    pub(crate) fn start_read(&self, buffers: &[&Buffer], staging: &Staging) -> Reading {
        self.submit();
        let parts = buffers.iter().map(|it| (it.raw(), it.offset(), 4 * it.words() as u64));
        self.start_copies(&parts.collect::<Vec<_>>(), staging)
    }

    fn staging_buffer(&self, size: u64) -> wgpu::Buffer {
        self.setup.device.create_buffer(&wgpu::BufferDescriptor {
            label: Some("staging"),
            size,
            usage: wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST,
            mapped_at_creation: false,
        })
    }

    /// Each part is a buffer, an offset and a size.
    pub(in crate::gpu) fn start_copies(
        &self,
        parts: &[(&wgpu::Buffer, u64, u64)],
        staging: &Staging,
    ) -> Reading {
        let target = |size| staging.take(size).unwrap_or_else(|| self.staging_buffer(size));
        let targets: Vec<_> = parts.iter().map(|it| (target(it.2.max(8)), it.2)).collect();
        let mut encoder = self.setup.device.create_command_encoder(&Default::default());
        let (sender, mapped) = mpsc::channel();
        for (&(from, offset, size), (to, _)) in parts.iter().zip(&targets) {
            encoder.copy_buffer_to_buffer(from, offset, to, 0, size);
            let sender = sender.clone();
            encoder.map_buffer_on_submit(to, wgpu::MapMode::Read, ..size.max(8), move |outcome| {
                sender.send(outcome).ok();
            });
        }
        let submission = self.setup.queue.submit([encoder.finish()]);
        Reading { gpu: self.clone(), staging: staging.clone(), targets, submission, mapped }
    }
}

/// Host memory that reads pass through, kept between them: making it takes longer than a read.
#[derive(Clone, Default)]
pub struct Staging(Arc<Mutex<Vec<wgpu::Buffer>>>);

impl Staging {
    /// The most buffers that it keeps.
    pub const MOST: usize = 12;

    /// Makes room for the read of a buffer of up to `words`.
    pub fn reserve(&self, gpu: &Gpu, words: usize) {
        self.keep([gpu.staging_buffer(4 * words as u64)]);
    }

    /// The oldest go, or a window that is dragged larger would leave one of every size.
    fn keep(&self, buffers: impl IntoIterator<Item = wgpu::Buffer>) {
        let mut free = self.0.lock().unwrap();
        free.extend(buffers);
        let surplus = free.len().saturating_sub(Self::MOST);
        free.drain(..surplus);
    }

    fn take(&self, size: u64) -> Option<wgpu::Buffer> {
        let mut free = self.0.lock().unwrap();
        let fitting = (0..free.len()).filter(|&index| free[index].size() >= size);
        let smallest = fitting.min_by_key(|&index| free[index].size())?;
        Some(free.remove(smallest))
    }
}

/// A read under way, which any thread can wait for.
pub struct Reading {
    gpu: Gpu,
    staging: Staging,
    /// Each with the bytes that it receives.
    targets: Vec<(wgpu::Buffer, u64)>,
    submission: wgpu::SubmissionIndex,
    mapped: mpsc::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

impl Reading {
    pub fn wait(self) -> Result<Vec<Vec<u8>>> {
        self.wait_with(|parts| parts.iter().map(|it| it.to_vec()).collect())
    }

    /// Lends each buffer's bytes to `read`, which saves a copy.
    pub fn wait_with<T>(self, read: impl FnOnce(&[&[u8]]) -> T) -> Result<T> {
        let Self { gpu, staging, targets, submission, mapped } = self;
        gpu.wait_for(submission)?;
        gpu.check(mapped.iter().collect::<Result<(), _>>())?;
        let view = |(buffer, size): &(wgpu::Buffer, u64)| {
            gpu.check(buffer.get_mapped_range(..*size.max(&8)))
        };
        let views = targets.iter().map(view).collect::<Result<Vec<_>>>()?;
        let parts = views.iter().zip(&targets).map(|(view, (_, size))| &view[..*size as usize]);
        let output = read(&parts.collect::<Vec<_>>());
        drop(views);
        targets.iter().for_each(|(buffer, _)| buffer.unmap());
        staging.keep(targets.into_iter().map(|it| it.0));
        Ok(output)
    }
}
