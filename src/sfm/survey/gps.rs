//! The photos' fixes as ties: which were taken on one flight, and how good they can be.

use glam::DVec3;

use super::fit::{Fit, Hint, Tie, fit};
use crate::core::{median_point, quantile};
use crate::geometry::{Accuracy, Geodetic};
use crate::sfm::input::{Fix, Tags};
use crate::sfm::mapper::Model;

/// The least deviations of a receiver that states none, alone and beside RTK fixes, in metres.
const UNSTATED: DVec3 = DVec3::new(0.01, 0.01, 0.02);
const BESIDE_RTK: DVec3 = DVec3::new(2.0, 2.0, 4.0);
/// Fixes whose deviation across is under this are corrected ones: RTK or PPK.
const CORRECTED: f64 = 0.1;
/// An ordinary receiver may be this far off for a whole flight, which no residual shows. Its errors
/// change slowly, so that a capture has only a few independent ones.
const BIAS: DVec3 = DVec3::new(2.0, 2.0, 5.0);
const INDEPENDENT: f64 = 12.0;
/// After a pause of this many seconds, heights may count from another level.
const PAUSE: f64 = 120.0;
/// The fixes give a scale if their deviation is under this share of their spread. A phone repeats
/// one position while it moves by less than so many metres.
const MOST_ERROR: f64 = 0.3;
const LEAST_SPREAD: f64 = 2.0;

pub struct Gps {
    /// With the photo of each.
    pub ties: Vec<Tie>,
    pub photos: Vec<usize>,
    pub fit: Fit,
    is_stated: bool,
}

/// The middle of the fixes.
pub fn origin(tags: &[&Tags]) -> Option<Geodetic> {
    let places: Vec<_> = tags.iter().filter_map(|it| Some(it.fix?.place)).collect();
    let median =
        |of: fn(&Geodetic) -> f64| quantile(places.iter().map(of).filter(|it| !it.is_nan()), 0.5);
    (places.len() >= 3).then(|| Geodetic {
        latitude: median(|it| it.latitude),
        longitude: median(|it| it.longitude),
        altitude: median(|it| it.altitude),
    })
}

/// A number for each photo, shared by those of one camera or video with no long pause between. The
/// flight with most photos is 0.
fn flights(photos: &[(&Tags, Option<usize>)]) -> Vec<usize> {
    let mut order: Vec<_> = (0..photos.len()).collect();
    let (device, time) = (
        |it: usize| (&photos[it].0.camera, photos[it].1),
        |it: usize| photos[it].0.time.unwrap_or(0.0),
    );
    order.sort_by(|&a, &b| device(a).cmp(&device(b)).then(time(a).total_cmp(&time(b))));
    let mut sets: Vec<_> =
        order.chunk_by(|&a, &b| device(a) == device(b) && time(b) - time(a) < PAUSE).collect();
    sets.sort_by_key(|it| std::cmp::Reverse(it.len()));
    let mut flights = vec![0; photos.len()];
    // A few photos cannot tell an offset from their noise.
    for (flight, set) in sets.into_iter().take(100).take_while(|it| it.len() >= 3).enumerate() {
        set.iter().for_each(|&photo| flights[photo] = flight);
    }
    flights
}

impl Gps {
    /// `photos` are each one's tags and video, and `accuracy` overrides what the fixes state. The
    /// error says why they give no place. None if too few photos of the model have one.
    pub fn of(
        model: &Model,
        photos: &[(&Tags, Option<usize>)],
        origin: &Geodetic,
        hints: &[Hint],
        accuracy: Option<f64>,
    ) -> Option<Result<Self, &'static str>> {
        let stated = |fix: &Fix| accuracy.map(|it| DVec3::new(it, it, 2.0 * it)).or(fix.deviation);
        let fixes: Vec<_> = model
            .cameras
            .placed()
            .filter_map(|(photo, pose)| Some((photo, pose.position, photos[photo].0.fix?)))
            .collect();
        let is_stated = fixes.iter().any(|it| stated(&it.2).is_some());
        let flights = flights(&Vec::from_iter(fixes.iter().map(|it| photos[it.0])));
        let tie = |((_, model, fix), flight): (&(usize, DVec3, Fix), usize)| Tie {
            model: *model,
            world: fix.place.offset_from(origin),
            deviation: stated(fix)
                .unwrap_or(if is_stated { BESIDE_RTK } else { UNSTATED })
                .max(UNSTATED),
            // Corrected heights all count from one level.
            flight: if stated(fix).is_some_and(|it| it.x < CORRECTED) { 0 } else { flight },
        };
        let ties: Vec<_> = fixes.iter().zip(flights).map(tie).collect();
        let middle = median_point(&Vec::from_iter(ties.iter().map(|it| it.world.with_z(0.0))));
        let spread = quantile(ties.iter().map(|it| (it.world - middle).truncate().length()), 0.7);
        let is_corrected =
            ties.iter().filter(|it| is_stated && it.deviation.x < CORRECTED).count() >= 3;
        let fit = (ties.len() >= 3)
            .then(|| fit(&ties, hints, if is_corrected { f64::MAX } else { INDEPENDENT }))?;
        let gps = fit.map(|fit| Self {
            ties,
            photos: fixes.iter().map(|it| it.0).collect(),
            fit,
            is_stated,
        });
        Some(match gps {
            _ if spread < LEAST_SPREAD && !is_corrected => {
                Err("the photos lie too close together for their GPS to give a scale")
            }
            Some(gps) if gps.deviation().x < MOST_ERROR * spread => Ok(gps),
            Some(gps) if gps.deviation().x < 5.0 * BIAS.x => {
                Err("the photos lie too close together for their GPS to give a scale")
            }
            _ => Err("the photos' GPS positions do not fit their poses"),
        })
    }

    /// That of a usual fix.
    pub fn deviation(&self) -> DVec3 {
        median_point(&Vec::from_iter(self.ties.iter().map(|it| self.fit.deviation(it))))
    }

    /// Whether it is RTK or PPK, by what it states or, if it states nothing, by how it fits.
    pub fn is_corrected(&self) -> bool {
        let stated = median_point(&Vec::from_iter(self.ties.iter().map(|it| it.deviation)));
        (if self.is_stated { stated } else { self.deviation() }).x < CORRECTED
    }

    /// The residuals count without the flights' offsets, as any flight may be the true one.
    pub fn accuracy(&self) -> Accuracy {
        let residual = |tie: &Tie| self.fit.residual(&Tie { flight: 0, ..*tie });
        let sound = self.ties.iter().filter(|it| !self.is_stray(it));
        let least = if self.is_stated { self.deviation() } else { BIAS };
        super::control::accuracy(&self.fit, sound.map(residual), least, false)
    }

    /// Whether a fix is wrong, and not just poor.
    pub fn is_stray(&self, tie: &Tie) -> bool {
        let (misfit, residual) = (self.fit.misfit(tie), self.fit.residual(tie));
        misfit.x > 8.0 && residual.truncate().length() > 1.0
            || misfit.y > 8.0 && residual.z.abs() > 2.0
    }
}
