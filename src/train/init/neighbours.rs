//! How far points are from their nearest neighbours.

use glam::Vec3;
use rayon::prelude::*;

use crate::splats::bounds;

const NEIGHBOURS: usize = 3;
/// Parts of the tree up to this size are searched point by point.
const LEAF: usize = 12;

/// For each point, the root mean square of the distances to its three nearest neighbours.
pub fn spacings(points: &[Vec3]) -> Vec<f32> {
    let mut tree: Vec<_> =
        points.iter().enumerate().map(|(index, &at)| Node { at, index, axis: 0 }).collect();
    grow(&mut tree);
    let spacing = |node: &Node| {
        // Squared, and starting with the point itself.
        let mut nearest = [f32::INFINITY; NEIGHBOURS + 1];
        search(&tree, node.at, &mut nearest);
        (nearest.iter().filter(|it| it.is_finite()).sum::<f32>() / NEIGHBOURS as f32).sqrt()
    };
    let found: Vec<_> = tree.par_iter().map(spacing).collect();
    let mut spacings = vec![0.0; points.len()];
    tree.iter().zip(found).for_each(|(node, spacing)| spacings[node.index] = spacing);
    spacings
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

fn search(tree: &[Node], point: Vec3, nearest: &mut [f32; NEIGHBOURS + 1]) {
    let mut consider = |node: &Node| {
        let mut squared = node.at.distance_squared(point);
        for kept in nearest.iter_mut() {
            (*kept, squared) = (kept.min(squared), kept.max(squared));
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
    if beyond * beyond < nearest[NEIGHBOURS] {
        search(far, point, nearest);
    }
}

#[test]
fn matches_trying_every_pair() {
    for count in [0, 1, 2, 5, 40, 700] {
        let mut random = crate::random::Random::new(&[count]);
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
