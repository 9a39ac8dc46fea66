//! SIFT on the GPU (Lowe 2004, Distinctive Image Features from Scale-Invariant Keypoints), with
//! square-rooted descriptors (Arandjelović and Zisserman 2012, RootSIFT).

mod describe;
mod detect;
mod extractor;
mod pool;
mod pyramid;

#[cfg(test)]
mod tests;

pub use describe::{DESCRIPTOR_LENGTH, Descriptor};
pub use extractor::{Extractor, Features, Keypoint, MOST_FEATURES};
pub use pool::ExtractorPool;
