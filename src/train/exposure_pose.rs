//! Per-photo corrections to exposure and pose.
//!
//! Each step leaves its photo's gradients in a log on the GPU, and the host takes one Adam step
//! an epoch. The corrections are held to zero mean, or the model would drift and take on a tint.

use anyhow::Result;
use glam::{DMat3, DQuat, DVec3};
use serde::{Deserialize, Serialize};

use super::images::Frame;
use super::schedule::Schedule;
use crate::camera::Camera;
use crate::gpu::{Buffer, Gpu};

const BETAS: (f64, f64) = (0.6, 0.95);
/// Until this share of the run, the model is too rough to judge a photo by.
const WARM_UP: f64 = 0.04;
/// The pull back to the given pose. The photos do not resist a warp of the whole scene.
const POSE_PRIOR: f64 = 0.06;
const SLOT: usize = Buffer::ALIGNMENT;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Parameter {
    value: DVec3,
    first: DVec3,
    second: f64,
}

impl Parameter {
    /// One second moment for the three components keeps the step free of the world's axes.
    fn step(&mut self, gradient: DVec3, rate: f64, count: i32) {
        if !gradient.is_finite() {
            return;
        }
        self.first = gradient.lerp(self.first, BETAS.0);
        self.second = BETAS.1 * self.second + (1.0 - BETAS.1) * gradient.length_squared() / 3.0;
        let spread = (self.second / (1.0 - BETAS.1.powi(count))).sqrt();
        self.value -= rate * self.first / (1.0 - BETAS.0.powi(count)) / (spread + 1e-30);
    }
}

/// What a checkpoint keeps. For each photo: the log gain, and a shift and a turn of the camera.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Fitted {
    photos: Vec<[Parameter; 3]>,
    updates: i32,
}

impl Fitted {
    /// Those of some photos, in that order. One that has none gets no correction.
    pub fn of(&self, photos: impl Iterator<Item = Option<usize>>) -> Self {
        let find = |photo: Option<usize>| self.photos.get(photo?).copied();
        Self { photos: photos.map(|it| find(it).unwrap_or_default()).collect(), ..*self }
    }
}

pub struct ExposureAndPose {
    gpu: Gpu,
    pub fitted: Fitted,
    gains: Buffer,
    /// Two slots a frame: the gradient by its gain, and by its pose.
    pub log: Buffer,
}

impl ExposureAndPose {
    pub fn new(gpu: &Gpu, photos: usize, frames: usize) -> Result<Self> {
        let mut fresh = Self {
            gpu: gpu.clone(),
            fitted: Fitted::default(),
            gains: gpu.alloc(photos * SLOT)?,
            log: gpu.alloc(2 * frames * SLOT)?,
        };
        fresh.set(Fitted { photos: vec![Default::default(); photos], updates: 0 });
        Ok(fresh)
    }

    pub fn set(&mut self, fitted: Fitted) {
        let mut gains = vec![[1f32; SLOT]; fitted.photos.len()];
        for (slot, [log_gain, ..]) in gains.iter_mut().zip(&fitted.photos) {
            log_gain.value.exp().as_vec3().write_to_slice(slot);
        }
        self.gpu.write(&self.gains, &gains);
        self.fitted = fitted;
    }

    pub fn gain(&self, photo: usize) -> Buffer {
        self.gains.part(photo * SLOT, 4)
    }

    pub fn by_gain(&self, frame: usize) -> Buffer {
        self.log.part(2 * frame * SLOT, 4)
    }

    pub fn by_pose(&self, frame: usize) -> Buffer {
        self.log.part((2 * frame + 1) * SLOT, 8)
    }

    pub fn corrected(&self, photo: usize, camera: &Camera) -> Camera {
        let [_, shift, turn] = self.fitted.photos[photo].map(|it| it.value);
        let rotation = camera.rotation * DMat3::from_quat(DQuat::from_scaled_axis(-turn));
        Camera { rotation, position: camera.position + shift, ..*camera }
    }

    /// Steps by the gradients of the epoch that ended at `step`.
    pub fn update(
        &mut self,
        schedule: &Schedule,
        step: usize,
        frames: &[Frame],
        cameras: &[Camera],
    ) -> Result<()> {
        if schedule.share(step) < WARM_UP {
            return Ok(());
        }
        let log: Vec<[[f32; 4]; SLOT / 2]> = self.gpu.read(&self.log)?;
        let mut gradients = vec![[DVec3::ZERO; 3]; cameras.len()];
        for (frame, cells) in frames.iter().zip(&log) {
            let vector = |cell: usize| glam::Vec3::from_slice(&cells[cell]).as_dvec3();
            let [by_gain, by_shift, by_turn] = &mut gradients[frame.entry];
            *by_gain += vector(0);
            // Moving a camera is moving the world the other way.
            *by_shift -= vector(SLOT / 4);
            *by_turn -= vector(SLOT / 4 + 1);
        }

        let mut fitted = std::mem::take(&mut self.fitted);
        fitted.updates += 1;
        let (rates, cooling) = (schedule.config.rates, 1.0 - schedule.share(step));
        for ((photo, [by_gain, by_shift, by_turn]), camera) in
            fitted.photos.iter_mut().zip(gradients).zip(cameras)
        {
            let [log_gain, shift, turn] = photo;
            let angle = cooling * rates.pose / camera.focal.x;
            log_gain.step(by_gain * log_gain.value.exp(), cooling * rates.exposure, fitted.updates);
            shift.step(by_shift, 0.5 * angle * schedule.scene_size, fitted.updates);
            turn.step(by_turn, angle, fitted.updates);
            shift.value *= 1.0 - cooling * POSE_PRIOR;
            turn.value *= 1.0 - cooling * POSE_PRIOR;
        }
        for kind in 0..3 {
            let mean =
                fitted.photos.iter().map(|it| it[kind].value).sum::<DVec3>() / cameras.len() as f64;
            fitted.photos.iter_mut().for_each(|photo| photo[kind].value -= mean);
        }
        self.set(fitted);
        Ok(())
    }
}
