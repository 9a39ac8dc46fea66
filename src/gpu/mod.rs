//! The device, its memory, and the parallel primitives that the renderer builds on.

mod primitives;
mod runtime;

pub(crate) use primitives::scan::Scan;
pub(crate) use primitives::sort::{DROPPED, List, Sorter};
pub(crate) use primitives::{checks, group, scan};
pub(crate) use runtime::adapter::{adapters, equal_adapters};
pub(crate) use runtime::buffer::Buffer;
pub use runtime::device::Gpu;
pub(crate) use runtime::memory::system_bytes;
pub(crate) use runtime::op::{Graph, Operand};
pub(crate) use runtime::queue::warm_up;
pub(crate) use runtime::transfer::{Reading, Staging};
pub(crate) use runtime::{kernel, launch};
