//! Matching many pairs of photos, in batches that fit the GPU's memory and keep it responsive.

use std::time::{Duration, Instant};

use anyhow::Result;
use rayon::prelude::*;

use super::nearest::{Nearest, TILE, TILE_WORDS, find_nearest, is_distinct, tiled};
use crate::core::is_out_of_memory;
use crate::gpu::{Buffer, Gpu};
use crate::sfm::features::{Descriptor, MOST_FEATURES};
use crate::sfm::progress::Watch;

/// Photos share buffers of up to this many words.
const SLAB_WORDS: usize = 16 << 20;
const MOST_JOBS: usize = 1 << 14;
/// Batches grow until they take this long, which is far from the time at which systems reset a GPU.
const BATCH_TIME: Duration = Duration::from_millis(40);

/// Indices of descriptors, the closest match first.
pub type Matches = Vec<[u16; 2]>;

pub struct Matcher<'a> {
    gpu: Gpu,
    photos: Vec<&'a [Descriptor]>,
    /// Each photo's slab, and its first tile there.
    places: Vec<(usize, usize)>,
    slabs: Vec<Option<Buffer>>,
    jobs: Buffer,
    results: Buffer,
    /// Products of two tiles in a batch.
    batch_work: usize,
}

impl<'a> Matcher<'a> {
    pub fn new(gpu: &Gpu, photos: Vec<&'a [Descriptor]>) -> Result<Self> {
        let most_jobs = MOST_JOBS.min(gpu.max_words().min(gpu.bytes_free() as usize / 16) / TILE);
        let most_jobs = most_jobs.max(MOST_FEATURES / TILE);
        let (jobs, results) = (gpu.alloc(4 * most_jobs)?, gpu.alloc(TILE * most_jobs)?);
        let room = SLAB_WORDS.min(gpu.max_words()).min(gpu.bytes_free() as usize / 8) / TILE_WORDS;
        let (mut slab, mut used) = (0, 0);
        let place = |photo: &&[Descriptor]| {
            let tiles = photo.len().div_ceil(TILE);
            if used > 0 && used + tiles > room {
                (slab, used) = (slab + 1, 0);
            }
            used += tiles;
            (slab, used - tiles)
        };
        let places = photos.iter().map(place).collect();
        Ok(Self {
            gpu: gpu.clone(),
            photos,
            places,
            slabs: vec![None; slab + 1],
            jobs,
            results,
            batch_work: 1024,
        })
    }

    /// What `keep` makes of each pair's matches.
    pub fn run<T: Send + Default>(
        &mut self,
        pairs: &[[usize; 2]],
        keep: impl Fn([usize; 2], Matches) -> T + Sync,
        watch: &Watch,
    ) -> Result<Vec<T>> {
        let slabs_of: Vec<_> =
            pairs.iter().map(|pair| pair.map(|photo| self.places[photo].0)).collect();
        let mut order: Vec<_> = (0..pairs.len()).collect();
        order.retain(|&pair| pairs[pair].iter().all(|&photo| !self.photos[photo].is_empty()));
        order.sort_by_key(|&pair| slabs_of[pair]);
        watch.advance(pairs.len() - order.len())?;
        let mut kept: Vec<T> = pairs.iter().map(|_| T::default()).collect();
        let counts: Vec<_> = self.photos.iter().map(|photo| photo.len()).collect();
        let mut digest = |(batch, results): (&[(usize, usize)], &[Nearest])| {
            let digested: Vec<_> = (batch.par_iter())
                .map(|&(pair, first)| {
                    let [queries, targets] = pairs[pair].map(|photo| counts[photo]);
                    keep(pairs[pair], mutual(&results[first..][..queries], targets))
                })
                .collect();
            batch.iter().zip(digested).for_each(|(&(pair, _), it)| kept[pair] = it);
        };
        // One batch is digested while the GPU works on the next.
        let mut last = (Vec::new(), Vec::new());
        for mut waiting in order.chunk_by(|&a, &b| slabs_of[a] == slabs_of[b]) {
            let slabs = self.resident(slabs_of[waiting[0]])?;
            while !waiting.is_empty() {
                let (batch, ()) = rayon::join(
                    || self.batch(&slabs, waiting, pairs),
                    || digest((&last.0, &last.1)),
                );
                last = batch?;
                waiting = &waiting[last.0.len()..];
                watch.advance(last.0.len())?;
            }
        }
        digest((&last.0, &last.1));
        Ok(kept)
    }

