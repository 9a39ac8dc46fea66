//! Writing a cloud as LAS, LAZ or PLY, a batch at a time.

use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use glam::DVec3;
use las::{Builder, PointDataBuilder, Transform, Vector, Vlr};

use crate::core::io::unfinished::Unfinished;
use crate::core::{Error, io};
use crate::export::depths::{Colours, Point};
use crate::export::geokeys;
use crate::geometry::crs::Crs;
use crate::geometry::{Horizon, Placement};

/// LAS 1.2's record with colours, which every reader takes.
const COLOURED: u8 = 2;
/// Its coordinates are whole steps, of at most this share of the points' spacing.
const PRECISION: f64 = 0.02;

#[derive(Clone, Copy, PartialEq)]
pub enum CloudFormat {
    Las,
    Laz,
    Ply,
}

impl CloudFormat {
    pub fn of(path: &Path) -> Result<Self> {
        Ok(match io::extension(path).as_str() {
            "las" => Self::Las,
            "laz" => Self::Laz,
            "ply" => Self::Ply,
            _ => bail!("the name {} ends in none of .laz, .las, .ply", path.display()),
        })
    }
}

enum Writer {
    Las(Box<las::Writer<BufWriter<File>>>),
    Ply(BufWriter<File>),
}

pub struct CloudFile {
    writer: Writer,
    unfinished: Unfinished,
    path: PathBuf,
    placement: Placement,
    origin: DVec3,
}

fn on_the_map(placement: &Placement, point: DVec3) -> DVec3 {
    placement.to_map.apply(point) * DVec3::new(1.0, 1.0, placement.height_factor())
}

/// Of one length whatever the count, so that it can be written again at the end.
fn ply_header(points: u64, crs: Option<&Crs>) -> String {
    let crs = crs.map(|it| format!("comment crs: {}\n", it.name())).unwrap_or_default();
    let kinds = [
        ("double", ["x", "y", "z"]),
        ("float", ["nx", "ny", "nz"]),
        ("uchar", ["red", "green", "blue"]),
    ];
    let properties =
        kinds.map(|(kind, names)| names.map(|it| format!("property {kind} {it}\n")).concat());
    let padding = " ".repeat(20 - points.to_string().len());
    format!(
        "ply\nformat binary_little_endian 1.0\ncomment gausplat{padding}\n{crs}element vertex {points}\n{}end_header\n",
        properties.concat()
    )
}

fn las_header(
    placement: &Placement,
    horizon: Horizon,
    spacing: f64,
    is_compressed: bool,
) -> Result<las::Header> {
    let finest = (PRECISION * spacing).min(1e-3).log10().floor();
    let reach = horizon.radius * placement.to_map.scale * placement.height_factor().max(1.0);
    let scale = 10f64.powf(finest.max((reach / f64::from(i32::MAX / 2)).log10().ceil()));
    let middle = (on_the_map(placement, horizon.centre) / (1e4 * scale)).round() * 1e4 * scale;
    let [x, y, z] = middle.to_array().map(|offset| Transform { scale, offset });
    let mut builder = Builder::from((1, 2));
    (builder.transforms, builder.generating_software) = (Vector { x, y, z }, "gausplat".into());
    builder.point_format =
        las::point::Format { is_compressed, ..las::point::Format::new(COLOURED)? };
    for (record_id, data) in
        placement.crs.as_ref().map(geokeys::as_records).transpose()?.into_iter().flatten()
    {
        builder.vlrs.push(Vlr {
            user_id: "LASF_Projection".into(),
            record_id,
            description: String::new(),
            data,
        });
    }
    Ok(builder.into_header()?)
}

impl CloudFile {
    /// Points count from `origin`, lie within the horizon, and are about `spacing` apart on the
    /// map.
    pub fn create(
        path: &Path,
        format: CloudFormat,
        placement: Placement,
        (origin, horizon): (DVec3, Horizon),
        spacing: f64,
    ) -> Result<Self> {
        let (unfinished, file) = Unfinished::beside(path).with_context(|| Error::writing(path))?;
        let mut out = BufWriter::new(file);
        let writer = match format {
            CloudFormat::Ply => {
                out.write_all(ply_header(0, placement.crs.as_ref()).as_bytes())?;
                Writer::Ply(out)
            }
            _ => {
                let header = las_header(&placement, horizon, spacing, format == CloudFormat::Laz)?;
                Writer::Las(Box::new(las::Writer::new(out, header)?))
            }
        };
        Ok(Self { writer, unfinished, path: path.into(), placement, origin })
    }

    pub fn add(&mut self, points: &[Point], colours: &[Colours]) -> Result<()> {
        let Self { writer, placement, origin, path, .. } = self;
        let mut rows = points.iter().zip(colours).map(|(it, colours)| {
            let position = on_the_map(placement, *origin + it.position.as_dvec3());
            (position, it.normal, colours.even().as_u8vec3().to_array())
        });
        let written = match writer {
            Writer::Ply(out) => rows.try_for_each(|(position, normal, colour)| {
                let normal = (placement.to_map.rotation * normal.as_dvec3()).as_vec3();
                let parts = [bytemuck::bytes_of(&position), bytemuck::bytes_of(&normal), &colour];
                Ok(parts.into_iter().try_for_each(|it| out.write_all(it))?)
            }),
            Writer::Las(out) => {
                let records = rows.map(|(DVec3 { x, y, z }, _, colour)| {
                    let [red, green, blue] = colour.map(|it| 257 * u16::from(it));
                    let color = Some(las::Color { red, green, blue });
                    las::Point {
                        x,
                        y,
                        z,
                        color,
                        return_number: 1,
                        number_of_returns: 1,
                        ..Default::default()
                    }
                });
                let data =
                    PointDataBuilder::new().for_header(out.header()).build_from_points(records);
                data.and_then(|it| out.write_points(&it)).map_err(anyhow::Error::from)
            }
        };
        written.with_context(|| Error::writing(&*path))
    }

    pub fn finish(self, points: u64) -> Result<()> {
        let Self { writer, unfinished, path, placement, .. } = self;
        let finish = || {
            let mut out = match writer {
                Writer::Las(out) => out.into_inner()?,
                Writer::Ply(mut out) => {
                    out.rewind()?;
                    out.write_all(ply_header(points, placement.crs.as_ref()).as_bytes())?;
                    out
                }
            };
            out.flush()?;
            drop(out);
            anyhow::Ok(unfinished.finish_as(&path)?)
        };
        finish().with_context(|| Error::writing(&path))
    }
}
