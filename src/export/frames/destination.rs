//! What an output's name asks for, and the files that each pass then goes to.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use image::{ColorType, ImageDecoder, ImageReader};
use regex_lite::Regex;

use super::passes::Pass;
use crate::core::io;
use crate::scene::picture_paths;

const PICTURES: [&str; 7] = ["png", "jpg", "jpeg", "exr", "tif", "tiff", "webp"];
const FILMS: [&str; 5] = ["mp4", "mov", "mkv", "webm", "gif"];
const CAMERAS: [&str; 2] = ["glb", "gltf"];
/// A name with one of these is meant for a file. Any other may be a folder's, such as `take.2`.
const OTHER_FILES: &str = "abc apng avi avif bmp dpx fbx flv hdr heic html jp2 json jxl m4v mpeg mpg mxf npy obj ogv pdf pfm pgm ply ppm psd qoi sog spz svg tga wmv zip";

#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    Folder,
    /// Pictures whose name has a place for their number.
    Sequence,
    Still,
    Film,
    /// No pictures, but the cameras themselves.
    Cameras,
}

pub struct Destination {
    pub path: PathBuf,
    pub medium: Medium,
    /// The extension of the film or of the pictures.
    pub format: String,
}

fn counter() -> Regex {
    Regex::new("%0?([0-9]?)d|##+").expect("it is fixed")
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

impl Destination {
    /// A path that names no file is a folder of pictures in `format`.
    pub fn new(path: PathBuf, format: &str) -> Result<Self> {
        let is_folder = path.to_string_lossy().ends_with(std::path::is_separator);
        let extension = if is_folder { String::new() } else { io::extension(&path) };
        let (medium, format) = match extension.as_str() {
            it if PICTURES.contains(&it) && counter().is_match(&file_name(&path)) => {
                (Medium::Sequence, it)
            }
            it if PICTURES.contains(&it) => (Medium::Still, it),
            it if FILMS.contains(&it) => (Medium::Film, it),
            it if CAMERAS.contains(&it) => (Medium::Cameras, it),
            it => {
                ensure!(
                    path.is_dir() || !OTHER_FILES.split(' ').any(|other| other == it),
                    "cannot render to {}: give a folder, or a name that ends in .{}",
                    path.display(),
                    [&PICTURES[..], &FILMS, &CAMERAS].concat().join(", .")
                );
                (Medium::Folder, format)
            }
        };
        Ok(Self { format: format.into(), path, medium })
    }

    /// The files of one of `passes`: one for each frame's name, or a film's one.
    pub fn paths(&self, names: &[String], pass: Pass, passes: &[Pass]) -> Vec<PathBuf> {
        let plain = match self.medium {
            Medium::Folder => {
                picture_paths(&self.path, names.iter().map(String::as_str), &self.format)
            }
            Medium::Sequence => (0..names.len()).map(|index| self.numbered(index)).collect(),
            _ => vec![self.path.clone()],
        };
        // --depth alone has the plain names, unless colour frames hold those.
        let is_plain = match (pass, self.medium) {
            (Pass::Colour, _) => true,
            (Pass::CentreDepth, Medium::Folder) => {
                passes.len() == 1 && plain.iter().all(|it| holds_depths(it) != Some(false))
            }
            (_, Medium::Cameras) => true,
            (_, medium) => passes.len() == 1 && medium != Medium::Folder,
        };
        if is_plain { plain } else { plain.iter().map(|it| self.marked(it, pass)).collect() }
    }

    fn numbered(&self, index: usize) -> PathBuf {
        let number = |found: &regex_lite::Captures| {
            let width =
                found.get(1).map_or(found[0].len(), |digit| digit.as_str().parse().unwrap_or(0));
            format!("{index:0width$}")
        };
        self.path.with_file_name(&*counter().replace(&file_name(&self.path), number))
    }

    fn marked(&self, plain: &Path, pass: Pass) -> PathBuf {
        let is_exact =
            self.medium == Medium::Film || ["exr", "tif", "tiff"].contains(&self.format.as_str());
        plain.with_extension(format!(
            "{}.{}",
            pass.name(),
            if is_exact { &self.format } else { "png" }
        ))
    }

    /// The first of these files that holds depths, which no colour frame should replace unasked.
    pub fn depths_among<'a>(&self, colour_frames: &'a [PathBuf]) -> Option<&'a PathBuf> {
        colour_frames
            .iter()
            .find(|it| self.medium == Medium::Folder && holds_depths(it) == Some(true))
    }

    /// The frames of a pass that follow on from `names`, and so are left from a longer render.
    pub fn leftovers(&self, names: &[String], pass: Pass, passes: &[Pass]) -> Vec<PathBuf> {
        let mut count = names.len();
        loop {
            count *= 2;
            let longer = self.paths(&frame_names(count), pass, passes);
            let left: Vec<_> =
                longer.into_iter().skip(names.len()).take_while(|it| it.is_file()).collect();
            if names.len() + left.len() < count {
                return left;
            }
        }
    }
}

pub fn frame_names(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("frame_{index:04}")).collect()
}

/// None if there is no picture. Colour frames have three channels even where they are grey.
fn holds_depths(path: &Path) -> Option<bool> {
    let colours = ImageReader::open(path).ok()?.into_decoder().ok()?.color_type();
    Some(matches!(colours, ColorType::L8 | ColorType::L16))
}
