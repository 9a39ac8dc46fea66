//! Drawing frames while other threads encode them.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::thread::ScopedJoinHandle;

use anyhow::{Result, ensure};
use glam::Vec3;
use image::{DynamicImage, Rgba32FImage};

use super::ffmpeg::Film;
use super::panorama;
use super::shoot::Frames;
use crate::dataset::{Dataset, picture_paths};
use crate::error::Error;
use crate::render::Paint;
use crate::{io, picture};

const FILM_EXTENSIONS: [&str; 4] = ["mp4", "mov", "mkv", "webm"];
/// Frames that wait to be encoded take about this much memory at most.
const BYTES_IN_FLIGHT: usize = 600_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    Folder,
    Still,
    Film,
}

pub struct Destination {
    pub path: PathBuf,
    pub medium: Medium,
    /// The extension of the film or of the pictures.
    pub format: String,
}

impl Destination {
    /// A path that names no film or picture is a folder of pictures in `format`.
    pub fn new(path: PathBuf, format: &str) -> Self {
        let extension = io::extension(&path);
        let (medium, format) = match extension.as_str() {
            "png" | "jpg" | "jpeg" => (Medium::Still, extension),
            film if FILM_EXTENSIONS.contains(&film) => (Medium::Film, extension),
            _ => (Medium::Folder, format.into()),
        };
        Self { path, medium, format }
    }
}

#[derive(Clone, Copy)]
pub enum Look {
    Over(Vec3),
    Transparent,
    Depth { far: f32 },
}

impl Look {
    fn develop(self, picture: &Rgba32FImage, format: &str) -> DynamicImage {
        match self {
            Self::Over(background) => picture::over(picture, background).into(),
            Self::Transparent => picture::transparent(picture).into(),
            Self::Depth { far } if format == "png" => picture::depth(picture, far).into(),
            Self::Depth { far } => {
                DynamicImage::from(picture::depth(picture, far)).into_rgb8().into()
            }
        }
    }
}

impl Frames {
    /// Writes every frame, or the first for a still, and returns how many. It keeps them out of
    /// the dataset's own folders. `report` gets the frames drawn and their total.
    pub fn write(
        mut self,
        to: &Destination,
        look: Look,
        dataset: Option<&Dataset>,
        report: impl FnMut(usize, usize) -> ControlFlow<()>,
    ) -> Result<usize> {
        if to.medium == Medium::Still {
            self.cameras.truncate(1);
        }
        if to.medium == Medium::Film {
            let size = self.cameras[0].1.size;
            let has_one_size = self.cameras.iter().all(|it| it.1.size == size);
            ensure!(has_one_size, "a film needs frames of one size: give --size");
            let film = Film::start(&to.path, size, self.fps.unwrap_or(30.0))?;
            let add = |_, picture| film.add(look.develop(&picture, &to.format).as_bytes());
            self.overlap(look, 1, add, report)?;
            film.finish()?;
        } else {
            let names = self.cameras.iter().map(|it| it.0.as_str());
            let paths = match to.medium {
                Medium::Still => vec![to.path.clone()],
                _ => picture_paths(&to.path, names, &to.format),
            };
            dataset.map_or(Ok(()), |dataset| dataset.ensure_apart(&paths))?;
            let pixels = self.cameras.iter().map(|it| it.1.pixels()).max().unwrap_or(1);
            let encoders = (BYTES_IN_FLIGHT / (24 * pixels)).clamp(1, rayon::current_num_threads());
            let save = |index: usize, picture| {
                io::write_image(&paths[index], look.develop(&picture, &to.format))
            };
            self.overlap(look, encoders, save, report)?;
        }
        Ok(self.cameras.len())
    }

    /// Draws on this thread while `encoders` others take the pictures; one keeps their order.
    fn overlap(
        &mut self,
        look: Look,
        encoders: usize,
        encode: impl Fn(usize, Rgba32FImage) -> Result<()> + Sync,
        mut report: impl FnMut(usize, usize) -> ControlFlow<()>,
    ) -> Result<()> {
        let paint = if matches!(look, Look::Depth { .. }) { Paint::Depth } else { Paint::Colour };
        std::thread::scope(|scope| {
            let mut running = VecDeque::new();
            let join =
                |job: ScopedJoinHandle<Result<()>>| job.join().expect("encoders do not panic");
            for (index, (_, camera)) in self.cameras.iter().enumerate() {
                let mut draw = |camera: &_| self.renderer.paint(camera, paint);
                let picture =
                    if self.is_panorama { panorama::draw(camera, draw) } else { draw(camera) };
                let (picture, encode) = (picture?, &encode);
                running.drain(..(running.len() + 1).saturating_sub(encoders)).try_for_each(join)?;
                running.push_back(scope.spawn(move || encode(index, picture)));
                let goes_on = report(index + 1, self.cameras.len()).is_continue();
                ensure!(goes_on, Error::Cancelled("stopped before the last frame".into()));
            }
            running.into_iter().try_for_each(join)
        })
    }
}
