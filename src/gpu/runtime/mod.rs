//! Adapters, buffers and launches. Only this folder touches CubeCL's internals.

pub mod adapter;
pub mod allocate;
pub mod buffer;
pub mod device;
pub mod kernel;
pub mod launch;
pub mod ledger;
pub mod memory;
pub mod op;
pub mod profile;
pub mod queue;
pub mod shader;
pub mod shader_cache;
pub mod subgroups;
pub mod timer;
pub mod transfer;
