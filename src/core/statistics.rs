//! Summaries of many values.

use glam::{DVec3, Vec3};

/// At most `most` of `items`, evenly spread.
pub fn sample<T>(items: &[T], most: usize) -> impl Iterator<Item = &T> + Clone {
    items.iter().step_by(items.len() / most + 1)
}

/// The value below which `share` of `values` lie; zero when there are none.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    let Some(last) = values.len().checked_sub(1) else {
        return 0.0;
    };
    let index = (last as f64 * share).round() as usize;
    *values.select_nth_unstable_by(index, f64::total_cmp).1
}

/// The [`quantile`] along each axis.
pub fn quantile_point(points: &[DVec3], share: f64) -> DVec3 {
    DVec3::from([0, 1, 2].map(|axis| quantile(points.iter().map(|point| point[axis]), share)))
}

pub fn median_point(points: &[DVec3]) -> DVec3 {
    quantile_point(points, 0.5)
}

/// The lowest and the highest corner of the box around them.
pub fn bounds(points: impl Iterator<Item = Vec3>) -> Option<[Vec3; 2]> {
    points
        .map(|point| [point; 2])
        .reduce(|[low, high], [point, _]| [low.min(point), high.max(point)])
}
