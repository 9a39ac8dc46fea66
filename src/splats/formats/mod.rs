//! A file a format. Each that is one file enters itself in `FORMATS`.

mod compressed_ply;
mod dot_splat;
mod glb;
mod ply;
mod ply_comments;
pub mod sog;
mod spz;
mod spz_axes;
pub mod streamed;
