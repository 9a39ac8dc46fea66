//! Loading and saving splats, in the format that the file's name gives.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use glam::DVec3;
use rayon::prelude::*;

use super::format::{Format, SPZ_VERSION, WriteOptions};
use super::formats::{sog, streamed};
use super::model::{Splat, Splats};
use super::quantise::{draw_in_background, narrow_scales};
use crate::core::Result;
use crate::core::io::unfinished::Unfinished;
use crate::core::{Error, Reporter, io};

impl Splats {
    /// Reads a `.ply`, `.compressed.ply`, `.spz`, `.sog`, `.splat` or `.glb` file, a SOG's folder,
    /// or the finest level of a `lod-meta.json`. Splats that are not finite are dropped.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::read(path.as_ref())?.0)
    }

    /// Writes the format that the extension names. The file is replaced whole or not at all.
    /// Returns warnings of what the format leaves out.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<Vec<String>> {
        let options = WriteOptions { spz_version: SPZ_VERSION, reporter: &Reporter::default() };
        Ok(self.write(path.as_ref(), options)?)
    }

    /// Also returns how many splats it dropped for not being finite.
    pub(crate) fn read(path: &Path) -> anyhow::Result<(Self, usize)> {
        let index = &Self::main_file(path);
        let mut splats = if streamed::is_named(index) {
            io::reading(index, |_| streamed::read(index))?
        } else if Self::is_unpacked_sog(path) {
            sog::read_unpacked(path).with_context(|| Error::reading(path))?
        } else {
            io::reading(path, |file| (Format::of(path)?.read)(file))?
        };
        splats.rows.par_iter_mut().for_each(Splat::thicken_if_flat);
        let dropped = splats.drop_non_finite();
        Ok((splats, dropped))
    }

    /// The file that stands for splats at `path`, which may be a SOG's folder.
    pub(crate) fn main_file(path: &Path) -> PathBuf {
        let inside = [streamed::NAME, sog::META].map(|name| path.join(name));
        inside.into_iter().find(|it| it.is_file()).unwrap_or(path.into())
    }

    /// Whether `path` is a SOG that is not zipped: its meta.json or lod-meta.json, or the folder.
    pub(crate) fn is_unpacked_sog(path: &Path) -> bool {
        let holds = |name| path.join(name).is_file();
        path.ends_with(sog::META)
            || streamed::is_named(path)
            || holds("means_l.webp")
            || holds(streamed::NAME)
    }

    pub(crate) fn write(&self, path: &Path, options: WriteOptions) -> anyhow::Result<Vec<String>> {
        if streamed::is_named(path) {
            let write = || {
                if let Some(other) = streamed::in_the_way(path).first() {
                    bail!("{} is in the way", other.display());
                }
                let draft = Unfinished::folder_in(io::folder_of(path))?;
                streamed::write(self, draft.path(), options.reporter)?;
                streamed::install(draft.path(), path)
            };
            write().with_context(|| Error::writing(path))?;
            return Ok(Vec::new());
        }
        let refused = |message| Error::Write { path: path.into(), message };
        let format = Format::of(path).map_err(|error| refused(error.to_string()))?;
        let mut splats = Cow::Borrowed(self);
        if !format.keeps_origin && self.origin != DVec3::ZERO {
            splats.to_mut().move_origin(DVec3::ZERO);
        }
        if format.fit.is_some() {
            narrow_scales(&mut splats);
        }
        if let Some(farthest) = format.farthest {
            draw_in_background(&mut splats, farthest);
        }
        let warnings = format
            .check_fit(&splats)
            .with_context(|| refused(format!("{} cannot hold this model", path.display())))?;
        io::writing(path, |out| (format.write)(&splats, options, out))?;
        Ok(warnings)
    }
}
