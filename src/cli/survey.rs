//! The flags that place a model while its poses are solved.

use std::path::PathBuf;

use super::arguments::parse_positive;
use crate::SurveyOptions;

#[derive(clap::Args)]
#[command(next_help_heading = "Scale and place")]
pub struct SurveyArgs {
    /// Ground control points, in OpenDroneMap's gcp_list.txt format. They straighten the model too
    #[arg(long, value_name = "FILE")]
    gcp: Option<PathBuf>,
    /// Keep these points out of the fit, to measure it by. So are those named CHK-…
    #[arg(long, value_name = "NAME,…", value_delimiter = ',', requires = "gcp")]
    check: Vec<String>,
    /// The GPS's standard deviation across; heights get twice that [default: as the photos state or
    /// show]
    #[arg(long, value_name = "METRES", value_parser = parse_positive)]
    gps_accuracy: Option<f64>,
    /// Ignore the photos' GPS
    #[arg(long, conflicts_with = "gps_accuracy")]
    no_gps: bool,
}

impl SurveyArgs {
    pub fn options(&self) -> SurveyOptions {
        let Self { gcp, check, gps_accuracy, no_gps } = self;
        SurveyOptions {
            gcp: gcp.clone(),
            check: check.clone(),
            gps_accuracy: *gps_accuracy,
            no_gps: *no_gps,
        }
    }
}
