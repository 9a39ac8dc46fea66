//! The pose solver's kernels on problems with known answers, for `devices --check`.

use anyhow::{Result, ensure};
use glam::Vec2;
use image::{GrayImage, imageops};

use super::features::Extractor;
use super::matching::Matcher;
use super::progress::Watch;
use crate::core::Random;
use crate::gpu::Gpu;

const SIDE: u32 = 128;

/// A texture is matched with itself a quarter turn round, so each match has one right place.
pub fn features_and_matching(gpu: &Gpu) -> Result<()> {
    let mut random = Random::new(&[1]);
    let coarse = GrayImage::from_fn(SIDE / 4, SIDE / 4, |_, _| [random.bits() as u8].into());
    let photo = imageops::resize(&coarse, SIDE, SIDE, imageops::FilterType::CatmullRom);
    let mut extractor = Extractor::new(gpu, 4 * photo.len())?;
    let upright = extractor.extract(&photo, |_| true)?;
    let turned = extractor.extract(&imageops::rotate90(&photo), |_| true)?;
    let count = upright.descriptors.len();
    ensure!(count > 150, "it finds only {count} features");

    let mut matcher = Matcher::new(gpu, vec![&upright.descriptors, &turned.descriptors])?;
    let matches = matcher.run(&[[0, 1]], |_, matches| matches, &Watch::silent())?.concat();
    let is_right = |indices: &&[u16; 2]| {
        let [a, b] = [(&upright, indices[0]), (&turned, indices[1])]
            .map(|(it, index)| it.keypoints[usize::from(it.owners[usize::from(index)])].position);
        b.distance(Vec2::new(SIDE as f32 - a.y, a.x)) < 1.0
    };
    let (right, all) = (matches.iter().filter(is_right).count(), matches.len());
    ensure!(4 * right > 3 * count && 20 * right > 19 * all, "{right} of {all} matches are right");
    Ok(())
}
