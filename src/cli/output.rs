//! How `convert`, `clean` and `merge` end: the edits, the limits and the file.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::path::Path;

use anyhow::Result;
use indicatif::{DecimalBytes, HumanCount};

use super::arguments::{DeviceArg, OverwriteArg, parse_bytes, parse_colour};
use super::edits::EditArgs;
use super::interrupt::reporter;
use super::messages::print;
use crate::export::{SaveOptions, Saved, Saver};
use crate::gpu::Gpu;
use crate::model::Model;

#[derive(clap::Args)]
pub struct OutputArgs {
    #[command(flatten)]
    edits: EditArgs,
    /// Merge splats until this many are left, and refit them if there are cameras or photos
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Output")]
    max_splats: Option<u32>,
    /// The same, until the file is no larger than this, such as 10MB
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes, help_heading = "Output")]
    max_size: Option<u64>,
    /// Beside a lod-meta.json, write an index.html that streams it from any web server
    #[arg(long, help_heading = "Output")]
    page: bool,
    /// A page's title [default: its file's name]
    #[arg(long, help_heading = "Output")]
    title: Option<String>,
    /// A page's first view, from X,Y,Z towards X,Y,Z. More of them can be stepped through. The
    /// viewer gives these
    #[arg(long, value_name = "X,Y,Z,X,Y,Z", value_parser = parse_viewpoint, allow_hyphen_values = true, help_heading = "Output")]
    viewpoint: Vec<[[f64; 3]; 2]>,
    /// What lies behind the model in pages and the viewer: black, white or #rrggbb [default: what
    /// it was trained on]
    #[arg(long, value_name = "COLOUR", value_parser = parse_colour, help_heading = "Output")]
    background: Option<glam::Vec3>,
    /// The SPZ version to write; older viewers need 3
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(3..=4), help_heading = "Output")]
    spz_version: u32,
    /// Read an SPZ that names no axes with y up and z backward, and not with those of a PLY
    #[arg(long, help_heading = "Output")]
    pub spz_y_up: bool,
    #[command(flatten, next_help_heading = "Output")]
    guard: OverwriteArg,
    #[command(flatten)]
    pub device: DeviceArg,
}

impl OutputArgs {
    pub fn options(&self) -> SaveOptions {
        SaveOptions {
            overwrite: self.guard.overwrite,
            max_splats: self.max_splats.map(|it| it as usize),
            max_size: self.max_size,
            page: self.page,
            title: self.title.clone(),
            spz_version: Some(self.spz_version),
            viewpoints: self.viewpoint.clone(),
            background: self.background.map(Into::into),
            gpu: None,
        }
    }

    /// `opened` is the adapter, if the command has needed one already.
    pub fn save(&self, saver: &Saver, model: Model, opened: Option<Gpu>) -> Result<()> {
        let warn = |error: &anyhow::Error| {
            reporter().warn(format_args!("going on with no GPU: {error:#}"))
        };
        let gpu = LazyCell::new(|| {
            opened.or_else(|| self.device.open_during(|gpu| gpu()).inspect_err(warn).ok())
        });
        tell_of(
            saver.save(Cow::Owned(model), Some(self.edits.edits()), &|| gpu.clone())?,
            saver.path,
        )
    }
}

fn parse_viewpoint(text: &str) -> Result<[[f64; 3]; 2], &'static str> {
    let [x, y, z, target @ ..] =
        crate::core::io::numbers::<6>(text).ok_or("expected six numbers with commas between")?;
    Ok([[x, y, z], target])
}

pub fn tell_of(Saved { splats, bytes }: Saved, path: &Path) -> Result<()> {
    print(format_args!(
        "Wrote {} splats to {} ({})",
        HumanCount(splats as u64),
        path.display(),
        DecimalBytes(bytes)
    ))
}
