//! GPU buffers: allocation within a budget, uploads and readbacks.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use bytemuck::Pod;
use cubecl::bytes::Bytes;
use cubecl::future::block_on;
use cubecl::server::Handle;
use cubecl::wgpu::{AutoCompiler, WgpuServer};

use super::device::Gpu;
use super::kernel::*;
use super::ledger::Lease;
use crate::error::Error;

/// 32-bit words on the GPU. Clones share them.
#[derive(Clone)]
pub struct Buffer {
    pub(super) handle: Handle,
    _lease: Option<Arc<Lease>>,
}

impl Buffer {
    /// A part that kernels bind must start at a multiple of this many words.
    pub const ALIGNMENT: usize = 64;

    /// Memory that Burn allocated.
    pub(super) fn borrowed(handle: Handle) -> Self {
        Self { handle, _lease: None }
    }

    pub fn words(&self) -> usize {
        self.handle.size_in_used() as usize / 4
    }

    pub fn part(&self, start: usize, words: usize) -> Self {
        let mut part = self.clone();
        let after = self.words() - start - words;
        part.handle = part.handle.offset_start(4 * start as u64);
        part.handle = part.handle.offset_end(4 * after as u64);
        part
    }

    pub fn arg(&self) -> BufferArg {
        // SAFETY: the length is the handle's own.
        unsafe { BufferArg::from_raw_parts(self.handle.clone(), self.words()) }
    }
}

impl Gpu {
    /// Bounds the memory that this adapter's trainers and renderers take together, with a share
    /// set aside for the driver. Without a call, they take at most 80% of the card, or half the
    /// system's memory if they share that.
    pub fn limit_memory(&self, bytes: u64) {
        const DRIVER_BYTES: u64 = 240_000_000;
        self.ledger.set_budget(bytes - DRIVER_BYTES.min(bytes / 4));
    }

    /// Applies the adapter's own limit unless one was given.
    pub(crate) fn ensure_memory_limit(&self) {
        if !self.ledger.has_budget() {
            self.limit_memory(self.adapter().default_memory());
        }
    }

    #[cfg(test)]
    pub(crate) fn set_budget(&self, bytes: u64) {
        self.ledger.set_budget(bytes);
    }

    pub(crate) fn bytes_free(&self) -> u64 {
        self.ledger.free()
    }

    pub(crate) fn peak_bytes(&self) -> u64 {
        self.ledger.peak()
    }

    /// A buffer from Burn's pool, with any contents. Unlike [`Self::alloc`], it does not wait.
    pub(crate) fn scratch(&self, words: usize) -> Buffer {
        Buffer::borrowed(self.client.empty(4 * words))
    }

    /// A zeroed buffer outside CubeCL's pools, whose slack would hide from the budget.
    /// Waits for the GPU, so steps never call it.
    pub(crate) fn alloc(&self, words: usize) -> Result<Buffer> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _guard = ONE_AT_A_TIME.lock().unwrap();
        let bytes = 4 * words.max(4) as u64;
        let refused = |reason| {
            let megabytes = bytes as f64 / 1e6;
            let message = format!("out of GPU memory: {reason} a buffer of {megabytes:.1} MB");
            Err(Error::OutOfMemory(message).into())
        };
        if words > self.max_words() {
            return refused("this adapter cannot bind");
        }
        if bytes > self.bytes_free() {
            return refused("the budget (--memory) has no room for");
        }
        let client = &self.client;
        self.check(client.memory_cleanup())?;
        let handle = client.memory_dedicated_allocation((), |()| client.empty(bytes as usize));
        let flushed = client.flush();
        let is_full = |error: &mut _| matches!(error, wgpu::Error::OutOfMemory { .. });
        if self.fault.lock().unwrap().take_if(is_full).is_some() {
            return refused("the driver refused");
        }
        self.check(flushed)?;

        Ok(Buffer { handle, _lease: Some(Arc::new(self.ledger.lease(bytes))) })
    }

    pub(crate) fn upload<T: Pod>(&self, data: &[T]) -> Result<Buffer> {
        let buffer = self.alloc(size_of_val(data) / 4)?;
        self.writer(&buffer)?.write(data);
        self.submit_writes();
        Ok(buffer)
    }

    /// Overwrites the start of `buffer`, in order with the kernels.
    pub(crate) fn write<T: Pod>(&self, buffer: &Buffer, data: &[T]) {
        let bytes = bytemuck::cast_slice::<T, u8>(data).to_vec();
        let part = buffer.part(0, bytes.len() / 4);
        self.client.write(&part.handle, Bytes::from_bytes_vec(bytes));
    }

    pub(crate) fn writer(&self, buffer: &Buffer) -> Result<Writer> {
        let client = &self.client;
        let found = client.get_resource::<WgpuServer<AutoCompiler>>(buffer.handle.clone());
        let found = self.check(found)?;
        Ok(Writer {
            queue: self.setup.queue.clone(),
            buffer: found.resource().buffer.clone(),
            offset: found.resource().offset,
        })
    }

    /// Starts the copies of [`Writer`]s, so that their staging memory is soon free again.
    pub(crate) fn submit_writes(&self) {
        self.setup.queue.submit([]);
    }

    /// Waits for the kernels queued so far, and reads what they wrote.
    pub(crate) fn read_bytes(&self, buffers: &[&Buffer]) -> Result<Vec<Bytes>> {
        let handles = buffers.iter().map(|it| it.handle.clone()).collect();
        self.check(block_on(self.client.read_async(handles)))
    }

    pub(crate) fn read<T: Pod>(&self, buffer: &Buffer) -> Result<Vec<T>> {
        Ok(bytemuck::pod_collect_to_vec(&self.read_bytes(&[buffer])?[0]))
    }

    /// Zeroes a buffer whose length is a multiple of four words.
    pub(crate) fn clear(&self, buffer: &Buffer) {
        let count = buffer.words() / 4;
        clear::launch(&self.client, grid_for(count), GROUP_DIM, buffer.arg(), count);
    }

    /// Copies a buffer whose length is a multiple of four words to the start of another.
    pub(crate) fn copy(&self, from: &Buffer, to: &Buffer) {
        let count = from.words() / 4;
        copy::launch(&self.client, grid_for(count), GROUP_DIM, from.arg(), to.arg(), count);
    }
}

/// Uploads from any thread without passing through the kernels' queue. A write may overtake
/// queued kernels, so none of them may be using the buffer.
pub struct Writer {
    queue: wgpu::Queue,
    buffer: wgpu::Buffer,
    offset: u64,
}

impl Writer {
    pub fn write<T: Pod>(&self, data: &[T]) {
        let bytes = bytemuck::cast_slice(data);
        self.queue.write_buffer(&self.buffer, self.offset, bytes);
    }
}

#[cube(launch)]
fn clear(buffer: &mut [UVec4], count: usize) {
    if ABSOLUTE_POS < count {
        buffer[ABSOLUTE_POS] = UVec4::new(0);
    }
}

#[cube(launch)]
fn copy(from: &[UVec4], to: &mut [UVec4], count: usize) {
    if ABSOLUTE_POS < count {
        to[ABSOLUTE_POS] = from[ABSOLUTE_POS];
    }
}
