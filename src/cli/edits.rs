//! The edits that `convert` and `clean` share, and the crops that `mesh` and `cloud` take too.

use anyhow::Result;
use glam::DVec3;

use super::arguments::{parse_positive, parse_vector};
use crate::core::io::numbers;
use crate::geometry::Region;
use crate::model::Edits;

#[derive(clap::Args)]
pub struct CropArgs {
    /// Keep what is in this box, in the input's coordinates (`gausplat info` shows them)
    #[arg(long, value_name = "X0,Y0,Z0,X1,Y1,Z1", value_parser = parse_bounds, allow_hyphen_values = true)]
    crop: Option<Region>,
    /// The same for a box with a centre, a size, and a turn as for --rotate. The viewer gives it
    #[arg(long, value_name = "X,Y,Z,W,H,D[,RX,RY,RZ]", value_parser = parse_box, allow_hyphen_values = true)]
    crop_box: Option<Region>,
    /// The same for a sphere
    #[arg(long, value_name = "X,Y,Z,RADIUS", value_parser = parse_sphere, allow_hyphen_values = true)]
    crop_sphere: Option<Region>,
    /// Cut out those boxes and spheres, and keep the rest
    #[arg(long)]
    pub invert: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Edits, in this order")]
pub struct EditArgs {
    #[command(flatten)]
    crop: CropArgs,
    /// Drop the far background: sky, and distant land
    #[arg(long)]
    drop_sky: bool,
    /// Drop splats that are fainter than this, from 0 to 1
    #[arg(long, value_name = "ALPHA", value_parser = parse_share)]
    min_opacity: Option<f32>,
    /// Drop view-dependent colour above this degree
    #[arg(long, value_name = "D", value_parser = clap::value_parser!(u8).range(0..=3))]
    sh_degree: Option<u8>,
    /// Move the middle of the model to zero
    #[arg(long)]
    recentre: bool,
    /// Turn the model so that -y is up, as viewers expect
    #[arg(long)]
    upright: bool,
    /// Scale about zero
    #[arg(long, value_name = "FACTOR", value_parser = parse_positive)]
    scale: Option<f64>,
    /// Turn about the x, then the y, then the z axis, in degrees
    #[arg(long, value_name = "RX,RY,RZ", value_parser = parse_vector, allow_hyphen_values = true)]
    rotate: Option<DVec3>,
    /// Move by this much
    #[arg(long, value_name = "X,Y,Z", value_parser = parse_vector, allow_hyphen_values = true)]
    translate: Option<DVec3>,
}

fn parse_bounds(text: &str) -> Result<Region, &'static str> {
    let [x0, y0, z0, x1, y1, z1] =
        numbers(text).ok_or("expected six numbers with commas between")?;
    Ok(Region::between([x0, y0, z0], [x1, y1, z1]))
}

fn parse_box(text: &str) -> Result<Region, &'static str> {
    Region::parse_box(text).ok_or("expected six or nine numbers with commas between")
}

fn parse_sphere(text: &str) -> Result<Region, &'static str> {
    let sphere = numbers::<4>(text).filter(|[.., radius]| *radius > 0.0);
    let [x, y, z, radius] =
        sphere.ok_or("expected a centre and a radius above zero, with commas between")?;
    Ok(Region::sphere([x, y, z], radius))
}

fn parse_share(text: &str) -> Result<f32, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("expected a number from 0 to 1")
}

impl CropArgs {
    pub fn regions(&self) -> Vec<Region> {
        [self.crop, self.crop_box, self.crop_sphere].into_iter().flatten().collect()
    }
}

impl EditArgs {
    pub fn edits(&self) -> Edits {
        Edits {
            crops: self.crop.regions(),
            invert: self.crop.invert,
            drop_sky: self.drop_sky,
            min_opacity: self.min_opacity,
            sh_degree: self.sh_degree.map(Into::into),
            recentre: self.recentre,
            upright: self.upright,
            scale: self.scale,
            rotate: self.rotate.map(Into::into),
            translate: self.translate.map(Into::into),
        }
    }
}
