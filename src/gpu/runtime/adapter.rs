//! Listing adapters, choosing one and opening it.

use std::fmt;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use burn_wgpu::WgpuSetup;
use cubecl::future::block_on;
use wgpu::{Backends, DeviceType, Features, InstanceFlags, Limits, PowerPreference};

use super::memory::{card_bytes, system_bytes};

const NO_ADAPTER: &str = "no graphics adapter was found. Install your GPU's driver: on Linux, \
    libvulkan1 with NVIDIA's driver or with mesa-vulkan-drivers (version 25 or later, which also \
    runs without a GPU); on Windows, the driver from the card's maker";
const OLDEST_SOUND_MESA: u32 = 25;
const GB: u64 = 1_000_000_000;

/// Set this to use no subgroups, and no more than WebGPU guarantees.
const MINIMAL: &str = "GAUSPLAT_MINIMAL_GPU";
const NO_COMPILER: &str = "DirectX 12 needs its shader compiler: put dxcompiler.dll from \
    github.com/microsoft/DirectXShaderCompiler/releases beside gausplat.exe, or install the \
    driver from the card's maker, which brings Vulkan";

/// The best first. Vulkan loaders crash when instances come and go on several threads, so they are
/// found once and kept.
static ADAPTERS: LazyLock<Vec<Adapter>> = LazyLock::new(|| {
    let strict = enumerate(InstanceFlags::empty());
    // WSL2's driver, which runs on DirectX 12, is among those that claim no conformance.
    match strict.iter().any(|it| !it.is_software() && it.fault.is_none()) {
        true => strict,
        false => enumerate(InstanceFlags::ALLOW_UNDERLYING_NONCOMPLIANT_ADAPTER),
    }
});

fn enumerate(flags: InstanceFlags) -> Vec<Adapter> {
    let plain = wgpu::InstanceDescriptor::new_without_display_handle();
    let wanted = wgpu::InstanceDescriptor { backends: Backends::PRIMARY, flags, ..plain };
    let instance = wgpu::Instance::new(wanted.with_env());
    let found = block_on(instance.enumerate_adapters(Backends::all()));
    let mut adapters: Vec<_> = found.into_iter().map(|raw| Adapter::new(&instance, raw)).collect();
    let saves_power = PowerPreference::from_env() == Some(PowerPreference::LowPower);
    adapters.sort_by_key(|it| it.preference(saves_power));
    adapters
}

/// Why the kernels cannot run there, if they cannot.
fn fault(backend: wgpu::Backend, features: Features, limits: &Limits) -> Option<String> {
    // Only the old compiler that Windows brings has no subgroups, and it refuses our barriers.
    if backend == wgpu::Backend::Dx12 && !features.contains(Features::SUBGROUP) {
        return Some(NO_COMPILER.into());
    }
    let needs = [
        ("storage buffers", limits.max_storage_buffers_per_shader_stage, 8),
        ("bytes of workgroup memory", limits.max_compute_workgroup_storage_size, 16_384),
        ("threads in a workgroup", limits.max_compute_invocations_per_workgroup, 256),
    ];
    let (what, has, needs) = needs.into_iter().find(|(_, has, needs)| has < needs)?;
    Some(format!("it allows {has} {what}, and the kernels need {needs}: update its driver"))
}

pub struct Adapter {
    pub name: String,
    info: wgpu::AdapterInfo,
    card_bytes: Option<u64>,
    fault: Option<String>,
    instance: wgpu::Instance,
    raw: wgpu::Adapter,
}

impl Adapter {
    fn new(instance: &wgpu::Instance, raw: wgpu::Adapter) -> Self {
        let info = raw.get_info();
        let has_own_memory = info.device_type == DeviceType::DiscreteGpu;
        Self {
            name: info.name.clone(),
            card_bytes: card_bytes(&raw).filter(|_| has_own_memory),
            fault: unsound_mesa(info.device_type, &info.driver_info)
                .or_else(|| fault(info.backend, raw.features(), &raw.limits())),
            info,
            instance: instance.clone(),
            raw,
        }
    }

    pub fn is_software(&self) -> bool {
        self.info.device_type == DeviceType::Cpu
    }

    /// Whether four products of bytes are likely to take one instruction. Metal has none for it.
    pub fn multiplies_bytes(&self) -> bool {
        self.info.backend != wgpu::Backend::Metal
    }

    /// What a run may use when `--memory` is not given.
    pub fn default_memory(&self) -> u64 {
        match (self.card_bytes, self.info.device_type) {
            (Some(bytes), _) => bytes / 5 * 4,
            (None, DeviceType::DiscreteGpu) => 4 * GB,
            (None, DeviceType::IntegratedGpu) => system_bytes() / 2,
            (None, _) => 3 * GB,
        }
    }

    /// What a user should know before waiting on this adapter.
    pub fn warning(&self) -> Option<String> {
        self.is_software().then(|| {
            format!("{} is a software adapter: it runs on the CPU and is very slow", self.name)
        })
    }

