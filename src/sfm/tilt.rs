//! A second chance for photos that match few others. They were mostly taken from a much steeper or
//! flatter angle, so they are squeezed along a few directions and matched again (Morel and Yu 2009,
//! ASIFT).

use anyhow::Result;
use glam::{Mat2, UVec2, Vec2};
use image::GrayImage;
use rayon::prelude::*;

use super::decoded::Decoded;
use super::features::{Extractor, ExtractorPool, Features, Keypoint};
use super::mapper::Edge;
use super::matching::{Matcher, Pair};
use super::progress::{Stage, Watch};
use super::shot::Shot;
use crate::gpu::Gpu;
use crate::scene::DatasetOptions;

const SQUEEZE: f32 = 0.55;
const DIRECTIONS: usize = 4;
/// A photo is weak without two edges of this many inliers.
const FIRM: usize = 60;
const MOST_PHOTOS: usize = 32;
const PARTNERS: usize = 16;
/// Photos are squeezed side by side up to this many pixels, as each is held five times over.
const PIXELS_AT_ONCE: u64 = 100_000_000;
/// Keypoints this many pixels apart are one.
const SAME_PLACE: f32 = 1.5;

/// The weakest first.
pub fn weak_photos(count: usize, edges: &[Edge]) -> Vec<usize> {
    let mut best = vec![[0; 2]; count];
    for (photo, inliers) in
        edges.iter().flat_map(|edge| edge.photos.map(|it| (it, edge.inliers.len())))
    {
        let [first, second] = best[photo];
        best[photo] = [first.max(inliers), second.max(first.min(inliers))];
    }
    let mut weak: Vec<_> = (0..count).filter(|&photo| best[photo][1] < FIRM).collect();
    weak.sort_by_key(|&photo| best[photo][1]);
    weak.truncate(MOST_PHOTOS);
    weak
}

pub struct Rematch<'a> {
    pub gpu: &'a Gpu,
    pub options: &'a DatasetOptions,
    pub shots: &'a mut [Shot],
    pub features: &'a mut [Features],
    pub pairs: &'a mut Vec<Pair>,
}

impl Rematch<'_> {
    /// Adds keypoints to the `weak` photos, and matches to their pairs.
    pub fn run(mut self, weak: &[usize], watch: &Watch) -> Result<()> {
        let max_pixels = Extractor::max_pixels(self.gpu);
        watch.begin(Stage::Features, weak.len())?;
        let sizes =
            weak.iter().map(|&photo| Extractor::working_size(self.shots[photo].size, max_pixels).1);
        let extractors = ExtractorPool::new(self.gpu, sizes.max().unwrap_or(1))?;
        let tilts = |&photo: &usize| {
            let decoded = Decoded::new(&self.shots[photo].source, self.options, max_pixels)?;
            let squeezed: Vec<_> = (0..DIRECTIONS)
                .into_par_iter()
                .map(|it| Squeezed::new(&decoded.grey, it))
                .collect();
            let ratio = self.shots[photo].working_size.as_vec2()
                / UVec2::from(decoded.grey.dimensions()).as_vec2();
            let extract = |view: Squeezed| {
                let allows = |position| view.source(position).is_some_and(|it| decoded.allows(it));
                let mut features = extractors.extract(&view.picture, allows)?;
                let mut colours = Vec::new();
                for Keypoint { position, scale } in &mut features.keypoints {
                    let source = view.source(*position).unwrap_or_default();
                    colours.push(decoded.colour(source));
                    (*position, *scale) = (source * ratio, *scale * ratio.x / SQUEEZE);
                }
                Ok((photo, features, colours))
            };
            watch.advance(1)?;
            squeezed.into_iter().map(extract).collect::<Result<Vec<_>>>()
        };
        let mut views = Vec::new();
        let largest =
            weak.iter().map(|&it| self.shots[it].size.as_u64vec2().element_product()).max();
        for some in weak.chunks((PIXELS_AT_ONCE / largest.unwrap_or(1)).max(1) as usize) {
            views.extend(
                some.par_iter().map(tilts).collect::<Result<Vec<_>>>()?.into_iter().flatten(),
            );
        }
        drop(extractors);

        let count = self.features.len();
        let partners = (count..)
            .zip(&views)
            .flat_map(|(view, it)| self.partners(it.0).into_iter().map(move |it| [view, it]));
        let chosen: Vec<_> = partners.collect();
        watch.begin(Stage::Matching, chosen.len())?;
        let descriptors =
            self.features.iter().chain(views.iter().map(|it| &it.1)).map(|it| &it.descriptors[..]);
        let matches = Matcher::new(self.gpu, descriptors.collect())?.run(
            &chosen,
            |_, matches| matches,
            watch,
        )?;
        for ([view, other], matches) in chosen.into_iter().zip(matches) {
            let (photo, tilted, colours) = &views[view - count];
            for [own, theirs] in matches {
                let own = usize::from(tilted.owners[usize::from(own)]);
                let own = self.keypoint(*photo, tilted.keypoints[own], colours[own]);
                self.add([
                    (*photo, own),
                    (other, self.features[other].owners[usize::from(theirs)]),
                ]);
            }
        }
        Ok(())
    }

    /// Those with most matches so far, and then the nearest by name.
    fn partners(&self, photo: usize) -> Vec<usize> {
        let mut matches = vec![0; self.features.len()];
        for pair in self.pairs.iter().filter(|pair| pair.photos.contains(&photo)) {
            matches[pair.photos[0] + pair.photos[1] - photo] = pair.matches.len();
        }
        let mut others: Vec<_> = (0..matches.len()).filter(|&other| other != photo).collect();
        others.sort_by_key(|&other| {
            (other.abs_diff(photo) > 2, !matches[other], other.abs_diff(photo))
        });
        others.truncate(PARTNERS);
        others
    }

    fn keypoint(&mut self, photo: usize, keypoint: Keypoint, colour: [u8; 3]) -> u16 {
        let keypoints = &mut self.features[photo].keypoints;
        let known = keypoints
            .iter()
            .position(|it| it.position.distance_squared(keypoint.position) < SAME_PLACE.powi(2));
        known.unwrap_or_else(|| {
            keypoints.push(keypoint);
            self.shots[photo].colours.push(colour);
            keypoints.len() - 1
        }) as u16
    }

    fn add(&mut self, mut ends: [(usize, u16); 2]) {
        ends.sort_unstable();
        let (photos, [a, b]) = (ends.map(|end| end.0), ends.map(|end| end.1));
        // The pair that was last added to is kept last, where the search starts.
        let known = self.pairs.iter().rposition(|pair| pair.photos == photos);
        let mut pair =
            known.map_or(Pair { photos, matches: Vec::new() }, |it| self.pairs.swap_remove(it));
        if pair.matches.iter().all(|it| it[0] != a && it[1] != b) {
            pair.matches.push([a, b]);
        }
        self.pairs.push(pair);
    }
}

