//! What the embedded viewer is told of a scene.

use anyhow::Result;
use glam::{DVec3, UVec2, Vec3};
use serde_json::{Value, json};

use super::floor_plan::EYE_HEIGHT;
use super::walk::{Walk, turned};
use crate::core::io::gltf::data_uri;
use crate::geometry::orbit::Orbit;
use crate::splats::streamed;

/// The viewer's own for a walk, in degrees.
const WALKING_FOV: f64 = 90.0;

/// Where the eye is, and a point that it looks at.
pub type Viewpoint = [DVec3; 2];

pub enum Content<'a> {
    /// A SOG's bytes.
    Inside(&'a [u8]),
    /// The lod-meta.json in the page's folder.
    Streamed,
}

pub struct Scene<'a> {
    pub title: &'a str,
    pub content: Content<'a>,
    pub orbit: Orbit,
    /// Those that the user chose. The page opens at the first.
    pub viewpoints: &'a [Viewpoint],
    pub walk: Option<&'a Walk>,
    pub background: Vec3,
    pub antialiased: bool,
}

impl Scene<'_> {
    /// It holds no text but ours and base64.
    pub(super) fn bootstrap(&self) -> Result<Value> {
        let fov = self.walk.map_or(self.orbit.fov.to_degrees().clamp(20.0, 90.0), |_| WALKING_FOV);
        let usual = [[self.orbit.camera(0.0, UVec2::ONE).position, self.orbit.target]];
        let given = if self.viewpoints.is_empty() { &usual } else { self.viewpoints };
        let viewpoints = self.walk.map_or_else(
            || given.iter().map(|it| it.map(turned)).collect(),
            |it| it.viewpoints.clone(),
        );
        let camera = |[position, target]: Viewpoint| json!({"initial": {"position": position, "target": target, "fov": fov}});
        let annotation = |(&[eye, target], number): (&Viewpoint, usize)| {
            let mark = if self.walk.is_some() { eye - EYE_HEIGHT * DVec3::Y } else { target };
            json!({"position": mark, "title": format!("View {number}"), "text": "", "camera": camera([eye, target])})
        };
        let annotations =
            viewpoints.iter().zip(1..).filter(|_| viewpoints.len() > 1).map(annotation);
        let (url, name) = match self.content {
            Content::Inside(sog) => (data_uri(sog), "scene.sog"),
            Content::Streamed => (format!("./{}", streamed::NAME), streamed::NAME),
        };
        Ok(json!({
            "contentUrl": url,
            "contentFilename": name,
            "collisionUrl": self.walk.map(|it| it.plan.to_glb()).transpose()?.map(|it| data_uri(&it)),
            "flags": {"aa": self.antialiased, "noanim": true},
            "settings": {
                "version": 2, "tonemapping": "none", "highPrecisionRendering": false,
                "background": {"color": self.background},
                "postEffectSettings": no_effects(),
                "cameras": [camera(viewpoints[0])],
                "animTracks": [], "annotations": Vec::from_iter(annotations), "startMode": "default",
            },
        }))
    }
}

fn no_effects() -> Value {
    let off = |settings: &[(&str, Value)]| {
        Value::from_iter(settings.iter().cloned().chain([("enabled", false.into())]))
    };
    json!({
        "sharpness": off(&[("amount", 0.into())]),
        "bloom": off(&[("intensity", 0.into()), ("blurLevel", 2.into())]),
        "grading": off(&[("brightness", 1.into()), ("contrast", 1.into()), ("saturation", 1.into()), ("tint", json!([1, 1, 1]))]),
        "vignette": off(&[("intensity", 0.into()), ("inner", 0.into()), ("outer", 1.into()), ("curvature", 1.into())]),
        "fringing": off(&[("intensity", 0.into())]),
    })
}
