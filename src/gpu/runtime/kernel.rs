//! What every kernel file imports: CubeCL's prelude, grids, uniforms and small vector types.

pub use cubecl::prelude::*;
use cubecl::unexpanded;

pub use super::launch::{Argument, Arguments, Grid};
pub(crate) use super::launch::{launch, launch_unchecked};

pub type Vec2 = Vector<f32, Const<2>>;
pub type Vec3 = Vector<f32, Const<3>>;
pub type Vec4 = Vector<f32, Const<4>>;
pub type UVec4 = Vector<u32, Const<4>>;

/// Threads in a group, unless a kernel says otherwise.
pub const GROUP: usize = 256;
pub const GROUP_DIM: CubeDim = CubeDim::new_1d(GROUP as u32);
const MAX_GROUPS_AN_AXIS: usize = 65_535;

/// At least `groups` groups; kernels must ignore the surplus.
pub fn grid(groups: usize) -> Grid {
    let rows = groups.div_ceil(MAX_GROUPS_AN_AXIS).max(1);
    [groups.div_ceil(rows).max(1) as u32, rows as u32]
}

pub fn grid_for(threads: usize) -> Grid {
    grid(threads.div_ceil(GROUP))
}

/// Declares a struct of scalars that the host fills in and passes to a kernel.
macro_rules! uniforms {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $ty:ident,)* }) => {
        $(#[$doc])*
        #[derive(CubeType, CubeLaunch, Clone, Copy, Debug, Default)]
        #[expand(derive(Clone, Copy))]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $ty,)*
        }

        impl Argument for $name {
            type Declared = <Self as LaunchArg>::RuntimeArg;

            fn declare(&self) -> Self::Declared {
                <Self::Declared>::new($(Argument::declare(&self.$field)),*)
            }

            fn pass(&self, to: &mut Arguments) {
                $(self.$field.pass(to);)*
            }
        }
    };
}
pub(crate) use uniforms;

uniforms! {
    /// A [`Vec3`] on its way from the host.
    Triple {
        x: f32,
        y: f32,
        z: f32,
    }
}

impl From<glam::Vec3> for Triple {
    fn from(glam::Vec3 { x, y, z }: glam::Vec3) -> Self {
        Self { x, y, z }
    }
}

#[cube]
impl Triple {
    pub fn get(&self) -> Vec3 {
        vec3(self.x, self.y, self.z)
    }
}

#[cube]
pub fn vec2(x: f32, y: f32) -> Vec2 {
    let mut vector = Vec2::new(x);
    vector.insert(1usize, y);
    vector
}

#[cube]
pub fn vec3(x: f32, y: f32, z: f32) -> Vec3 {
    let mut vector = Vec3::new(x);
    vector.insert(1usize, y);
    vector.insert(2usize, z);
    vector
}

#[cube]
pub fn vec4(x: f32, y: f32, z: f32, w: f32) -> Vec4 {
    let mut vector = Vec4::new(x);
    vector.insert(1usize, y);
    vector.insert(2usize, z);
    vector.insert(3usize, w);
    vector
}

#[cube]
pub fn extend(xyz: Vec3, w: f32) -> Vec4 {
    vec4(xyz.x(), xyz.y(), xyz.z(), w)
}

#[cube]
pub fn cross(a: Vec3, b: Vec3) -> Vec3 {
    vec3(
        a.y() * b.z() - a.z() * b.y(),
        a.z() * b.x() - a.x() * b.z(),
        a.x() * b.y() - a.y() * b.x(),
    )
}

/// Finite even for a vector of zeros.
#[cube]
pub fn inverse_length(vector: Vec3) -> f32 {
    vector.dot(vector).max(1e-30).inverse_sqrt()
}

