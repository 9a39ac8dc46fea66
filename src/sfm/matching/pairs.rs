//! Choosing the pairs of photos that are matched in full, so that their number grows with the
//! photos and not with their square.

use std::collections::BTreeSet;

use anyhow::Result;
use glam::DVec3;
use rayon::prelude::*;

use super::matcher::{Matcher, Matches};
use super::vlad;
use crate::core::Random;
use crate::gpu::Gpu;
use crate::sfm::features::{Features, MOST_FEATURES};
use crate::sfm::progress::{Stage, Watch};

/// Partners for a photo with the most features. Photos with fewer are cheaper, and get more.
const PARTNERS: std::ops::Range<usize> = 20..80;
/// Pairs are screened by matching this many of their largest features.
const SCREENED_FEATURES: usize = 1024;
const FEWEST_HITS: usize = 4;
/// Past this many photos, each is screened against a shortlist only.
const MOST_UNLISTED: usize = 200;
const SHORTLIST: usize = 100;
const GPS_NEIGHBOURS: usize = 16;
/// Further partners for a photo that the first ones left stranded.
const SECOND_CHANCES: usize = 12;
const FEWEST_MATCHES: usize = 10;

/// Two photos, the lower index first, and the keypoints that match: the closest match first.
#[derive(Clone)]
pub struct Pair {
    pub photos: [usize; 2],
    pub matches: Vec<[u16; 2]>,
}

/// What is known of the photos before they are matched. They are in the order of their names.
pub struct Survey<'a> {
    pub features: &'a [Features],
    /// From GPS, in metres.
    pub positions: Vec<Option<DVec3>>,
    pub seed: u64,
}

pub struct Pairing<'a> {
    survey: Survey<'a>,
    matcher: Matcher<'a>,
    /// For each photo, the others that screening favoured, the best first.
    ranked: Vec<Vec<usize>>,
    /// Chosen, and not yet matched.
    rest: Vec<[usize; 2]>,
    tried: BTreeSet<[usize; 2]>,
}

impl<'a> Pairing<'a> {
    /// Also returns the pairs that match, of the likelier half.
    pub fn new(gpu: &Gpu, survey: Survey<'a>, watch: &Watch) -> Result<(Self, Vec<Pair>)> {
        let (features, count) = (survey.features, survey.features.len());
        let usual = features.iter().map(|it| it.descriptors.len()).sum::<usize>() / count.max(1);
        let cheapness = (MOST_FEATURES as f64 / usual.max(1) as f64).powi(2);
        let partners = ((PARTNERS.start as f64 * cheapness) as usize).min(PARTNERS.end);
        let (ranked, [likeliest, mut rest]) = if count <= 2 * partners {
            (vec![Vec::new(); count], [all_pairs(count), Vec::new()])
        } else {
            let ranked = screen(gpu, &survey, watch)?;
            let partners_of = |photo: usize, partners: usize| {
                let by_looks = ranked[photo].iter().copied().take(partners);
                // Photos are mostly named in the order in which they were taken.
                let by_name = [1, 2, 4].map(|step| (photo + step) % count);
                let all = by_looks.chain(by_name).chain(survey.near(photo));
                all.map(move |other| ordered(photo, other)).collect::<Vec<_>>()
            };
            let chosen = [partners / 2, partners].map(|partners| {
                (0..count).into_par_iter().flat_map_iter(|it| partners_of(it, partners)).collect()
            });
            (ranked, chosen)
        };
        let mut listed = BTreeSet::from_iter(likeliest.iter().copied());
        rest.retain(|&pair| listed.insert(pair));
        let matcher = Matcher::new(gpu, features.iter().map(|it| &it.descriptors[..]).collect())?;
        let mut pairing = Self { survey, matcher, ranked, rest, tried: BTreeSet::new() };
        let pairs = pairing.match_new(likeliest, watch)?;
        Ok((pairing, pairs))
    }

