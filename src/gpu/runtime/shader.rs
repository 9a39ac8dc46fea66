//! From a kernel to a pipeline: CubeCL writes WGSL, and wgpu and the driver compile that.

use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use cubecl::prelude::{ExecutionMode, Visibility};
use cubecl::wgpu::WgslCompiler;
use cubecl::{Compiler, CubeKernel};
use regex_lite::{Captures, Regex};

use super::launch::Variant;

/// Bytes that each launch has for its scalars. Every adapter can bind at multiples of 256.
pub const SCALAR_BYTES: usize = 512;

pub struct Shader {
    /// Whether it writes to each of its buffers. The scalars are bound after those.
    pub writes: Vec<bool>,
    pub wgsl: String,
}

pub struct Pipeline {
    pub raw: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

impl Shader {
    pub fn translate(kernel: &dyn CubeKernel) -> Result<Self> {
        let mut definition = kernel.define();
        // Checks are left to wgpu, which knows the buffers' sizes.
        definition.settings.execution_mode = ExecutionMode::Unchecked;
        let shader = WgslCompiler.compile(definition, &Default::default());
        let shader =
            shader.map_err(|error| anyhow!("cannot compile {}: {error}", kernel.name()))?;
        let writes = shader.buffers.iter().map(|it| *it == Visibility::ReadWrite).collect();
        Ok(Self { writes, wgsl: with_byte_products(&with_uniform_scalars(&shader.to_string())) })
    }

    pub fn compile(&self, device: &wgpu::Device, variant: Variant) -> Pipeline {
        let label = Some(variant.name());
        let checks = wgpu::ShaderRuntimeChecks {
            bounds_checks: variant.is_checked,
            force_loop_bounding: variant.is_checked,
            ..wgpu::ShaderRuntimeChecks::unchecked()
        };
        let source = wgpu::ShaderSource::Wgsl(self.wgsl.as_str().into());
        // SAFETY: only an unsafe launch goes without checks.
        let module = unsafe {
            device.create_shader_module_trusted(
                wgpu::ShaderModuleDescriptor { label, source },
                checks,
            )
        };

        let entry = |binding: usize| wgpu::BindGroupLayoutEntry {
            binding: binding as u32,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: match self.writes.get(binding) {
                    Some(writes) => wgpu::BufferBindingType::Storage { read_only: !writes },
                    None => wgpu::BufferBindingType::Uniform,
                },
                has_dynamic_offset: binding == self.writes.len(),
                min_binding_size: None,
            },
            count: None,
        };
        let entries: Vec<_> = (0..=self.writes.len()).map(entry).collect();
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label,
            entries: &entries,
        });
        let raw = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label,
                bind_group_layouts: &[Some(&layout)],
                immediate_size: 0,
            })),
            module: &module,
            entry_point: None,
            compilation_options: wgpu::PipelineCompilationOptions {
                // No kernel needs it, but without it Metal's compiler drops barriers (wgpu issue
                // 4500).
                zero_initialize_workgroup_memory: cfg!(target_vendor = "apple"),
                ..Default::default()
            },
            cache: None,
        });
        Pipeline { raw, layout }
    }
}

/// Moves the scalars from a storage buffer, whose every value takes a load and a register, to a
/// uniform one. That cannot hold arrays of words, so each element becomes a member.
fn with_uniform_scalars(wgsl: &str) -> String {
    static ARRAY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(\w+): array<(\w+), (\d+)>").unwrap());
    static ELEMENT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(info_var\.\w+)\[(\d+)\]").unwrap());
    let members = |array: &Captures| {
        let indices = 0..array[3].parse().unwrap_or(0);
        indices
            .map(|index| format!("{}_{index}: {}", &array[1], &array[2]))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let lines = wgsl.lines().map(|line| match line.starts_with("struct info_st") {
        true => ARRAY.replace_all(line, members),
        false => ELEMENT.replace_all(line, "${1}_$2"),
    });
    lines
        .collect::<Vec<_>>()
        .join("\n")
        .replace("var<storage, read> info_var", "var<uniform> info_var")
}

/// For [`super::kernel::dot_bytes`].
fn with_byte_products(wgsl: &str) -> String {
    static STAND_IN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"reverseBits\((\w+)\)").unwrap());
    STAND_IN.replace_all(wgsl, "vec2(dot4U8Packed($1.x, $1.y))").into()
}
