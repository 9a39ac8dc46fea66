//! Drawing frames while other threads encode them.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::thread::ScopedJoinHandle;

use anyhow::{Result, ensure};

use super::destination::{Destination, Medium, frame_names};
use super::ffmpeg::Film;
use super::passes::{Drawn, FrameOptions, Pass};
use super::shoot::Frames;
use crate::core::error::Error;
use crate::scene::Dataset;

/// Frames that wait to be encoded take about this much memory at most.
const BYTES_IN_FLIGHT: usize = 600_000_000;

impl Frames {
    /// Writes every frame, or the first for a still, and returns warnings. It keeps them out of
    /// the dataset's own folders. `report` gets the frames drawn and their total.
    pub fn write(
        &mut self,
        to: &Destination,
        options: &FrameOptions,
        dataset: Option<&Dataset>,
        report: impl FnMut(usize, usize) -> ControlFlow<()>,
    ) -> Result<Vec<String>> {
        if to.medium == Medium::Still {
            self.cameras.truncate(1);
        }
        let (count, passes, mut warnings) = (self.cameras.len(), &options.passes, Vec::new());
        let names = if self.is_named { self.photos[..count].to_vec() } else { frame_names(count) };
        let paths: Vec<_> = passes.iter().map(|&pass| to.paths(&names, pass, passes)).collect();
        let empty = if to.medium == Medium::Film {
            let size = self.cameras[0].size;
            ensure!(
                self.cameras.iter().all(|it| it.size == size),
                "a film needs frames of one size: give --size"
            );
            let start = |paths: &Vec<std::path::PathBuf>| {
                Film::start(&paths[0], size, self.fps.unwrap_or(30.0))
            };
            let films = paths.iter().map(start).collect::<Result<Vec<_>>>()?;
            let add = |_, drawn: &Drawn| {
                films.iter().zip(passes).try_for_each(|(film, &pass)| {
                    film.add(&drawn.picture(pass, options).into_rgb8())
                })
            };
            let empty = self.overlap(passes, 1, add, report)?;
            films.into_iter().try_for_each(Film::finish)?;
            empty
        } else {
            for (&pass, paths) in passes.iter().zip(&paths) {
                dataset.map_or(Ok(()), |dataset| dataset.ensure_apart(paths))?;
                if pass == Pass::Colour && to.rescue_depths(paths)? > 0 {
                    warnings.push(format!(
                        "the depth frames in {} are now named *.centre-depth.*",
                        to.path.display()
                    ));
                }
                if pass == Pass::CentreDepth
                    && passes.len() == 1
                    && paths[0].to_string_lossy().contains(".centre-depth.")
                {
                    warnings.push(format!(
                        "colour frames are in the way, so the depths are named as {} is",
                        paths[0].display()
                    ));
                }
                let left = if self.is_named && to.medium == Medium::Folder {
                    Vec::new()
                } else {
                    to.leftovers(&names, pass, passes)
                };
                warnings.extend(left.first().map(|first| {
                    format!(
                        "{} frames of an earlier, longer render remain, from {} on",
                        left.len(),
                        first.display()
                    )
                }));
            }
            let bytes =
                24 * passes.len() * self.cameras.iter().map(|it| it.pixels()).max().unwrap_or(1);
            let save = |index: usize, drawn: &Drawn| {
                passes
                    .iter()
                    .zip(&paths)
                    .try_for_each(|(&pass, paths)| drawn.save(pass, options, &paths[index]))
            };
            self.overlap(
                passes,
                (BYTES_IN_FLIGHT / bytes).clamp(1, rayon::current_num_threads()),
                save,
                report,
            )?
        };
        if 2 * empty > count {
            warnings.push(format!(
                "{empty} of {count} frames are empty: the cameras may not be in the splats' frame"
            ));
        }
        Ok(warnings)
    }

    /// Draws on this thread while `encoders` others take the pictures; one keeps their order.
    /// Returns how many show nothing.
    fn overlap(
        &mut self,
        passes: &[Pass],
        encoders: usize,
        encode: impl Fn(usize, &Drawn) -> Result<()> + Sync,
        mut report: impl FnMut(usize, usize) -> ControlFlow<()>,
    ) -> Result<usize> {
        std::thread::scope(|scope| {
            let (mut running, mut empty) = (VecDeque::new(), 0);
            let mut join = |job: ScopedJoinHandle<Result<bool>>| {
                job.join().expect("encoders do not panic").map(|it| empty += usize::from(it))
            };
            for (index, camera) in self.cameras.iter().enumerate() {
                let (drawn, encode) =
                    (Drawn::new(&mut self.renderer, camera, passes, self.is_panorama)?, &encode);
                running
                    .drain(..(running.len() + 1).saturating_sub(encoders))
                    .try_for_each(&mut join)?;
                running.push_back(
                    scope.spawn(move || encode(index, &drawn).map(|()| drawn.is_empty())),
                );
                let goes_on = report(index + 1, self.cameras.len()).is_continue();
                ensure!(goes_on, Error::Cancelled("stopped before the last frame".into()));
            }
            running.into_iter().try_for_each(join)?;
            Ok(empty)
        })
    }
}
