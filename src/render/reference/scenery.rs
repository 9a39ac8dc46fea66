//! A camera and splats that leave faults nowhere to hide.

use glam::{DVec2, DVec3, UVec2, Vec3};

use crate::core::Random;
use crate::geometry::Camera;
use crate::splats::Splat;

/// A tilted, off-centre camera with unequal focal lengths, whose size fits no tile.
pub fn awkward_camera() -> Camera {
    let camera = Camera::look_at(
        DVec3::new(0.6, -0.9, -3.0),
        DVec3::ZERO,
        DVec3::new(0.2, -1.0, 0.0),
        UVec2::new(45, 27),
        0.8,
    );
    Camera { focal: DVec2::new(34.0, 31.0), centre: DVec2::new(19.3, 15.1), ..camera }
}

/// Splats in front of [`awkward_camera`] and beyond its edges: sharp and wide, faint and opaque.
pub fn random_splats(count: usize, seed: u64) -> Vec<Splat> {
    let mut random = Random::new(&[seed]);
    let mut between = |low, high| random.between(low, high) as f32;
    let splat = |index: usize| {
        let spread =
            if index % 5 == 4 { Vec3::new(3.5, 2.5, 1.0) } else { Vec3::new(1.5, 1.0, 1.0) };
        let mut splat = Splat {
            position: (spread * Vec3::from([(); 3].map(|()| between(-1.0, 1.0)))).into(),
            opacity: between(-2.5, 7.0),
            log_scale: [(); 3]
                .map(|()| between(-3.8, -0.9) + if index % 5 == 4 { 1.2 } else { 0.0 }),
            rotation: [(); 4].map(|()| between(-1.0, 1.0)),
            sh: [(); 3].map(|()| [(); 16].map(|()| between(-0.3, 0.3))),
        };
        splat.sh.iter_mut().for_each(|channel| channel[0] = between(-2.0, 1.5));
        splat
    };
    (0..count).map(splat).collect()
}
