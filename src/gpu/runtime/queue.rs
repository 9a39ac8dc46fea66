//! Kernels waiting to be sent to the GPU. They go straight to wgpu, many to a pass and with their
//! bindings reused, in a fraction of the CPU time that CubeCL's own launches take.

use std::cell::Cell;
use std::collections::HashMap;
use std::num::NonZero;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::{Result, anyhow};
use cubecl::CubeKernel;

use super::buffer::Buffer;
use super::launch::{Grid, Launch, Variant};
use super::shader::{Pipeline, SCALAR_BYTES, Shader};
use super::shader_cache::ShaderCache;
use super::timer::Timer;

/// About a training step: enough to keep the GPU busy while the next batch is gathered.
const BATCH: usize = 32;
const MOST_BIND_GROUPS: usize = 4096;

thread_local! {
    static IS_WARMING_UP: Cell<bool> = const { Cell::new(false) };
}

/// Starts compiling the kernels that `work` launches, and runs none of them.
pub fn warm_up<T>(work: impl FnOnce() -> T) -> T {
    IS_WARMING_UP.set(true);
    let output = work();
    IS_WARMING_UP.set(false);
    output
}

enum Kernel {
    /// Each on a thread of its own, so that a batch's new kernels compile side by side.
    Compiling(JoinHandle<Result<Pipeline>>),
    Ready(Pipeline),
}

struct Dispatch {
    variant: Variant,
    grid: Grid,
    buffers: Vec<Buffer>,
    stage: &'static str,
}

type Binding = (wgpu::Buffer, u64, usize);

pub struct Queue {
    device: wgpu::Device,
    raw: wgpu::Queue,
    cache: Option<Arc<ShaderCache>>,
    kernels: HashMap<Variant, Kernel>,
    bind_groups: HashMap<(Variant, Vec<Binding>), wgpu::BindGroup>,
    waiting: Vec<Dispatch>,
    /// [`SCALAR_BYTES`] for each waiting dispatch, and where they go.
    scalars: Vec<u8>,
    scalar_buffer: wgpu::Buffer,
    /// What launches now count towards in a profile.
    pub stage: &'static str,
    pub timer: Option<Timer>,
    /// The first failure, after which nothing more runs.
    pub fault: Option<String>,
}

impl Queue {
    pub fn new(device: &wgpu::Device, raw: &wgpu::Queue, cache: Option<ShaderCache>) -> Self {
        Self {
            device: device.clone(),
            raw: raw.clone(),
            cache: cache.map(Arc::new),
            kernels: HashMap::new(),
            bind_groups: HashMap::new(),
            waiting: Vec::new(),
            scalars: Vec::new(),
            scalar_buffer: device.create_buffer(&wgpu::BufferDescriptor {
                label: Some("scalars"),
                size: (BATCH * SCALAR_BYTES) as u64,
                usage: wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST,
                mapped_at_creation: false,
            }),
            stage: "",
            timer: None,
            fault: None,
        }
    }

    pub fn push(&mut self, mut launch: Launch<impl FnOnce() -> Box<dyn CubeKernel>>) {
        let (variant, scalars) = (launch.variant(), launch.arguments.take_scalars());
        self.kernels.entry(variant).or_insert_with(|| {
            let (kernel, device, cache) =
                ((launch.define)(), self.device.clone(), self.cache.clone());
            Kernel::Compiling(thread::spawn(move || {
                let translate = || Shader::translate(&*kernel);
                let shader = cache.map_or_else(translate, |it| it.get_or(variant, translate))?;
                Ok(shader.compile(&device, variant))
            }))
        });
        if IS_WARMING_UP.get() {
            return;
        }
        assert!(size_of_val(&*scalars) <= SCALAR_BYTES, "{} has too many scalars", variant.path);
        self.scalars.extend(bytemuck::cast_slice(&scalars));
        let (grid, buffers) = (launch.grid, launch.arguments.buffers);
        self.waiting.push(Dispatch { variant, grid, buffers, stage: self.stage });
        self.scalars.resize(self.waiting.len() * SCALAR_BYTES, 0);
        if self.waiting.len() == BATCH {
            self.submit();
        }
    }

    pub fn submit(&mut self) {
        let waiting = std::mem::take(&mut self.waiting);
        if !waiting.is_empty() && self.fault.is_none() {
            self.fault = self.send(&waiting).err().map(|error| format!("{error:#}"));
        }
        self.scalars.clear();
    }

    /// Lets go of the buffers that earlier launches used.
    pub fn forget_bindings(&mut self) {
        self.bind_groups.clear();
    }

    fn send(&mut self, dispatches: &[Dispatch]) -> Result<()> {
        let bound = dispatches.iter().map(|it| self.bind(it)).collect::<Result<Vec<_>>>()?;
        let mut encoder = self.device.create_command_encoder(&Default::default());
        // The device's clock can be read only around a pass.
        let a_pass = if self.timer.is_some() { 1 } else { BATCH };
        for first in (0..dispatches.len()).step_by(a_pass) {
            let Dispatch { stage, variant, .. } = dispatches[first];
            let timestamp_writes =
                self.timer.as_mut().and_then(|it| it.next(stage, variant.name()));
            let mut pass = encoder
                .begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
            for index in first..dispatches.len().min(first + a_pass) {
                let ((pipeline, bind_group), [x, y]) = (&bound[index], dispatches[index].grid);
                pass.set_pipeline(pipeline);
                pass.set_bind_group(0, bind_group, &[(index * SCALAR_BYTES) as u32]);
                pass.dispatch_workgroups(x, y, 1);
            }
        }
        self.raw.write_buffer(&self.scalar_buffer, 0, &self.scalars);
        self.raw.submit([encoder.finish()]);
        Ok(())
    }

    fn bind(&mut self, dispatch: &Dispatch) -> Result<(wgpu::ComputePipeline, wgpu::BindGroup)> {
        let variant = dispatch.variant;
        let pipeline = match self.kernels.remove(&variant).expect("a launch starts its kernel") {
            Kernel::Ready(pipeline) => pipeline,
            Kernel::Compiling(thread) => {
                thread.join().map_err(|_| anyhow!("cannot compile {}", variant.name()))??
            }
        };
        if self.bind_groups.len() >= MOST_BIND_GROUPS {
            self.forget_bindings();
        }
        let bindings =
            dispatch.buffers.iter().map(|it| (it.raw().clone(), it.offset(), it.words()));
        let entry = self.bind_groups.entry((variant, bindings.collect()));
        let bind_group = entry.or_insert_with_key(|(_, bindings)| {
            let scalars = (self.scalar_buffer.clone(), 0, SCALAR_BYTES / 4);
            let entries = bindings.iter().chain([&scalars]).zip(0..);
            let entries = entries.map(|((buffer, offset, words), binding)| wgpu::BindGroupEntry {
                binding,
                resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                    buffer,
                    offset: *offset,
                    size: NonZero::new(4 * *words as u64),
                }),
            });
            self.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: Some(variant.name()),
                layout: &pipeline.layout,
                entries: &entries.collect::<Vec<_>>(),
            })
        });
        let bound = (pipeline.raw.clone(), bind_group.clone());
        self.kernels.insert(variant, Kernel::Ready(pipeline));
        Ok(bound)
    }
}

/// A thread that is still in the driver when the process ends can crash it.
impl Drop for Queue {
    fn drop(&mut self) {
        for (_, kernel) in self.kernels.drain() {
            if let Kernel::Compiling(thread) = kernel {
                thread.join().ok();
            }
        }
    }
}
