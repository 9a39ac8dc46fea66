//! Memory on the GPU, and parts of it.

use std::sync::Arc;

use cubecl::server::Handle;

use super::ledger::Lease;

/// 32-bit words on the GPU. Clones share them.
#[derive(Clone)]
pub struct Buffer {
    pub(in crate::gpu) whole: Arc<Allocation>,
    pub(in crate::gpu) start: usize,
    pub(in crate::gpu) words: usize,
}

/// The same memory as CubeCL and as wgpu know it.
pub struct Allocation {
    pub(in crate::gpu) handle: Handle,
    pub(in crate::gpu) raw: wgpu::Buffer,
    pub(in crate::gpu) offset: u64,
    pub(in crate::gpu) _lease: Option<Lease>,
}

impl Buffer {
    /// A part that kernels bind must start at a multiple of this many words.
    pub const ALIGNMENT: usize = 64;

    pub fn words(&self) -> usize {
        self.words
    }

    pub fn part(&self, start: usize, words: usize) -> Self {
        assert!(start + words <= self.words, "a part passes the end of its buffer");
        Self { whole: Arc::clone(&self.whole), start: self.start + start, words }
    }

    pub(in crate::gpu) fn handle(&self) -> Handle {
        let handle = self.whole.handle.clone();
        let after = handle.size_in_used() - 4 * (self.start + self.words) as u64;
        handle.offset_start(4 * self.start as u64).offset_end(after)
    }

    pub(in crate::gpu) fn raw(&self) -> &wgpu::Buffer {
        &self.whole.raw
    }

    /// In bytes, within [`Self::raw`].
    pub(in crate::gpu) fn offset(&self) -> u64 {
        self.whole.offset + 4 * self.start as u64
    }
}
