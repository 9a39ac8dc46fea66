//! gausplat-solve.json: what solving found besides the model, kept beside it for a run's report.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::survey::{GpsResidual, Residual};
use crate::core::io;
use crate::scene::Skipped;

/// A place where a model is tied less firmly than elsewhere, and more photos would help most.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WeakTie {
    /// The photos on either side.
    pub between: [String; 2],
    /// How far one side may move for errors of a pixel, as a share of its distance from the
    /// cameras.
    pub play: f64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Findings {
    pub format: u32,
    pub reprojection_px: f64,
    pub omitted: Vec<Skipped>,
    pub weak_ties: Vec<WeakTie>,
    pub gps: Vec<GpsResidual>,
    pub control: Vec<Residual>,
    pub warnings: Vec<String>,
}

impl Findings {
    pub const FILE: &str = "gausplat-solve.json";

    pub const FORMAT: u32 = 1;

    /// Those of the model in `folder`, if gausplat solved it.
    pub fn beside(folder: &Path) -> Result<Option<Self>> {
        io::read_versioned(&folder.join(Self::FILE), Self::FORMAT, |it: &Self| it.format)
    }
}

#[test]
fn version_1_is_read() {
    let findings =
        Findings::beside(&crate::testing::in_repository("tests/data/geo-v2")).unwrap().unwrap();
    assert_eq!((findings.omitted[0].name.as_str(), findings.weak_ties[0].play), ("c.jpg", 0.01));
    assert_eq!((findings.gps[0].error_m[2], findings.control[0].role()), (None, "aside"));
}
