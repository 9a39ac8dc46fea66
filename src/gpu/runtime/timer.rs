//! Readings of the device's clock around each kernel.

const MOST_KERNELS: u32 = wgpu::QUERY_SET_MAX_QUERIES / 2;

pub struct Timer {
    pub queries: wgpu::QuerySet,
    /// The stage and the name of each kernel timed. Each has two readings.
    pub kernels: Vec<[&'static str; 2]>,
}

impl Timer {
    /// None if the device has no clock.
    pub fn new(device: &wgpu::Device) -> Option<Self> {
        device.features().contains(wgpu::Features::TIMESTAMP_QUERY).then(|| Self {
            queries: device.create_query_set(&wgpu::QuerySetDescriptor {
                label: None,
                ty: wgpu::QueryType::Timestamp,
                count: 2 * MOST_KERNELS,
            }),
            kernels: Vec::new(),
        })
    }

    pub fn next(
        &mut self,
        stage: &'static str,
        name: &'static str,
    ) -> Option<wgpu::ComputePassTimestampWrites<'_>> {
        let index = self.kernels.len() as u32;
        (!stage.is_empty() && index < MOST_KERNELS).then(|| {
            self.kernels.push([stage, name]);
            wgpu::ComputePassTimestampWrites {
                query_set: &self.queries,
                beginning_of_pass_write_index: Some(2 * index),
                end_of_pass_write_index: Some(2 * index + 1),
            }
        })
    }
}
