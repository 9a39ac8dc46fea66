//! A file an importer. Each enters itself in `IMPORTERS`.

mod colmap;
mod transforms;
