//! Cropping and moving a model by hand.

use std::borrow::Cow;

use anyhow::Result;
use glam::{DQuat, DVec3};

use super::definition::Model;
use super::provenance::Edit;
use crate::core::{Error, median_point};
use crate::geometry::{Region, Similarity, crops_keep, rotation_from_degrees};
use crate::splats::Splat;

/// Settings for [`Model::edit`], in the order in which they act. The default changes nothing.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Edits {
    /// A splat stays if it is in all of them.
    pub crops: Vec<Region>,
    /// Keeps those that are in none of them instead.
    pub invert: bool,
    /// Drops the far background: sky, and distant land.
    pub drop_sky: bool,
    /// Drops splats that are fainter, from 0 to 1.
    pub min_opacity: Option<f32>,
    /// Drops view-dependent colour above this degree.
    pub sh_degree: Option<usize>,
    /// Moves the middle of the model to zero.
    pub recentre: bool,
    /// Rotates it so that −y is up, as viewers expect.
    pub upright: bool,
    /// About zero.
    pub scale: Option<f64>,
    /// About the x, then the y, then the z axis, in degrees.
    pub rotate: Option<[f64; 3]>,
    /// Moves it by this much.
    pub translate: Option<[f64; 3]>,
}

impl Model {
    /// Keeps the splats within a region.
    pub fn crop(self, region: Region) -> Result<Self, Error> {
        self.edit(&Edits { crops: vec![region], ..Edits::default() })
    }

    /// Crops and moves the splats. Their cameras follow them.
    pub fn edit(mut self, edits: &Edits) -> Result<Self, Error> {
        self.apply(edits).map(|_| self)
    }

    /// Returns how the splats have moved.
    pub(crate) fn apply(&mut self, edits: &Edits) -> Result<Similarity, Error> {
        let (origin, before) = (self.splats.origin, self.splats.len());
        self.retain(Edit::Cropped, |splat| {
            crops_keep(&edits.crops, edits.invert, splat.place(origin))
        });
        if edits.drop_sky {
            let mut is_far = self.splats.far_background(&self.cameras()).into_iter();
            self.retain(Edit::Cropped, |_| is_far.next() == Some(false));
        }
        self.retain(Edit::FaintDropped, |splat| {
            edits.min_opacity.is_none_or(|least| splat.alpha() >= least)
        });
        if before > 0 && self.splats.is_empty() {
            return Err(Error::Input(format!(
                "cannot crop {}: --crop and --min-opacity leave no splat",
                self.name()
            )));
        }
        edits.sh_degree.inspect(|&degree| self.splats.limit_degree(degree));
        let moved = self.placement(edits);
        if !moved.is_sound() {
            return Err(Error::Input("the scale, rotation or translation is impossible".into()));
        }
        if moved != Similarity::IDENTITY {
            self.transform(&moved);
        }
        Ok(moved)
    }

    /// A model with no cameras is looked at from around its splats, so those must be cropped first.
    pub(crate) fn framed_by(&self, crops: &[Region], invert: bool) -> Result<Cow<'_, Self>, Error> {
        if crops.is_empty() || !self.cameras().is_empty() {
            return Ok(Cow::Borrowed(self));
        }
        self.clone()
            .edit(&Edits { crops: crops.to_vec(), invert, ..Edits::default() })
            .map(Cow::Owned)
    }

    fn retain(&mut self, edit: Edit, stays: impl FnMut(&Splat) -> bool) {
        let before = self.splats.len();
        self.splats.rows.retain(stays);
        self.provenance.edits.extend((self.splats.len() < before).then_some(edit));
    }

    fn placement(&mut self, edits: &Edits) -> Similarity {
        let middle = edits.recentre.then(|| median_point(&self.splats.sample_positions()));
        middle.inspect(|middle| self.reporter.note(format_args!("moving {middle} to zero")));
        let mut moved = Similarity::from_translation(-middle.unwrap_or_default());
        if edits.upright {
            let up = self.splats.up.unwrap_or_else(|| self.orbit().up);
            self.splats.up = Some(up);
            // A survey far from zero is rotated where it is.
            let pivot = Similarity::from_translation(if edits.recentre {
                DVec3::ZERO
            } else {
                self.splats.origin
            });
            let rotation = Similarity::from_rotation(DQuat::from_rotation_arc(up, DVec3::NEG_Y));
            moved = moved.then(&pivot.inverse()).then(&rotation).then(&pivot);
        }
        moved.then(&Similarity {
            scale: edits.scale.unwrap_or(1.0),
            translation: edits.translate.unwrap_or_default().into(),
            ..Similarity::from_rotation(rotation_from_degrees(
                edits.rotate.unwrap_or_default().into(),
            ))
        })
    }
}
