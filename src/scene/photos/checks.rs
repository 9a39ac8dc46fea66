//! The GPU's undistortion against the CPU's, for the tests and `devices --check`.

use anyhow::{Context, Result, ensure};

use super::photo::Distorted;
use super::undistorter::{FEWEST_SHARING, Undistorter};
use super::view::View;
use crate::core::Random;
use crate::geometry::{Camera, Distortion, Lens};
use crate::gpu::Gpu;

pub fn undistortion(gpu: &Gpu) -> Result<()> {
    let source = Camera::looking_at([0.0; 3], [0.0, 0.0, 1.0], [0.0, -1.0, 0.0], [86, 43], 1.0);
    let plain = View::of_picture("", source, Default::default());
    let [mut bent, mut panorama] = [plain.clone(), plain];
    bent.distortion = Distortion::brown(&[0.2], [0.01, 0.0]);
    let Lens { focal, distortion, .. } = Lens::panorama(source.size.as_dvec2());
    (panorama.source.focal, panorama.distortion) = (focal, distortion);
    let faces = panorama.faces().context("a panorama has faces")?;

    let mut random = Random::new(&[10]);
    for (view, is_masked) in
        [(&bent, true), (&bent, false)].into_iter().chain(faces.iter().map(|it| (it, false)))
    {
        let texels = (0..source.pixels()).map(|_| (random.bits() as u32).to_le_bytes()).collect();
        let counts = (0..source.pixels()).map(|it| if it % 97 == 0 { 249 } else { 250 });
        let photo = Distorted { texels, deep: None, counts: is_masked.then(|| counts.collect()) };
        let undistorter = Undistorter::new(gpu, &vec![view.clone(); FEWEST_SHARING]);
        let got = undistorter.and_then(|it| it.run(view, &photo)).context("it did not run")?;
        let pairs = got.texels.into_iter().zip(view.undistorted(&photo).texels);
        for (pixel, (got, expected)) in pairs.enumerate() {
            ensure!(
                got == expected,
                "pixel {pixel} of {:?} is {got:?}, not {expected:?}",
                view.name
            );
        }
    }
    Ok(())
}
