//! Points' nearest neighbours, by a k-d tree that splits the longest side. The `kd-tree` crate
//! takes the axes in turn, and is seven times slower on the flat cloud of a survey.

use glam::Vec3;
use rayon::prelude::*;

use super::statistics::bounds;

const NEIGHBOURS: usize = 3;
/// Parts of the tree up to this size are searched point by point.
const LEAF: usize = 12;

/// For each point, the root mean square of the distances to its three nearest neighbours.
pub fn spacings(points: &[Vec3]) -> Vec<f32> {
    let spacing = |near: [(f32, u32); NEIGHBOURS + 1]| {
        (near.iter().map(|it| it.0).filter(|it| it.is_finite()).sum::<f32>() / NEIGHBOURS as f32)
            .sqrt()
    };
    nearest(points).into_iter().map(spacing).collect()
}

/// For each point, the squared distances and the indices of the nearest, itself among them. Where
/// there are too few, the rest are infinitely far and past the last.
pub fn nearest<const N: usize>(points: &[Vec3]) -> Vec<[(f32, u32); N]> {
    let none = [(f32::INFINITY, u32::MAX); N];
    let mut tree: Vec<_> =
        points.iter().enumerate().map(|(index, &at)| Node { at, index, axis: 0 }).collect();
    grow(&mut tree);
    let around = |node: &Node| {
        let mut nearest = none;
        search(&tree, node.at, &mut nearest);
        nearest
    };
    let (found, mut ordered): (Vec<_>, _) =
        (tree.par_iter().map(around).collect(), vec![none; points.len()]);
    tree.iter().zip(found).for_each(|(node, nearest)| ordered[node.index] = nearest);
    ordered
}

struct Node {
    at: Vec3,
    index: usize,
    axis: usize,
}

/// A k-d tree in place, built on every core: the middle node splits the rest along its axis.
fn grow(tree: &mut [Node]) {
    if tree.len() > LEAF {
        let [low, high] = bounds(tree.iter().map(|it| it.at)).unwrap_or_default();
        let axis = (high - low).max_position();
        let (before, middle, after) =
            tree.select_nth_unstable_by(tree.len() / 2, |a, b| a.at[axis].total_cmp(&b.at[axis]));
        middle.axis = axis;
        rayon::join(|| grow(before), || grow(after));
    }
}

fn search<const N: usize>(tree: &[Node], point: Vec3, nearest: &mut [(f32, u32); N]) {
    let mut consider = |node: &Node| {
        let mut new = (node.at.distance_squared(point), node.index as u32);
        if new.0 < nearest[N - 1].0 {
            for kept in nearest.iter_mut() {
                (*kept, new) = if new.0 < kept.0 { (new, *kept) } else { (*kept, new) };
            }
        }
    };
    if tree.len() <= LEAF {
        return tree.iter().for_each(consider);
    }
    let (before, middle, after) =
        (&tree[..tree.len() / 2], &tree[tree.len() / 2], &tree[tree.len() / 2 + 1..]);
    consider(middle);
    let beyond = point[middle.axis] - middle.at[middle.axis];
    let (near, far) = if beyond < 0.0 { (before, after) } else { (after, before) };
    search(near, point, nearest);
    if beyond * beyond < nearest[N - 1].0 {
        search(far, point, nearest);
    }
}

#[test]
fn matches_trying_every_pair() {
    for count in [0, 1, 2, 5, 40, 700] {
        let mut random = crate::core::random::Random::new(&[count]);
        let point = |_| Vec3::from([(); 3].map(|()| random.between(-1.0, 1.0).powi(3) as f32));
        let points: Vec<_> = (0..count).map(point).collect();
        for (point, got) in points.iter().zip(spacings(&points)) {
            let mut squares: Vec<_> = points.iter().map(|it| it.distance_squared(*point)).collect();
            squares.sort_by(f32::total_cmp);
            let expected = (squares.iter().take(4).sum::<f32>() / 3.0).sqrt();
            assert!((got - expected).abs() < 1e-6, "{got}, not {expected}");
        }
    }
}
