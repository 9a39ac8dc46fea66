//! The folder that receives a scene: `images`, `masks`, and `sparse/0` and so on for its parts.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::input::Source;
use super::progress::Watch;
use crate::core::Error;
use crate::core::io;
use crate::core::io::unfinished::{self, Unfinished};
use crate::geometry::{GeoReference, Shutters};
use crate::scene::{CUT_OUT, SOLVED};

pub const MODELS: &str = "sparse";
pub const MODEL: &str = "sparse/0";
pub const IMAGES: &str = "images";
/// What an earlier model may have left, which would no longer fit.
const STALE: [&str; 6] = [
    super::findings::Findings::FILE,
    "rigs.bin",
    "frames.bin",
    "points3D.ply",
    GeoReference::FILE,
    Shutters::FILE,
];

pub struct SceneFolder {
    path: PathBuf,
    /// Holds all that is made, until it is whole.
    scratch: Unfinished,
}

impl SceneFolder {
    /// Checks that the folder can be written to. Replaces nothing yet.
    pub fn claim(path: &Path, overwrites: bool) -> Result<Self> {
        ensure!(
            overwrites || crate::scene::below(&path.join(MODELS), 1).iter().all(|it| it.is_dir()),
            "{} already holds a model: add --overwrite to replace it",
            path.display()
        );
        let scratch = Unfinished::folder_in(path).with_context(|| Error::writing(path))?;
        Ok(Self { path: path.into(), scratch })
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Each of a photo's files, and where it goes; none that is there already.
    fn moves<'a>(&self, source: &'a Source) -> Vec<(&'a Path, PathBuf)> {
        let mask = source.mask.as_ref().map(|mask| {
            (
                mask.as_path(),
                self.path.join("masks").join(format!("{}.{}", source.name, io::extension(mask))),
            )
        });
        let mut moves = Vec::from_iter(
            [(source.path.as_path(), self.path.join(IMAGES).join(&source.name))]
                .into_iter()
                .chain(mask),
        );
        moves.retain(|(from, to)| !(to.exists() && is_same(from, to)));
        moves
    }

    /// A photo or a mask is never replaced.
    pub fn ensure_room(&self, sources: &[Source]) -> Result<()> {
        let taken = sources
            .par_iter()
            .find_map_first(|it| self.moves(it).into_iter().find(|(_, to)| to.exists()));
        match taken {
            Some((_, path)) => anyhow::bail!(
                "{} is another picture: move it, or choose another folder",
                path.display()
            ),
            None => Ok(()),
        }
    }

    /// Brings in the photos, and then the model of each of the `parts`. `write` makes that in the
    /// folder that it is given.
    pub fn fill(
        self,
        sources: &[&Source],
        is_cut_out: bool,
        parts: usize,
        write: impl Fn(usize, &Path) -> Result<()>,
        watch: &Watch,
    ) -> Result<()> {
        let made = |part: usize| self.scratch().join(format!("model-{part}"));
        for part in 0..parts {
            write(part, &made(part))?;
            io::writing(&made(part).join(SOLVED), |_| Ok(()))?;
        }
        sources.par_iter().try_for_each(|source| {
            self.moves(source).iter().try_for_each(|(from, to)| io::link_or_copy(from, to))?;
            watch.advance(1)
        })?;
        if is_cut_out {
            io::writing(&self.path.join("masks").join(CUT_OUT), |_| Ok(()))?;
        }
        let model = |part: usize| self.path.join(MODELS).join(part.to_string());
        // The parts of an earlier solution could be taken for this one's.
        for stale in (parts..).map(model).take_while(|it| it.join(SOLVED).exists()) {
            let own = ["cameras.bin", "images.bin", "points3D.bin", SOLVED];
            STALE.iter().chain(&own).try_for_each(|name| io::remove(&stale.join(name)))?;
            fs::remove_dir(stale).ok();
        }
        (0..parts).rev().try_for_each(|part| {
            replace(&made(part), &model(part)).with_context(|| Error::writing(model(part)))
        })
    }
}

fn replace(made: &Path, model: &Path) -> std::io::Result<()> {
    fs::create_dir_all(io::folder_of(model))?;
    if !model.exists() {
        return fs::rename(made, model);
    }
    STALE.iter().for_each(|name| drop(fs::remove_file(model.join(name))));
    made.read_dir()?
        .flatten()
        .try_for_each(|file| unfinished::replace(&file.path(), &model.join(file.file_name())))
}

pub fn is_same(a: &Path, b: &Path) -> bool {
    a.canonicalize().ok() == b.canonicalize().ok()
        || fs::read(a).is_ok_and(|a| fs::read(b).is_ok_and(|b| a == b))
}
