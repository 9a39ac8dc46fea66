//! One module for each format. Those that are a single file register themselves in `FORMATS`.

mod compressed_ply;
mod dot_splat;
mod glb;
mod ply;
mod ply_comments;
pub mod sog;
mod spz;
mod spz_axes;
pub mod streamed;
