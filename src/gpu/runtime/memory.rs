//! Asking how much memory there is, which wgpu does not tell.

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

pub fn system_bytes() -> u64 {
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    System::new_with_specifics(ram).total_memory()
}

/// Apple's own GPUs have none: they share the system's.
#[cfg(target_vendor = "apple")]
pub fn card_bytes(_: &wgpu::Adapter) -> Option<u64> {
    None
}

#[cfg(not(target_vendor = "apple"))]
pub fn card_bytes(adapter: &wgpu::Adapter) -> Option<u64> {
    const DEVICE_LOCAL: u32 = 1;
    // SAFETY, here and below: the handles are only queried, while the adapter keeps them alive.
    #[cfg(windows)]
    if let Some(direct3d) = unsafe { adapter.as_hal::<wgpu::hal::api::Dx12>() } {
        let description = unsafe { direct3d.raw_adapter().GetDesc2() };
        return Some(description.ok()?.DedicatedVideoMemory as u64);
    }
    let memory = unsafe {
        let vulkan = adapter.as_hal::<wgpu::hal::api::Vulkan>()?;
        let instance = vulkan.shared_instance().raw_instance();
        instance.get_physical_device_memory_properties(vulkan.raw_physical_device())
    };
    let heaps = memory.memory_heaps_as_slice().iter();
    let local = heaps.filter(|heap| heap.flags.as_raw() & DEVICE_LOCAL != 0);
    local.map(|heap| heap.size).max()
}
