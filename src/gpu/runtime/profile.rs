//! Device time by stage and by kernel.

use anyhow::Result;

use super::device::Gpu;
use super::timer::Timer;

/// Names with their seconds, in the order that they first ran.
pub type Times = Vec<(&'static str, f64)>;

impl Gpu {
    /// Queues the kernels of one stage.
    pub(crate) fn stage<T>(&self, name: &'static str, launch: impl FnOnce() -> T) -> T {
        let outer = std::mem::replace(&mut self.queue().stage, name);
        let output = launch();
        self.queue().stage = outer;
        output
    }

    /// Runs `work`, of up to 2,048 launches, and returns the device's time in each stage and in
    /// each kernel. Both are empty if it has no clock.
    pub(crate) fn profile(&self, work: impl FnOnce() -> Result<()>) -> Result<[Times; 2]> {
        self.submit();
        self.queue().timer = Timer::new(&self.setup.device);
        let outcome = work();
        self.submit();
        let timer = self.queue().timer.take();
        outcome?;
        let mut profile = [Times::new(), Times::new()];
        let Some(Timer { queries, kernels }) = timer else { return Ok(profile) };

        let device = &self.setup.device;
        let size = 16 * kernels.len() as u64;
        let readings = device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage: wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC,
            mapped_at_creation: false,
        });
        let mut encoder = device.create_command_encoder(&Default::default());
        encoder.resolve_query_set(&queries, 0..2 * kernels.len() as u32, &readings, 0);
        self.setup.queue.submit([encoder.finish()]);
        let readings = self.start_copies(&[(&readings, 0, size)], &Default::default()).wait()?;
        let tick = f64::from(self.setup.queue.get_timestamp_period()) * 1e-9;
        let readings: Vec<[u64; 2]> = bytemuck::pod_collect_to_vec(&readings[0]);
        for (names, [start, end]) in kernels.into_iter().zip(readings) {
            let seconds = end.saturating_sub(start) as f64 * tick;
            for (times, name) in profile.iter_mut().zip(names) {
                match times.iter_mut().find(|it| it.0 == name) {
                    Some(time) => time.1 += seconds,
                    None => times.push((name, seconds)),
                }
            }
        }
        Ok(profile)
    }
}
