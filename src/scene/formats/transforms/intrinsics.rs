//! A frame's lens, from the many fields that may describe it.

use anyhow::{Context, Result};
use glam::DVec2;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::geometry::{Distortion, Lens, LensModel, Measure};
use crate::scene::formats::json::Number;

/// Intrinsics, which may stand at the top of the file or in a frame.
pub type Fields = Map<String, Value>;

pub struct Intrinsics<'a> {
    /// The frame's, and the file's.
    pub fields: [&'a Fields; 2],
}

impl Intrinsics<'_> {
    fn field(&self, key: &str) -> Option<&Value> {
        self.fields.into_iter().find_map(|it| it.get(key).filter(|it| !it.is_null()))
    }

    fn number(&self, key: &str) -> Result<Option<f64>> {
        let parse = |value| Number::of(value).with_context(|| format!("{key} is not a number"));
        self.field(key).map(parse).transpose()
    }

    fn pair(&self, x: &str, y: &str) -> Result<Option<DVec2>> {
        Ok(self.number(x)?.zip(self.number(y)?).map(DVec2::from))
    }

    pub fn lens(&self) -> Result<Option<Lens>> {
        let name = self
            .field("camera_model")
            .and_then(Value::as_str)
            .unwrap_or("OPENCV")
            .trim()
            .to_uppercase();
        let is_set = |key| self.field(key) == Some(&Value::Bool(true));
        let (stated, centre) = (self.pair("w", "h")?, self.pair("cx", "cy")?);
        if ["EQUIRECTANGULAR", "SPHERICAL"].contains(&name.as_str()) || is_set("equirectangular") {
            return Ok(Some(Lens::panorama(stated.unwrap_or(DVec2::new(2.0, 1.0)))));
        }
        let (model, distortion) =
            self.distortion(&name, name.contains("FISHEYE") || is_set("is_fisheye"))?;

        let size = stated.or(centre.map(|centre| 2.0 * centre));
        let from_angle = |key, side: f64| {
            anyhow::Ok(self.number(key)?.map(|angle| 0.5 * side / (0.5 * angle).tan()))
        };
        let DVec2 { x: width, y: height } = size.unwrap_or(DVec2::ONE);
        let (by_x, by_y) =
            (from_angle("camera_angle_x", width)?, from_angle("camera_angle_y", height)?);
        let (focal_x, focal_y) = (self.number("fl_x")?, self.number("fl_y")?);
        let both = |x: Option<f64>, y: Option<f64>| x.or(y).zip(y.or(x)).map(DVec2::from);
        let lens = match size {
            Some(size) => {
                let (cx, cy) = (self.number("cx")?, self.number("cy")?);
                let centre = DVec2::new(cx.unwrap_or(width / 2.0), cy.unwrap_or(height / 2.0));
                let measure = if stated.is_some() { Measure::Own } else { Measure::Guessed };
                both(focal_x.or(by_x), focal_y.or(by_y))
                    .map(|focal| Lens { measure, ..Lens::new(size, focal, centre, distortion) })
            }
            None => {
                let measures = [
                    (Measure::Width, both(by_x, None)),
                    (Measure::Height, both(by_y, None)),
                    (Measure::Pixels, both(focal_x, focal_y)),
                ];
                measures.into_iter().find_map(|(measure, focal)| {
                    Some(Lens::measured(measure, focal?, DVec2::ZERO, distortion))
                })
            }
        };
        Ok(lens.map(|lens| Lens {
            model: if distortion.is_none() { lens.model } else { model },
            ..lens
        }))
    }

    fn listed(&self) -> Option<&Value> {
        self.field("distortion_params")
    }

    /// From the fields of these names, or from the list that stands for them in this order.
    fn terms<const N: usize>(&self, keys: [&str; N]) -> Result<[f64; N]> {
        let listed = self
            .listed()
            .map(Vec::<Number>::deserialize)
            .transpose()
            .context("distortion_params")?;
        let mut terms = [0.0; N];
        for (index, term) in terms.iter_mut().enumerate() {
            *term = match &listed {
                Some(listed) => listed.get(index).map_or(0.0, |it| it.0),
                None => self.number(keys[index])?.unwrap_or(0.0),
            };
        }
        Ok(terms)
    }

    /// Also returns the name of the nearest model of COLMAP's.
    fn distortion(&self, name: &str, is_fisheye: bool) -> Result<(&'static str, Distortion)> {
        let colmap = |model: &'static str, terms: &[f64]| {
            let lens = LensModel::named(model)?.lens(DVec2::ONE, &[&[1.0; 4], terms].concat())?;
            Ok((model, lens.distortion))
        };
        if name == "FISHEYE624" {
            let keys = ["k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2", "s1", "s2", "s3", "s4"];
            return colmap("RAD_TAN_THIN_PRISM_FISHEYE", &self.terms(keys)?);
        }
        if name != "PERSPECTIVE" {
            LensModel::named(name)?;
        }
        let [k1, k2, k3, k4, p1, p2, k5, k6] =
            self.terms(["k1", "k2", "k3", "k4", "p1", "p2", "k5", "k6"])?;
        // nerfstudio's k4 multiplies r⁸. OpenCV's divides, and comes with k5 and k6.
        let is_opencv =
            self.listed().is_none() && (name == "FULL_OPENCV" || k5 != 0.0 || k6 != 0.0);
        if is_fisheye {
            colmap("OPENCV_FISHEYE", &[k1, k2, k3, k4])
        } else if is_opencv {
            colmap("FULL_OPENCV", &[k1, k2, p1, p2, k3, k4, k5, k6])
        } else {
            Ok(("FULL_OPENCV", Distortion::brown(&[k1, k2, k3, k4], [p1, p2])))
        }
    }
}
