//! Matching against a CPU reference, and the choice of pairs.

use super::matcher::Matcher;
use super::nearest::{Nearest, TILE, find_nearest, tiled};
use super::{Pairing, Survey, vlad};
use crate::core::Random;
use crate::gpu::Gpu;
use crate::sfm::features::{Descriptor, Features};
use crate::sfm::progress::Watch;

/// The same `feature` always looks about the same.
fn descriptor(feature: usize, noise: &mut Random) -> Descriptor {
    let mut random = Random::new(&[feature as u64]);
    let values = [(); 128].map(|()| random.between(0.0, 1.0).powi(3) + noise.between(0.0, 0.1));
    let length = values.iter().map(|it| it * it).sum::<f64>().sqrt();
    values.map(|it| (512.0 * it / length).round() as u8)
}

fn photo(features: std::ops::Range<usize>) -> Vec<Descriptor> {
    let mut noise = Random::new(&[features.start as u64, 1]);
    features.map(|feature| descriptor(feature, &mut noise)).collect()
}

#[test]
fn nearest_matches_its_reference() {
    let (gpu, queries, mut targets) = (Gpu::for_tests(), photo(0..200), photo(90..400));
    targets[300] = targets[7];
    let jobs = gpu.upload(&[[0u32, 0, 3, 0], [1, 0, 3, 0]]).unwrap();
    let [ours, theirs] = [&queries, &targets].map(|it| gpu.upload(&tiled([&it[..]])).unwrap());
    let [results, packed] = [false, true].map(|is_packed| {
        let results = gpu.alloc(2 * TILE).unwrap();
        find_nearest(&gpu, &ours, &theirs, (&jobs, 2), &results, is_packed);
        gpu.read::<Nearest>(&results).unwrap()
    });
    assert_eq!(results, packed);
    let mut distinct = 0;
    for (query, got) in queries.iter().zip(results) {
        let product = |target: &Descriptor| {
            query.iter().zip(target).map(|(&a, &b)| u32::from(a) * u32::from(b)).sum()
        };
        let mut all: Vec<(u32, usize)> = targets.iter().map(product).zip(0..).collect();
        all.sort_by(|a, b| b.cmp(a));
        let [best, second] = [0, 1].map(|rank| (f64::from(all[rank].0) / 512.0 / 512.0).acos());
        assert_eq!((got.product(), got.index()), all[0]);
        assert_eq!(got.is_distinct(), best < 0.7 && best < 0.8 * second);
        distinct += usize::from(got.is_distinct());
    }
    assert_eq!(distinct, 109);
}

#[test]
fn matches_are_the_same_however_little_memory_there_is() {
    let photos = [photo(0..300), photo(200..330), Vec::new(), photo(250..600), photo(290..295)];
    let pairs = [[0, 1], [0, 2], [3, 4], [1, 3], [0, 3]];
    let run = |gpu: Gpu| {
        let mut matcher = Matcher::new(&gpu, photos.iter().map(|it| &it[..]).collect()).unwrap();
        matcher.run(&pairs, |_, matches| matches, &Watch::silent()).unwrap()
    };
    let (ample, tight) = (run(Gpu::for_tests()), Gpu::for_tests());
    assert_eq!(ample.iter().map(Vec::len).collect::<Vec<_>>(), [100, 0, 5, 80, 50]);
    assert!(ample[0].iter().all(|[a, b]| *a == b + 200));
    tight.set_budget(140_000);
    assert_eq!(run(tight), ample);
}

#[test]
fn a_shortlist_holds_the_photos_that_overlap() {
    let photos: Vec<_> = (0..150).map(|index| photo(60 * index..60 * index + 200)).collect();
    let photos: Vec<_> = photos.iter().map(|it| &it[..]).collect();
    for (index, list) in vlad::shortlist(&photos, 6, &mut Random::new(&[0])).iter().enumerate() {
        assert!(
            list.len() == 6 && (index == 149 || list.contains(&(index + 1))),
            "{index}: {list:?}"
        );
    }
}

#[test]
fn a_large_shuffled_capture_is_paired_by_its_looks() {
    let mut places: Vec<_> = (0..210).collect();
    Random::new(&[1]).shuffle(&mut places);
    let features = |&place: &usize| Features {
        descriptors: photo(20 * place..20 * place + 50),
        owners: (0..50).collect(),
        ..Features::default()
    };
    let features: Vec<_> = places.iter().map(features).collect();
    let survey = Survey { features: &features, positions: vec![None; 210], seed: 0 };
    let (mut pairing, mut pairs) =
        Pairing::new(&Gpu::for_tests(), survey, &Watch::silent()).unwrap();
    pairs.extend(pairing.finish_during(&Watch::silent(), || Ok(())).unwrap().0);
    let apart: Vec<_> =
        pairs.iter().map(|it| places[it.photos[0]].abs_diff(places[it.photos[1]])).collect();
    assert_eq!(apart.iter().filter(|&&it| it == 1).count(), 209);
    assert!(apart.iter().all(|&it| it <= 2));
}
