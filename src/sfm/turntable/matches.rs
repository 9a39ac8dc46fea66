//! The matches on a backdrop that has texture, such as a room. They would say that nothing moved.

use crate::sfm::mapper::Capture;
use crate::sfm::matching::Pair;

/// In pixels: a match has stayed within the first, and has moved beyond the second.
const STAYED: f32 = 1.5;
const MOVED: f32 = 4.0;
/// A pair shows a turntable if it has this many matches of each kind, and this share has stayed.
const FEWEST: usize = 20;
const LEAST_SHARE: f64 = 0.1;

fn shift(capture: &Capture, pair: &Pair, indices: [u16; 2]) -> f32 {
    let [a, b] =
        [0, 1].map(|side| capture.observation(pair.photos[side], indices[side]).keypoint.pixel);
    a.distance(b)
}

/// Whether, from most photos to the next, some of the picture stays while the rest moves.
pub fn has_still_backdrop(capture: &Capture) -> bool {
    let shows_both = |pair: &&Pair| {
        let shifts = || pair.matches.iter().map(|&it| shift(capture, pair, it));
        let [stayed, moved] =
            [shifts().filter(|&it| it < STAYED).count(), shifts().filter(|&it| it > MOVED).count()];
        stayed.min(moved) >= FEWEST && stayed as f64 >= LEAST_SHARE * pair.matches.len() as f64
    };
    let consecutive = capture.pairs.iter().filter(|it| it.photos[1] == it.photos[0] + 1);
    2 * consecutive.filter(shows_both).count() > capture.photos.len()
}

/// Drops every match of a keypoint that has stayed in some pair. Where the tripod was moved, its
/// other matches would fit the room and not the subject.
pub fn drop_backdrop(capture: &mut Capture) {
    let mut has_stayed: Vec<_> =
        capture.photos.iter().map(|it| vec![false; it.keypoints.len()]).collect();
    for pair in &capture.pairs {
        for indices in pair.matches.iter().filter(|&&it| shift(capture, pair, it) < STAYED) {
            (0..2)
                .for_each(|side| has_stayed[pair.photos[side]][usize::from(indices[side])] = true);
        }
    }
    for Pair { photos, matches } in &mut capture.pairs {
        matches.retain(|it| (0..2).all(|side| !has_stayed[photos[side]][usize::from(it[side])]));
    }
}
