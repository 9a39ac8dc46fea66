//! Saving a model as splats or as a page: the edits, the limits, and the files.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use glam::DVec3;
use indicatif::DecimalBytes;
use rayon::prelude::*;

use super::page::{Content, Page, Scene, Viewpoint, Walk};
use crate::core::io::unfinished::{Unfinished, replace};
use crate::core::{Error, Reporter, io};
use crate::geometry::Similarity;
use crate::geometry::orbit::Orbit;
use crate::gpu::Gpu;
use crate::model::{Edits, Model, Provenance, sidecar};
use crate::render::Renderer;
use crate::splats::{Format, SPZ_VERSION, Splats, WriteOptions, merge, streamed};

/// Of a size limit, what is aimed at, since a file's size is known only once it is written.
const AIM: f64 = 0.97;
/// The bytes that a splat is taken to need until a draft tells. It is about what a SOG takes.
const FIRST_GUESS: f64 = 16.5;
const TRIES: usize = 8;
/// The search for a first view draws a hundred pictures, so with no GPU it draws only this many
/// splats.
const SKETCHED: usize = 30_000;
const INDEX: &str = "index.html";

/// Settings for [`Model::save_with`].
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct SaveOptions {
    /// Allows replacing the model's own file, a run's files, and files that are in the way.
    pub overwrite: bool,
    /// Thins the model to this many splats.
    pub max_splats: Option<usize>,
    /// Thins it until its file has no more bytes than this.
    pub max_size: Option<u64>,
    /// Beside a `lod-meta.json`, writes an `index.html` that streams it.
    pub page: bool,
    /// A page's title. By default, its file's name.
    pub title: Option<String>,
    /// For a page: where the eye is, and a point that it looks at. The page opens at the first.
    pub viewpoints: Vec<[[f64; 3]; 2]>,
    /// What lies behind the model in its pages and in the viewer. By default, what it was trained
    /// on.
    pub background: Option<[f32; 3]>,
    /// 3, or by default 4.
    pub spz_version: Option<u32>,
    /// Refits a thinned model, and frames the page of one with no cameras.
    pub gpu: Option<Gpu>,
}

/// What was written.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Saved {
    /// The number of splats.
    pub splats: usize,
    /// The size of the file, or of a streamed SOG's files together.
    pub bytes: u64,
}

impl Model {
    /// Writes the format that the extension names, as [`Splats::save`] does, or a page for `.html`.
    /// The model's cameras and past go into `NAME.frame.json`.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<Saved, Error> {
        self.save_with(path, &SaveOptions::default())
    }

    /// As [`Self::save`], within limits or in place of a file that is otherwise spared.
    pub fn save_with(&self, path: impl AsRef<Path>, options: &SaveOptions) -> Result<Saved, Error> {
        let saver = Saver::new(path.as_ref(), options)?;
        saver.check(self)?;
        Ok(saver.save(Cow::Borrowed(self), None, &|| options.gpu.clone())?)
    }
}

pub struct Saver<'a> {
    pub path: &'a Path,
    options: &'a SaveOptions,
    is_streamed: bool,
    has_page: bool,
}

/// Files that are whole but not yet in their place.
struct Draft {
    folder: Unfinished,
    saved: Saved,
    warnings: Vec<String>,
}

/// What a page needs besides the splats.
struct Visit {
    page: Page,
    viewpoints: Vec<Viewpoint>,
    walk: Option<Walk>,
    orbit: Orbit,
}

/// Opens an adapter only if it is needed. Without one, the result is a little worse.
type LazyGpu<'a> = &'a dyn Fn() -> Option<Gpu>;

impl<'a> Saver<'a> {
    pub fn new(path: &'a Path, options: &'a SaveOptions) -> Result<Self> {
        let (is_page, is_streamed) =
            (["html", "htm"].contains(&io::extension(path).as_str()), streamed::is_named(path));
        ensure!(
            !options.page || path.ends_with(streamed::NAME),
            "--page is for a {}",
            streamed::NAME
        );
        ensure!(
            !is_streamed || options.max_size.is_none(),
            "a streamed SOG has no one size: give --max-splats"
        );
        ensure!(
            options.spz_version.is_none_or(|it| (3..=4).contains(&it)),
            "only SPZ versions 3 and 4 can be written"
        );
        let is_view = |[eye, target]: Viewpoint| (target - eye).try_normalize().is_some();
        ensure!(
            options.viewpoints.iter().all(|it| is_view(it.map(DVec3::from))),
            "a viewpoint must look at another place than its own"
        );
        ensure!(
            options.viewpoints.is_empty() || is_page || options.page,
            "--viewpoint is for a page"
        );
        if let (Err(error), false) = (Format::of(path), is_page || is_streamed) {
            bail!(Error::Write {
                path: path.into(),
                message: format!("{error}, .html, {}", streamed::NAME)
            });
        }
        Ok(Self { path, options, is_streamed, has_page: is_page || options.page })
    }

