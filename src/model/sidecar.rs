//! `NAME.frame.json`, which holds a saved model's provenance, and finding that again.
//!
//! It is tied to its model by content, so either can be renamed. It names no path outside its own
//! folder. A copy in the user's cache does, and serves a model that was moved without it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::provenance::{Edit, Provenance};
use super::run_files::{CAMERAS, run_beside};
use crate::core::Error;
use crate::core::io::{self, cache};
use crate::geometry::{FrameMark, SceneFrame, Similarity};
use crate::scene::{entries, real_path};
use crate::splats::{Splats, streamed};
use crate::train::Config;

const FORMAT: u32 = 3;
const SUFFIX: &str = "frame.json";
const MOST_CACHED: usize = 500;

#[derive(Serialize, Deserialize)]
struct Sidecar {
    format: u32,
    /// Of the model's file. It comes early, so that a search need read no further.
    digest: String,
    model: Provenance,
}

/// Versions 1 and 2, which only point at runs.
#[derive(Deserialize)]
struct Pointer {
    /// The size of the model's file.
    bytes: u64,
    #[serde(flatten)]
    first: MovedRun,
    #[serde(default)]
    others: Vec<MovedRun>,
}

#[derive(Deserialize)]
struct MovedRun {
    /// None for the run that the model lies in.
    run: Option<PathBuf>,
    moved: Similarity,
}

pub fn path_of(splats: &Path) -> PathBuf {
    splats.with_added_extension(SUFFIX)
}

pub fn format_of(path: &Path) -> Result<u32> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
        #[serde(rename = "digest", alias = "bytes")]
        _model: serde::de::IgnoredAny,
    }
    Ok(io::read_json::<Versioned>(path)?.format)
}

fn cached(digest: &str) -> Option<PathBuf> {
    Some(cache::folder()?.join("models").join(format!("{digest}.json")))
}

fn write(path: &Path, digest: &str, model: Provenance) -> Result<()> {
    let sidecar = Sidecar { format: FORMAT, digest: digest.into(), model };
    io::writing(path, |out| Ok(serde_json::to_writer(out, &sidecar)?))
}

/// None if it is another model's.
fn read(path: &Path, digest: &str) -> Result<Option<Provenance>> {
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(400).read_to_end(&mut start)).ok();
    if !std::io::read_to_string(io::text(&start[..])).is_ok_and(|it| it.contains(digest)) {
        return Ok(None);
    }
    io::ensure_format(format_of(path)?, FORMAT, path)?;
    let Sidecar { mut model, .. } = io::read_json(path)?;
    ensure_sound(&model.moved, path)?;
    model.exposures.iter().try_for_each(|it| it.validate(path))?;
    model.config.iter().try_for_each(Config::validate).with_context(|| Error::reading(path))?;
    model.location =
        model.location.and_then(|it| it.mapped(|inner| Some(io::folder_of(path).join(inner))));
    Ok(Some(model))
}

fn ensure_sound(moved: &Similarity, path: &Path) -> Result<()> {
    ensure!(moved.is_sound(), "{} holds no rotation, scale and translation", path.display());
    Ok(())
}

impl Provenance {
    /// Stores it for splats that were just written.
    pub fn attach(&self, splats: &Path) -> Result<()> {
        let path = path_of(splats);
        if self.frame.is_none() {
            return io::remove(&path);
        }
        let (digest, home) = (self.remember(splats)?, real_path(io::folder_of(splats)));
        let inside =
            |path: &Path| Some(Path::new(".").join(real_path(path).strip_prefix(&home).ok()?));
        let location = self.location.as_ref().and_then(|it| it.mapped(inside));
        // A streamed SOG's whole folder is put on the web.
        let geo = self.geo.filter(|_| !streamed::is_named(splats));
        write(&path, &digest, Self { location, geo, ..self.clone() })
    }

