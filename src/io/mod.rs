//! File plumbing shared by datasets, splats and runs.

mod child;
mod files;
mod names;
pub mod ply;
mod shell;
pub mod unfinished;

pub use child::Child;
pub use files::{
    TRUNCATED, as_map, checksum, encode_image, read_json, read_text, reading, text, write_image,
    write_json, writing, writing_durably,
};
pub use names::{extension, folder_of, numbers};
pub use shell::{shell_line, shell_word};
