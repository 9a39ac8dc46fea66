//! A lens as bundle adjustment sees it: which terms may change, and for which photos together.

use nalgebra::{SMatrix, SVector};

use crate::geometry::{LENS_TERMS, Lens, Projection};

/// The terms of a lens that a family shares, and those that each of its calibrations adds. So a
/// zoomed or a cropped photo keeps the distortion of its fellows.
pub const SHARED_TERMS: [usize; 6] = [0, 1, 2, 3, 4, 5];
pub const OWN_TERMS: [usize; 4] = [0, 6, 7, 8];

/// The weight of a focal length's prior, in pixels of each observation for a factor of e.
pub const GUESSED: f64 = 0.05;
pub const FROM_EXIF: f64 = 0.5;
const FROM_FACTORY: f64 = 5.0;

pub type Terms = SVector<f64, LENS_TERMS>;

/// The terms that may change.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Freedom {
    pub focal: bool,
    /// k₁ and k₂.
    pub radial: bool,
    /// k₃ and the tangential terms.
    pub fine: bool,
    /// The focal length, apart from the family's.
    pub zoom: bool,
    pub centre: bool,
    pub stretch: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Calibration {
    pub lens: Lens,
    /// What holds the lens where the photos say little.
    pub prior: Lens,
    /// How firmly it holds the focal length.
    pub trust: f64,
    pub family: usize,
    pub free: Freedom,
}

impl Freedom {
    /// For each of [`SHARED_TERMS`], in a family of so many photos.
    pub fn shared(&self, photos: usize) -> [bool; 6] {
        let Self { focal, radial, fine, .. } = *self;
        [focal, radial, radial && photos >= 4, fine, fine, fine]
    }

    /// For each of [`OWN_TERMS`], and then for two terms that only fill the node.
    pub fn own(&self) -> [bool; 6] {
        [self.zoom, self.centre, self.centre, self.stretch, false, false]
    }
}

impl Calibration {
    pub fn new(lens: Lens, is_trusted: bool, family: usize) -> Self {
        let is_free = lens.projection() != Projection::Equirectangular;
        let free = Freedom { focal: is_free, radial: is_free, ..Freedom::default() };
        Self {
            lens,
            prior: lens,
            trust: if is_trusted { FROM_EXIF } else { GUESSED },
            family,
            free,
        }
    }

    pub fn from_factory(lens: Lens, family: usize) -> Self {
        let usual = Self::new(lens, true, family);
        let free = Freedom { fine: true, ..usual.free };
        Self { trust: FROM_FACTORY, free, ..usual }
    }

    /// Moves the prior to the lens as it is, in the terms that no tag stated.
    pub fn forget_guesses(&mut self) {
        if self.trust < FROM_FACTORY {
            let focal = if self.trust > GUESSED { self.prior.focal } else { self.lens.focal };
            self.prior = Lens { focal, ..self.lens };
        }
    }

    /// Each term's offset from its prior, and the prior's weight in squared pixels for each
    /// observation. That is too weak to matter unless the capture leaves the term open, as flat
    /// ground seen from above does the focal length.
    pub fn pull(&self) -> (Terms, Terms) {
        // A crop can put the principal point anywhere. Only then is it free while the stretch is
        // not.
        let shift = if self.free.stretch { 1.0 } else { 0.1 } / self.prior.focal.x;
        let weights = Terms::from([self.trust, 0.03, 0.05, 0.05, 5.0, 5.0, shift, shift, 5.0]);
        (
            Terms::from(self.lens.terms()) - Terms::from(self.prior.terms()),
            weights.map(|it| it * it),
        )
    }
}

/// The matrix that takes a node's step to that of a lens's terms.
pub fn selection(terms: &[usize]) -> SMatrix<f64, LENS_TERMS, 6> {
    SMatrix::from_fn(|term, column| f64::from(terms.get(column) == Some(&term)))
}
