//! How `convert`, `clean` and `merge` end: the edits, the limits and the file.

use std::f64::consts::PI;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use glam::DQuat;
use indicatif::{DecimalBytes, HumanCount};

use super::arguments::{DeviceArg, parse_bytes};
use super::edits::EditArgs;
use super::messages::{note, print, read_whole, tell_of_axes, warn};
use super::model::{Model, ModelArgs};
use super::progress::{Meter, Stages};
use crate::core::io;
use crate::core::io::unfinished::Unfinished;
use crate::export::page::{Content, Page, Scene};
use crate::geometry::Similarity;
use crate::model::Edits;
use crate::model::clean::{Importance, reduce, refit};
use crate::splats::{Format, WriteOptions, merge, streamed};
use crate::{Error, Gpu, Renderer, Splats};

/// Of a size limit, what is aimed at, since a file's size is known only once it is written.
const AIM: f64 = 0.97;
const TRIES: usize = 8;
/// Over the cameras, to refit a thinned model to the whole one's pictures.
const LIMIT_PASSES: usize = 4;
const INDEX: &str = "index.html";

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Merge splats until this many are left, and refit them if there are cameras or photos
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_splats: Option<u32>,
    /// The same, until the file is no larger than this, such as 10MB
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    max_size: Option<u64>,
    /// Beside a lod-meta.json, write an index.html that streams it from any web server
    #[arg(long)]
    page: bool,
    /// A page's title [default: its file's name]
    #[arg(long)]
    title: Option<String>,
    /// The SPZ version to write; older viewers need 3
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(3..=4))]
    spz_version: u32,
    /// Write SPZ with y up and z backward, not the axes of a PLY; and read it so, if it names none
    #[arg(long)]
    spz_y_up: bool,
}

fn flip() -> DQuat {
    DQuat::from_rotation_x(PI)
}

impl OutputArgs {
    pub fn read(&self, args: &ModelArgs) -> Result<Model> {
        let mut splats = read_whole(&args.splats)?;
        tell_of_axes(&splats, &args.splats, self.spz_y_up);
        if self.spz_y_up && splats.has_assumed_axes {
            splats.rotate(flip());
        }
        args.with(splats)
    }

    pub fn has_limit(&self) -> bool {
        self.max_splats.is_some() || self.max_size.is_some()
    }
}

pub struct Output<'a> {
    path: &'a Path,
    args: &'a OutputArgs,
    edits: Edits,
    device: &'a DeviceArg,
    page: Option<Page>,
}

/// A file that is whole but not yet in its place.
struct Draft {
    folder: Unfinished,
    splats: usize,
    bytes: u64,
    moved: Similarity,
    warnings: Vec<String>,
}

impl<'a> Output<'a> {
    pub fn new(
        path: &'a Path,
        args: &'a OutputArgs,
        edits: &EditArgs,
        device: &'a DeviceArg,
    ) -> Result<Self> {
        let (mut edits, mut stages) = (edits.edits(), Stages::default());
        let is_page = ["html", "htm"].contains(&io::extension(path).as_str());
        ensure!(!args.page || path.ends_with(streamed::NAME), "--page is for a {}", streamed::NAME);
        if streamed::is_named(path) {
            ensure!(args.max_size.is_none(), "a streamed SOG has no one size: give --max-splats");
        } else if !is_page {
            Format::of(path).map_err(|error| anyhow!("{error}, .html, {}", streamed::NAME))?;
        }
        let mut fetching =
            |done, total| stages.show("fetching the viewer", "megabyte", done, total);
        let page = (is_page || args.page).then(|| Page::fetch(&mut fetching)).transpose()?;
        if page.is_some() {
            (edits.recentre, edits.upright) = (true, true);
        }
        Ok(Self { path, args, edits, device, page })
    }

