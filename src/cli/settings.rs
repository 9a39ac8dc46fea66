//! The flags that stand for training settings.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::arguments::parse_downscale;
use super::scene::SceneArgs;
use crate::{Background, Config, Preset};

#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
pub struct Settings {
    /// [default: balanced]
    #[arg(long, value_name = "NAME")]
    preset: Option<Preset>,
    /// A TOML file of settings, laid over the preset
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Change one setting of config.toml, such as rates.scale=0.005; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_setting)]
    set: Vec<toml::Table>,
    /// [default: chosen from the scene]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000_000))]
    steps: Option<u32>,
    /// [default: chosen from the scene]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_splats: Option<u32>,
    /// The degree of view-dependent colour, 0 to 3 [default: 3]
    #[arg(long, value_name = "D", value_parser = clap::value_parser!(u8).range(0..=3))]
    sh_degree: Option<u8>,
    /// Divide the photos' width and height by this [default: chosen from the scene]
    #[arg(long, value_name = "K", value_parser = parse_downscale)]
    downscale: Option<f64>,
    /// Hold out every 8th photo, and score the result on those
    #[arg(long)]
    eval: bool,
    /// Also score them every N steps, in the run's curve.csv; implies --eval
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000_000))]
    eval_every: Option<u32>,
    /// Make the splats lie on surfaces, for `mesh`, `ortho` and depth passes
    #[arg(long)]
    surface: bool,
    /// Depth maps from a sensor or a network, named as the photos: 16-bit PNG, EXR or float TIFF
    #[arg(long, value_name = "DIR")]
    depths: Option<PathBuf>,
    /// The same seed gives the same bytes on the same device [default: 0]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(0..))]
    seed: Option<i64>,
    /// Steps between checkpoints [default: half the run, at most 5000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    checkpoint_every: Option<u32>,
    /// Train with Mip-Splatting's filters, for a result that holds up at other zooms
    #[arg(long)]
    antialias: bool,
    /// What lies behind the splats: black, white, #rrggbb or random
    #[arg(long, value_name = "COLOUR")]
    background: Option<Background>,
    /// Start from this point cloud or these splats, in the scene's frame
    #[arg(long, value_name = "FILE")]
    init: Option<PathBuf>,
    /// Fit each photo's exposure and white balance [default: if they differ]
    #[arg(long, overrides_with = "no_fit_exposure")]
    fit_exposure: bool,
    /// Take each photo's exposure as it is
    #[arg(long)]
    no_fit_exposure: bool,
    /// Correct any pose that is off, and save it in cameras.json [default: if many are off]
    #[arg(long, overrides_with = "no_refine_poses")]
    refine_poses: bool,
    /// Take each photo's pose as it is
    #[arg(long)]
    no_refine_poses: bool,
    #[command(flatten)]
    scene: SceneArgs,
}

impl Settings {
    /// `saved` is a run's own config.toml, which stands in for the preset unless another is named.
    /// So a run goes on with the recipe that it began with, whatever the preset has since become.
    pub fn resolve(&self, saved: Option<&Path>) -> Result<Config> {
        let config = Config::preset(self.preset.unwrap_or_default());
        let with_own =
            |config: Config| self.config.iter().try_fold(config, |it, file| it.with_file(file));
        let fresh = with_own(config)?;
        let config = match saved.filter(|path| path.is_file()) {
            Some(saved) => Some(with_own(Config::default().with_file(saved)?)?),
            None => None,
        };
        let config =
            config.filter(|it| self.preset.is_none() || it.shares_preset(&fresh)).unwrap_or(fresh);
        let is_scored =
            self.eval || self.eval_every.is_some() || self.scene.options().hold_out.is_some();
        let switch = |on: bool, off: bool| (on || off).then_some(on.into());
        let spurned = [("exposure", self.no_fit_exposure), ("poses", self.no_refine_poses)];
        let spurned = spurned.into_iter().filter(|it| it.1).map(|it| (it.0.into(), false.into()));
        let flags: [(&str, Option<toml::Value>); 17] = [
            ("detect", Some(toml::Table::from_iter(spurned).into())),
            ("steps", self.steps.map(Into::into)),
            ("max_splats", self.max_splats.map(Into::into)),
            ("sh_degree", self.sh_degree.map(Into::into)),
            ("downscale", self.downscale.map(Into::into)),
            ("eval", switch(is_scored, false)),
            ("eval_every", self.eval_every.map(Into::into)),
            ("surface", switch(self.surface, false)),
            ("depths", self.depths.as_ref().map(toml::Value::try_from).transpose()?),
            ("seed", self.seed.map(Into::into)),
            ("checkpoint_every", self.checkpoint_every.map(Into::into)),
            ("antialias", switch(self.antialias, false)),
            ("background", self.background.map(|it| it.to_string().into())),
            ("init", self.init.as_ref().map(toml::Value::try_from).transpose()?),
            ("fit_exposure", switch(self.fit_exposure, self.no_fit_exposure)),
            ("refine_poses", switch(self.refine_poses, self.no_refine_poses)),
            ("scene", Some(toml::Value::try_from(self.scene.options())?)),
        ];
        let flags = flags.into_iter().filter_map(|(key, value)| Some((key.into(), value?)));
        self.set.iter().try_fold(config.with(flags.collect())?, |it, layer| it.with(layer.clone()))
    }
}

/// A value that is no TOML is text, which spares the quotes around `auto` or a path.
fn parse_setting(text: &str) -> Result<toml::Table, &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE, such as loss.ssim=0.2")?;
    let value = value.trim().parse().unwrap_or(toml::Value::from(value.trim()));
    let mut parts = key.trim().rsplitn(2, '.');
    let setting = toml::Table::from_iter([(parts.next().unwrap_or_default().into(), value)]);
    Ok(parts.fold(setting, |it, section| toml::Table::from_iter([(section.into(), it.into())])))
}
