//! Finite differences.

/// A central difference, with a step so small that no pixel crosses a threshold.
pub fn slope(function: impl Fn(f64) -> f64) -> f64 {
    const STEP: f64 = 1e-7;
    (function(STEP) - function(-STEP)) / (2.0 * STEP)
}