    /// Refuses, before any long work, what could not or must not be written.
    pub fn check(&self, model: &Model) -> Result<()> {
        let guard = model.guard(&[self.path], self.options.overwrite);
        guard.allow(&[self.path])?;
        let mut unnamed =
            if self.is_streamed { streamed::in_the_way(self.path) } else { Vec::new() };
        let (index, sidecar) = (self.path.with_file_name(INDEX), sidecar::path_of(self.path));
        unnamed.extend((self.options.page && !Page::is_unchanged(&index)).then_some(index));
        unnamed.extend(sidecar::format_of(&sidecar).is_err().then_some(sidecar));
        unnamed.iter().try_for_each(|path| guard.allow_foreign(path))?;
        // It is fetched now, and then read from the cache.
        self.has_page.then(|| Page::fetch(&model.reporter)).transpose().map(drop)
    }

    pub fn save(&self, mut model: Cow<Model>, edits: Option<Edits>, gpu: LazyGpu) -> Result<Saved> {
        let mut moved = Similarity::IDENTITY;
        if let Some(mut edits) = edits.or(self.has_page.then(Edits::default)) {
            (edits.recentre, edits.upright) =
                (edits.recentre || self.has_page, edits.upright || self.has_page);
            moved = model.to_mut().apply(&edits)?;
        }
        if let Some(colour) = self.options.background {
            model.to_mut().provenance.backdrop = Some(colour.into());
        }
        let visit = self.has_page.then(|| self.visit(model.to_mut(), &moved, gpu)).transpose()?;
        let draft = |model: &Model, splats: &Splats| self.draft(model, splats, visit.as_ref());
        let most = self
            .options
            .max_splats
            .unwrap_or(usize::MAX)
            .min(self.splats_that_fit(&model, &draft)?);
        if most < model.splats.len() {
            let gpu = (!model.cameras().is_empty()).then(gpu).flatten();
            model = Cow::Owned(model.into_owned().thin(gpu.as_ref(), most)?);
        }
        let Draft { folder, saved, warnings } = self.fitting_draft(&mut model, &draft)?;
        self.publish(folder.path(), &model.reporter).with_context(|| Error::writing(self.path))?;
        warnings.iter().for_each(|it| model.reporter.warn(it));
        // A page is for sharing, and holds all that it needs.
        let provenance = if self.has_page { &Provenance::default() } else { &model.provenance };
        provenance.attach(self.path).map(|()| saved)
    }

    /// Brings a place that can be walked in to the viewer's scale. The model has been `moved` since
    /// its viewpoints were chosen.
    fn visit(&self, model: &mut Model, moved: &Similarity, gpu: LazyGpu) -> Result<Visit> {
        let viewpoints = Vec::from_iter(
            self.options.viewpoints.iter().map(|it| it.map(|it| moved.apply(it.into()))),
        );
        let walk = Walk::of(&model.splats, &model.cameras(), &viewpoints);
        if let Some(walk) = &walk {
            model.reporter.note("the page opens as a walk, near where the photos were taken");
            model.transform(&Similarity::from_scale(walk.scale));
        }
        let mut orbit = model.splats.framed_orbit(&model.cameras());
        if let Some(gpu) = (!orbit.follows_cameras).then(gpu).flatten() {
            let is_slow = gpu.adapter().is_software() && model.splats.len() > SKETCHED;
            let sketch = is_slow.then(|| model.splats.sketch(SKETCHED));
            let splats = sketch.as_ref().unwrap_or(&model.splats);
            orbit = Renderer::of_any_size(&gpu, splats, orbit.extent(), 0)?.unblocked(orbit)?;
        }
        Ok(Visit { page: Page::fetch(&model.reporter)?, viewpoints, walk, orbit })
    }

    fn publish(&self, folder: &Path, reporter: &Reporter) -> Result<()> {
        if !self.is_streamed {
            return Ok(replace(&self.name_in(folder), self.path)?);
        }
        streamed::install(folder, self.path)?;
        if self.has_page {
            let page = self.path.with_file_name(INDEX);
            replace(&folder.join(INDEX), &page)?;
            reporter.note(format_args!(
                "{} shows it, once its folder is on a web server",
                page.display()
            ));
        }
        Ok(())
    }

