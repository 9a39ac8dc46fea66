//! Launching a kernel: its arguments, and the macros that gather them.

use cubecl::InfoBuilder;
use cubecl::ir::{AddressType, ElemType};
use cubecl::prelude::{BufferArg, CubeDim};

use super::buffer::Buffer;

/// `launch!(gpu, kernel, grid, dim, arguments…)` queues a kernel that is declared with
/// `#[cube(launch, create_dummy_kernel)]`. Its reads and writes are kept within its buffers.
macro_rules! launch {
    ($gpu:expr, $($launch:tt)*) => {
        $gpu.launch($crate::gpu::launch::gather!($gpu, $($launch)*))
    };
}

/// As [`launch!`], with no checks, and so only in an `unsafe` block.
macro_rules! launch_unchecked {
    ($gpu:expr, $($launch:tt)*) => {
        $gpu.launch($crate::gpu::launch::gather!($gpu, $($launch)*).unchecked())
    };
}

macro_rules! gather {
    ($gpu:expr, $kernel:ident, $grid:expr, $dim:expr $(, $argument:expr)* $(,)?) => {{
        let mut launch = $crate::gpu::launch::Launch::new(
            concat!(module_path!(), "::", stringify!($kernel)),
            $grid,
            $dim,
            || {
                let client = $gpu.client();
                Box::new($kernel::create_dummy_kernel(
                    client.properties_shared(),
                    client.target_properties_shared(),
                    CubeCount::new_single(),
                    $dim,
                    $($argument.declare()),*
                )) as Box<dyn cubecl::CubeKernel>
            },
        );
        $($argument.pass(&mut launch.arguments);)*
        launch
    }};
}
pub(crate) use {gather, launch, launch_unchecked};

/// Groups along x and y.
pub type Grid = [u32; 2];

/// All that decides which shader a launch runs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Variant {
    pub path: &'static str,
    pub threads: u32,
    /// A bit for each `#[comptime]` argument.
    pub switches: u32,
    pub is_checked: bool,
}

impl Variant {
    pub fn name(&self) -> &'static str {
        self.path.rsplit("::").next().unwrap_or(self.path)
    }
}

pub struct Launch<D> {
    path: &'static str,
    threads: u32,
    is_checked: bool,
    pub grid: Grid,
    pub arguments: Arguments,
    /// Called only for a variant's first launch.
    pub define: D,
}

impl<D> Launch<D> {
    pub fn new(path: &'static str, grid: Grid, dim: CubeDim, define: D) -> Self {
        let (threads, arguments) = (dim.num_elems(), Arguments::default());
        Self { path, threads, is_checked: true, grid, arguments, define }
    }

    /// # Safety
    /// The kernel must stay within its buffers, and its loops must end.
    pub unsafe fn unchecked(self) -> Self {
        Self { is_checked: false, ..self }
    }

    pub fn variant(&self) -> Variant {
        let Self { path, threads, is_checked, .. } = *self;
        Variant { path, threads, switches: self.arguments.switches, is_checked }
    }
}

#[derive(Default)]
pub struct Arguments {
    pub buffers: Vec<Buffer>,
    scalars: InfoBuilder,
    switches: u32,
}

impl Arguments {
    /// The scalars and the buffers' lengths, as CubeCL's shaders read them.
    pub fn take_scalars(&mut self) -> Vec<u64> {
        self.scalars.finish(AddressType::U32).data
    }
}

/// What a kernel can be given.
pub trait Argument {
    type Declared;

    /// The value as CubeCL takes it, to compile the kernel.
    fn declare(&self) -> Self::Declared;
    fn pass(&self, to: &mut Arguments);
}

/// In a kernel, `len()` counts a buffer's words, whatever its elements are.
impl Argument for Buffer {
    type Declared = BufferArg;

    fn declare(&self) -> BufferArg {
        // SAFETY: the length is the handle's own.
        unsafe { BufferArg::from_raw_parts(self.handle(), self.words()) }
    }

    fn pass(&self, to: &mut Arguments) {
        to.scalars.metadata.register_buffer(self.words() as u64, AddressType::U32);
        to.buffers.push(self.clone());
    }
}

macro_rules! scalar {
    ($type:ty, |$value:ident, $to:ident| $pass:expr) => {
        impl Argument for $type {
            type Declared = Self;

            fn declare(&self) -> Self {
                *self
            }

            fn pass(&self, $to: &mut Arguments) {
                let $value = *self;
                $pass
            }
        }
    };
}

scalar!(u32, |value, to| to.scalars.scalars.push(value));
scalar!(f32, |value, to| to.scalars.scalars.push(value));
scalar!(usize, |value, to| {
    to.scalars.scalars.push_raw(&(value as u32).to_le_bytes(), ElemType::Index)
});
// Only as a `#[comptime]` argument.
scalar!(bool, |value, to| to.switches = to.switches << 1 | u32::from(value));
