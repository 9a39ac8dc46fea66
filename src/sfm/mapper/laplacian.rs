//! Values at the nodes of a graph, from differences along its edges, by least squares.

use glam::DVec3;

use super::sparse::BlockSystem;

pub struct Laplacian {
    system: BlockSystem<1>,
    edges: Vec<[usize; 2]>,
}

impl Laplacian {
    /// Each edge names its lower node first, and none comes twice.
    pub fn new(nodes: usize, edges: Vec<[usize; 2]>) -> Self {
        let mut columns: Vec<_> = (0..nodes).map(|node| vec![node]).collect();
        edges.iter().for_each(|&[a, b]| columns[a].push(b));
        columns.iter_mut().for_each(|row| row.sort_unstable());
        Self { system: BlockSystem::new(columns, |_| true), edges }
    }

    /// The values whose differences, second less first, best fit each edge's weight and difference.
    pub fn solve(&self, terms: impl Iterator<Item = (f64, DVec3)>) -> Vec<DVec3> {
        let (columns, nodes) = (&self.system.columns, self.system.columns.len());
        let mut rows: Vec<_> = columns.iter().map(|row| vec![0.0; row.len()]).collect();
        let mut sides = vec![0.0; 3 * nodes];
        for (&[a, b], (weight, difference)) in self.edges.iter().zip(terms) {
            rows[a][0] += weight;
            rows[b][0] += weight;
            rows[a][columns[a].partition_point(|&column| column < b)] -= weight;
            for axis in 0..3 {
                sides[axis * nodes + a] -= weight * difference[axis];
                sides[axis * nodes + b] += weight * difference[axis];
            }
        }
        // Any constant could be added, and a slight prior towards zero picks one.
        rows.iter_mut().for_each(|row| row[0] = row[0] * (1.0 + 1e-9) + 1e-12);
        if self.system.solve(&rows, &mut sides, 1e-3).is_none() {
            sides.fill(0.0);
        }
        (0..nodes)
            .map(|node| DVec3::from([0, 1, 2].map(|axis| sides[axis * nodes + node])))
            .collect()
    }
}
