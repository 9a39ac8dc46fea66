//! The places where a model might come apart: the cuts of its maximum spanning tree, whose edges
//! are weighed by the points that two photos share.

use std::ops::Range;

use super::audit::shared_points;
use super::model::Model;
use crate::core::Sets;

pub struct Cuts {
    /// The placed photos, depth first, so that each subtree is a range.
    pub order: Vec<usize>,
    /// Each placed photo's index in `order`.
    pub places: Vec<usize>,
    /// By place, the end of its subtree and the place of its parent.
    ends: Vec<usize>,
    parents: Vec<Option<usize>>,
}

impl Cuts {
    pub fn of(model: &Model) -> Self {
        let count = model.cameras.poses.len();
        let mut links = shared_points(model, 2);
        links.sort_by_key(|link| std::cmp::Reverse(link.1));
        let (mut sets, mut branches) = (Sets::new(count), vec![Vec::new(); count]);
        for ([a, b], _) in links {
            if sets.join(a, b) {
                branches[a].push(b);
                branches[b].push(a);
            }
        }
        let roots = model.cameras.placed().map(|it| it.0).filter(|&it| sets.find(it) == it);
        let mut front: Vec<_> = roots.map(|root| (root, None)).collect();
        let (mut order, mut parents, mut places) = (vec![], vec![], vec![usize::MAX; count]);
        while let Some((photo, parent)) = front.pop() {
            places[photo] = order.len();
            let children = branches[photo].iter().filter(|&&it| places[it] == usize::MAX);
            front.extend(children.map(|&child| (child, Some(order.len()))));
            order.push(photo);
            parents.push(parent);
        }
        let mut ends: Vec<_> = (1..=order.len()).collect();
        for (place, parent) in parents.iter().enumerate().rev() {
            parent.inspect(|&parent| ends[parent] = ends[parent].max(ends[place]));
        }
        Self { order, places, ends, parents }
    }

    /// A cut is named by the place below it. These are the places on that side.
    pub fn side(&self, cut: usize) -> Range<usize> {
        cut..self.ends[cut]
    }

    /// The two photos whose link it severs.
    pub fn link(&self, cut: usize) -> Option<[usize; 2]> {
        Some([self.order[self.parents[cut]?], self.order[cut]])
    }

    /// How many photos the smaller side has.
    pub fn size(&self, cut: usize) -> usize {
        self.side(cut).len().min(self.order.len() - self.side(cut).len())
    }

    /// The cuts that part two photos.
    pub fn between(&self, photos: [usize; 2]) -> impl Iterator<Item = usize> {
        let mut ends = photos.map(|photo| Some(self.places[photo]));
        std::iter::from_fn(move || {
            let later = usize::from(ends[1] > ends[0]);
            let cut = ends[later].filter(|_| ends[0] != ends[1])?;
            ends[later] = self.parents[cut];
            Some(cut)
        })
    }
}