    /// Runs the first few of `waiting`. Returns each with where its results start, and the results.
    fn batch(
        &mut self,
        slabs: &[Buffer; 2],
        waiting: &[usize],
        pairs: &[[usize; 2]],
    ) -> Result<Batch> {
        let (mut batch, mut jobs, mut work) = (Vec::new(), Vec::new(), 0);
        for &pair in waiting {
            let [(query, queries), (target, targets)] = pairs[pair]
                .map(|photo| (self.places[photo].1, self.photos[photo].len().div_ceil(TILE)));
            if work >= self.batch_work || jobs.len() + queries > self.jobs.words() / 4 {
                break;
            }
            batch.push((pair, jobs.len() * TILE));
            jobs.extend(
                (query..query + queries).map(|tile| [tile, target, targets, 0].map(|it| it as u32)),
            );
            work += queries * targets;
        }
        let clock = Instant::now();
        self.gpu.write(&self.jobs, &jobs);
        let (list, is_packed) = ((&self.jobs, jobs.len()), self.gpu.adapter().multiplies_bytes());
        find_nearest(&self.gpu, &slabs[0], &slabs[1], list, &self.results, is_packed);
        let results = self.gpu.read(&self.results.part(0, jobs.len() * TILE))?;
        if work >= self.batch_work && clock.elapsed() < BATCH_TIME / 2 {
            self.batch_work *= 2;
        }
        Ok((batch, results))
    }

    /// Uploads two slabs unless they are there, and drops the others if memory is short.
    fn resident(&mut self, wanted: [usize; 2]) -> Result<[Buffer; 2]> {
        let mut upload = |slab: usize| {
            if let Some(buffer) = &self.slabs[slab] {
                return Ok(buffer.clone());
            }
            let members = self.photos.iter().zip(&self.places).filter(|(_, place)| place.0 == slab);
            let words = tiled(members.map(|it| *it.0));
            let buffer = match self.gpu.upload(&words) {
                Err(error) if is_out_of_memory(&error) => {
                    (0..self.slabs.len())
                        .filter(|it| !wanted.contains(it))
                        .for_each(|it| self.slabs[it] = None);
                    self.gpu.upload(&words)?
                }
                uploaded => uploaded?,
            };
            anyhow::Ok(self.slabs[slab].insert(buffer).clone())
        };
        Ok([upload(wanted[0])?, upload(wanted[1])?])
    }
}

type Batch = (Vec<(usize, usize)>, Vec<Nearest>);

/// The matches that are distinct both ways. A target's rivals are the other queries that chose it,
/// which spares a second search.
fn mutual(nearest: &[Nearest], targets: usize) -> Matches {
    let mut suitors = vec![[0; 2]; targets.next_multiple_of(TILE)];
    for choice in nearest {
        let [best, second] = &mut suitors[choice.index()];
        *second = choice.product().min(*best).max(*second);
        *best = choice.product().max(*best);
    }
    let wins = |(_, choice): &(usize, &Nearest)| {
        let [best, second] = suitors[choice.index()];
        choice.is_distinct() && choice.product() == best && is_distinct(best, second)
    };
    let mut winners: Vec<_> = nearest.iter().enumerate().filter(wins).collect();
    winners.sort_unstable_by_key(|(query, choice)| (!choice.product(), *query));
    winners.into_iter().map(|(query, choice)| [query as u16, choice.index() as u16]).collect()
}