    fn preference(&self, saves_power: bool) -> (bool, u8, bool) {
        let kind = match self.info.device_type {
            DeviceType::DiscreteGpu => u8::from(saves_power),
            DeviceType::IntegratedGpu => u8::from(!saves_power),
            DeviceType::VirtualGpu | DeviceType::Other => 2,
            DeviceType::Cpu => 3,
        };
        let is_direct3d = self.info.backend == wgpu::Backend::Dx12;
        (self.fault.is_some(), kind, is_direct3d)
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let info = &self.info;
        let kind = match info.device_type {
            DeviceType::DiscreteGpu => "discrete",
            DeviceType::IntegratedGpu => "integrated",
            DeviceType::Cpu => "software",
            DeviceType::VirtualGpu | DeviceType::Other => "other",
        };
        write!(f, "{} [{kind}, {}", self.name, info.backend)?;
        write!(f, ", {} {}", info.driver, info.driver_info)?;
        if let Some(bytes) = self.card_bytes {
            write!(f, ", {:.1} GB", bytes as f64 / GB as f64)?;
        }
        if let Some(fault) = &self.fault {
            write!(f, ", unusable: {fault}")?;
        }
        write!(f, "]")
    }
}

/// Every adapter, the best first.
pub fn adapters() -> Result<&'static [Adapter]> {
    ensure!(!ADAPTERS.is_empty(), NO_ADAPTER);
    Ok(&ADAPTERS)
}

/// With their numbers: the one that is named, or else all that are as good a kind as the best.
pub fn equal_adapters(name: Option<&str>) -> Result<Vec<(usize, &'static Adapter)>> {
    let all = adapters()?;
    if let Some(index) = named(all, name)? {
        return Ok(vec![(index, &all[index])]);
    }
    let is_equal = |it: &(usize, &Adapter)| it.1.preference(false) == all[0].preference(false);
    Ok(all
        .iter()
        .enumerate()
        .filter(is_equal)
        .take(if all[0].is_software() { 1 } else { all.len() })
        .collect())
}

fn named(adapters: &[Adapter], name: Option<&str>) -> Result<Option<usize>> {
    let from_env = std::env::var("WGPU_ADAPTER_NAME").ok();
    name.or(from_env.as_deref()).map(|it| find(adapters, it)).transpose()
}

pub fn open(name: Option<&str>) -> Result<(&'static Adapter, WgpuSetup)> {
    let adapters = adapters()?;
    let adapter = &adapters[named(adapters, name)?.unwrap_or(0)];
    if let Some(fault) = &adapter.fault {
        bail!("{} is unusable: {fault}", adapter.name);
    }
    // CubeCL reads what it may use from the adapter, so the device must offer the same.
    let mut unwanted = Features::MAPPABLE_PRIMARY_BUFFERS | Features::all_experimental_mask();
    let mut limits = adapter.raw.limits();
    if std::env::var(MINIMAL).is_ok_and(|it| it != "0") {
        unwanted |= Features::SUBGROUP | Features::SUBGROUP_VERTEX | Features::SUBGROUP_BARRIER;
        limits = limits.clone().or_worse_values_from(&Limits::default().using_alignment(limits));
    }
    let (device, queue) = block_on(adapter.raw.request_device(&wgpu::DeviceDescriptor {
        required_features: adapter.raw.features() - unwanted,
        required_limits: limits,
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    }))
    .with_context(|| format!("cannot open {}", adapter.name))?;
    let setup = WgpuSetup {
        instance: adapter.instance.clone(),
        adapter: adapter.raw.clone(),
        device,
        queue,
        backend: adapter.info.backend,
    };
    Ok((adapter, setup))
}

fn find(adapters: &[Adapter], name: &str) -> Result<usize> {
    let by_number = name.parse().ok().filter(|&index| index < adapters.len());
    let is_named = |adapter: &Adapter| adapter.name.to_lowercase().contains(&name.to_lowercase());
    match by_number.or_else(|| adapters.iter().position(is_named)) {
        Some(index) => Ok(index),
        None => {
            let lines = adapters.iter().enumerate();
            let lines: Vec<_> = lines.map(|(i, it)| format!("  {i}: {it}")).collect();
            bail!("no adapter is named {name:?}. There are:\n{}", lines.join("\n"))
        }
    }
}

/// Before version 25, Mesa's software driver silently ends every loop after 65,535 iterations.
fn unsound_mesa(kind: DeviceType, driver_info: &str) -> Option<String> {
    let major: u32 = driver_info.strip_prefix("Mesa ")?.split('.').next()?.parse().ok()?;
    (kind == DeviceType::Cpu && major < OLDEST_SOUND_MESA).then(|| {
        format!("{driver_info} draws wrong pictures: install Mesa {OLDEST_SOUND_MESA} or later")
    })
}

#[test]
fn only_the_software_driver_of_an_old_mesa_is_refused() {
    assert!(
        unsound_mesa(DeviceType::Cpu, "Mesa 22.3.6 (LLVM 15.0.6)").unwrap().contains("Mesa 25")
    );
    assert_eq!(unsound_mesa(DeviceType::Cpu, "Mesa 25.0.7"), None);
    assert_eq!(unsound_mesa(DeviceType::DiscreteGpu, "Mesa 22.3.6"), None);
    assert_eq!(unsound_mesa(DeviceType::Cpu, "5.0.0"), None);
}

#[test]
fn an_adapter_is_usable_with_what_webgpu_guarantees_and_no_less() {
    let vulkan = |limits| fault(wgpu::Backend::Vulkan, Features::empty(), &limits);
    assert_eq!(vulkan(Limits::default()), None);
    assert!(vulkan(Limits::downlevel_defaults()).unwrap().contains("4 storage buffers"));
    let direct3d = |features| fault(wgpu::Backend::Dx12, features, &Limits::default());
    assert_eq!(direct3d(Features::SUBGROUP), None);
    assert!(direct3d(Features::empty()).unwrap().contains("dxcompiler.dll"));
}
