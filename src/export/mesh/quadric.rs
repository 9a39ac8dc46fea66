//! The summed squared distances from a place to some planes (Garland and Heckbert 1997).

use glam::{Mat3, Vec3};

/// dᵀ·A·d + 2·bᵀ·d + c, where d counts from its own vertex, so that floats hold it.
#[derive(Clone, Copy)]
pub struct Quadric {
    a: Mat3,
    b: Vec3,
    c: f32,
    pub area: f32,
}

/// The pull of a vertex's own place, beside that of its planes. It keeps triangles even where all
/// is flat.
const PULL: f32 = 2e-4;

impl Quadric {
    pub const ZERO: Self = Self { a: Mat3::ZERO, b: Vec3::ZERO, c: 0.0, area: 0.0 };

    /// Adds a plane through its vertex.
    pub fn add_plane(&mut self, normal: Vec3, area: f32) {
        let outer = Mat3::from_cols(normal * normal.x, normal * normal.y, normal * normal.z);
        self.a += (outer + Mat3::IDENTITY * PULL) * area;
        self.area += area;
    }

    pub fn error(&self, offset: Vec3) -> f32 {
        (offset.dot(self.a * offset + 2.0 * self.b) + self.c).max(0.0)
    }

    /// The same, counted from `offset`.
    pub fn moved(&self, offset: Vec3) -> Self {
        Self { b: self.b + self.a * offset, c: self.error(offset), ..*self }
    }

    /// With that of a vertex at `offset`.
    pub fn joined(&self, other: &Self, offset: Vec3) -> Self {
        let it = other.moved(-offset);
        Self { a: self.a + it.a, b: self.b + it.b, c: self.c + it.c, area: self.area + it.area }
    }

    /// The offset with the least error. It is not finite if there are no planes.
    pub fn best(&self) -> Vec3 {
        let scale = self.area.recip();
        -((self.a * scale).inverse() * (self.b * scale))
    }
}
