//! What a map covers, and how finely.

use anyhow::{Result, ensure};
use glam::{DVec2, DVec3, UVec2, Vec3};
use rayon::prelude::*;

use crate::core::{quantile, sample};
use crate::geometry::{Camera, Placement};
use crate::splats::{Splat, Splats};

/// One photo alone gives no height.
const LEAST_PHOTOS: usize = 2;
/// What was seen this many times more coarsely than is usual is backdrop, and does not widen the
/// map.
const BACKDROP: f64 = 3.0;
const MOST_SIDE: f64 = 1e6;

/// Tells whether enough cameras face a point, trying first those that faced the last.
pub struct Coverage<'a>(Vec<&'a Camera>);

impl<'a> Coverage<'a> {
    pub fn new(cameras: &'a [Camera]) -> Self {
        Self(cameras.iter().collect())
    }

    /// With no cameras to ask, it holds everything.
    pub fn holds(&mut self, point: DVec3) -> bool {
        (0..LEAST_PHOTOS.min(self.0.len())).all(|found| {
            let next = self.0[found..].iter().position(|it| it.sees(point).is_some());
            next.map(|next| self.0.swap(found, found + next)).is_some()
        })
    }
}

/// In the map's units. Whatever is `None` is chosen from the model.
#[derive(Default)]
pub struct Wishes {
    pub pixel_size: Option<f64>,
    /// The south-west and the north-east corner.
    pub bounds: Option<[DVec2; 2]>,
    pub top: Option<f64>,
}

pub struct Sheet {
    pub placement: Placement,
    /// The north-west corner of the first pixel.
    pub corner: DVec2,
    pub pixel_size: f64,
    pub size: UVec2,
    /// The height above which splats are left out.
    pub top: f64,
}

impl Sheet {
    /// Also drops the splats that too few cameras face, the sky, and those far below the ground.
    pub fn plan(
        splats: &mut Splats,
        cameras: &[Camera],
        placement: Placement,
        wishes: &Wishes,
    ) -> Result<Self> {
        let (origin, horizon) = (splats.origin, splats.horizon(cameras));
        let position = |it: &Splat| it.place(origin);
        let held = splats.rows.par_iter().map_init(
            || Coverage::new(cameras),
            |seen, it| !horizon.is_beyond(position(it)) && seen.holds(position(it)),
        );
        let mut held = held.collect::<Vec<_>>().into_iter();
        splats.rows.retain(|_| held.next() == Some(true));
        ensure!(!splats.is_empty(), "no splat is in sight of two cameras");

        // A pixel's width at the splat in the nearest camera, or with no cameras half the splat's
        // size.
        let detail = |it: &&Splat| {
            let footprints = cameras
                .iter()
                .filter_map(|camera| Some(camera.sees(position(it))?.1 / camera.focal.x));
            let own = 0.5 * f64::from(Vec3::from(it.log_scale).max_element().exp());
            let detail = if cameras.is_empty() { own } else { quantile(footprints, 0.25) };
            (placement.to_map.apply(position(it)), detail * placement.to_map.scale, own)
        };
        let mut places: Vec<_> =
            sample(&splats.rows, 20_000).collect::<Vec<_>>().par_iter().map(detail).collect();
        let usual = quantile(places.iter().map(|it| it.1), 0.5);
        places.retain(|it| it.1 <= BACKDROP * usual);
        let ends = [0.002, 0.998].map(|share| {
            DVec3::from([0, 1, 2].map(|axis| quantile(places.iter().map(|it| it.0[axis]), share)))
        });
        let span = ends[1] - ends[0];
        let margin = 0.04 * span.max_element() + 4.0 * usual;
        // A backdrop far below would show wherever the ground is thin or missing. Its splats are
        // large.
        let fine = quantile(places.iter().map(|it| it.2), 0.5);
        let lowest = quantile(places.iter().filter(|it| it.2 <= fine).map(|it| it.0.z), 0.002);
        let bottom = lowest - (ends[1].z - lowest) - margin;
        splats.rows.retain(|it| placement.to_map.apply(position(it)).z > bottom);

        let pixel_size = wishes.pixel_size.unwrap_or(format!("{usual:.1e}").parse()?);
        let [low, high] = wishes.bounds.unwrap_or_else(|| {
            let [low, high] =
                [ends[0] - margin, ends[1] + margin].map(|it| (it.truncate() / pixel_size).round());
            [low, high].map(|it| it * pixel_size)
        });
        let size = ((high - low) / pixel_size - 1e-6).ceil().max(DVec2::ONE);
        ensure!(
            size.max_element() <= MOST_SIDE,
            "the map would be {:.0}×{:.0} pixels, too large for any disk: give a larger --pixel-size, or --bounds",
            size.x,
            size.y
        );
        let top = wishes.top.unwrap_or(ends[1].z + span.z + margin);
        Ok(Self {
            placement,
            corner: DVec2::new(low.x, high.y),
            pixel_size,
            size: size.as_uvec2(),
            top,
        })
    }

    /// The point of the model at a height above a pixel position.
    pub fn point(&self, pixel: DVec2, height: f64) -> DVec3 {
        let place = self.corner + pixel * DVec2::new(1.0, -1.0) * self.pixel_size;
        self.placement.to_map.inverse().apply(place.extend(height))
    }
}
