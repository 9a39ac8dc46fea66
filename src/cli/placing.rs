//! The flags that give a model its scale and place.

use std::path::PathBuf;

use anyhow::Result;

use super::arguments::parse_positive;
use crate::core::io::numbers;
use crate::model::{Distance, Placing};

#[derive(clap::Args)]
#[command(next_help_heading = "Scale and place")]
pub struct PlacingArgs {
    /// Ground control points, in OpenDroneMap's gcp_list.txt format
    #[arg(long, value_name = "FILE")]
    pub gcp: Option<PathBuf>,
    /// Keep these points out of the fit, to measure it by. So are those named CHK-…
    #[arg(
        long,
        value_name = "NAME,…",
        value_delimiter = ',',
        requires = "gcp",
        conflicts_with = "distance"
    )]
    check: Vec<String>,
    /// Set the scale alone: two points of --gcp by name, or two of the model as X,Y,Z each
    #[arg(long, value_name = "A,B,METRES", value_parser = parse_distance, allow_hyphen_values = true)]
    distance: Option<Distance>,
    /// The result's coordinate system, such as EPSG:25832 [default: that of the control points, or
    /// UTM]
    #[arg(long, value_name = "SYSTEM")]
    crs: Option<String>,
}

fn parse_distance(text: &str) -> Result<Distance, &'static str> {
    let parse = || {
        let (ends, metres) = text.rsplit_once(',')?;
        let metres = parse_positive(metres).ok()?;
        match (numbers(ends), &ends.split(',').collect::<Vec<_>>()[..]) {
            (Some([x0, y0, z0, x1, y1, z1]), _) => {
                Some(Distance::Points([[x0, y0, z0], [x1, y1, z1]], metres))
            }
            (None, &[a, b]) => Some(Distance::Names([a.into(), b.into()], metres)),
            _ => None,
        }
    };
    parse().ok_or(
        "expected two names and metres, such as gate,well,12.5, or six coordinates and metres",
    )
}

impl From<PlacingArgs> for Placing {
    fn from(PlacingArgs { gcp, check, distance, crs }: PlacingArgs) -> Self {
        Self { gcp, check, distance, crs }
    }
}
