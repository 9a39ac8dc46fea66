//! Turntables: the subject turns while the camera and the backdrop stand still. No 3D scene
//! explains both, so the backdrop's matches are dropped, and the subject is masked out of each
//! photo.

mod geodesic;
mod hull;
mod masks;
mod matches;
mod preview;

pub use masks::mask_subject;
pub use matches::{drop_backdrop, has_still_backdrop};
