//! Geodesic distances over a picture's pixels, by raster scans (Toivanen 1996; as in Criminisi et
//! al. 2008, GeoS).

/// Each goes down and then up, and so lets a path turn back once more.
const ROUNDS: usize = 2;

/// For each pixel, the least cost of a path from any of the `seeds`. `cost` is that of a step from
/// one pixel to another beside it.
pub fn distances(seeds: &[bool], width: usize, cost: impl Fn(usize, usize) -> f32) -> Vec<f32> {
    let mut distances: Vec<_> = seeds.iter().map(|&it| if it { 0.0 } else { f32::MAX }).collect();
    let mut relax = |from: usize, to: usize| {
        if distances[from] < distances[to] {
            distances[to] = distances[to].min(distances[from] + cost(from, to));
        }
    };
    for _ in 0..ROUNDS {
        let rows = (0..seeds.len()).step_by(width);
        for row in rows.clone() {
            (row.max(width)..row + width).for_each(|it| relax(it - width, it));
            (row + 1..row + width).for_each(|it| relax(it - 1, it));
        }
        for row in rows.rev() {
            (row..(row + width).min(seeds.len() - width)).for_each(|it| relax(it + width, it));
            (row + 1..row + width).rev().for_each(|it| relax(it, it - 1));
        }
    }
    distances
}

/// The pixels that are more than `steps` from any of the `seeds`, along rows and columns.
pub fn beyond(seeds: &[bool], width: usize, steps: f32) -> Vec<bool> {
    distances(seeds, width, |_, _| 1.0).into_iter().map(|it| it > steps).collect()
}

#[test]
fn a_path_goes_round_a_wall() {
    let mut seeds = [false; 25];
    seeds[0] = true;
    let cost = |_, to: usize| if to % 5 == 2 && to < 20 { 100.0 } else { 1.0 };
    assert_eq!(distances(&seeds, 5, cost)[4], 12.0);
    assert_eq!(beyond(&seeds, 5, 6.0).iter().filter(|&&it| it).count(), 3);
}