    /// A model with its scene is refitted to it, if a limit thins it and no crop has.
    pub fn write(self, mut model: Model, input: &Path, mut gpu: Option<Gpu>) -> Result<()> {
        self.edits
            .crop(&mut model.splats)
            .with_context(|| format!("cannot crop {}", input.display()))?;
        model.scene.take_if(|_| !self.edits.crops.is_empty());
        let most = self
            .args
            .max_splats
            .map_or(usize::MAX, |it| it as usize)
            .min(self.splats_that_fit(&model, &mut gpu)?);
        if most < model.splats.len() {
            self.limit(&mut model, most, &mut gpu)?;
        }
        let draft = self.fitting_draft(&mut model, &mut gpu)?;
        self.publish(&draft).with_context(|| Error::writing(self.path))?;
        draft.warnings.iter().for_each(warn);
        if self.page.is_none() {
            model.provenance.moved_by(&draft.moved).attach(self.path)?;
            if self.edits.recentre {
                note(format_args!(
                    "moving {} to zero",
                    draft.moved.inverse().apply(self.edits.then.translation)
                ));
            }
        }
        let count = HumanCount(draft.splats as u64);
        print(format_args!(
            "Wrote {count} splats to {} ({})",
            self.path.display(),
            DecimalBytes(draft.bytes)
        ))
    }

    fn publish(&self, draft: &Draft) -> Result<()> {
        if !streamed::is_named(self.path) {
            return Ok(std::fs::rename(self.name_in(&draft.folder), self.path)?);
        }
        streamed::rename(&self.name_in(&draft.folder), self.path)?;
        if self.page.is_some() {
            let page = self.path.with_file_name(INDEX);
            std::fs::rename(draft.folder.path().join(INDEX), &page)?;
            note(format_args!("{} shows it, once its folder is on a web server", page.display()));
        }
        Ok(())
    }

