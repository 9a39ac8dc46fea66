//! What both kinds of PLY say in their headers' comments.

use anyhow::{Context, Result};
use glam::DVec3;

use crate::geometry::FrameMark;
use crate::splats::model::Splats;

impl Splats {
    /// No splats yet, but all that a PLY's comments say about them.
    pub(super) fn from_comments(comments: &[String]) -> Result<Self> {
        let vector = |text: &str| {
            let numbers = text.split([' ', ',']).filter(|word| !word.is_empty()).map(str::parse);
            let numbers: [f64; 3] = numbers.collect::<Result<Vec<_>, _>>().ok()?.try_into().ok()?;
            Some(DVec3::from(numbers)).filter(|vector| vector.is_finite())
        };
        let mut splats = Self::default();
        for comment in comments.iter().map(|it| it.trim().to_lowercase()) {
            let (key, value) = comment
                .split_once([':', '='])
                .or(comment.split_once(' '))
                .unwrap_or((&comment, ""));
            match (key.trim(), value.trim()) {
                ("splatrendermode" | "postshot.anti_aliasing" | "antialiased", mode) => {
                    splats.antialiased = ["mip", "1", "true"].contains(&mode);
                }
                ("vertical axis", "x") => splats.up = Some(DVec3::X),
                ("vertical axis", "y") => splats.up = Some(DVec3::NEG_Y),
                ("vertical axis", "z") => splats.up = Some(DVec3::Z),
                ("vertical axis", text) => splats.up = vector(text).and_then(DVec3::try_normalize),
                ("gausplat origin", text) => {
                    splats.origin = vector(text).context("its origin is not three numbers")?;
                }
                ("gausplat frame", text) => {
                    splats.mark = text.parse().ok().and_then(|it| FrameMark::from_json(&it))
                }
                _ => {}
            }
        }
        Ok(splats)
    }

    pub(super) fn comments(&self) -> Vec<String> {
        let mode = if self.antialiased { "mip" } else { "default" };
        let mut comments = vec!["Written by gausplat".into(), format!("SplatRenderMode: {mode}")];
        if let Some(DVec3 { x, y, z }) = self.up {
            comments.push(format!("Vertical axis: {x:.6} {y:.6} {z:.6}"));
        }
        if self.origin != DVec3::ZERO {
            let DVec3 { x, y, z } = self.origin;
            comments.push(format!("gausplat origin: {x} {y} {z}"));
        }
        comments
            .extend(self.mark.map(|mark| format!("gausplat frame: {}", serde_json::json!(mark))));
        comments
    }
}
