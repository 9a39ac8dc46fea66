//! The viewer: a web server, and its one page.

mod frame;
mod guard;
mod server;
mod setting;

pub use server::{Viewer, listen};
pub use setting::{MAX_PIXELS, Setting, Shown, ViewerCamera};
