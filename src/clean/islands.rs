//! Groups of splats that touch each other and nothing else.

use std::collections::HashMap;

use glam::{IVec3, Vec3};
use rayon::prelude::*;

use crate::sets::Sets;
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

/// The `members` of each island, largest first. Splats touch if they fill neighbouring cells.
pub fn islands(splats: &[Splat], members: &[usize], cell: f32) -> Vec<Vec<usize>> {
    let filled = members.par_iter().enumerate().flat_map_iter(|(number, &it)| {
        cells(&splats[it], cell).map(move |cell| (cell.to_array(), number))
    });
    let mut filled: Vec<_> = filled.collect();
    filled.par_sort_unstable();
    let (mut sets, mut firsts) = (Sets::new(members.len()), HashMap::new());
    for together in filled.chunk_by(|a, b| a.0 == b.0) {
        firsts.insert(IVec3::from(together[0].0), together[0].1);
        together.iter().for_each(|it| _ = sets.join(it.1, together[0].1));
    }
    let firsts = &firsts;
    let touching = |(&cell, &own): (&IVec3, &usize)| {
        (0..13).filter_map(move |it| {
            Some([own, *firsts.get(&(cell + IVec3::new(it % 3, it / 3 % 3, it / 9) - 1))?])
        })
    };
    firsts
        .par_iter()
        .flat_map_iter(touching)
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|[a, b]| _ = sets.join(a, b));
    let mut islands = vec![Vec::new(); members.len()];
    sets.labels().into_iter().zip(members).for_each(|(label, &splat)| islands[label].push(splat));
    islands.retain(|it| !it.is_empty());
    islands.sort_by_key(|it| std::cmp::Reverse(it.len()));
    islands
}
