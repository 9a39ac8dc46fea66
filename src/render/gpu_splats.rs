//! How splats lie in GPU memory.

use anyhow::Result;
use rayon::prelude::*;

use super::colours::{COLOUR_COLUMNS, Precision};
use super::table::{CLUSTER, Table, cell, read_cell};
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, Gpu};
use crate::splats::Splat;

/// Position and opacity logit; log scale and its floor; rotation.
pub const GEOMETRY_COLUMNS: usize = 3;
/// Stands for "no floor on the scale yet".
const NO_FLOOR: f32 = 100.0;

/// A page of splats on the GPU. A table a colour channel keeps every buffer at 64 bytes a splat or
/// less.
#[derive(Clone)]
pub struct GpuSplats {
    pub geometry: Table,
    pub colour: [Table; 3],
    pub precision: Precision,
    pub len: usize,
}

impl GpuSplats {
    /// The most splats whose tables this adapter can bind.
    pub fn max_len(gpu: &Gpu) -> usize {
        gpu.max_words() / Table::words(CLUSTER, COLOUR_COLUMNS) * CLUSTER
    }

    pub const fn bytes_a_splat(precision: Precision) -> u64 {
        16 * (GEOMETRY_COLUMNS + 3 * precision.columns()) as u64
    }

    pub fn empty(gpu: &Gpu, capacity: usize, precision: Precision) -> Result<Self> {
        let colour = || Table::new(gpu, capacity, precision.columns());
        Ok(Self {
            geometry: Table::new(gpu, capacity, GEOMETRY_COLUMNS)?,
            colour: [colour()?, colour()?, colour()?],
            precision,
            len: 0,
        })
    }

    /// Splats that can only be painted as a surface.
    pub fn without_colours(geometry: &Buffer, len: usize) -> Self {
        let geometry = Table { buffer: geometry.clone(), columns: GEOMETRY_COLUMNS };
        let colour = std::array::from_fn(|_| geometry.clone());
        Self { geometry, colour, precision: Precision::Compact, len }
    }

    /// Replaces the splats.
    pub fn fill(&mut self, gpu: &Gpu, splats: &[Splat]) {
        for (index, table) in self.tables().into_iter().enumerate() {
            let mut cells = vec![[0u32; 4]; Table::words(splats.len(), table.columns) / 4];
            let clusters = cells.par_chunks_mut(CLUSTER * table.columns);
            clusters.zip(splats.par_chunks(CLUSTER)).for_each(|(cells, splats)| {
                for (row, splat) in splats.iter().enumerate() {
                    let values = match index.checked_sub(1) {
                        None => bytemuck::cast(geometry_cells(splat)),
                        Some(channel) => self.precision.encode(&splat.sh[channel]),
                    };
                    for (column, value) in values[..table.columns].iter().enumerate() {
                        cells[cell(row, column, table.columns)] = *value;
                    }
                }
            });
            gpu.write(&table.buffer, &cells);
            gpu.submit_writes();
        }
        self.len = splats.len();
    }

    /// Replaces their opacity logits alone, with a fiftieth of the traffic.
    pub fn set_opacities(&self, gpu: &Gpu, logits: &[f32]) -> Result<()> {
        let (len, logits) = (logits.len(), gpu.upload(logits)?);
        launch!(gpu, set_opacity, grid_for(len), GROUP_DIM, self.geometry.buffer, logits, len);
        Ok(())
    }

    pub fn tables(&self) -> [&Table; 4] {
        let [red, green, blue] = &self.colour;
        [&self.geometry, red, green, blue]
    }

    /// Splats from the bytes of [`Self::tables`].
    pub fn decode(tables: [&[u8]; 4], len: usize, precision: Precision) -> Vec<Splat> {
        let splat = |row| {
            let geometry = [0, 1, 2].map(|it| read_cell(tables[0], row, it, GEOMETRY_COLUMNS));
            let [[x, y, z, opacity], [a, b, c, _], rotation]: [[f32; 4]; 3] =
                bytemuck::cast(geometry);
            let channel =
                |table| precision.decode(|it| read_cell(table, row, it, precision.columns()));
            Splat {
                position: [x, y, z],
                opacity,
                log_scale: [a, b, c],
                rotation,
                sh: [tables[1], tables[2], tables[3]].map(channel),
            }
        };
        (0..len).into_par_iter().map(splat).collect()
    }
}

