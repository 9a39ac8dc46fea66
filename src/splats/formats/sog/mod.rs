//! PlayCanvas's SOG: meta.json and lossless WebP pictures with a pixel a splat.

mod meta;
mod read;
mod write;

pub use read::read_unpacked;

use crate::splats::format::{FORMATS, Format};

#[linkme::distributed_slice(FORMATS)]
static SOG: Format = Format {
    suffix: ".sog",
    read: read::read_zipped,
    write: |splats, _, out| write::write(splats, out),
    keeps_origin: false,
    fit: Some(write::fit),
};
