//! An open device, and the errors that it reports.

use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use anyhow::Result;
use burn::tensor::Device;
use burn_wgpu::{RuntimeOptions, WgpuSetup};
use cubecl::CubeKernel;
use cubecl::prelude::Client;
use cubecl_environment::stream::{StreamPolicy, set_policy};

use super::adapter::{self, Adapter};
use super::buffer::Allocation;
use super::kernel::*;
use super::launch::Launch;
use super::ledger::Ledger;
use super::queue::Queue;
use super::shader_cache::ShaderCache;
use super::subgroups::{Subgroups, probe_subgroup};
use crate::core::Error;

/// Our buffers by the number that CubeCL knows them by.
type Allocations = Vec<(usize, Weak<Allocation>)>;

/// An open graphics adapter. Clones share it.
#[derive(Clone)]
pub struct Gpu {
    pub(in crate::gpu) client: Client,
    pub(in crate::gpu) device: cubecl::Device,
    pub(in crate::gpu) setup: WgpuSetup,
    adapter: &'static Adapter,
    binding_limit: u64,
    subgroups: Subgroups,
    pub(in crate::gpu) ledger: Arc<Ledger>,
    pub(in crate::gpu) fault: Arc<Mutex<Option<wgpu::Error>>>,
    queue: Arc<Mutex<Queue>>,
    pub(in crate::gpu) allocations: Arc<Mutex<Allocations>>,
}

impl Gpu {
    /// Opens the best adapter, or the one with this number or (part of this) name.
    ///
    /// The error converts into [`Error::Gpu`].
    pub fn open(name: Option<&str>) -> Result<Self> {
        Self::connect(name).map_err(|error| Error::Gpu(format!("{error:#}")).into())
    }

    fn connect(name: Option<&str>) -> Result<Self> {
        let (adapter, setup) = adapter::open(name)?;
        // Buffers pass between threads, and one stream keeps their uses in order.
        set_policy(StreamPolicy::Single);
        let device = burn_wgpu::try_init_device(setup.clone(), RuntimeOptions::try_default()?)?;
        let device = cubecl::Device::Wgpu(device);

        // CubeCL's own handler panics; this one keeps the first error for `check`.
        let fault = Arc::new(Mutex::new(None));
        let first_error = Arc::clone(&fault);
        setup.device.on_uncaptured_error(Arc::new(move |error| {
            first_error.lock().unwrap().get_or_insert(error);
        }));
        let limits = setup.device.limits();
        let binding_limit = limits.max_storage_buffer_binding_size;
        let (info, features) = (setup.adapter.get_info(), setup.device.features());
        let subgroups = match features.contains(wgpu::Features::SUBGROUP) {
            true => Subgroups::Any,
            false => Subgroups::None,
        };
        let claims_wide = subgroups == Subgroups::Any && info.subgroup_min_size >= 32;
        let cache = ShaderCache::open((info, features));
        let mut gpu = Self {
            queue: Arc::new(Mutex::new(Queue::new(&setup.device, &setup.queue, cache))),
            client: device.client(),
            device,
            binding_limit: binding_limit.min(limits.max_buffer_size),
            subgroups,
            adapter,
            setup,
            ledger: Arc::default(),
            fault,
            allocations: Arc::default(),
        };
        // Mesa's software driver claims wider subgroups than it runs.
        if claims_wide {
            let answer = gpu.alloc(1)?;
            launch!(gpu, probe_subgroup, grid(1), CubeDim::new_1d(32), answer);
            if gpu.read::<u32>(&answer)?[0] == u32::MAX {
                gpu.subgroups = Subgroups::Wide;
            }
        }
        Ok(gpu)
    }

    /// The Burn autodiff device on which to make tensors for [`crate::train::ops`].
    pub fn device(&self) -> Device {
        Device::from(self.device.clone()).autodiff()
    }

    /// The adapter's name, as its driver gives it.
    pub fn name(&self) -> &str {
        &self.adapter.name
    }

    pub(crate) fn adapter(&self) -> &Adapter {
        self.adapter
    }

    pub(crate) fn client(&self) -> &Client {
        &self.client
    }

    /// The most 32-bit words that one buffer can hold.
    pub(crate) fn max_words(&self) -> usize {
        (self.binding_limit / 4).min(1 << 30) as usize
    }

    /// What the kernels were given to work with, for a bug report.
    pub(crate) fn capabilities(&self) -> String {
        let (info, limits) = (self.setup.adapter.get_info(), self.setup.device.limits());
        let subgroups = match self.subgroups != Subgroups::None {
            true => {
                format!("subgroups of {} to {}", info.subgroup_min_size, info.subgroup_max_size)
            }
            false => "no subgroups".into(),
        };
        format!(
            "{subgroups}; {} storage buffers of {} MiB; {} KiB of workgroup memory; a budget of {:.1} GB",
            limits.max_storage_buffers_per_shader_stage,
            self.binding_limit >> 20,
            limits.max_compute_workgroup_storage_size >> 10,
            self.adapter.default_memory() as f64 / 1e9,
        )
    }

    pub(crate) fn subgroups(&self) -> Subgroups {
        self.subgroups
    }

    pub(in crate::gpu) fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap()
    }

    pub(crate) fn launch(&self, launch: Launch<impl FnOnce() -> Box<dyn CubeKernel>>) {
        self.queue().push(launch);
    }

    /// Sends off the kernels queued so far. Burn's, which have their own queue, may then use
    /// what they write.
    pub(crate) fn submit(&self) {
        self.queue().submit();
    }

    /// Sends off the kernels queued so far, if they work on very many `items`. Windows resets
    /// a GPU that spends two seconds on one submission.
    pub(crate) fn pace(&self, items: usize) {
        const MANY: usize = 16 << 20;
        if items > MANY {
            self.submit();
        }
    }

    /// Waits for all queued work.
    pub(crate) fn finish(&self) -> Result<()> {
        self.submit();
        self.wait_for(self.setup.queue.submit([]))
    }

    pub(in crate::gpu) fn wait_for(&self, submission: wgpu::SubmissionIndex) -> Result<()> {
        self.check(Ok::<_, String>(()))?;
        let wait = wgpu::PollType::Wait { submission_index: Some(submission), timeout: None };
        self.check(self.setup.device.poll(wait)).map(drop)
    }

    /// Passes `result` on, unless an error has been reported, which is then the cause.
    pub(in crate::gpu) fn check<T>(&self, result: Result<T, impl Display>) -> Result<T> {
        let failed = |cause: String| Error::Gpu(format!("the GPU failed: {cause}")).into();
        let reported = self.fault.lock().unwrap().as_ref().map(ToString::to_string);
        match reported.or_else(|| self.queue().fault.clone()) {
            Some(cause) => Err(failed(cause)),
            None => result.map_err(|error| failed(error.to_string())),
        }
    }
}

#[cfg(test)]
impl Gpu {
    /// One device for all tests, so that each kernel compiles once, with a ledger of its own.
    pub(crate) fn for_tests() -> Self {
        static SHARED: std::sync::LazyLock<Gpu> =
            std::sync::LazyLock::new(|| Gpu::open(None).expect("the tests need an adapter"));
        Self { ledger: Arc::default(), ..SHARED.clone() }
    }

    pub(crate) fn with_binding_limit(self, binding_limit: u64) -> Self {
        Self { binding_limit, ..self }
    }

    pub(crate) fn lose_device(&self) {
        self.setup.device.destroy();
    }
}
