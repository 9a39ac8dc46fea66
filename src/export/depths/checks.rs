//! Confirmed depths and their colours, on a scene whose answer is known.

use anyhow::{Result, ensure};
use glam::{DVec2, DVec3, UVec2, Vec3};

use super::paint::Spot;
use super::source::Source;
use super::stages::Depths;
use crate::geometry::Camera;
use crate::gpu::Gpu;
use crate::model::Model;
use crate::scene::{Dataset, View};
use crate::splats::{Splat, Splats};

const SIZE: UVec2 = UVec2::new(56, 44);

/// The ground's paint, in levels.
fn paint(at: DVec2) -> DVec3 {
    let wave = |x: f64, y: f64| (x * at.x + y * at.y + 2.0 * (0.37 * y * at.x).sin()).sin();
    let grey = 120.0 + 30.0 * (wave(7.0, 2.0) + wave(-3.0, 8.0) + wave(1.7, -4.3));
    DVec3::new(grey, 0.8 * grey, 255.0 - grey)
}

/// Photos of a level ground, and splats that float three pixels above it.
fn site() -> Result<Model> {
    let view = |(index, [x, y]): (usize, [f64; 2])| {
        let camera = Camera::look_at(DVec3::new(x, y, 5.0), DVec3::ZERO, DVec3::Y, SIZE, 0.7);
        let level = |index: u32| {
            let pixel = UVec2::new(index % SIZE.x, index / SIZE.x).as_dvec2() + 0.5;
            let ray = camera.unproject(pixel, 1.0) - camera.position;
            paint((camera.position - ray * 5.0 / ray.z).truncate()).round().as_u8vec3().into()
        };
        let pixels: Vec<_> = (0..SIZE.element_product()).map(level).collect();
        View::from_rgb(&index.to_string(), camera, &pixels)
    };
    let places = [[-1.0, -1.0], [1.0, -1.0], [0.0, 0.0], [-1.0, 1.0], [1.0, 1.0]];
    let views = places.into_iter().enumerate().map(view).collect::<Result<_, _>>()?;
    let disc = |index: u16| {
        let [x, y] = [index % 30, index / 30].map(|it| 0.3 * f32::from(it) - 4.5);
        Splat::new([x, y, 0.25], [-1.2, -1.2, -6.0], [1.0, 0.0, 0.0, 0.0], [0.5; 3], 0.95)
    };
    let mut model = Model::from(Splats::from(Vec::from_iter((0..900).map(disc))));
    model.given_scene = Some(Dataset::from_views(views, Vec::new())?);
    Ok(model)
}

pub fn confirmed_depths(gpu: &Gpu) -> Result<()> {
    let mut depths = Depths::of(Source::of(&site()?, gpu)?)?;
    let points = depths.some_points(usize::MAX, 1)?;
    let inner: Vec<_> = points.iter().filter(|it| it.position.length() < 1.2).collect();
    let right = inner.iter().filter(|it| it.position.z.abs() < 0.04 && it.is_matched).count();
    ensure!(
        right > 2500 && 20 * right > 19 * inner.len(),
        "{right} of {} depths are right",
        inner.len()
    );
    let single = inner.iter().filter(|it| !it.is_repeated).count();
    ensure!((500..900).contains(&single), "{single} points are left of five views' repeats");

    let places: Vec<_> =
        (0..40).map(|it| DVec2::from_angle(it.into()) * f64::from(it) / 40.0).collect();
    let spot = |at: &DVec2, z: f32| Spot::new(at.as_vec2().extend(z), Vec3::Z);
    let spots: Vec<_> =
        [0.0, -2.0].iter().flat_map(|&z| places.iter().map(move |at| spot(at, z))).collect();
    let check = |depths: &mut Depths, truth: &dyn Fn(DVec2) -> DVec3| {
        let colours = depths.paint(&spots, 0.05)?;
        for (it, &at) in colours.iter().zip(&places) {
            let error = [it.sharp(), it.even()].map(|it| it.as_dvec3().distance(truth(at)));
            ensure!(
                it.is_seen() && error[0].max(error[1]) < 4.0,
                "a colour is {error:?} levels off"
            );
        }
        ensure!(!colours[places.len()..].iter().any(|it| it.is_seen()), "what is buried was seen");
        Ok(())
    };
    check(&mut depths, &paint)?;
    // With no photos, renders stand in.
    depths.source.photos.views.clear();
    check(&mut depths, &|_| DVec3::splat(127.5))
}
