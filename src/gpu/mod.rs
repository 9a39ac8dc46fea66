//! The device, its memory, and the parallel primitives that the renderer builds on.

mod adapter;
mod buffer;
mod device;
pub(crate) mod kernel;
mod ledger;
mod op;
mod profile;
mod scan;
mod sort;
mod sum;

pub(crate) use adapter::adapters;
pub(crate) use buffer::{Buffer, Writer};
pub use device::Gpu;
pub(crate) use op::Operand;
pub(crate) use scan::Scan;
pub(crate) use sort::{DROPPED, List, Sorter};
