//! Finding each camera's lens, with or without EXIF.
//!
//! Two views cannot tell the focal length on an orbit or a straight walk, which are the usual
//! captures. So a few photos are reconstructed with each of several lenses, and the one that ends
//! up fitting most matches wins, as bundle adjustment left it.

use anyhow::Result;
use rayon::prelude::*;

use super::calibration::Calibration;
use super::graph::verify;
use super::model::{Cameras, Capture, Model};
use super::{global, refine};
use crate::geometry::Lens;
use crate::geometry::Projection::{self, Equidistant, Perspective};
use crate::sfm::matching::Pair;
use crate::sfm::progress::{Stage, Watch};

/// Focal lengths in longer sides, the likeliest first.
const CANDIDATES: [(f64, Projection); 8] = [
    (0.85, Perspective),
    (1.2, Perspective),
    (0.6, Perspective),
    (1.8, Perspective),
    (0.42, Perspective),
    (3.0, Perspective),
    (0.5, Equidistant),
    (0.33, Equidistant),
];
/// A square photo may hold a whole image circle of about 220°.
const CIRCULAR: (f64, Projection) = (0.26, Equidistant);
/// A later candidate must beat an earlier one by this factor.
const MARGIN: f64 = 1.015;
/// A perspective lens can bend to fit a fisheye's middle, and the other way round. The share of its
/// score that a lens pays for each unit of bend lets the one that also suits the corners win.
const BEND_COST: f64 = 0.12;
const PROBED_PHOTOS: usize = 16;
/// Photos with nothing in common have up to this many matches.
const CHANCE_MATCHES: usize = 40;
const MOST_PROBED_GROUPS: usize = 6;
/// Of a photo's features, the largest this many are enough.
const PROBED_FEATURES: u16 = 3000;
/// An error of this many pixels scores nothing.
const TOLERANCE: f64 = 2.0;

/// Photos that seem to share a lens.
pub struct LensGroup {
    pub photos: Vec<usize>,
    /// From EXIF, in pixels.
    pub focal: Option<f64>,
    /// For photos that were each cropped, the EXIF's focal length over the whole frame's diagonal.
    pub uncropped_focal: Option<f64>,
    /// The maker's calibration.
    pub factory: Option<Lens>,
    pub is_panorama: bool,
}

/// Cameras with lenses and no poses yet.
pub fn calibrate(capture: &Capture, groups: &[LensGroup], watch: &Watch) -> Result<Cameras> {
    let count = capture.photos.len();
    let mut cameras =
        Cameras { calibration_of: vec![0; count], poses: vec![None; count], ..Cameras::default() };
    let side = |group: &LensGroup| capture.photos[group.photos[0]].size.max_element();
    for (index, group) in groups.iter().enumerate() {
        group.photos.iter().for_each(|&photo| cameras.calibration_of[photo] = index);
        let lens = match group.is_panorama {
            true => Lens {
                centre: glam::DVec2::ZERO,
                ..Lens::panorama(capture.photos[group.photos[0]].size)
            },
            false => {
                Lens::centred(group.focal.unwrap_or(CANDIDATES[0].0 * side(group)), Perspective)
            }
        };
        let guessed = Calibration::new(lens, group.focal.is_some(), index);
        cameras
            .calibrations
            .push(group.factory.map_or(guessed, |it| Calibration::from_factory(it, index)));
    }
    let mut order: Vec<_> = (0..groups.len())
        .filter(|&it| !groups[it].is_panorama && groups[it].factory.is_none())
        .collect();
    order.sort_by_key(|&group| std::cmp::Reverse(groups[group].photos.len()));
    let mut is_known: Vec<_> = groups
        .iter()
        .map(|it| it.focal.is_some() || it.factory.is_some() || it.is_panorama)
        .collect();

    for (rank, &probed) in order.iter().take(MOST_PROBED_GROUPS).enumerate() {
        if rank > 0 && groups[probed].photos.len() < 3 {
            break;
        }
        let (sample, photos) = sample_around(capture, &groups[probed].photos);
        let from_exif =
            groups[probed].focal.map(|focal| (focal / side(&groups[probed]), Perspective));
        let size = capture.photos[groups[probed].photos[0]].size;
        let circular = (size.max_element() < 1.1 * size.min_element()).then_some(CIRCULAR);
        let candidates: Vec<_> = from_exif.into_iter().chain(CANDIDATES).chain(circular).collect();
        watch.begin(Stage::Calibration, candidates.len() * sample.pairs.len())?;
        let attempt = |(index, &(focal, kind)): (usize, &(f64, Projection))| {
            let mut trial = cameras.clone();
            for group in (0..groups.len()).filter(|&group| group == probed || !is_known[group]) {
                let is_trusted = group == probed && index == 0 && from_exif.is_some();
                trial.calibrations[group] = Calibration::new(
                    Lens::centred(focal * side(&groups[group]), kind),
                    is_trusted,
                    group,
                );
            }
            trial.calibration_of =
                photos.iter().map(|&photo| cameras.calibration_of[photo]).collect();
            let mut edges = verify(&sample, &sample.pairs, &trial, watch)?;
            let is_placed = global::place(&sample, &mut edges, &mut trial, watch)?;
            is_placed.then(|| refine::refine(&sample, trial, watch)).transpose()
        };
        let models: Vec<_> =
            candidates.par_iter().enumerate().map(attempt).collect::<Result<_>>()?;
        let plainness = |model: &Model| {
            // Over flat ground any focal length fits, and the same bend has a larger k₁ with a
            // longer one.
            let lens = model.cameras.calibrations[probed].lens;
            1.0 - BEND_COST
                * lens.radial().x.abs()
                * (0.6 * side(&groups[probed]) / lens.focal.x).min(1.0).powi(2)
        };
        let scored = models.into_iter().flatten().map(|it| (score(&it) * plainness(&it), it));
        if let Some((_, best)) =
            scored.reduce(|best, it| if it.0 > MARGIN * best.0 { it } else { best })
        {
            for group in (0..groups.len()).filter(|&group| group == probed || !is_known[group]) {
                cameras.calibrations[group] = best.cameras.calibrations[group];
            }
        }
        is_known[probed] = true;
    }
    Ok(cameras)
}

