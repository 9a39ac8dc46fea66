//! Naming the coordinate frame that splats are in, so that they are never taken for another's.

use serde::{Deserialize, Serialize};

use super::camera::Camera;
use super::geo_reference::GeoReference;
use super::similarity::Similarity;
use crate::core::io;

/// The frame of one scene's poses.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SceneFrame {
    /// A hash, which gives nothing of the place away.
    pub id: u64,
    /// Whether gausplat solved the poses with no GPS. Then no other scene shares the frame.
    pub is_arbitrary: bool,
}

impl SceneFrame {
    pub fn of<'a>(
        cameras: impl Iterator<Item = &'a Camera>,
        geo: Option<GeoReference>,
        is_solved: bool,
    ) -> Self {
        let poses: Vec<_> = cameras.map(|it| (it.rotation, it.position)).collect();
        Self { id: io::hash(&(poses, geo)), is_arbitrary: is_solved && geo.is_none() }
    }
}

/// What a file of splats says of its frame, where its format has room.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FrameMark {
    pub scene: SceneFrame,
    /// From the scene's frame to the splats'. None if it is left out because the scene is in a
    /// map's coordinates, which a file for sharing must not hold.
    pub moved: Option<Similarity>,
}

impl FrameMark {
    pub fn unmoved(scene: SceneFrame) -> Self {
        Self { scene, moved: Some(Similarity::IDENTITY) }
    }

    /// Another program may have mangled it, and the splats are then taken as unmarked.
    pub fn from_json(json: &serde_json::Value) -> Option<Self> {
        Self::deserialize(json).ok().filter(|mark| mark.moved.is_none_or(|it| it.is_sound()))
    }
}
