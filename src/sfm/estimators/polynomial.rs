//! Polynomials in one variable, by their coefficients from the constant upward.

pub fn product(a: &[f64], b: &[f64]) -> Vec<f64> {
    let mut product = vec![0.0; a.len() + b.len() - 1];
    for (i, a) in a.iter().enumerate() {
        b.iter().enumerate().for_each(|(j, b)| product[i + j] += a * b);
    }
    product
}

/// The sum of polynomials, each times its factor.
pub fn sum(terms: &[(f64, &[f64])]) -> Vec<f64> {
    let mut sum = vec![0.0; terms.iter().map(|term| term.1.len()).max().unwrap_or(0)];
    for (factor, term) in terms {
        sum.iter_mut().zip(*term).for_each(|(sum, value)| *sum += factor * value);
    }
    sum
}

pub fn value(polynomial: &[f64], x: f64) -> f64 {
    polynomial.iter().rev().fold(0.0, |sum, coefficient| sum * x + coefficient)
}

/// In rising order. Each lies between two roots of the derivative, where the sign changes.
pub fn real_roots(polynomial: &[f64]) -> Vec<f64> {
    let [lower @ .., leading] = polynomial else { return Vec::new() };
    // Cauchy's bound.
    let reach = 1.0 + lower.iter().fold(0.0, |most: f64, it| most.max((it / leading).abs()));
    if lower.is_empty() || *leading == 0.0 || !reach.is_finite() {
        return real_roots(lower);
    }
    let slope: Vec<_> =
        (1..polynomial.len()).map(|power| power as f64 * polynomial[power]).collect();
    let fences = [&[-reach][..], &real_roots(&slope), &[reach]].concat();
    fences
        .windows(2)
        .filter_map(|pair| root_between(polynomial, &slope, pair[0], pair[1]))
        .collect()
}

/// Newton's method, with bisection wherever it would leave the interval or crawl.
fn root_between(polynomial: &[f64], slope: &[f64], mut low: f64, mut high: f64) -> Option<f64> {
    let rises = value(polynomial, low) < 0.0;
    if rises == (value(polynomial, high) < 0.0) {
        return None;
    }
    // Halfway in magnitude, as the bounds may be huge.
    let middle = |low: f64, high: f64| {
        let squeeze = |x: f64| x / (1.0 + x.abs());
        let half = squeeze(low).midpoint(squeeze(high));
        (half / (1.0 - half.abs())).max(low).min(high)
    };
    let mut x = middle(low, high);
    for _ in 0..80 {
        let y = value(polynomial, x);
        *(if (y < 0.0) == rises { &mut low } else { &mut high }) = x;
        let newton = x - y / value(slope, x);
        if (newton - x).abs() <= 1e-10 * (1.0 + x.abs()) {
            return Some(newton);
        }
        x = if low < newton && newton < high { newton } else { middle(low, high) };
    }
    Some(x)
}