fn geometry_cells(splat: &Splat) -> [[f32; 4]; COLOUR_COLUMNS] {
    let ([x, y, z], [a, b, c]) = (splat.position, splat.log_scale);
    [[x, y, z, splat.opacity], [a, b, c, NO_FLOOR], splat.rotation, [0.0; 4]]
}

/// A thread owns a splat.
#[cube(launch, create_dummy_kernel)]
fn set_opacity(geometry: &mut [Vec4], logits: &[f32], len: usize) {
    if ABSOLUTE_POS < len {
        let cell = cell(ABSOLUTE_POS, 0, GEOMETRY_COLUMNS);
        geometry[cell] = extend(geometry[cell].xyz(), logits[ABSOLUTE_POS]);
    }
}

/// One splat's row of the geometry table.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub struct Gaussian {
    pub position: Vec3,
    pub opacity_logit: f32,
    pub log_scale: Vec3,
    /// The least log scale that antialiased training allows.
    pub scale_floor: f32,
    /// A quaternion (w, x, y, z) of any length.
    pub rotation: Vec4,
}

#[cube]
impl Gaussian {
    pub fn load(table: &[Vec4], splat: usize) -> Gaussian {
        let placement = table[cell(splat, 0, GEOMETRY_COLUMNS)];
        let size = table[cell(splat, 1, GEOMETRY_COLUMNS)];
        Gaussian {
            position: placement.xyz(),
            opacity_logit: placement.w(),
            log_scale: size.xyz(),
            scale_floor: size.w(),
            rotation: table[cell(splat, 2, GEOMETRY_COLUMNS)],
        }
    }

    pub fn store(&self, table: &mut [Vec4], splat: usize) {
        table[cell(splat, 0, GEOMETRY_COLUMNS)] = extend(self.position, self.opacity_logit);
        table[cell(splat, 1, GEOMETRY_COLUMNS)] = extend(self.log_scale, self.scale_floor);
        table[cell(splat, 2, GEOMETRY_COLUMNS)] = self.rotation;
    }

    pub fn opacity(&self) -> f32 {
        1.0f32 / (1.0f32 + (-self.opacity_logit).exp())
    }

    /// The directions of the principal axes in the world.
    pub fn frame(&self) -> Mat3 {
        let q = self.rotation;
        let (w, x, y, z) = (q.x(), q.y(), q.z(), q.w());
        let two = 2.0f32 / q.dot(q).max(1e-30);

        let first = vec3(1.0 - two * (y * y + z * z), two * (x * y + w * z), two * (x * z - w * y));
        let second =
            vec3(two * (x * y - w * z), 1.0 - two * (x * x + z * z), two * (y * z + w * x));
        let third = vec3(two * (x * z + w * y), two * (y * z - w * x), 1.0 - two * (x * x + y * y));
        Mat3 { x: first, y: second, z: third }
    }

    /// The quaternion's gradient, from the gradient with respect to a rotation vector in the
    /// world's frame.
    pub fn grad_rotation(&self, torque: Vec3) -> Vec4 {
        let q = self.rotation;
        let axis = vec3(q.y(), q.z(), q.w());
        let grad_axis = torque.times(q.x()) + cross(torque, axis);
        let grad_q = vec4(-torque.dot(axis), grad_axis.x(), grad_axis.y(), grad_axis.z());
        grad_q.times(2.0f32 / q.dot(q).max(1e-30))
    }

    /// The principal axes, each one standard deviation long: the R·S of Σ = R·S·Sᵀ·Rᵀ (Kerbl et
    /// al. 2023, 3DGS).
    pub fn axes(&self) -> Mat3 {
        let (frame, scale) = (self.frame(), self.log_scale.exp());
        Mat3 {
            x: frame.x.times(scale.x()),
            y: frame.y.times(scale.y()),
            z: frame.z.times(scale.z()),
        }
    }
}
