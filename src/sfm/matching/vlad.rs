//! A vector for each photo by which to find similar ones, from words that the capture itself
//! supplies (Jégou et al. 2010, VLAD; Arandjelović and Zisserman 2013, All About VLAD).

use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::core::Random;
use crate::sfm::features::Descriptor;

const WORDS: usize = 64;
const LENGTH: usize = size_of::<Descriptor>();
const FEATURES_A_PHOTO: usize = 2048;
const TRAINING_FEATURES: usize = 16_384;
/// Photos whose similarities are held at once.
const CHUNK: usize = 64;

/// For each photo, the `count` others that look most like it.
pub fn shortlist(photos: &[&[Descriptor]], count: usize, random: &mut Random) -> Vec<Vec<usize>> {
    let photos: Vec<_> = photos.iter().map(|it| &it[..it.len().min(FEATURES_A_PHOTO)]).collect();
    let draw = |_| {
        let photo = photos[random.below(photos.len())];
        photo.get(random.below(photo.len())).copied()
    };
    let words = learn_words(&(0..TRAINING_FEATURES).filter_map(draw).collect::<Vec<_>>());
    let vectors: Vec<_> = photos.par_iter().flat_map_iter(|photo| vector(photo, &words)).collect();
    let vectors = DMatrix::from_vec(words.len() * LENGTH, photos.len(), vectors);
    let lists = |first: usize| {
        let similarities =
            vectors.columns(first, CHUNK.min(photos.len() - first)).transpose() * &vectors;
        let list = |row: usize| {
            let mut others: Vec<_> =
                (0..photos.len()).filter(|&other| other != first + row).collect();
            others.sort_by(|&a, &b| similarities[(row, b)].total_cmp(&similarities[(row, a)]));
            others[..count.min(others.len())].to_vec()
        };
        (0..similarities.nrows()).map(list).collect::<Vec<_>>()
    };
    (0..photos.len()).into_par_iter().step_by(CHUNK).flat_map_iter(lists).collect()
}

fn nearest_word(descriptor: &Descriptor, words: &[Descriptor]) -> usize {
    let distance = |word: &Descriptor| -> i32 {
        word.iter()
            .zip(descriptor)
            .map(|(&a, &b)| i32::from(i16::from(a) - i16::from(b)).pow(2))
            .sum()
    };
    (0..words.len()).min_by_key(|&word| distance(&words[word])).unwrap_or(0)
}

/// k-means.
fn learn_words(features: &[Descriptor]) -> Vec<Descriptor> {
    let mut words = features[..WORDS.min(features.len())].to_vec();
    for _ in 0..6 {
        let labels: Vec<_> = features.par_iter().map(|it| nearest_word(it, &words)).collect();
        let mut sums = vec![([0u32; LENGTH], 0); words.len()];
        for (feature, label) in features.iter().zip(labels) {
            sums[label]
                .0
                .iter_mut()
                .zip(feature)
                .for_each(|(sum, &value)| *sum += u32::from(value));
            sums[label].1 += 1;
        }
        for (word, (sum, count)) in words.iter_mut().zip(sums).filter(|(_, sum)| sum.1 > 0) {
            *word = sum.map(|sum| ((sum + count / 2) / count) as u8);
        }
    }
    words
}

/// Each word's summed residuals at length 1, so that a repeated texture counts once.
fn vector(features: &[Descriptor], words: &[Descriptor]) -> Vec<f32> {
    let mut sums = vec![[0f32; LENGTH]; words.len()];
    for feature in features {
        let word = nearest_word(feature, words);
        for ((sum, &value), &centre) in sums[word].iter_mut().zip(feature).zip(&words[word]) {
            *sum += f32::from(value) - f32::from(centre);
        }
    }
    let unit = |sum: [f32; LENGTH]| {
        let length = sum.iter().map(|it| it * it).sum::<f32>().sqrt().max(1e-9);
        sum.map(|it| it / length)
    };
    sums.into_iter().flat_map(unit).collect()
}