    /// Matches the rest of the chosen pairs on the GPU, while the CPU does other `work`.
    pub fn finish_during<T>(
        &mut self,
        watch: &Watch,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<(Vec<Pair>, T)> {
        let rest = std::mem::take(&mut self.rest);
        // On the common threads, the GPU would wait for the work's long tasks.
        let threads = (rayon::current_num_threads() / 4).max(2);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
        watch.beside(|watch| pool.install(|| self.match_new(rest, watch)), work)
    }

    /// Tries further pairs between the `parts` into which the capture has fallen.
    pub fn bridge(&mut self, parts: &[usize], watch: &Watch) -> Result<Vec<Pair>> {
        let across = |(photo, ranked): (usize, &Vec<usize>)| {
            let others = ranked.iter().filter(|&&other| parts[other] != parts[photo]);
            let untried =
                others.map(|&other| ordered(photo, other)).filter(|it| !self.tried.contains(it));
            untried.take(SECOND_CHANCES).collect::<Vec<_>>()
        };
        self.match_new(self.ranked.iter().enumerate().flat_map(across).collect(), watch)
    }

    fn match_new(&mut self, mut chosen: Vec<[usize; 2]>, watch: &Watch) -> Result<Vec<Pair>> {
        chosen.retain(|&pair| self.tried.insert(pair));
        if chosen.is_empty() {
            return Ok(Vec::new());
        }
        watch.begin(Stage::Matching, chosen.len())?;
        let features = self.survey.features;
        let by_keypoint = |photos: [usize; 2], matches: Matches| {
            // A keypoint with two orientations may have matched twice.
            let mut taken = [[false; MOST_FEATURES]; 2];
            let owners = |pair: [u16; 2]| {
                [0, 1].map(|side| features[photos[side]].owners[usize::from(pair[side])])
            };
            let is_new = |&[a, b]: &[u16; 2]| {
                !std::mem::replace(&mut taken[0][usize::from(a)], true)
                    && !std::mem::replace(&mut taken[1][usize::from(b)], true)
            };
            matches.into_iter().map(owners).filter(is_new).collect::<Vec<_>>()
        };
        let matches = self.matcher.run(&chosen, by_keypoint, watch)?;
        let pairs =
            chosen.into_iter().zip(matches).map(|(photos, matches)| Pair { photos, matches });
        Ok(pairs.filter(|pair| pair.matches.len() >= FEWEST_MATCHES).collect())
    }
}

impl Survey<'_> {
    fn near(&self, photo: usize) -> Vec<usize> {
        let Some(here) = self.positions[photo] else { return Vec::new() };
        let others = self.positions.iter().enumerate().filter(|it| it.0 != photo);
        let mut distances: Vec<_> =
            others.filter_map(|(other, it)| Some((other, here.distance((*it)?)))).collect();
        distances.sort_by(|a, b| a.1.total_cmp(&b.1));
        distances.into_iter().take(GPS_NEIGHBOURS).map(|it| it.0).collect()
    }
}

fn ordered(a: usize, b: usize) -> [usize; 2] {
    [a.min(b), a.max(b)]
}

fn all_pairs(count: usize) -> Vec<[usize; 2]> {
    (0..count).flat_map(|a| (a + 1..count).map(move |b| [a, b])).collect()
}

/// Ranks each photo's likely partners.
fn screen(gpu: &Gpu, survey: &Survey, watch: &Watch) -> Result<Vec<Vec<usize>>> {
    let photos: Vec<_> = survey.features.iter().map(|it| &it.descriptors[..]).collect();
    watch.begin(Stage::Pairs, photos.len())?;
    let candidates = if photos.len() <= MOST_UNLISTED {
        all_pairs(photos.len())
    } else {
        let lists = vlad::shortlist(&photos, SHORTLIST, &mut Random::new(&[survey.seed]));
        let pairs = (0..)
            .zip(lists)
            .flat_map(|(photo, list)| list.into_iter().map(move |it| ordered(photo, it)));
        pairs.collect::<BTreeSet<_>>().into_iter().collect()
    };
    watch.begin(Stage::Pairs, candidates.len())?;
    let largest = photos.iter().map(|it| &it[..it.len().min(SCREENED_FEATURES)]).collect();
    let hits = Matcher::new(gpu, largest)?.run(&candidates, |_, matches| matches.len(), watch)?;
    let mut scored: Vec<_> =
        candidates.into_iter().zip(hits).filter(|it| it.1 >= FEWEST_HITS).collect();
    scored.sort_by_key(|it| std::cmp::Reverse(it.1));
    let mut ranked = vec![Vec::new(); photos.len()];
    for ([a, b], _) in scored {
        ranked[a].push(b);
        ranked[b].push(a);
    }
    Ok(ranked)
}