fn score(model: &Model) -> f64 {
    let of_point = |point: &super::model::Point| {
        let errors = point.track.iter().map(|seen| model.cameras.error(point.position, seen));
        // A point's three coordinates can fit 1.5 observations exactly, so those count for nothing.
        (errors.map(|it| (1.0 - (it / TOLERANCE).powi(2)).max(0.0)).sum::<f64>() - 1.5).max(0.0)
    };
    model.points.iter().map(of_point).sum()
}

/// A small capture of photos that overlap well and yet differ, mostly from `group`; and which.
fn sample_around(capture: &Capture, group: &[usize]) -> (Capture, Vec<usize>) {
    let count = capture.photos.len();
    let mut links = vec![Vec::new(); count];
    for Pair { photos: [a, b], matches } in &capture.pairs {
        let beyond_chance = matches.len().saturating_sub(CHANCE_MATCHES) as f64 + 0.1;
        links[*a].push((*b, beyond_chance));
        links[*b].push((*a, beyond_chance));
    }
    let total = |photo: usize| links[photo].iter().map(|link| link.1.min(300.0)).sum::<f64>();
    let mut chosen =
        Vec::from_iter(group.iter().copied().max_by(|&a, &b| total(a).total_cmp(&total(b))));
    while chosen.len() < PROBED_PHOTOS {
        let worth = |photo: usize| {
            let ties =
                links[photo].iter().filter(|link| chosen.contains(&link.0)).map(|link| link.1);
            let (sum, most) =
                ties.fold((0.0, 80f64), |(sum, most), it| (sum + it.min(80.0), most.max(it)));
            sum / most.powf(0.4) * if group.binary_search(&photo).is_ok() { 3.0 } else { 1.0 }
        };
        let open =
            (0..count).filter(|photo| !chosen.contains(photo)).map(|photo| (worth(photo), photo));
        match open.max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((worth, photo)) if worth > 0.0 => chosen.push(photo),
            _ => break,
        }
    }
    chosen.sort_unstable();
    let inside = |pair: &Pair| {
        let [a, b] = pair.photos.map(|photo| chosen.binary_search(&photo).ok());
        let mut matches = pair.matches.clone();
        if matches.len() > 150 {
            matches.retain(|it| it[0].min(it[1]) < PROBED_FEATURES);
        }
        Some(Pair { photos: [a?, b?], matches })
    };
    let pairs = capture
        .pairs
        .iter()
        .filter(|it| chosen.contains(&it.photos[0]))
        .filter_map(inside)
        .collect();
    let photos = chosen.iter().map(|&photo| capture.photos[photo].clone()).collect();
    (Capture { photos, pairs, seed: capture.seed }, chosen)
}
