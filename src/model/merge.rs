//! Joining models, if their frames allow it.

use anyhow::Result;

use super::definition::Model;
use crate::core::Error;
use crate::geometry::Similarity;

/// Settings for [`Model::merge`].
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Merge {
    /// Takes the models to share a frame, as they do once they have been lined up by hand.
    pub as_placed: bool,
}

impl Model {
    /// Adds another model's splats and cameras. If both have a geo-reference, it goes to its true
    /// place. Models that differ in antialiasing are refused, and so are those whose frames are
    /// unrelated.
    pub fn merge(mut self, mut other: Self, options: Merge) -> Result<Self, Error> {
        let refuse = |reason: &str| {
            Err(Error::Input(format!(
                "cannot merge {} and {}: {reason}",
                self.name(),
                other.name()
            )))
        };
        if other.splats.antialiased != self.splats.antialiased {
            return refuse(
                "only one was trained with --antialias, so no viewer could draw both rightly",
            );
        }
        let (ours, theirs) = (&self.provenance, &other.provenance);
        let frames = ours.frame.zip(theirs.frame).filter(|(a, b)| a != b && !options.as_placed);
        match (frames, ours.geo, theirs.geo) {
            (Some(_), Some(to), Some(from)) => {
                let between =
                    to.origin.geocentric_to_local() * from.origin.geocentric_to_local().inverse();
                let between = Similarity {
                    rotation: between.matrix3,
                    scale: 1.0,
                    translation: between.translation,
                };
                let placing = theirs.moved.inverse().then(&between).then(&ours.moved);
                self.reporter.note(format_args!("placing {} by its geo-reference", other.name()));
                other.transform(&placing);
            }
            (Some((a, b)), ..) if a.is_arbitrary || b.is_arbitrary => {
                return refuse(
                    "poses that were solved with no GPS have a frame of their own. Solve all the photos together with \
                     `gausplat poses`, or line the models up with `convert` and add --as-placed",
                );
            }
            (_, a, b) if a.is_some() != b.is_some() && !options.as_placed => {
                self.reporter.warn(format_args!(
                    "only one of {} and {} has a geo-reference: taking them to share a frame",
                    self.name(),
                    other.name()
                ))
            }
            _ => {}
        }
        self.splats.append(other.splats);
        self.provenance.join(other.provenance);
        self.inputs.extend(other.inputs);
        (self.splats.mark, self.given_scene) = (self.provenance.mark(&self.splats), None);
        Ok(self)
    }
}
