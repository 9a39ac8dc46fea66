//! Choosing a format by extension, and checking that it can hold a model.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use glam::{DVec3, Vec3};
use rayon::prelude::*;

use super::{Splat, Splats, compressed_ply, dot_splat, ply, sog, spz};
use crate::io::{self, ply::Ply};
use crate::statistics::{quantile, sample};

/// Training leaves a few colours far out of range, and saturating those does not show.
const MOST_SATURATED: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Ply,
    CompressedPly,
    Spz { version: u32 },
    Sog,
    Splat,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        let is_compressed =
            path.file_stem().is_some_and(|stem| io::extension(Path::new(stem)) == "compressed");
        Ok(match io::extension(path).as_str() {
            "ply" if is_compressed => Self::CompressedPly,
            "ply" => Self::Ply,
            "spz" => Self::Spz { version: 4 },
            "sog" => Self::Sog,
            "splat" => Self::Splat,
            _ => bail!(
                "the name {} ends in none of .ply, .compressed.ply, .spz, .sog and .splat",
                path.display()
            ),
        })
    }
}

impl Splats {
    /// Also returns how many splats it dropped for not being finite.
    pub fn read(path: &Path) -> Result<(Self, usize)> {
        let mut splats = match Self::is_unpacked_sog(path) {
            true => sog::read_unpacked(path)
                .with_context(|| format!("cannot read {}", path.display()))?,
            false => io::reading(path, |file| match Format::of(path)? {
                Format::Ply | Format::CompressedPly => match Ply::open(file)? {
                    ply if compressed_ply::is_compressed(&ply) => compressed_ply::read(ply),
                    ply => ply::read(ply),
                },
                Format::Spz { .. } => spz::read(file),
                Format::Sog => sog::read_zipped(file),
                Format::Splat => dot_splat::read(file),
            })?,
        };
        let dropped = splats.drop_non_finite();
        Ok((splats, dropped))
    }

    /// Whether `path` is a SOG that is not zipped: its meta.json, or the folder with that.
    pub fn is_unpacked_sog(path: &Path) -> bool {
        path.ends_with("meta.json") || path.join("means_l.webp").is_file()
    }

    /// Returns warnings of what the format leaves out. Formats with no place for the origin get
    /// positions in the world.
    pub fn write(&mut self, path: &Path, format: Format) -> Result<Vec<String>> {
        if !matches!(format, Format::Ply | Format::CompressedPly) {
            self.move_origin(DVec3::ZERO);
        }
        let warnings = self
            .check_fit(format)
            .with_context(|| format!("{} cannot hold this model", path.display()))?;
        io::writing(path, |out| match format {
            Format::Ply => ply::write(self, out),
            Format::CompressedPly => compressed_ply::write(self, out),
            Format::Spz { version } => spz::write(self, version, out),
            Format::Sog => sog::write(self, out),
            Format::Splat => dot_splat::write(self, out),
        })?;
        Ok(warnings)
    }

    fn check_fit(&self, format: Format) -> Result<Vec<String>> {
        if format == Format::Ply {
            return Ok(Vec::new());
        }
        let [low, high] = self.bounds().context("it has no splats")?;
        let farthest = low.abs().max(high.abs()).max_element();
        let longest_axis = |splat: &Splat| Vec3::from(splat.log_scale).max_element();
        let largest = self.rows.iter().map(longest_axis).fold(f32::MIN, f32::max);
        let sample = || sample(&self.rows, 100_000);
        let usual_size = quantile(sample().map(|it| longest_axis(it).exp().into()), 0.5);
        let usual_distance =
            quantile(sample().map(|it| Vec3::from(it.position).abs().max_element().into()), 0.5)
                as f32;

        let mut step = usual_distance * f32::EPSILON;
        let mut most = [f32::INFINITY; 2];
        let mut warnings = Vec::new();
        match format {
            Format::Ply => {}
            Format::CompressedPly => most[1] = compressed_ply::LARGEST_HARMONIC,
            Format::Spz { .. } => {
                ensure!(
                    farthest <= spz::FARTHEST && largest <= spz::LARGEST_LOG_SCALE,
                    "SPZ reaches 2048 units from zero and splat sizes of 380, and this reaches {farthest:.0} \
                     and {:.0}: try --recentre or --crop, or another format",
                    largest.exp()
                );
                (step, most) = (spz::POSITION_STEP, [spz::LARGEST_BASE, 1.0]);
            }
            Format::Sog => {
                ensure!(
                    self.rows.len() <= sog::MOST_SPLATS,
                    "SOG holds at most {} splats",
                    sog::MOST_SPLATS
                );
                let [low, high] = [low, high].map(sog::squeeze);
                step = step.max((1.0 + usual_distance) * (high - low).max_element() / 65_535.0);
            }
            Format::Splat => {
                ensure!(largest.exp().is_finite(), "a splat is too large for a float");
                warnings.extend(
                    (self.sh_degree > 0).then(|| ".splat keeps no view-dependent colour".into()),
                );
                warnings.extend(
                    self.antialiased
                        .then(|| ".splat cannot say that a model is antialiased".into()),
                );
            }
        }
        ensure!(
            f64::from(step) <= usual_size,
            "positions would be rounded to {step:.2e} units, more than a usual splat's size of {usual_size:.2e}: \
             try --recentre or --crop, or a PLY"
        );
        let saturates = |splat: &&Splat| {
            splat
                .sh
                .iter()
                .any(|it| it[0].abs() > most[0] || it[1..].iter().any(|it| it.abs() > most[1]))
        };
        let saturated = self.rows.par_iter().filter(saturates).count();
        let message = format!(
            "{saturated} of {} splats have colours beyond the format's range",
            self.rows.len()
        );
        ensure!(saturated as f64 <= MOST_SATURATED * self.rows.len() as f64, message);
        warnings.extend((saturated > 0).then_some(message));
        Ok(warnings)
    }
}