    /// Stores it in the cache alone, if that can be written. Returns the digest of the splats'
    /// file.
    pub fn remember(&self, splats: &Path) -> Result<String> {
        let digest = io::digest(splats)?;
        if let Some(path) = cached(&digest) {
            let location =
                self.location.as_ref().and_then(|it| it.mapped(|path| Some(real_path(path))));
            write(&path, &digest, Self { location, ..self.clone() }).ok();
            let mut all = entries(io::folder_of(&path));
            all.sort_by_cached_key(|it| {
                std::cmp::Reverse(it.metadata().and_then(|it| it.modified()).ok())
            });
            all.iter().skip(MOST_CACHED).for_each(|old| drop(io::remove(old)));
        }
        Ok(digest)
    }

    /// Of `splats`, which were read from `path`, whose content has this `digest`.
    pub fn find(path: &Path, digest: &str, splats: &Splats) -> Result<Self> {
        let mark = splats.mark;
        let run = run_beside(path).map(|run| Self::of_run(&run, Some((path, splats.len()))));
        let in_cache = cached(digest).and_then(|it| read(&it, digest).ok()?);
        let is_sidecar = |it: &PathBuf| it.to_string_lossy().ends_with(SUFFIX);
        let others =
            std::iter::once_with(|| entries(io::folder_of(path))).flatten().filter(is_sidecar);
        let beside =
            [path_of(path)].into_iter().chain(others).find_map(|it| read(&it, digest).transpose());
        if let Some(mut own) = beside.transpose()? {
            own.location.take_if(|it| !it.scene.exists());
            for other in
                run.into_iter().flatten().chain(in_cache).filter(|it| it.frame == own.frame)
            {
                own.geo = own.geo.or(other.geo);
                own.location = own.location.take().or(other.location);
            }
            return Ok(own);
        }
        let Some(mark) = mark else {
            return match (Self::of_pointer(path)?, in_cache) {
                (Some(own), _) | (None, Some(own)) => Ok(own),
                (None, None) => run.unwrap_or(Ok(Self::default())),
            };
        };
        let run = run.transpose()?.filter(|it| it.frame == Some(mark.scene));
        Ok(match (run, in_cache) {
            (Some(run), _) if run.is_whole() && mark == FrameMark::unmoved(mark.scene) => run,
            (_, Some(own)) => own,
            (run, None) => run.unwrap_or_default().marked(mark),
        })
    }

    /// For splats of which nothing more is known than their mark.
    pub fn marked(mut self, FrameMark { scene, moved }: FrameMark) -> Self {
        if moved.is_none() {
            self = Self { is_move_lost: true, ..Self::default() };
        }
        (self.frame, self.edits) = (Some(scene), vec![Edit::Unknown]);
        self.transform(&moved.unwrap_or_default());
        self
    }

    /// From a sidecar of version 1 or 2, if the splats have one that fits.
    fn of_pointer(splats: &Path) -> Result<Option<Self>> {
        let path = path_of(splats);
        if !path.is_file() || format_of(&path)? >= FORMAT {
            return Ok(None);
        }
        let Pointer { bytes, first, others } = io::read_json(&path)?;
        if splats.metadata()?.len() != bytes {
            return Ok(None);
        }
        let follow = |MovedRun { run, moved }: MovedRun| {
            ensure_sound(&moved, &path)?;
            let run = run.map(|it| io::folder_of(splats).join(it)).or_else(|| run_beside(splats));
            let mut model = match run.filter(|it| it.join(CAMERAS).is_file()) {
                Some(run) => Self::of_run(&run, None)?,
                None => Self::default().marked(FrameMark::unmoved(SceneFrame::of(
                    [].into_iter(),
                    None,
                    false,
                ))),
            };
            model.transform(&moved);
            anyhow::Ok(model)
        };
        let mut model = follow(first)?;
        others.into_iter().try_for_each(|other| follow(other).map(|it| model.join(it)))?;
        Ok(Some(model))
    }
}
