//! Leaving a random share of the splats out of a training step, so that none relies on another to
//! hide its faults (Park et al. 2025, DropGaussian).

use crate::gpu::kernel::*;

uniforms! {
    /// The default leaves out nothing.
    Dropout {
        share: f32,
        salt: u32,
    }
}

#[cube]
impl Dropout {
    pub fn keeps(&self, splat: usize) -> bool {
        chance(splat as u32 ^ self.salt) >= self.share
    }

    /// Those that stay make up for the others.
    pub fn boosted(&self, opacity: f32) -> f32 {
        let boosted = opacity / (1.0 - self.share);
        // `min` would make a broken splat's NaN opaque.
        select(boosted > 1.0, 1.0, boosted)
    }
}
