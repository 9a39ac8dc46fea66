//! Each splat's influence, against the CPU's pictures with it and without it.

use anyhow::{Result, ensure};
use glam::{DVec3, DVec4, U8Vec4, Vec3};

use super::probe::{Backdrop, Probe, Prober};
use crate::core::Random;
use crate::gpu::Gpu;
use crate::render::reference::{self, SETTINGS};
use crate::render::{Pages, Paging, Paint, Pipeline};
use crate::splats::Splat;

pub fn influence(gpu: &Gpu) -> Result<()> {
    const TRIES: u32 = 60;
    let (camera, mut splats, mut random) =
        (reference::awkward_camera(), reference::random_splats(8, 1), Random::new(&[4]));
    // Where alpha is held at its limit, it has no gradient.
    splats.iter_mut().for_each(|it| it.opacity = it.opacity.min(2.0));
    let photo: Vec<_> =
        (0..camera.pixels()).map(|_| [(); 4].map(|()| random.below(255) as u8 + 1)).collect();
    let hidden: Vec<_> = splats.iter().map(|&it| Splat { opacity: -30.0, ..it }).collect();
    let model = Pages::upload(gpu, &hidden)?;
    model[0].set_opacities(gpu, &splats.iter().map(|it| it.opacity).collect::<Vec<_>>())?;
    let mut pipeline = Pipeline::new(gpu, Paging::of(gpu, splats.len()), camera.pixels())?;
    let prober = Prober::new(
        gpu,
        splats.len(),
        camera.pixels(),
        Backdrop { colour: Vec3::X.into(), alpha: 1.0, white: 1.5 },
    )?;
    gpu.write(&prober.photo, &photo);
    let bins = pipeline.draw_whole(&model, &SETTINGS.uniforms(&camera), Paint::Colour)?;
    let probes =
        (0..TRIES).map(|_| Probe::Sensitivity).chain([Probe::LossGradient, Probe::BlendWeight]);
    probes
        .zip(0..)
        .for_each(|(probe, salt)| prober.add(probe, &pipeline, &bins, splats.len(), salt << 20));

    let shown = |it: DVec4| it + (DVec3::X * (1.0 - it.w)).extend(0.0);
    let photo = photo.iter().map(|&it| {
        (U8Vec4::from(it).as_dvec4() - DVec4::W) / DVec3::splat(255.0 / 1.5).extend(254.0)
    });
    let draw = |splats: &[_]| reference::render(&reference::rows(splats), &camera, false);
    let whole = draw(&splats);
    for (index, got) in prober.take(splats.len())?.into_iter().enumerate() {
        let without = draw(&[&splats[..index], &splats[index + 1..]].concat());
        let mut bright = splats.clone();
        bright[index].sh[0][0] += 20.0;
        let mut brighter = bright.clone();
        brighter[index].sh[0][0] += 1.0 / crate::splats::SH_DC;
        let weights = draw(&brighter).into_iter().zip(draw(&bright)).map(|(a, b)| a.x - b.x);
        let pixel = |(((&whole, without), photo), weight): (((&DVec4, DVec4), DVec4), f64)| {
            let part = shown(whole) - shown(without);
            DVec4::new(
                part.length_squared(),
                2.0 * part.dot(shown(whole) - shown(photo)),
                weight,
                weight * photo.w,
            )
        };
        let expected: DVec4 =
            whole.iter().zip(without).zip(photo.clone()).zip(weights).map(pixel).sum();
        let got = glam::vec4(
            got.sensitivity / TRIES as f32,
            got.loss_gradient,
            got.blend_weight,
            got.masked_weight,
        )
        .as_dvec4();
        let allowed = DVec4::new(0.6, 0.01, 0.01, 0.01) * (expected.abs() + 0.5);
        ensure!(
            (got - expected).abs().cmple(allowed).all(),
            "the influence of splat {index} is {got}, not {expected}"
        );
    }
    Ok(())
}
