//! Cutting a site into plots with equal shares of the coarse model, and picking each one's photos.

use anyhow::Result;
use glam::{DVec2, DVec3};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::core::{Reporter, quantile};
use crate::geometry::{Camera, Plot};
use crate::render::Paint;
use crate::train::Trainer;
use crate::train::refine::Corrections;

/// Of the span of a block's splats, on each side.
const MARGIN: f64 = 0.08;
/// The longer side of the pictures that tell what a photo shows.
const PROBE_SIDE: f64 = 48.0;
/// A block takes the photos that it fills this much of, and at least the best few.
const LEAST_SHARE: f64 = 0.02;
const FEWEST_PHOTOS: usize = 3;

#[derive(Serialize, Deserialize)]
pub struct Cut {
    /// The views that the coarse model was trained on, and what it fitted for each.
    pub photos: Vec<String>,
    pub corrections: Corrections,
    pub blocks: Vec<Block>,
}

#[derive(Serialize, Deserialize)]
pub struct Block {
    /// What it keeps. It is refined `margin` further, so that its neighbours meet it well.
    pub plot: Plot,
    pub margin: f64,
    /// Indices into the cut's.
    pub photos: Vec<usize>,
}

/// The plots tile the plane, and each has its margin.
pub fn plots(points: &[DVec3], up: DVec3, count: usize) -> Vec<(Plot, f64)> {
    let (across, along) = up.normalize().any_orthonormal_pair();
    let (whole, mut plots) = (Plot::endless([across, along]), Vec::new());
    halve(
        whole,
        &mut points.iter().map(|&it| whole.on_ground(it)).collect::<Vec<_>>(),
        count,
        &mut plots,
    );
    plots
}

fn halve(plot: Plot, places: &mut [DVec2], count: usize, plots: &mut Vec<(Plot, f64)>) {
    let at =
        |share| DVec2::from([0, 1].map(|axis| quantile(places.iter().map(|it| it[axis]), share)));
    let span = (at(0.9) - at(0.1)) / 0.8;
    if count == 1 {
        return plots.push((plot, MARGIN * span.element_product().sqrt()));
    }
    let (axis, first) = (span.max_position(), count / 2);
    places.sort_by(|a, b| a[axis].total_cmp(&b[axis]));
    let (near, far) = places.split_at_mut(places.len() * first / count);
    let edge = far.first().map_or(plot.low[axis], |it| it[axis]);
    let (mut low, mut high) = (plot, plot);
    (low.high[axis], high.low[axis]) = (edge, edge);
    halve(low, near, first, plots);
    halve(high, far, count - first, plots);
}

impl Cut {
    pub fn of(trainer: &mut Trainer, count: usize, reporter: &Reporter) -> Result<Self> {
        let (splats, cameras) = (trainer.splats()?, trainer.cameras());
        let plots = plots(&splats.sample_positions(), splats.up.unwrap_or(DVec3::Z), count);
        let mut shares = vec![Vec::new(); count];
        for (done, camera) in cameras.iter().enumerate() {
            let shown = shown(trainer, camera)?;
            shares.par_iter_mut().zip(&plots).for_each(|(shares, (plot, margin))| {
                let plot = plot.widened(*margin);
                let inside = shown.iter().flatten().filter(|&&it| plot.holds(it)).count();
                // Only the block that a camera stands in can keep the air before it clear.
                let share = if plot.holds(camera.position) {
                    1.0
                } else {
                    inside as f64 / shown.len() as f64
                };
                shares.push(share);
            });
            reporter.progress("cutting", "photo", done + 1, cameras.len())?;
        }
        let block = |((plot, margin), shares): ((Plot, f64), Vec<f64>)| {
            let mut photos: Vec<_> = (0..shares.len()).collect();
            photos.sort_by(|&a, &b| shares[b].total_cmp(&shares[a]));
            photos.truncate(
                shares.iter().filter(|&&it| it >= LEAST_SHARE).count().max(FEWEST_PHOTOS),
            );
            photos.sort_unstable();
            Block { plot, margin, photos }
        };
        Ok(Self {
            photos: trainer.views().map(|view| view.name.clone()).collect(),
            corrections: trainer.refiner.corrections.clone(),
            blocks: plots.into_iter().zip(shares).map(block).collect(),
        })
    }
}

/// The point that each pixel of a small picture shows, if any.
fn shown(trainer: &mut Trainer, camera: &Camera) -> Result<Vec<Option<DVec3>>> {
    let small = camera.shrunk(f64::from(camera.size.max_element()) / PROBE_SIDE);
    let depths = trainer.start_render(&small, Paint::Depth)?.wait()?;
    let point = |(x, y, pixel): (u32, u32, &image::Rgba<f32>)| {
        let (place, [depth, _, _, alpha]) = (DVec2::new(x.into(), y.into()) + 0.5, pixel.0);
        (alpha > 0.5).then(|| small.unproject(place, (depth / alpha).into()))
    };
    Ok(depths.enumerate_pixels().map(point).collect())
}
