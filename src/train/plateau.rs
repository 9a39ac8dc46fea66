//! Early stopping: noticing that the loss has levelled off.

use serde::{Deserialize, Serialize};

/// The mean loss of a stretch of whole passes, beside that of the stretch before.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Plateau {
    sum: f64,
    steps: usize,
    previous: Option<f64>,
}

impl Plateau {
    pub fn add(&mut self, loss: f64) {
        (self.sum, self.steps) = (self.sum + loss, self.steps + 1);
    }

    /// Ends a stretch of `steps`, and gives the share of the loss that it gained. A stretch that was
    /// not measured whole, or the one after it, gives none.
    pub fn gain(&mut self, steps: usize) -> Option<f64> {
        let mean = (self.steps == steps).then(|| self.sum / steps as f64);
        let previous = std::mem::replace(self, Self { previous: mean, ..Self::default() }).previous;
        Some(1.0 - mean? / previous?)
    }
}

#[test]
fn only_whole_stretches_are_compared() {
    let mut plateau = Plateau::default();
    let gains = [&[9.0][..], &[5.0, 3.0], &[3.0, 3.0], &[4.0, 2.0]].map(|losses| {
        losses.iter().for_each(|&it| plateau.add(it));
        plateau.gain(2)
    });
    assert_eq!(gains, [None, None, Some(0.25), Some(0.0)]);
}
