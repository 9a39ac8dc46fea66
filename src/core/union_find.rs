//! Disjoint sets, by union-find.

pub struct Sets(Vec<u32>);

impl Sets {
    pub fn new(len: usize) -> Self {
        Self((0..len as u32).collect())
    }

    /// The lowest member of the item's set.
    pub fn find(&mut self, mut item: usize) -> usize {
        while self.0[item] as usize != item {
            self.0[item] = self.0[self.0[item] as usize];
            item = self.0[item] as usize;
        }
        item
    }

    /// Returns whether they were apart.
    pub fn join(&mut self, a: usize, b: usize) -> bool {
        let (a, b) = (self.find(a), self.find(b));
        self.0[a.max(b)] = a.min(b) as u32;
        a != b
    }

    pub fn labels(mut self) -> Vec<usize> {
        (0..self.0.len()).map(|item| self.find(item)).collect()
    }

    /// For each item, whether it is in the largest set.
    pub fn largest(self) -> Vec<bool> {
        let (mut sizes, labels) = (vec![0; self.0.len()], self.labels());
        labels.iter().for_each(|&label| sizes[label] += 1);
        let largest = (0..sizes.len()).rev().max_by_key(|&label| sizes[label]);
        labels.into_iter().map(|label| Some(label) == largest).collect()
    }

    pub fn linked(len: usize, links: impl IntoIterator<Item = [usize; 2]>) -> Self {
        let mut sets = Self::new(len);
        for [a, b] in links {
            sets.join(a, b);
        }
        sets
    }
}
