//! Allocating buffers within a budget, and clearing and copying them.

use std::sync::{Arc, Mutex, Weak};

use anyhow::Result;
use cubecl::server::Handle;
use cubecl::wgpu::{AutoCompiler, WgpuServer};

use super::buffer::{Allocation, Buffer};
use super::device::Gpu;
use super::kernel::*;
use super::ledger::Lease;
use crate::core::Error;

const DRIVER_BYTES: u64 = 240_000_000;

impl Gpu {
    /// Bounds the memory that this adapter's trainers and renderers take together, with a share
    /// set aside for the driver. Without a call, they take at most 80% of the card, or half the
    /// system's memory if they share that.
    pub fn limit_memory(&self, bytes: u64) {
        self.ledger.set_budget(Self::budget_within(bytes));
    }

    pub(crate) fn budget_within(limit: u64) -> u64 {
        limit - DRIVER_BYTES.min(limit / 4)
    }

    /// The least `--memory` that leaves this budget.
    pub(crate) fn limit_for(budget: u64) -> u64 {
        budget + DRIVER_BYTES.min(budget.div_ceil(3))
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
    pub(crate) fn scratch(&self, words: usize) -> Result<Buffer> {
        self.borrow(self.client.empty(4 * words))
    }

    /// Memory that Burn allocated. Burn's kernels so far go ahead of all that use it.
    pub(in crate::gpu) fn borrow(&self, handle: Handle) -> Result<Buffer> {
        self.check(self.client.flush())?;
        self.locate(handle, None)
    }

    /// The buffer behind a tensor that was made from one of [`Self::alloc`]'s.
    pub(in crate::gpu) fn recognise(&self, handle: &Handle) -> Option<Buffer> {
        let id = handle.memory.descriptor().id.value;
        let allocations = self.allocations.lock().unwrap();
        let whole = allocations.iter().find(|it| it.0 == id)?.1.upgrade()?;
        let start = handle.offset_start.unwrap_or(0) as usize / 4;
        Some(Buffer { whole, start, words: handle.size_in_used() as usize / 4 })
    }

    fn locate(&self, handle: Handle, lease: Option<Lease>) -> Result<Buffer> {
        let found =
            self.check(self.client.get_resource::<WgpuServer<AutoCompiler>>(handle.clone()))?;
        let (raw, offset) = (found.resource().buffer.clone(), found.resource().offset);
        let words = handle.size_in_used() as usize / 4;
        Ok(Buffer {
            whole: Arc::new(Allocation { handle, raw, offset, _lease: lease }),
            start: 0,
            words,
        })
    }

    /// A zeroed buffer outside CubeCL's pools, whose slack would hide from the budget.
    /// Waits for the GPU, so steps never call it.
    pub(crate) fn alloc(&self, words: usize) -> Result<Buffer> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _guard = ONE_AT_A_TIME.lock().unwrap();
        // Waiting kernels and their bindings would keep dropped buffers alive.
        self.submit();
        self.queue().forget_bindings();
        let bytes = 4 * words.max(4) as u64;
        let refused = |reason: &str| {
            let megabytes = bytes as f64 / 1e6;
            let message = format!("out of GPU memory: {reason} a buffer of {megabytes:.1} MB");
            Err(Error::OutOfMemory(message).into())
        };
        if words > self.max_words() {
            return refused("this adapter cannot bind");
        }
        if bytes > self.bytes_free() {
            let limit = Self::limit_for(self.ledger.budget()) as f64 / 1e6;
            return refused(&format!("raise --memory from {limit:.1} MB, which has no room for"));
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

        let id = handle.memory.descriptor().id.value;
        let buffer = self.locate(handle, Some(self.ledger.lease(bytes)))?;
        let mut allocations = self.allocations.lock().unwrap();
        allocations.retain(|(_, it)| Weak::strong_count(it) > 0);
        allocations.push((id, Arc::downgrade(&buffer.whole)));
        Ok(buffer)
    }

    /// Zeroes a buffer whose length is a multiple of four words.
    pub(crate) fn clear(&self, buffer: &Buffer) {
        let count = buffer.words() / 4;
        launch!(self, clear, grid_for(count), GROUP_DIM, buffer, count);
    }

    /// Copies a buffer whose length is a multiple of four words to the start of another.
    pub(crate) fn copy(&self, from: &Buffer, to: &Buffer) {
        let count = from.words() / 4;
        launch!(self, copy, grid_for(count), GROUP_DIM, from, to, count);
    }
}

#[cube(launch, create_dummy_kernel)]
fn clear(buffer: &mut [UVec4], count: usize) {
    if ABSOLUTE_POS < count {
        buffer[ABSOLUTE_POS] = UVec4::new(0);
    }
}

#[cube(launch, create_dummy_kernel)]
fn copy(from: &[UVec4], to: &mut [UVec4], count: usize) {
    if ABSOLUTE_POS < count {
        to[ABSOLUTE_POS] = from[ABSOLUTE_POS];
    }
}
