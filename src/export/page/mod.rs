//! One web page that holds a model and PlayCanvas's SuperSplat Viewer, and needs nothing else.

use std::fs;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use glam::{DVec3, UVec2, Vec3};
use serde_json::{Value, json};

use crate::core::io::cache::Pinned;
use crate::core::io::gltf::data_uri;
use crate::core::{Reporter, io};
use crate::geometry::orbit::Orbit;
use crate::splats::streamed;

/// MIT. The page carries its notices.
const VIEWER: Pinned = Pinned {
    name: "supersplat-viewer-1.44.0.tgz",
    url: "https://registry.npmjs.org/@playcanvas/supersplat-viewer/-/supersplat-viewer-1.44.0.tgz",
    bytes: 4_400_528,
    sha256: "635634709cbf466fce51cae354f35bc0e5c76009cb39c6ab24247ed043ad1ff9",
};
const PARTS: [&str; 5] = [
    "public/index.html",
    "public/index.css",
    "public/index.js",
    "LICENSE",
    "THIRD_PARTY_NOTICES.md",
];

/// The viewer's page, with its script and its style inside it.
pub struct Page(String);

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
    pub background: Vec3,
    pub antialiased: bool,
}

fn seal(page: &str) -> String {
    format!("<!-- gausplat {:08x} -->\n", io::checksum(page.as_bytes()))
}

impl Page {
    pub fn fetch(reporter: &Reporter) -> Result<Self> {
        let (package, mut parts) = (VIEWER.get(reporter)?, PARTS.map(|_| String::new()));
        for entry in tar::Archive::new(flate2::read::GzDecoder::new(&package[..])).entries()? {
            let mut entry = entry?;
            let path = entry.path()?.into_owned();
            if let Some(index) = PARTS.iter().position(|it| path == Path::new("package").join(it)) {
                entry.read_to_string(&mut parts[index])?;
            }
        }
        let [html, style, script, licence, notices] = parts;
        let credit = io::escaped(&format!(
            "Made by gausplat. The viewer is PlayCanvas's SuperSplat Viewer:\n\n{licence}\n{notices}"
        ));
        let head =
            format!("<!--\n{credit}--><link rel=\"icon\" href=\"data:,\" /><style>{style}</style>");
        let html = html.replacen(r#"<link rel="stylesheet" href="./index.css" />"#, &head, 1);
        let script = script.replace("//# sourceMappingURL=index.js.map", "");
        Ok(Self(html.replacen("import { createViewer } from './index.js';", &script, 1)))
    }

    pub fn write(&self, path: &Path, scene: &Scene) -> Result<()> {
        // Both places are found before a name that might look like either goes in.
        let split = || {
            let (start, rest) = self.0.split_once("SuperSplat Viewer</title>")?;
            let (middle, end) = rest.split_at(rest.find(r#"id="sse-bootstrap">"#)?);
            Some((start, middle, end.split_once("null")?))
        };
        let (start, middle, (opening, end)) = split().context("the viewer's page has changed")?;
        let (title, bootstrap) = (io::escaped(scene.title), bootstrap(scene));
        let page = format!("{start}{title}</title>{middle}{opening}{bootstrap}{end}");
        io::writing(path, |out| Ok(write!(out, "{page}{}", seal(&page))?))
    }

    /// Whether this is a page of ours that nobody has edited since.
    pub fn is_unchanged(path: &Path) -> bool {
        let text = fs::read_to_string(path).unwrap_or_default();
        text.rfind("<!--").is_some_and(|last| text[last..] == seal(&text[..last]))
    }
}

/// It holds no text but ours and base64.
fn bootstrap(scene: &Scene) -> Value {
    // The viewer rotates a SOG by 180° about z, and its field of view is across the longer side.
    let turned = |point: DVec3| point * DVec3::new(-1.0, -1.0, 1.0);
    let fov = (2.0 * (1.5 * (scene.orbit.fov / 2.0).tan()).atan()).to_degrees().clamp(30.0, 100.0);
    let position = turned(scene.orbit.camera(0.0, UVec2::ONE).position);
    let off = |settings: &[(&str, Value)]| {
        Value::from_iter(settings.iter().cloned().chain([("enabled", false.into())]))
    };
    let effects = json!({
        "sharpness": off(&[("amount", 0.into())]),
        "bloom": off(&[("intensity", 0.into()), ("blurLevel", 2.into())]),
        "grading": off(&[("brightness", 1.into()), ("contrast", 1.into()), ("saturation", 1.into()), ("tint", json!([1, 1, 1]))]),
        "vignette": off(&[("intensity", 0.into()), ("inner", 0.into()), ("outer", 1.into()), ("curvature", 1.into())]),
        "fringing": off(&[("intensity", 0.into())]),
    });
    let (url, name) = match scene.content {
        Content::Inside(sog) => (data_uri(sog), "scene.sog"),
        Content::Streamed => (format!("./{}", streamed::NAME), streamed::NAME),
    };
    json!({
        "contentUrl": url,
        "contentFilename": name,
        "flags": {"aa": scene.antialiased, "noanim": true},
        "settings": {
            "version": 2, "tonemapping": "none", "highPrecisionRendering": false,
            "background": {"color": scene.background},
            "postEffectSettings": effects,
            "cameras": [{"initial": {"position": position, "target": turned(scene.orbit.target), "fov": fov}}],
            "animTracks": [], "annotations": [], "startMode": "default",
        },
    })
}
