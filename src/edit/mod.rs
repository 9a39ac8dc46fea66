//! Changing splats on the host.

mod convert;

pub use convert::Conversion;
