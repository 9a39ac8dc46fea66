//! Finding a project's models, photos, masks and points on disk.

pub mod bare;
pub mod choose;
pub mod clouds;
pub mod locate;
pub mod masks;
