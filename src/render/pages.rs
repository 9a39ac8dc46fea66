//! A model in as many parts as the adapter's binding limit asks for.

use std::borrow::Cow;
use std::ops::Deref;

use anyhow::Result;

use super::colours::Precision;
use super::gpu_splats::GpuSplats;
use super::table::CLUSTER;
use crate::gpu::Gpu;
use crate::splats::Splat;

/// Clusters are dealt to the pages in turn, so that each is a fair sample of the model.
#[derive(Clone)]
pub struct Pages(pub Vec<GpuSplats>);

impl Deref for Pages {
    type Target = [GpuSplats];

    fn deref(&self) -> &[GpuSplats] {
        &self.0
    }
}

/// How a model is divided.
#[derive(Clone, Copy)]
pub struct Paging {
    pub count: usize,
    /// The splats that each page has room for.
    pub rows: usize,
}

impl Paging {
    pub fn of(gpu: &Gpu, splats: usize) -> Self {
        Self::in_pages(splats.div_ceil(GpuSplats::max_len(gpu)), splats)
    }

    pub fn in_pages(count: usize, splats: usize) -> Self {
        match count {
            0 | 1 => Self { count: 1, rows: splats },
            _ => Self { count, rows: splats.div_ceil(count).next_multiple_of(CLUSTER) },
        }
    }

    pub fn deal(self, splats: &[Splat], page: usize) -> Cow<'_, [Splat]> {
        match self.count {
            1 => splats.into(),
            count => splats.chunks(CLUSTER).skip(page).step_by(count).flatten().copied().collect(),
        }
    }
}

impl Pages {
    pub fn upload(gpu: &Gpu, splats: &[Splat]) -> Result<Self> {
        let (paging, precision) = (Paging::of(gpu, splats.len()), Precision::to_keep(splats));
        let upload = |index| {
            let mut page = GpuSplats::empty(gpu, paging.rows, precision)?;
            page.fill(gpu, &paging.deal(splats, index));
            Ok(page)
        };
        Ok(Self((0..paging.count).map(upload).collect::<Result<_>>()?))
    }

    pub fn splats(&self) -> usize {
        self.iter().map(|page| page.len).sum()
    }
}
