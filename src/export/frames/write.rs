//! Drawing frames while other threads encode them.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::thread::ScopedJoinHandle;

use anyhow::{Result, ensure};

use super::destination::{Destination, Medium};
use super::ffmpeg::Film;
use super::passes::{Drawn, FrameOptions, Pass};
use super::plan::{FramePlan, Frames};
use crate::core::Reporter;
use crate::model::Guard;

/// Frames that wait to be encoded take about this much memory at most.
const BYTES_IN_FLIGHT: usize = 600_000_000;

impl FramePlan {
    /// The files of each pass, once the guard has allowed them.
    pub fn outputs(
        &self,
        to: &Destination,
        passes: &[Pass],
        guard: Guard,
        reporter: &Reporter,
    ) -> Result<Vec<Vec<PathBuf>>> {
        let names = self.names();
        let paths: Vec<_> = passes.iter().map(|&pass| to.paths(&names, pass, passes)).collect();
        if !matches!(to.medium, Medium::Folder | Medium::Sequence) {
            return guard.allow(&paths.concat()).map(|()| paths);
        }
        guard.clone().allow_pictures(&paths.concat())?;
        for (&pass, paths) in passes.iter().zip(&paths) {
            to.depths_among(paths)
                .filter(|_| pass == Pass::Colour)
                .map_or(Ok(()), |it| guard.allow_foreign(it))?;
            let left = if self.is_named && to.medium == Medium::Folder {
                Vec::new()
            } else {
                to.leftovers(&names, pass, passes)
            };
            if let Some(first) = left.first() {
                reporter.warn(format_args!(
                    "{} frames of an earlier, longer render remain, from {} on",
                    left.len(),
                    first.display()
                ));
            }
        }
        Ok(paths)
    }
}

impl Frames {
    /// Writes every frame, or the first for a still, to the `paths` of each pass.
    pub fn write(
        &mut self,
        medium: Medium,
        paths: &[Vec<PathBuf>],
        options: &FrameOptions,
        reporter: &Reporter,
    ) -> Result<()> {
        if medium == Medium::Still {
            self.cameras.truncate(1);
        }
        let (count, passes) = (self.cameras.len(), &options.passes);
        let empty = if medium == Medium::Film {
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
            let empty = self.overlap(passes, 1, add, reporter)?;
            films.into_iter().try_for_each(Film::finish)?;
            empty
        } else {
            let bytes =
                24 * passes.len() * self.cameras.iter().map(|it| it.pixels()).max().unwrap_or(1);
            let save = |index: usize, drawn: &Drawn| {
                passes
                    .iter()
                    .zip(paths)
                    .try_for_each(|(&pass, paths)| drawn.save(pass, options, &paths[index]))
            };
            self.overlap(
                passes,
                (BYTES_IN_FLIGHT / bytes).clamp(1, rayon::current_num_threads()),
                save,
                reporter,
            )?
        };
        if 2 * empty > count {
            reporter.warn(format_args!(
                "{empty} of {count} frames are empty: the cameras may not be in the splats' frame"
            ));
        }
        Ok(())
    }

    /// Draws on this thread while `encoders` others take the pictures; one keeps their order.
    /// Returns how many show nothing.
    fn overlap(
        &mut self,
        passes: &[Pass],
        encoders: usize,
        encode: impl Fn(usize, &Drawn) -> Result<()> + Sync,
        reporter: &Reporter,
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
                reporter.progress("rendering", "frame", index + 1, self.cameras.len())?;
            }
            running.into_iter().try_for_each(join)?;
            Ok(empty)
        })
    }
}
