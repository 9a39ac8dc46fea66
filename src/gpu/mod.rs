//! The device, its memory, and the parallel primitives that the renderer builds on.

mod adapter;
mod buffer;
pub(crate) mod checks;
mod device;
pub(crate) mod group;
pub(crate) mod kernel;
mod ledger;
mod memory;
mod op;
mod profile;
pub(crate) mod scan;
mod sort;
mod sum;

pub(crate) use adapter::adapters;
pub(crate) use buffer::{Buffer, Writer};
pub use device::Gpu;
pub(crate) use op::Operand;
pub(crate) use scan::Scan;
pub(crate) use sort::{DROPPED, List, Sorter};
