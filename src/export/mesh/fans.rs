//! The faces around each vertex.

/// Marks a face that has been removed.
pub const GONE: [u32; 3] = [u32::MAX; 3];

pub struct Fans {
    starts: Vec<u32>,
    faces: Vec<u32>,
}

/// A face as one of its vertices has it.
#[derive(Clone, Copy)]
pub struct Corner {
    pub face: usize,
    /// The other two vertices, anticlockwise.
    pub next: u32,
    pub previous: u32,
}

impl Fans {
    pub fn of(vertices: usize, faces: &[[u32; 3]]) -> Self {
        let mut starts = vec![0; vertices + 2];
        faces.as_flattened().iter().for_each(|&it| starts[it as usize + 2] += 1);
        (1..starts.len()).for_each(|it| starts[it] += starts[it - 1]);
        let mut lists = vec![0; 3 * faces.len()];
        for (index, &vertex) in faces.as_flattened().iter().enumerate() {
            let slot = &mut starts[vertex as usize + 1];
            lists[*slot as usize] = (index / 3) as u32;
            *slot += 1;
        }
        Self { starts, faces: lists }
    }

    pub fn faces_of(&self, vertex: u32) -> &[u32] {
        let [start, end] = [vertex, vertex + 1].map(|it| self.starts[it as usize] as usize);
        &self.faces[start..end]
    }

    /// The faces may have changed since. Those that no longer have the vertex are left out.
    pub fn around<'a>(
        &'a self,
        faces: &'a [[u32; 3]],
        vertex: u32,
    ) -> impl Iterator<Item = Corner> + Clone + 'a {
        self.faces_of(vertex).iter().filter_map(move |&face| {
            let (face, [a, b, c]) = (face as usize, faces[face as usize]);
            let (next, previous) = match vertex {
                _ if vertex == a => (b, c),
                _ if vertex == b => (c, a),
                _ if vertex == c => (a, b),
                _ => return None,
            };
            Some(Corner { face, next, previous })
        })
    }

    /// The corners whose edge to the next vertex has no face on its other side.
    pub fn open<'a>(
        &'a self,
        faces: &'a [[u32; 3]],
        vertex: u32,
    ) -> impl Iterator<Item = Corner> + 'a {
        let all = self.around(faces, vertex);
        // Nearly every vertex has each neighbour twice, which this tells at once.
        let is_closed =
            all.clone().fold(0u64, |sum, it| sum ^ mixed(it.next) ^ mixed(it.previous)) == 0;
        all.clone()
            .filter(move |it| !is_closed && all.clone().all(|other| other.previous != it.next))
    }

    /// From the corner whose next vertex is `first`, anticlockwise, until an open edge. Round a
    /// closed fan it never ends.
    pub fn from<'a>(
        &'a self,
        faces: &'a [[u32; 3]],
        vertex: u32,
        first: u32,
    ) -> impl Iterator<Item = Corner> + 'a {
        let find = move |next: u32| self.around(faces, vertex).find(|it| it.next == next);
        std::iter::successors(find(first), move |it| find(it.previous))
    }
}

fn mixed(vertex: u32) -> u64 {
    let it = (u64::from(vertex) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (it ^ it >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93)
}
