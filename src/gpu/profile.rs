//! Device time by named stage.

use anyhow::{Result, anyhow};
use cubecl::future::block_on;

use super::device::Gpu;

impl Gpu {
    /// Queues the kernels of one stage.
    pub(crate) fn stage<T>(&self, name: &'static str, launch: impl FnOnce() -> T) -> T {
        if self.timings.lock().unwrap().is_none() {
            return launch();
        }
        let window = self.client.profile_start();
        let output = launch();
        let duration = window.and_then(|window| self.client.profile_end(window));
        if let Some(timings) = &mut *self.timings.lock().unwrap() {
            timings.push((name, duration));
        }
        output
    }

    /// Runs `work` and returns the seconds that the device spent in each stage, in order.
    pub(crate) fn profile(
        &self,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<Vec<(&'static str, f64)>> {
        *self.timings.lock().unwrap() = Some(Vec::new());
        let outcome = work();
        let timings = self.timings.lock().unwrap().take();
        outcome?;
        let mut stages: Vec<(&str, f64)> = Vec::new();
        for (name, duration) in timings.into_iter().flatten() {
            let duration = duration.map_err(|error| anyhow!("cannot time {name}: {error}"))?;
            let ticks = block_on(duration.resolve());
            let seconds = ticks.map_or(0.0, |ticks| ticks.duration().as_secs_f64());
            match stages.iter_mut().find(|stage| stage.0 == name) {
                Some(stage) => stage.1 += seconds,
                None => stages.push((name, seconds)),
            }
        }
        Ok(stages)
    }
}
