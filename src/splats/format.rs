//! What a file format must offer, and checking that it can hold a model.

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use glam::Vec3;
use linkme::distributed_slice;
use rayon::prelude::*;

use super::model::{Splat, Splats};
use crate::core::{Reporter, quantile, sample};

pub const SPZ_VERSION: u32 = 4;
/// Training leaves a few colours far out of range, and saturating those does not show.
const MOST_SATURATED: f64 = 0.05;

#[distributed_slice]
pub static FORMATS: [Format];

pub struct Format {
    /// How its files' names end, in lower case.
    pub suffix: &'static str,
    pub read: fn(File) -> Result<Splats>,
    pub write: fn(&Splats, WriteOptions, &mut BufWriter<File>) -> Result<()>,
    /// Formats with no place for the origin get positions in the world.
    pub keeps_origin: bool,
    /// The largest coordinate that it can store, if there is one.
    pub farthest: Option<f32>,
    /// What a lossy format loses of a model, or why it cannot hold it.
    pub fit: Option<fn(&Splats, &Reach) -> Result<Fit>>,
}

#[derive(Clone, Copy)]
pub struct WriteOptions<'a> {
    pub spz_version: u32,
    pub reporter: &'a Reporter,
}

/// The range of a model's values.
pub struct Reach {
    pub bounds: [Vec3; 2],
    pub largest_log_scale: f32,
    /// The median of the splats' largest coordinates.
    pub usual_distance: f32,
}

/// What a format loses.
pub struct Fit {
    /// Positions are rounded to this.
    pub position_step: f32,
    pub largest_base_colour: f32,
    pub largest_harmonic: f32,
    pub warnings: Vec<String>,
}

impl Fit {
    /// The loss in a format that stores floats.
    pub fn of_floats(reach: &Reach) -> Self {
        Self {
            position_step: reach.usual_distance * f32::EPSILON,
            largest_base_colour: f32::INFINITY,
            largest_harmonic: f32::INFINITY,
            warnings: Vec::new(),
        }
    }
}

impl Format {
    pub fn of(path: &Path) -> Result<&'static Self> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let named = FORMATS.iter().filter(|format| name.ends_with(format.suffix));
        named.max_by_key(|format| format.suffix.len()).with_context(|| {
            let mut suffixes: Vec<_> = FORMATS.iter().map(|format| format.suffix).collect();
            suffixes.sort();
            format!("the name {} ends in none of {}", path.display(), suffixes.join(", "))
        })
    }

    /// Returns warnings of what the format leaves out.
    pub fn check_fit(&self, splats: &Splats) -> Result<Vec<String>> {
        let Some(fit) = self.fit else { return Ok(Vec::new()) };
        let longest_axis = |splat: &Splat| Vec3::from(splat.log_scale).max_element();
        let median = |of: &dyn Fn(&Splat) -> f32| {
            quantile(sample(&splats.rows, 100_000).map(|splat| of(splat).into()), 0.5)
        };
        let reach = Reach {
            bounds: splats.bounds().context("it has no splats")?,
            largest_log_scale: splats
                .rows
                .par_iter()
                .map(longest_axis)
                .reduce(|| f32::MIN, f32::max),
            usual_distance: median(&|it| Vec3::from(it.position).abs().max_element()) as f32,
        };
        let mut fit = fit(splats, &reach)?;
        let (step, usual_size) = (fit.position_step, median(&|it| longest_axis(it).exp()));
        ensure!(
            f64::from(step) <= usual_size,
            "positions would be rounded to {step:.2e} units, more than a usual splat's size of \
             {usual_size:.2e}: try --recentre or --crop, or a PLY"
        );
        let saturates = |[base, higher @ ..]: &[f32; 16]| {
            base.abs() > fit.largest_base_colour
                || higher.iter().any(|it| it.abs() > fit.largest_harmonic)
        };
        let saturated = splats.rows.par_iter().filter(|it| it.sh.iter().any(saturates)).count();
        let message = format!(
            "{saturated} of {} splats have colours beyond the format's range",
            splats.len()
        );
        ensure!(saturated as f64 <= MOST_SATURATED * splats.len() as f64, message);
        fit.warnings.extend((saturated > 0).then_some(message));
        Ok(fit.warnings)
    }
}
