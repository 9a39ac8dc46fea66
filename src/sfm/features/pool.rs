//! A few extractors that many threads share.

use std::sync::Mutex;

use anyhow::Result;
use glam::Vec2;
use image::GrayImage;

use super::extractor::{Extractor, Features};
use crate::core::is_out_of_memory;
use crate::gpu::Gpu;

/// While one waits for the GPU, others can queue their work.
const EXTRACTORS: usize = 3;

pub struct ExtractorPool(Vec<Mutex<Extractor>>);

impl ExtractorPool {
    /// As many as the memory holds, for photos whose first octaves have up to `pixels`.
    pub fn new(gpu: &Gpu, pixels: usize) -> Result<Self> {
        let mut extractors = vec![Mutex::new(Extractor::new(gpu, pixels)?)];
        for _ in 1..if gpu.adapter().is_software() { 1 } else { EXTRACTORS } {
            match Extractor::new(gpu, pixels) {
                Err(error) if is_out_of_memory(&error) => break,
                extractor => extractors.push(Mutex::new(extractor?)),
            }
        }
        Ok(Self(extractors))
    }

    /// As [`Extractor::extract`], by one that is free or else by this thread's own.
    pub fn extract(&self, photo: &GrayImage, allowed: impl Fn(Vec2) -> bool) -> Result<Features> {
        let own = &self.0[rayon::current_thread_index().unwrap_or(0) % self.0.len()];
        let free = self.0.iter().find_map(|it| it.try_lock().ok());
        free.unwrap_or_else(|| own.lock().unwrap()).extract(photo, allowed)
    }
}
