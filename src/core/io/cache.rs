//! The user's cache.

use std::path::PathBuf;

use etcetera::BaseStrategy;

/// Names the folder to use in place of the system's. If empty, nothing is cached.
const FOLDER: &str = "GAUSPLAT_CACHE";

pub fn folder() -> Option<PathBuf> {
    match std::env::var_os(FOLDER) {
        Some(folder) => (!folder.is_empty()).then(|| folder.into()),
        None => Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("gausplat")),
    }
}
