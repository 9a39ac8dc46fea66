//! A training's state on the host: all that it needs to go on, and the splats within that.

use std::sync::Arc;

use anyhow::{Result, ensure};
use glam::DVec3;

use super::refine::{Corrections, ViewUpdate};
use super::trainer::{Counters, Trainer};
use crate::core::Error;
use crate::geometry::{Camera, Extent};
use crate::gpu::{Buffer, Gpu, Reading};
use crate::render::{GpuSplats, Paint, Precision};
use crate::splats::Splats;

/// Within this many scene sizes of zero, a float still places a splat to a hundredth of a pixel.
const FLOAT_REACH: f64 = 100.0;
const TABLES_A_PAGE: usize = 6;

pub struct State<Table = Vec<u8>> {
    pub counters: Counters,
    /// The splats on each.
    pub pages: Vec<usize>,
    /// Positions count from its centre, however a later release would measure the scene.
    pub extent: Extent,
    pub corrections: Corrections,
    /// What this pass has found of each photo so far.
    pub updates: Vec<Option<ViewUpdate>>,
    /// For each page the model's four tables, the moments and the absolute gradients.
    pub tables: Vec<Table>,
    pub precision: Precision,
}

/// A [`State`] whose tables are on their way from the GPU.
pub struct PendingState {
    state: State,
    tables: Reading,
}

impl PendingState {
    /// Lends the state in the buffers where it arrives, as copying it would take longer than the
    /// transfer.
    pub fn wait_with<T>(self, read: impl FnOnce(State<&[u8]>) -> T) -> Result<T> {
        self.tables.wait_with(|tables| read(self.state.with_tables(tables.to_vec())))
    }

    #[cfg(test)]
    pub fn wait(self) -> Result<State> {
        Ok(self.state.with_tables(self.tables.wait()?))
    }
}

impl<Table> State<Table> {
    fn with_tables<Other>(self, tables: Vec<Other>) -> State<Other> {
        let Self { counters, pages, extent, corrections, updates, precision, .. } = self;
        State { counters, pages, extent, corrections, updates, tables, precision }
    }
}

/// Turns the GPU's tables into splats, on any thread.
#[derive(Clone)]
pub struct Exporter {
    /// All that describes the splats but their rows.
    pub(super) template: Splats,
    pub(super) file_origin: DVec3,
    pub(super) precision: Precision,
}

impl Exporter {
    /// Also returns how many it dropped for not being finite.
    pub fn splats(&self, state: &State<&[u8]>) -> (Splats, usize) {
        self.decode(state.tables.chunks(TABLES_A_PAGE).zip(state.pages.iter().copied()))
    }

    pub(super) fn read(&self, gpu: &Gpu, model: &[GpuSplats]) -> Result<Splats> {
        let tables = model.iter().flat_map(|page| page.tables().map(|it| it.head(page.len)));
        let tables: Vec<_> = tables.collect();
        let reading = gpu.start_read(&tables.iter().collect::<Vec<_>>(), &Default::default());
        let lens = model.iter().map(|page| page.len);
        reading.wait_with(|tables| self.decode(tables.chunks(4).zip(lens)).0)
    }

    fn decode<'a>(&self, pages: impl Iterator<Item = (&'a [&'a [u8]], usize)>) -> (Splats, usize) {
        let decode = |(tables, len): (&[&[u8]], usize)| {
            GpuSplats::decode([0, 1, 2, 3].map(|table| tables[table]), len, self.precision)
        };
        let join = |mut rows: Vec<_>, more| {
            rows.extend(more);
            rows
        };
        let rows = pages.map(decode).reduce(join).unwrap_or_default();
        let mut splats = self.template.with_rows(rows);
        splats.move_origin(self.file_origin);
        let dropped = splats.drop_non_finite();
        (splats, dropped)
    }
}

impl Trainer {
    /// The splats as they now are, in the dataset's frame.
    pub fn splats(&self) -> Result<Splats, Error> {
        Ok(self.exporter().read(&self.gpu, &self.model())?)
    }

    pub(crate) fn exporter(&self) -> Exporter {
        let (config, origin) = (self.config(), self.extent.centre);
        let is_near_zero = origin.length() < FLOAT_REACH * self.extent.radius;
        Exporter {
            template: Splats {
                rows: Vec::new(),
                origin,
                has_assumed_axes: false,
                sh_degree: config.sh_degree,
                antialiased: config.antialias,
                up: Some(self.up),
                mark: self.mark,
                exposures: self.exposures().map(Arc::new),
            },
            file_origin: if is_near_zero { DVec3::ZERO } else { origin },
            precision: self.model()[0].precision,
        }
    }

    fn saved_buffers(&self) -> Vec<Buffer> {
        let pages = self.stepper.pages.iter();
        pages.flat_map(|page| page.tables().map(|it| it.head(page.model.len))).collect()
    }

    pub(crate) fn state(&self) -> PendingState {
        let state = State {
            counters: self.counters,
            pages: self.model().iter().map(|page| page.len).collect(),
            extent: self.extent,
            precision: self.model()[0].precision,
            corrections: self.refiner.corrections.clone(),
            updates: self.refiner.updates.clone(),
            tables: Vec::new(),
        };
        let buffers = self.saved_buffers();
        let tables = self
            .gpu
            .start_read(&buffers.iter().collect::<Vec<_>>(), &self.stepper.pipeline.staging);
        PendingState { state, tables }
    }

    /// Work for another thread, after which reading a state and these pictures takes no time
    /// from training.
    pub(crate) fn prepare_reads(&self, cameras: &[Camera]) -> impl FnOnce() + Send + use<> {
        let (gpu, pipeline) = (self.gpu.clone(), &self.stepper.pipeline);
        let pictures = cameras.iter().map(|it| 4 * it.pixels().min(pipeline.pixels(Paint::Colour)));
        let tables = self.stepper.pages[0].tables().map(|it| it.buffer.words());
        let sizes: Vec<_> = pictures.chain(tables).collect();
        let staging = pipeline.staging.clone();
        move || sizes.into_iter().for_each(|words| staging.reserve(&gpu, words))
    }

    /// The trainer must have room for the state's splats.
    pub(super) fn restore(&mut self, state: State) -> Result<()> {
        self.stepper.pages.iter_mut().zip(state.pages).for_each(|(page, len)| page.model.len = len);
        let buffers = self.saved_buffers();
        let sizes = state.tables.iter().map(|it| it.len());
        let fits = buffers.iter().map(|it| 4 * it.words()).eq(sizes);
        ensure!(fits, "the checkpoint's tables do not hold its splats");
        let photos = self.refiner.updates.len();
        ensure!(
            [state.corrections.photos.len(), state.updates.len()] == [photos; 2],
            "the checkpoint is of other photos"
        );
        ensure!(state.corrections.has_whole_blurs(), "the checkpoint's blurs are damaged");
        for (buffer, table) in buffers.iter().zip(state.tables) {
            self.gpu.write(buffer, &table);
            self.gpu.submit_writes();
        }
        self.refiner.set(state.corrections);
        self.refiner.updates = state.updates;
        let budget = state.counters.budget.min(self.counters.budget);
        self.counters = Counters { budget, ..state.counters };
        Ok(())
    }
}