/// Names for a vector's lanes. `#[cube]` code calls their counterparts in [`LanesExpand`].
pub trait Lanes: Sized {
    fn x(self) -> f32 {
        unexpanded!()
    }
    fn y(self) -> f32 {
        unexpanded!()
    }
    fn z(self) -> f32 {
        unexpanded!()
    }
    fn w(self) -> f32 {
        unexpanded!()
    }
    fn xyz(self) -> Vec3 {
        unexpanded!()
    }
    fn times(self, _factor: f32) -> Self {
        unexpanded!()
    }
}

impl<N: Size> Lanes for Vector<f32, N> {}

pub trait LanesExpand {
    fn __expand_x_method(self, scope: &Scope) -> NativeExpand<f32>;
    fn __expand_y_method(self, scope: &Scope) -> NativeExpand<f32>;
    fn __expand_z_method(self, scope: &Scope) -> NativeExpand<f32>;
    fn __expand_w_method(self, scope: &Scope) -> NativeExpand<f32>;
    fn __expand_xyz_method(self, scope: &Scope) -> NativeExpand<Vec3>;
    fn __expand_times_method(self, scope: &Scope, factor: NativeExpand<f32>) -> Self;
}

impl<N: Size> LanesExpand for NativeExpand<Vector<f32, N>> {
    fn __expand_x_method(self, scope: &Scope) -> NativeExpand<f32> {
        self.__expand_extract_method(scope, 0)
    }
    fn __expand_y_method(self, scope: &Scope) -> NativeExpand<f32> {
        self.__expand_extract_method(scope, 1)
    }
    fn __expand_z_method(self, scope: &Scope) -> NativeExpand<f32> {
        self.__expand_extract_method(scope, 2)
    }
    fn __expand_w_method(self, scope: &Scope) -> NativeExpand<f32> {
        self.__expand_extract_method(scope, 3)
    }
    fn __expand_xyz_method(self, scope: &Scope) -> NativeExpand<Vec3> {
        let [x, y, z] = [0, 1, 2].map(|lane| self.__expand_extract_method(scope, lane));
        vec3::expand(scope, x, y, z)
    }
    fn __expand_times_method(self, scope: &Scope, factor: NativeExpand<f32>) -> Self {
        self.__expand_mul_method(scope, Vector::__expand_new(scope, factor))
    }
}

/// A 3×3 matrix by columns.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub struct Mat3 {
    pub x: Vec3,
    pub y: Vec3,
    pub z: Vec3,
}

#[cube]
impl Mat3 {
    pub fn apply(&self, v: Vec3) -> Vec3 {
        self.x.times(v.x()) + self.y.times(v.y()) + self.z.times(v.z())
    }

    pub fn apply_transposed(&self, v: Vec3) -> Vec3 {
        vec3(self.x.dot(v), self.y.dot(v), self.z.dot(v))
    }
}

/// Tests the bits, because shader compilers may assume that floats are finite.
#[cube]
pub fn is_finite(value: f32) -> bool {
    u32::reinterpret(value) & 0x7f80_0000 != 0x7f80_0000
}

#[cube]
pub fn hash(value: u32) -> u32 {
    let a = (value ^ (value >> 16)) * 0x7feb_352d;
    let b = (a ^ (a >> 15)) * 0x846c_a68b;
    b ^ (b >> 16)
}

/// From 0 to just under 1.
#[cube]
pub fn chance(key: u32) -> f32 {
    (hash(key) >> 8) as f32 / 16_777_216.0
}

/// A word's four bytes as numbers from 0 to 255, the lowest first.
#[cube]
pub fn unpack_bytes(word: u32) -> Vec4 {
    vec4(
        (word & 255) as f32,
        ((word >> 8) & 255) as f32,
        ((word >> 16) & 255) as f32,
        (word >> 24) as f32,
    )
}

/// The dot product of two words' bytes. CubeCL cannot write WGSL's `dot4U8Packed`, so this calls a
/// function that no kernel needs, and the shader has that replaced.
#[cube]
pub fn dot_bytes(a: u32, b: u32) -> u32 {
    let mut both = Vector::<u32, Const<2>>::new(a);
    both.insert(1usize, b);
    both.reverse_bits().extract(0usize)
}
