//! The device, its memory, and the parallel primitives that the renderer builds on.

mod adapter;
mod allocate;
mod buffer;
pub(crate) mod checks;
mod device;
pub(crate) mod group;
pub(crate) mod kernel;
pub(crate) mod launch;
mod ledger;
mod memory;
mod op;
mod profile;
mod queue;
pub(crate) mod scan;
mod shader;
mod shader_cache;
mod sort;
mod sum;
mod timer;
mod transfer;

pub(crate) use adapter::{adapters, equal_adapters};
pub(crate) use buffer::Buffer;
pub use device::Gpu;
pub(crate) use op::{Graph, Operand};
pub(crate) use queue::rehearse;
pub(crate) use scan::Scan;
pub(crate) use sort::{DROPPED, List, Sorter};
pub(crate) use transfer::{Reading, Staging};
