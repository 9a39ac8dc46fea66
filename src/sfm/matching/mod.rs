//! Which photos to compare, and which of their features are the same.

mod matcher;
mod nearest;
mod pairs;
mod vlad;

#[cfg(test)]
mod tests;

pub use matcher::Matcher;
pub use pairs::{Pair, Pairing, Survey};
