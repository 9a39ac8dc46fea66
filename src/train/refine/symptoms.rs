//! What a pass's residuals say of the whole capture: whether its poses are off, its shutter rolls
//! or its photos are blurred.
//!
//! Each can pass for another. A photo that is δ pixels off looks like a streak with a variance of
//! δ², and a blurred one is never quite aligned. So each measure is first reduced by what the other
//! accounts for.

use glam::DVec2;

use super::view_update::ViewUpdate;
use crate::core::quantile;

/// Poses are off when most are off by these pixels, and by this share of their error.
const MISALIGNED: f64 = 0.4;
const EXPLAINED: f64 = 0.005;
/// One photo among many reaches that by chance, so alone it needs this share.
const EXPLAINED_ALONE: f64 = 0.015;
/// A shutter rolls if that explains this share of most photos' error, and this many times as much
/// along one axis as along the other. A wrong lens is explained as well along both.
const ROLLING: [f64; 2] = [0.02, 1.35];
/// The same for photos that are known not to fit their model.
const ROLLING_IF_SOFT: [f64; 2] = [0.01, 2.0];
/// The skew must also move most photos by this many pixels. A long run's model is exact enough to
/// show less, but correcting that gains nothing.
const SKEWED: f64 = 0.6;
/// The variances of a shake and of defocus that count as blur, and the same at the first test.
const BLURRED: [f64; 2] = [1.3, 0.7];
const CLEARLY_BLURRED: [f64; 2] = [5.0, 1.9];
/// The variance of blur that a squared pixel of misalignment passes for. It is over 1 because the
/// alignment is linear, and underestimates a large error.
const BLUR_OF_MISALIGNMENT: f64 = 4.0;
/// The squared misalignment that a shake of unit variance passes for.
const MISALIGNMENT_OF_SHAKE: f64 = 0.05;

#[derive(Clone, Copy, PartialEq)]
pub enum BlurTest {
    /// While the model is still rough, so that only a clear blur shows.
    First,
    Last,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BlurKind {
    Shake,
    Defocus,
}

/// Lengths are in the photos' pixels.
#[derive(Debug)]
pub struct Symptoms {
    /// How far a step of its pose moves the usual photo, and the share of its error that this
    /// explains.
    misalignment: f64,
    explained: f64,
    /// The same with a shutter that sweeps along x and one along y. The share is beyond the pose's.
    skew: DVec2,
    skew_explained: DVec2,
    /// A quarter of the photos differ from the usual by this variance along some direction.
    shake: f64,
    /// Three quarters have this much more variance than the model at some depth.
    defocus: f64,
}

impl Symptoms {
    pub fn of(updates: &[Option<ViewUpdate>]) -> Self {
        let at = |share, of: &dyn Fn(&ViewUpdate) -> f64| {
            quantile(updates.iter().flatten().map(of), share)
        };
        let medians = |of: fn(&ViewUpdate, usize) -> f64| {
            DVec2::from([0, 1].map(|axis| at(0.5, &|it| of(it, axis))))
        };
        let usual_streak = medians(|it, axis| it.softness.streak[axis]);
        Self {
            misalignment: at(0.5, &|it| it.misalignment),
            explained: at(0.5, &|it| it.explained),
            skew: medians(|it, axis| it.rolling[axis].misalignment),
            skew_explained: medians(|it, axis| it.rolling[axis].explained),
            shake: at(0.75, &|it| it.softness.streak.distance(usual_streak)),
            defocus: at(0.25, &|it| it.softness.defocus),
        }
    }

    pub fn are_poses_off(&self) -> bool {
        // The alignment explains less of a large error than of a small one.
        let least = if self.misalignment > 2.0 * MISALIGNED { EXPLAINED / 2.0 } else { EXPLAINED };
        self.misalignment.powi(2) - MISALIGNMENT_OF_SHAKE * self.shake > MISALIGNED.powi(2)
            && self.explained > least
    }

    /// The axis along which the shutter rolls, if it does.
    pub fn sweep(&self, test: Option<BlurTest>) -> Option<DVec2> {
        let (explained, axis) = (self.skew_explained, self.skew_explained.max_position());
        let rolls =
            |[share, times]: [f64; 2]| explained[axis] > share.max(times * explained.min_element());
        let is_soft = test.is_some_and(|it| self.blur_beyond(0.0, it).is_some());
        (self.skew[axis] > SKEWED && (rolls(ROLLING) || is_soft && rolls(ROLLING_IF_SOFT)))
            .then_some(DVec2::AXES[axis])
    }

    /// The blur that will be left once the poses, and the shutter with this `sweep`, are corrected.
    pub fn blur(
        &self,
        test: BlurTest,
        refines_poses: bool,
        sweep: Option<DVec2>,
    ) -> Option<BlurKind> {
        let by_poses = if refines_poses { self.misalignment } else { 0.0 };
        self.blur_beyond(sweep.map_or(by_poses, |it| it.dot(self.skew)), test)
    }

    fn blur_beyond(&self, misalignment: f64, test: BlurTest) -> Option<BlurKind> {
        let [shaken, defocused] = if test == BlurTest::First { CLEARLY_BLURRED } else { BLURRED };
        let apparent = BLUR_OF_MISALIGNMENT * misalignment.powi(2);
        if self.shake - apparent > shaken {
            return Some(BlurKind::Shake);
        }
        (self.defocus - apparent > defocused).then_some(BlurKind::Defocus)
    }
}

/// Whether one photo's pose is off, in a capture whose poses are mostly good.
pub fn is_off_alone(update: &ViewUpdate) -> bool {
    update.misalignment > MISALIGNED && update.explained > EXPLAINED_ALONE
}

/// Each row was measured at a first test.
#[test]
fn poses_skew_and_blur_are_told_apart() {
    use BlurKind::{Defocus, Shake};
    let captures = [
        ("sharp", [0.06, 0.0003, 0.13, 0.0008, 0.0007, 0.54, 0.55], (false, None, None)),
        ("shaken", [0.51, 0.0058, 0.92, 0.0023, 0.0024, 9.43, -0.35], (false, None, Some(Shake))),
        (
            "defocused",
            [0.1, 0.0004, 0.18, 0.0004, 0.0004, 1.71, 2.32],
            (false, None, Some(Defocus)),
        ),
        ("few, turned", [3.36, 0.095, 3.43, 0.0011, 0.0014, 30.53, -2.65], (true, None, None)),
        ("many, turned", [2.96, 0.0719, 3.02, 0.0019, 0.0017, 19.47, 7.33], (true, None, None)),
        ("skewed", [0.94, 0.0289, 1.96, 0.0212, 0.0406, 4.89, 2.16], (true, Some(DVec2::Y), None)),
    ];
    for (name, [misalignment, explained, skew, x, y, shake, defocus], expected) in captures {
        let (skew, skew_explained) = (DVec2::splat(skew), DVec2::new(x, y));
        let it = Symptoms { misalignment, explained, skew, skew_explained, shake, defocus };
        let (poses, sweep) = (it.are_poses_off(), it.sweep(Some(BlurTest::First)));
        assert_eq!((poses, sweep, it.blur(BlurTest::First, poses, sweep)), expected, "{name}");
    }
}
