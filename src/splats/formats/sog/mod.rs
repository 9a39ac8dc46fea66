//! PlayCanvas's SOG: meta.json and lossless WebP pictures with a pixel a splat.

mod meta;
mod read;
mod write;

pub use meta::{ANTIALIASED, META};
pub use read::read_unpacked;
pub use write::members;

use crate::splats::format::{FORMATS, Format};

#[linkme::distributed_slice(FORMATS)]
pub static SOG: Format = Format {
    suffix: ".sog",
    read: read::read_zipped,
    write: |splats, options, out| write::write(splats, options.reporter, out),
    keeps_origin: false,
    farthest: None,
    fit: Some(write::fit),
};
