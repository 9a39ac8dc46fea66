//! Groups of splats that touch each other and nothing else.

use std::collections::HashSet;

use glam::{IVec3, Vec3};
use rayon::prelude::*;

use crate::core::Sets;
use crate::splats::Splat;

/// A splat fills cells this many standard deviations out along its axes, and no more cells a side.
const REACH: f32 = 1.5;
const MOST_CELLS: i32 = 6;

/// The cells that a splat's two longer axes span, its own first.
fn cells(splat: &Splat, cell: f32) -> impl Iterator<Item = IVec3> + use<> {
    let (position, axes) = (Vec3::from(splat.position) / cell, splat.axes() * (REACH / cell));
    let mut axes = [axes.x_axis, axes.y_axis, axes.z_axis];
    axes.sort_by(|a, b| b.length().total_cmp(&a.length()));
    let along = move |axis: Vec3| {
        let steps = (axis.length() as i32).min(MOST_CELLS);
        (0..=steps).chain(-steps..0).map(move |step| axis.normalize_or_zero() * step as f32)
    };
    along(axes[0]).flat_map(move |a| {
        along(axes[1]).map(move |b| {
            (position + a + b).floor().clamp(Vec3::splat(-1e9), Vec3::splat(1e9)).as_ivec3()
        })
    })
}

/// Those of `others` whose centres lie in or next to a cell that `members` fill.
pub fn beside(splats: &[Splat], members: &[usize], others: Vec<usize>, cell: f32) -> Vec<usize> {
    let filled: HashSet<_> = members.iter().flat_map(|&it| cells(&splats[it], cell)).collect();
    let is_beside = |&splat: &usize| {
        let own = cells(&splats[splat], cell).next().unwrap_or_default();
        (0..27).any(|it| filled.contains(&neighbour(own, it)))
    };
    others.into_par_iter().filter(is_beside).collect()
}

/// Those of `others` that reach at most `margin` beyond the convex hull of `members`.
pub fn within_hull(
    splats: &[Splat],
    members: &[usize],
    others: Vec<usize>,
    margin: f32,
) -> Vec<usize> {
    let reach = |splat: usize, along: Vec3| {
        let spread = (splats[splat].axes().transpose() * along).length();
        Vec3::from(splats[splat].position).dot(along) + REACH * spread
    };
    // A face towards each cell of a block of 5³.
    let steps = (0..125).map(|it| IVec3::new(it % 5, it / 5 % 5, it / 25) - 2);
    let normals: Vec<_> = steps.filter_map(|it| it.as_vec3().try_normalize()).collect();
    let face = |normal: Vec3| {
        (normal, members.iter().map(|&it| reach(it, normal)).fold(f32::MIN, f32::max) + margin)
    };
    let faces: Vec<_> = normals.into_par_iter().map(face).collect();
    let is_within = |&splat: &usize| faces.iter().all(|it| reach(splat, it.0) <= it.1);
    others.into_par_iter().filter(is_within).collect()
}

/// Of the 27 cells about one. The first 13 are opposite the last 13.
fn neighbour(cell: IVec3, number: i32) -> IVec3 {
    cell + IVec3::new(number % 3, number / 3 % 3, number / 9) - 1
}

/// The `members` of each island, largest first. Splats touch if they fill neighbouring cells.
pub fn islands(splats: &[Splat], members: &[usize], cell: f32) -> Vec<Vec<usize>> {
    let filled = members.par_iter().enumerate().flat_map_iter(|(number, &it)| {
        cells(&splats[it], cell).map(move |cell| (cell.to_array(), number))
    });
    let mut filled: Vec<_> = filled.collect();
    filled.par_sort_unstable();
    let (mut sets, mut firsts) = (Sets::new(members.len()), Vec::new());
    for together in filled.chunk_by(|a, b| a.0 == b.0) {
        firsts.push(together[0]);
        together[1..].iter().for_each(|it| _ = sets.join(it.1, together[0].1));
    }
    firsts.iter_mut().for_each(|it| it.1 = sets.find(it.1));
    let firsts = &firsts;
    let touching = |&(cell, own): &([i32; 3], usize)| {
        (0..13).filter_map(move |it| {
            let cell = neighbour(cell.into(), it).to_array();
            let other = firsts[firsts.binary_search_by_key(&cell, |it| it.0).ok()?].1;
            (other != own).then_some([own, other])
        })
    };
    let links: Vec<_> = firsts.par_iter().flat_map_iter(touching).collect();
    links.into_iter().for_each(|[a, b]| _ = sets.join(a, b));
    let mut islands = vec![Vec::new(); members.len()];
    sets.labels().into_iter().zip(members).for_each(|(label, &splat)| islands[label].push(splat));
    islands.retain(|it| !it.is_empty());
    islands.sort_by_key(|it| std::cmp::Reverse(it.len()));
    islands
}
