//! What can be done to a model by hand, on its way from one file to another.

use anyhow::{Result, ensure};
use glam::{DQuat, DVec3};

use crate::core::statistics::median_point;
use crate::geometry::{Camera, Region, Similarity};
use crate::splats::Splats;

/// In the order in which they are made.
pub struct Edits {
    /// In the input's frame. A splat must be in all of them, or with `invert` in none.
    pub crops: Vec<Region>,
    pub invert: bool,
    pub min_opacity: Option<f32>,
    pub sh_degree: Option<usize>,
    pub recentre: bool,
    pub upright: bool,
    pub then: Similarity,
}

impl Edits {
    pub fn crop(&self, splats: &mut Splats) -> Result<()> {
        let (origin, before) = (splats.origin, splats.len());
        splats.rows.retain(|splat| {
            self.crops.iter().all(|it| it.holds(splat.place(origin)) != self.invert)
                && self.min_opacity.is_none_or(|least| splat.alpha() >= least)
        });
        ensure!(before == 0 || !splats.is_empty(), "--crop and --min-opacity leave no splat");
        self.sh_degree.inspect(|&degree| splats.limit_degree(degree));
        Ok(())
    }

    /// `cameras` may tell which way is up. Returns what was done.
    pub fn place(&self, splats: &mut Splats, cameras: &[Camera]) -> Similarity {
        let middle = self.recentre.then(|| median_point(&splats.sample_positions()));
        let mut moved = Similarity::from_translation(-middle.unwrap_or_default());
        if self.upright {
            let up = *splats.up.insert(splats.up.unwrap_or_else(|| splats.orbit(cameras).up));
            // A survey far from zero turns where it is.
            let pivot = if self.recentre { DVec3::ZERO } else { splats.origin };
            let rotation = Similarity::from_rotation(DQuat::from_rotation_arc(up, DVec3::NEG_Y));
            moved = moved
                .then(&Similarity::from_translation(-pivot))
                .then(&rotation)
                .then(&Similarity::from_translation(pivot));
        }
        moved = moved.then(&self.then);
        if moved != Similarity::IDENTITY {
            splats.transform(&moved);
        }
        moved
    }
}