    /// From the sizes of drafts with a share of the splats, by the secant method.
    fn splats_that_fit(
        &self,
        model: &Model,
        draft: &dyn Fn(&Model, &Splats) -> Result<Draft>,
    ) -> Result<usize> {
        let Some(limit) = self.options.max_size.map(|it| it as f64) else { return Ok(usize::MAX) };
        let (all, mut last) = (model.splats.len(), (0.0, 0.0));
        let mut count = all.min((limit / FIRST_GUESS) as usize + 1);
        let mut has_tried_all = false;
        for _ in 0..3 {
            // A model that may fit whole is drafted whole, so that it loses nothing needlessly.
            if 5 * count > 4 * all && !std::mem::replace(&mut has_tried_all, true) {
                count = all;
            }
            let rows =
                (0..count).into_par_iter().map(|it| model.splats.rows[it * all / count]).collect();
            let bytes = draft(model, &model.splats.with_rows(rows))?.saved.bytes as f64;
            if bytes <= limit && (count == all || bytes > 0.95 * limit) {
                break;
            }
            let slope = (bytes - last.1) / (count as f64 - last.0);
            last = (count as f64, bytes);
            count =
                ((last.0 + (AIM * limit - bytes) / slope) as usize).clamp(count.div_ceil(20), all);
        }
        Ok(count)
    }

    /// Merges a few more splats for as long as the draft is too large.
    fn fitting_draft(
        &self,
        model: &mut Cow<Model>,
        draft: &dyn Fn(&Model, &Splats) -> Result<Draft>,
    ) -> Result<Draft> {
        let (limit, mut share) = (self.options.max_size.unwrap_or(u64::MAX), AIM);
        for _ in 0..TRIES {
            let draft = draft(model, &model.splats)?;
            match (share * model.splats.len() as f64 * limit as f64 / draft.saved.bytes as f64)
                as usize
            {
                _ if draft.saved.bytes <= limit => return Ok(draft),
                0 => break,
                most => {
                    let Model { splats, reporter, .. } = model.to_mut();
                    merge(splats, most, None, reporter)?;
                }
            }
            share *= share;
        }
        bail!("{} cannot be as small as {}", self.path.display(), DecimalBytes(limit))
    }

    fn name_in(&self, folder: &Path) -> PathBuf {
        folder.join(self.path.file_name().unwrap_or_default())
    }

    fn draft(&self, model: &Model, splats: &Splats, visit: Option<&Visit>) -> Result<Draft> {
        let folder = Unfinished::folder_in(io::folder_of(self.path))
            .with_context(|| Error::writing(self.path))?;
        let path = self.name_in(folder.path());
        let own = if visit.is_some() && !self.is_streamed {
            folder.path().join("scene.sog")
        } else {
            path.clone()
        };
        let spz_version = self.options.spz_version.unwrap_or(SPZ_VERSION);
        let written = match self.is_streamed {
            true => streamed::write(splats, folder.path(), &model.reporter)
                .map(|()| Vec::new())
                .with_context(|| Error::writing(&own)),
            false => splats.write(&own, WriteOptions { spz_version, reporter: &model.reporter }),
        };
        let warnings = written.map_err(|error| Error::from(error).renamed(&own, self.path))?;
        if let Some(Visit { page, viewpoints, walk, orbit }) = visit {
            let sog = (!self.is_streamed).then(|| fs::read(own)).transpose()?;
            let named = if self.is_streamed { io::folder_of(self.path) } else { self.path };
            let name = named.file_stem().unwrap_or("Splats".as_ref()).to_string_lossy();
            let scene = Scene {
                title: self.options.title.as_deref().unwrap_or(&name),
                content: sog.as_deref().map_or(Content::Streamed, Content::Inside),
                orbit: *orbit,
                viewpoints,
                walk: walk.as_ref(),
                background: model.backdrop(),
                antialiased: splats.antialiased,
            };
            page.write(
                &if self.is_streamed { folder.path().join(INDEX) } else { path.clone() },
                &scene,
            )?;
        }
        let bytes = bytes_of(if self.is_streamed { folder.path() } else { &path })?;
        Ok(Draft { folder, saved: Saved { splats: splats.len(), bytes }, warnings })
    }
}

fn bytes_of(path: &Path) -> std::io::Result<u64> {
    match path.is_dir() {
        true => path.read_dir()?.map(|entry| bytes_of(&entry?.path())).sum(),
        false => Ok(path.metadata()?.len()),
    }
}

#[test]
fn a_model_that_just_fits_keeps_all_its_splats() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), crate::core::Random::new(&[1]));
    let splat = |_| {
        let position = [(); 3].map(|()| random.between(-1.0, 1.0) as f32);
        crate::Splat::new(position, [-4.0; 3], [1.0, 0.0, 0.0, 0.0], [0.5; 3], 0.9)
    };
    let [whole, free, limited] = ["a.ply", "b.sog", "c.sog"].map(|it| folder.path().join(it));
    Splats::from(Vec::from_iter((0..20_000).map(splat))).save(&whole).unwrap();
    let model = Model::load(whole).unwrap();
    let max_size = Some(model.save(free).unwrap().bytes + 200);
    let saved = model.save_with(limited, &SaveOptions { max_size, ..SaveOptions::default() });
    assert_eq!(saved.unwrap().splats, 20_000);
}
