//! Frustum culling and compaction: gathering the visible splats of all pages into one buffer, and
//! scattering their gradient sums back.

use anyhow::Result;

use super::bin::{MOST_PAIRS, OVERFLOWED, REFUSED_PAIRS};
use super::gpu_splats::{GEOMETRY_COLUMNS, GpuSplats};
use super::pages::Paging;
use super::project::Paint;
use super::projected::{PROJECTED_WORDS, Projected};
use super::sums::peak_of;
use super::table::Table;
use super::uniforms::CameraUniforms;
use crate::gpu::kernel::*;
use crate::gpu::{Buffer, DROPPED, Gpu, Scan, scan};

/// Reported as the number of pairs when too many splats are visible. No memory holds that many, so
/// the host draws fewer rows at a time.
const TOO_MANY: u32 = u32::MAX;

pub struct Culler {
    gpu: Gpu,
    /// One page's projected splats, or its sums.
    scratch: Buffer,
    /// For each page, the row that each splat was gathered to.
    slots: Vec<Buffer>,
    scan: Scan,
    len: Buffer,
    gathered: Buffer,
    /// The most splats that one picture can show.
    pub room: usize,
}

impl Culler {
    pub fn new(gpu: &Gpu, Paging { count, rows }: Paging) -> Result<Self> {
        Ok(Self {
            gpu: gpu.clone(),
            scratch: Table::new(gpu, rows, GEOMETRY_COLUMNS)?.buffer,
            slots: (0..count).map(|_| gpu.alloc(rows)).collect::<Result<_>>()?,
            scan: Scan::new(gpu, rows)?,
            len: gpu.alloc(4)?,
            gathered: gpu.alloc(4)?,
            room: (count * rows).min(gpu.max_words() / PROJECTED_WORDS / GROUP * GROUP).max(rows),
        })
    }

    /// Fills the start of `projected`, and hides the rest. If that is too short, `status` says so.
    pub fn gather(
        &self,
        (pages, camera, paint): (&[GpuSplats], &CameraUniforms, Paint),
        projected: &Buffer,
        status: &Buffer,
    ) {
        let Self { gpu, scratch, scan, len, gathered, room, .. } = self;
        gpu.clear(gathered);
        for (page, slots) in pages.iter().zip(&self.slots) {
            let (groups, offsets) = (grid_for(page.len.max(1)), &scan.offsets);
            page.project(gpu, camera, paint, scratch, None);
            launch!(gpu, mark_seen, groups, GROUP_DIM, scratch, slots, len, page.len);
            scan.run(slots, len, page.len.max(1));
            launch!(gpu, number_seen, groups, GROUP_DIM, offsets, gathered, slots, page.len, room);
            launch!(gpu, count_seen, grid(1), GROUP_DIM, offsets, gathered);
            launch!(gpu, gather_rows, groups, GROUP_DIM, scratch, slots, projected, page.len);
            gpu.pace(page.len);
        }
        launch!(gpu, hide_rest, grid_for(*room), GROUP_DIM, gathered, projected, status, room);
    }

    /// The splats of the last [`Self::gather`], in the same rows and painted otherwise.
    pub fn repaint(&self, pages: &[GpuSplats], camera: &CameraUniforms, paint: Paint, to: &Buffer) {
        let Self { gpu, scratch, .. } = self;
        for (page, slots) in pages.iter().zip(&self.slots) {
            page.project(gpu, camera, paint, scratch, None);
            launch!(gpu, gather_rows, grid_for(page.len), GROUP_DIM, scratch, slots, to, page.len);
        }
    }

    /// Takes the sums of a page of `len` splats, which last until the next call. `has_peak` says
    /// whether the first row ends in the picture's peak.
    pub fn take_sums(&self, page: usize, len: usize, sums: &Buffer, has_peak: bool) -> &Buffer {
        let (Self { gpu, scratch, .. }, slots) = (self, &self.slots[page]);
        launch!(gpu, scatter_sums, grid_for(len), GROUP_DIM, sums, slots, scratch, len, has_peak);
        scratch
    }
}

/// A thread owns a splat of a page, as in the next kernels.
#[cube(launch, create_dummy_kernel)]
fn mark_seen(projected: &[Vec4], seen: &mut [u32], count: &mut [u32], len: usize) {
    if ABSOLUTE_POS == 0 {
        count[0] = len as u32;
    }
    if ABSOLUTE_POS < len {
        seen[ABSOLUTE_POS] = u32::cast_from(!Projected::is_hidden(projected, ABSOLUTE_POS));
    }
}

#[cube(launch, create_dummy_kernel)]
fn number_seen(offsets: &[u32], gathered: &[u32], slots: &mut [u32], len: usize, room: usize) {
    let splat = ABSOLUTE_POS;
    if splat < len {
        let slot = gathered[0] + offsets[splat];
        slots[splat] = select(slots[splat] != 0 && slot < room as u32, slot, DROPPED);
    }
}

#[cube(launch, create_dummy_kernel)]
fn count_seen(offsets: &[u32], gathered: &mut [u32]) {
    if ABSOLUTE_POS == 0 {
        let (_, seen) = scan::summary(offsets);
        gathered[0] += seen;
    }
}

#[cube(launch, create_dummy_kernel)]
fn gather_rows(page: &[Vec4], slots: &[u32], gathered: &mut [Vec4], len: usize) {
    let splat = ABSOLUTE_POS;
    if splat >= len {
        terminate!();
    }
    if slots[splat] != DROPPED {
        Projected::load(page, splat).store(gathered, slots[splat] as usize);
    }
}

/// A thread owns a gathered row.
#[cube(launch, create_dummy_kernel)]
fn hide_rest(gathered: &[u32], projected: &mut [Vec4], status: &mut [u32], room: usize) {
    let (row, seen) = (ABSOLUTE_POS, gathered[0] as usize);
    if row < room && (row >= seen || seen > room) {
        Projected::store_hidden(projected, row);
    }
    if row == 0 && seen > room {
        status[MOST_PAIRS] = TOO_MANY;
        if status[OVERFLOWED] == 0 {
            status[OVERFLOWED] = 1;
            status[REFUSED_PAIRS] = TOO_MANY;
        }
    }
}

/// A thread owns a splat of a page, and leaves its gathered sums zeroed.
#[cube(launch, create_dummy_kernel)]
fn scatter_sums(
    sums: &mut [UVec4],
    slots: &[u32],
    page: &mut [UVec4],
    len: usize,
    #[comptime] has_peak: bool,
) {
    let splat = ABSOLUTE_POS;
    if splat >= len {
        terminate!();
    }
    let slot = slots[splat];
    #[unroll]
    for part in 0..3usize {
        let mut words = UVec4::new(0u32);
        let mut kept = UVec4::new(0u32);
        if slot != DROPPED {
            words = sums[3 * slot as usize + part];
            if comptime!(has_peak && part == 2) {
                kept.insert(3usize, words.extract(3usize));
            }
            sums[3 * slot as usize + part] = kept;
        }
        if comptime!(has_peak && part == 2) {
            words.insert(3usize, peak_of(&*sums));
        }
        page[3 * splat + part] = words;
    }
}