    /// None if there is no adapter, which only makes the result a little worse.
    fn gpu<'g>(&self, gpu: &'g mut Option<Gpu>) -> Option<&'g Gpu> {
        if gpu.is_none() {
            *gpu = self
                .device
                .open_during(|gpu| gpu())
                .inspect_err(|error| warn(format_args!("going on with no GPU: {error:#}")))
                .ok();
        }
        gpu.as_ref()
    }

    fn limit(&self, model: &mut Model, most: usize, gpu: &mut Option<Gpu>) -> Result<()> {
        note(format_args!(
            "merging {} splats into {}",
            HumanCount(model.splats.len() as u64),
            HumanCount(most as u64)
        ));
        let Some(gpu) = (!model.cameras.is_empty()).then(|| self.gpu(gpu)).flatten() else {
            merge(&mut model.splats, most, None);
            return Ok(());
        };
        let (scene, mut meter) = (model.scene.take(), Meter::titled("judging", "view"));
        let observations = model.observations()?;
        let mut importance =
            Importance::new(gpu, &model.splats, &observations, move |done, total| {
                meter.show(done, total, "")
            })?;
        reduce(&mut model.splats, most, &mut importance)?;
        if scene.is_none() {
            importance.distil(&mut model.splats, LIMIT_PASSES)?;
        }
        drop(importance);
        if let Some(scene) = scene {
            let (config, mut meter) =
                (model.provenance.config().unwrap_or_default(), Meter::titled("refitting", "step"));
            model.splats =
                refit(gpu, std::mem::take(&mut model.splats), &scene, config, |done, total| {
                    meter.show(done, total, "")
                })?;
        }
        Ok(())
    }

    /// From the sizes of drafts with a share of the splats, by the secant method.
    fn splats_that_fit(&self, model: &Model, gpu: &mut Option<Gpu>) -> Result<usize> {
        let Some(limit) = self.args.max_size.map(|it| it as f64) else { return Ok(usize::MAX) };
        let (all, mut last) = (model.splats.len(), (0.0, 0.0));
        let mut count = all;
        for _ in 0..3 {
            let rows = (0..count).map(|it| model.splats.rows[it * all / count]).collect();
            let bytes = self.draft(model, Splats { rows, ..model.splats }, gpu)?.bytes as f64;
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

    fn fitting_draft(&self, model: &mut Model, gpu: &mut Option<Gpu>) -> Result<Draft> {
        let (Some(limit), mut share) = (self.args.max_size, AIM) else {
            let splats = std::mem::take(&mut model.splats);
            return self.draft(model, splats, gpu);
        };
        for _ in 0..TRIES {
            let draft = self.draft(model, model.splats.clone(), gpu)?;
            if draft.bytes <= limit {
                return Ok(draft);
            }
            let most =
                (share * model.splats.len() as f64 * limit as f64 / draft.bytes as f64) as usize;
            ensure!(
                most > 0,
                "{} cannot be as small as {}",
                self.path.display(),
                DecimalBytes(limit)
            );
            merge(&mut model.splats, most, None);
            share *= share;
        }
        bail!("{} cannot be as small as {}", self.path.display(), DecimalBytes(limit))
    }

    fn name_in(&self, folder: &Unfinished) -> std::path::PathBuf {
        folder.path().join(self.path.file_name().unwrap_or_default())
    }

    fn draft(&self, model: &Model, mut splats: Splats, gpu: &mut Option<Gpu>) -> Result<Draft> {
        let folder = Unfinished::folder_in(io::folder_of(self.path))
            .with_context(|| Error::writing(self.path))?;
        let (path, mut moved) =
            (self.name_in(&folder), self.edits.place(&mut splats, &model.cameras));
        let OutputArgs { spz_version, spz_y_up, .. } = *self.args;
        if spz_y_up && io::extension(&path) == "spz" {
            splats.rotate(flip());
            // Version 4 names its axes, and so is read back as it was.
            if spz_version < 4 {
                moved = moved.then(&Similarity::from_rotation(flip()));
            }
        }
        let (is_streamed, mut meter) =
            (streamed::is_named(&path), Meter::titled("levels of detail", "part"));
        let own = if self.page.is_some() && !is_streamed {
            folder.path().join("scene.sog")
        } else {
            path.clone()
        };
        let written = match is_streamed {
            true => streamed::write(&splats, &own, &mut |done, total| meter.show(done, total, ""))
                .map(|()| Vec::new())
                .with_context(|| Error::writing(&own)),
            false => splats.write(&own, WriteOptions { spz_version, spz_y_up }),
        };
        let warnings = written.map_err(|it| {
            anyhow!(
                format!("{it:#}").replace(&*own.to_string_lossy(), &self.path.to_string_lossy())
            )
        })?;
        if let Some(page) = &self.page {
            let (sog, to) = if is_streamed {
                (None, &path.with_file_name(INDEX))
            } else {
                (Some(std::fs::read(own)?), &path)
            };
            let cameras: Vec<_> =
                model.cameras.iter().map(|it| moved.apply_to_camera(it)).collect();
            let mut orbit = splats.orbit(&cameras);
            if let Some(gpu) = (!orbit.follows_cameras).then(|| self.gpu(gpu)).flatten() {
                orbit = Renderer::of_any_size(gpu, &splats, orbit.extent(), 0)?.unblocked(orbit)?;
            }
            let named = if is_streamed { io::folder_of(self.path) } else { self.path };
            let name = named.file_stem().unwrap_or("Splats".as_ref()).to_string_lossy();
            let scene = Scene {
                title: self.args.title.as_deref().unwrap_or(&name),
                content: sog.as_deref().map_or(Content::Streamed, Content::Inside),
                orbit,
                background: model.provenance.config().map(|it| it.backdrop()).unwrap_or_default(),
                antialiased: splats.antialiased,
            };
            page.write(to, &scene)?;
        }
        let bytes = bytes_of(if is_streamed { folder.path() } else { &path })?;
        Ok(Draft { splats: splats.len(), bytes, folder, moved, warnings })
    }
}

fn bytes_of(path: &Path) -> std::io::Result<u64> {
    match path.is_dir() {
        true => path.read_dir()?.map(|entry| bytes_of(&entry?.path())).sum(),
        false => Ok(path.metadata()?.len()),
    }
}