struct Squeezed {
    picture: GrayImage,
    stretch: Mat2,
    middle: Vec2,
}

impl Squeezed {
    fn new(photo: &GrayImage, direction: usize) -> Self {
        let along = Vec2::from_angle(std::f32::consts::PI * direction as f32 / DIRECTIONS as f32);
        let stretch = Mat2::IDENTITY
            + Mat2::from_cols(along * along.x, along * along.y) * (1.0 / SQUEEZE - 1.0);
        let size = UVec2::from(photo.dimensions());
        let middle = size.as_vec2() / 2.0;
        let sample = |position: Vec2| {
            let position = (position - 0.5).clamp(Vec2::ZERO, (size - 1).as_vec2());
            let (corner, share) = (position.as_uvec2(), position.fract());
            let at = |x: u32, y: u32| {
                f32::from(
                    photo[((corner.x + x).min(size.x - 1), (corner.y + y).min(size.y - 1))][0],
                )
            };
            let row = |y| at(0, y) + (at(1, y) - at(0, y)) * share.x;
            row(0) + (row(1) - row(0)) * share.y
        };
        let picture = GrayImage::from_fn(size.x, size.y, |x, y| {
            let source = stretch * (UVec2::new(x, y).as_vec2() + 0.5 - middle) + middle;
            // Two samples along the squeeze keep it from aliasing.
            [(0.5 * (sample(source + 0.45 * along) + sample(source - 0.45 * along)) + 0.5) as u8]
                .into()
        });
        Self { picture, stretch, middle }
    }

    /// Where a position lies in the photo, if it does.
    fn source(&self, position: Vec2) -> Option<Vec2> {
        let offset = self.stretch * (position - self.middle);
        offset.abs().cmplt(self.middle - 4.0).all().then_some(offset + self.middle)
    }
}

#[test]
fn a_squeezed_spot_leads_back_to_where_it_was() {
    let photo = GrayImage::from_fn(90, 60, |x, y| {
        [if x.abs_diff(70) < 2 && y.abs_diff(20) < 2 { 255 } else { 0 }].into()
    });
    for view in (0..DIRECTIONS).map(|direction| Squeezed::new(&photo, direction)) {
        let weighted = view
            .picture
            .enumerate_pixels()
            .map(|(x, y, it)| glam::vec3(x as f32 + 0.5, y as f32 + 0.5, 1.0) * f32::from(it[0]));
        let sum: glam::Vec3 = weighted.sum();
        assert!(
            view.source(sum.truncate() / sum.z).unwrap().distance(Vec2::new(70.5, 20.5)) < 0.15
        );
        assert!((sum.z / (9.0 * 255.0) - SQUEEZE).abs() < 0.06);
    }
}
