//! File plumbing shared by scenes, splats and runs.

pub mod archive;
pub mod cache;
mod child;
pub mod download;
mod files;
pub mod gltf;
mod names;
pub mod ply;
mod shell;
pub mod unfinished;

pub use child::Child;
pub use files::{
    TRUNCATED, as_map, checksum, digest, encode_image, ensure_format, hash, link_or_copy,
    read_json, read_text, read_versioned, reading, remove, text, write_image, write_json, writing,
    writing_durably,
};
pub use names::{columns, escaped, excerpt, extension, folder_of, number, numbers};
pub use shell::{shell_line, shell_word};
