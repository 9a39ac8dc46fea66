//! Counting GPU memory against a budget.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const UNLIMITED: u64 = u64::MAX;

pub struct Ledger {
    used: AtomicU64,
    peak: AtomicU64,
    budget: AtomicU64,
}

impl Default for Ledger {
    fn default() -> Self {
        Self { used: 0.into(), peak: 0.into(), budget: UNLIMITED.into() }
    }
}

impl Ledger {
    pub fn has_budget(&self) -> bool {
        self.budget.load(Relaxed) != UNLIMITED
    }

    pub fn set_budget(&self, bytes: u64) {
        self.budget.store(bytes, Relaxed);
    }

    pub fn budget(&self) -> u64 {
        self.budget.load(Relaxed)
    }

    pub fn free(&self) -> u64 {
        self.budget.load(Relaxed).saturating_sub(self.used.load(Relaxed))
    }

    pub fn peak(&self) -> u64 {
        self.peak.load(Relaxed)
    }

    pub fn lease(self: &Arc<Self>, bytes: u64) -> Lease {
        let used = self.used.fetch_add(bytes, Relaxed) + bytes;
        self.peak.fetch_max(used, Relaxed);
        Lease { ledger: Arc::clone(self), bytes }
    }
}

/// Bytes that count as used until this is dropped.
pub struct Lease {
    ledger: Arc<Ledger>,
    bytes: u64,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.ledger.used.fetch_sub(self.bytes, Relaxed);
    }
}
