//! One web page that holds a model and PlayCanvas's SuperSplat Viewer, and needs nothing else.

mod floor_plan;
mod settings;
mod walk;

use std::fs;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result};

use crate::core::io::download::Pinned;
use crate::core::{Reporter, io};
pub use settings::{Content, Scene, Viewpoint};
pub use walk::Walk;

/// MIT. The page carries its notices.
const VIEWER: Pinned = Pinned {
    name: "supersplat-viewer-1.44.0.tgz",
    url: "https://registry.npmjs.org/@playcanvas/supersplat-viewer/-/supersplat-viewer-1.44.0.tgz",
    bytes: 4_400_528,
    sha256: "635634709cbf466fce51cae354f35bc0e5c76009cb39c6ab24247ed043ad1ff9",
};
const START: &str = "createViewer({ container: document.body, settings, ...options });";
const PARTS: [&str; 5] = [
    "public/index.html",
    "public/index.css",
    "public/index.js",
    "LICENSE",
    "THIRD_PARTY_NOTICES.md",
];

/// The viewer's page, with its script and its style inside it.
pub struct Page(String);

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
        let html = html.replacen(START, include_str!("start.js"), 1);
        // It tells a mesh by its extension, which a data URI lacks.
        let script = script.replacen("if (ext === 'glb')", "if (ext !== 'json')", 1);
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
        let (title, bootstrap) = (io::escaped(scene.title), scene.bootstrap()?);
        let page = format!("{start}{title}</title>{middle}{opening}{bootstrap}{end}");
        io::writing(path, |out| Ok(write!(out, "{page}{}", seal(&page))?))
    }

    /// Whether this is a page of ours that nobody has edited since.
    pub fn is_unchanged(path: &Path) -> bool {
        let text = fs::read_to_string(path).unwrap_or_default();
        text.rfind("<!--").is_some_and(|last| text[last..] == seal(&text[..last]))
    }
}
