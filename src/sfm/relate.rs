//! From features to lenses and a view graph, with second tries where the graph is thin.

use anyhow::Result;

use super::features::Features;
use super::follow;
use super::mapper::{self, Cameras, Capture, Edge, LensGroup};
use super::matching::{Pair, Pairing, Survey};
use super::progress::{Stage, Watch};
use super::shot::Shot;
use super::tilt::{Rematch, weak_photos};
use super::{groups, turntable};
use crate::gpu::Gpu;
use crate::scene::DatasetOptions;

/// Edges with fewer inliers do not make two parts one, so better ones are sought.
const FIRM_EDGE: usize = 50;

pub fn relate(
    gpu: &Gpu,
    shots: &mut [Shot],
    (mut features, lenses): (Vec<Features>, &[LensGroup]),
    options: &DatasetOptions,
    seed: u64,
    watch: &Watch,
) -> Result<(Capture, Vec<Edge>, Cameras)> {
    let place =
        |shot: &Shot| Some(crate::geometry::Geodetic { altitude: 0.0, ..shot.tags.fix?.place });
    let origin = shots.iter().find_map(place);
    let positions = shots.iter().map(|shot| Some(place(shot)?.seen_from(&origin?))).collect();
    let (mut pairing, pairs) =
        Pairing::new(gpu, Survey { features: &features, positions, seed }, watch)?;
    let photos =
        shots.iter().zip(&features).map(|(shot, features)| groups::photo(shot, features)).collect();
    let mut capture = Capture { photos, pairs, seed };
    let has_backdrop = turntable::has_still_backdrop(&capture);
    let drop_still = |capture: &mut Capture| match has_backdrop {
        true => turntable::drop_backdrop(capture),
        false => capture.drop_overlays(),
    };
    if has_backdrop {
        // Any pair may show that a keypoint belongs to the backdrop.
        capture.pairs.extend(pairing.finish_during(watch, || Ok(()))?.0);
    }
    drop_still(&mut capture);
    let (rest, (cameras, mut edges)) = pairing.finish_during(watch, || {
        let cameras = mapper::calibrate(&capture, lenses, watch)?;
        watch.begin(Stage::Verification, capture.pairs.len())?;
        let edges = mapper::verify(&capture, &capture.pairs, &cameras, watch)?;
        Ok((cameras, edges))
    })?;
    // Those from `first` on are new or have changed.
    let verify_from = |first: usize, capture: &mut Capture| {
        drop_still(capture);
        watch.begin(Stage::Verification, capture.pairs.len() - first)?;
        mapper::verify(capture, &capture.pairs[first..], &cameras, watch)
    };

    let extend = |capture: &mut Capture, pairs: Vec<Pair>| {
        let first = capture.pairs.len();
        capture.pairs.extend(pairs);
        if capture.pairs.len() > first { verify_from(first, capture) } else { Ok(Vec::new()) }
    };
    edges.extend(extend(&mut capture, rest)?);

    let parts =
        mapper::parts(shots.len(), edges.iter().filter(|edge| edge.inliers.len() >= FIRM_EDGE));
    edges.extend(extend(&mut capture, pairing.bridge(&parts, watch)?)?);
    drop(pairing);

    let mut changed = weak_photos(shots.len(), &edges);
    if !changed.is_empty() {
        Rematch { gpu, options, shots, features: &mut features, pairs: &mut capture.pairs }
            .run(&changed, watch)?;
        changed.iter().for_each(|&photo| {
            capture.photos[photo] = groups::photo(&shots[photo], &features[photo])
        });
    }
    let followed = follow::bridge(shots, &mut capture, &edges, watch)?;
    changed.sort_unstable();
    let has_changed = |photos: [usize; 2]| {
        followed.contains(&photos) || photos.iter().any(|it| changed.binary_search(it).is_ok())
    };
    if !changed.is_empty() || !followed.is_empty() {
        capture.pairs.sort_by_key(|pair| (has_changed(pair.photos), pair.photos));
        edges.retain(|edge| !has_changed(edge.photos));
        edges.extend(verify_from(
            capture.pairs.partition_point(|pair| !has_changed(pair.photos)),
            &mut capture,
        )?);
    }
    groups::set_timings(&mut capture.photos, shots, lenses);
    Ok((capture, edges, cameras))
}
