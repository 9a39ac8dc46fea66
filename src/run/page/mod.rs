//! report.html: a page that stands alone, and tells where to shoot again and how good a model is.
//! It holds no local path and no position on the Earth, so it can be handed on.

mod charts;
mod plan;
mod sections;

pub use sections::{Page, SceneFacts};
