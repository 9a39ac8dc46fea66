//! Panoramas and fisheyes, which no one pinhole can show, as faces of a cube.

use std::f64::consts::PI;

use glam::{DVec2, DVec3, UVec2};

use crate::geometry::sphere::Face;
use crate::geometry::{Camera, Distortion, Projection};

/// No fisheye sees further from its axis, in degrees. Beyond lie the photo's black corners.
const WIDEST: u32 = 125;
/// One pinhole is enough while it misses no more than this share of the rays.
const MISSED: f64 = 0.02;
const STEPS: u32 = 48;
/// A face with fewer of its samples in the photo is a sliver.
const FEWEST_SAMPLES: usize = 24;

/// A lens, and the least z of a unit ray for which its formula holds.
#[derive(Clone, Copy)]
pub struct WideLens {
    distortion: Distortion,
    least_z: f64,
}

impl WideLens {
    pub fn new(distortion: Distortion) -> Option<Self> {
        let at = |degrees: u32| f64::from(degrees) * PI / 180.0;
        let radius =
            |angle: f64| distortion.apply_to_ray(DVec3::new(angle.sin(), 0.0, angle.cos())).x;
        // Past its fold, a polynomial puts other rays on the same pixels.
        let last = || (1..=WIDEST).take_while(|&it| radius(at(it)) > radius(at(it - 1))).last();
        let least_z = match distortion.projection {
            Projection::Perspective => return None,
            Projection::Equirectangular => f64::NEG_INFINITY,
            _ => at(last()?).cos(),
        };
        Some(Self { distortion, least_z })
    }

    pub fn is_panorama(&self) -> bool {
        self.distortion.projection == Projection::Equirectangular
    }

    /// Where a ray in the frame of `photo` lands in it.
    pub fn pixel_in(&self, photo: &Camera, ray: DVec3) -> Option<DVec2> {
        let pixel = self.distortion.apply_to_ray(ray) * photo.focal + photo.centre;
        let is_inside = pixel.cmpge(DVec2::ZERO).all() && pixel.cmple(photo.size.as_dvec2()).all();
        (self.is_panorama() || is_inside && ray.normalize().z >= self.least_z).then_some(pixel)
    }

    /// The faces that `photo` reaches, each cropped to that and as sharp as the photo's middle.
    /// None if the pinhole `canvas` shows as much.
    pub fn faces(&self, photo: &Camera, canvas: &Camera) -> Vec<(Face, Camera)> {
        let sharpness = self.distortion.apply(DVec2::splat(1e-4)) * photo.focal / 1e-4;
        let half = sharpness.max_element().round().clamp(2.0, f64::from(Camera::MAX_SIDE));
        let (mut faces, mut seen, mut missed) = (Vec::new(), 0, 0);
        for face in Face::ALL {
            let slope = |step: UVec2| step.as_dvec2() * 2.0 / f64::from(STEPS) - 1.0;
            let ray = |step: UVec2| face.face_from_camera().transpose() * slope(step).extend(1.0);
            let steps = (0..=STEPS).flat_map(|x| (0..=STEPS).map(move |y| UVec2::new(x, y)));
            let inside: Vec<_> =
                steps.filter(|&it| self.pixel_in(photo, ray(it)).is_some()).collect();
            let is_missed = |step: &&UVec2| {
                let upright =
                    Camera { rotation: glam::DMat3::IDENTITY, position: DVec3::ZERO, ..*canvas };
                upright.sees(ray(**step)).is_none()
            };
            (seen, missed) =
                (seen + inside.len(), missed + inside.iter().filter(is_missed).count());
            if inside.len() >= FEWEST_SAMPLES {
                let (low, high) =
                    inside.iter().fold((UVec2::MAX, UVec2::ZERO), |(low, high), &it| {
                        (low.min(it.saturating_sub(UVec2::ONE)), high.max(it + 1))
                    });
                let [low, high] = [low, high].map(|it| (slope(it).min(DVec2::ONE) * half).round());
                let camera = Camera {
                    rotation: face.face_from_camera() * photo.rotation,
                    position: photo.position,
                    size: (high - low).as_uvec2().max(UVec2::ONE),
                    focal: DVec2::splat(half),
                    centre: -low,
                };
                faces.push((face, camera));
            }
        }
        if missed as f64 > MISSED * seen as f64 { faces } else { Vec::new() }
    }
}

/// Which pixels of a fisheye photo lie in its image circle, if it has black around one.
pub fn image_circle(photo: &Camera, texels: &[[u8; 4]]) -> Option<Vec<u8>> {
    const RINGS: usize = 200;
    const BLACK: u8 = 24;
    /// The circle's rim is dim and smeared.
    const RIM: usize = 3;
    let size = photo.size.as_dvec2();
    let farthest = (photo.centre.max(size - photo.centre) / photo.focal).length();
    let ring = |index: usize| {
        let pixel = UVec2::new(index as u32 % photo.size.x, index as u32 / photo.size.x);
        let radius = ((pixel.as_dvec2() + 0.5 - photo.centre) / photo.focal).length();
        ((radius / farthest * RINGS as f64) as usize).min(RINGS - 1)
    };
    let mut counts = [(0, 0); RINGS];
    for (index, [colour @ .., _]) in texels.iter().enumerate() {
        let (all, lit) = &mut counts[ring(index)];
        (*all, *lit) = (*all + 1, *lit + usize::from(colour.iter().any(|&it| it > BLACK)));
    }
    let edge = counts.iter().rposition(|(all, lit)| 20 * lit > *all)?;
    let keeps = |index| if ring(index) + RIM <= edge { u8::MAX } else { 0 };
    (edge + 2 * RIM < RINGS).then(|| (0..texels.len()).map(keeps).collect())
}
