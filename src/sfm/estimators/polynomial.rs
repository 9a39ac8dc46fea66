//! Polynomials in one variable, by their coefficients from the constant upward. Several are worked
//! on at once, one in each SIMD lane.

use arrayvec::ArrayVec;

pub const LANES: usize = 8;
pub type Lanes = wide::f64x8;

/// Newton's method needs a start near its root, so even a lone root is bisected this often.
const BISECTIONS: std::ops::Range<usize> = 6..50;
const MOST_NEWTON_STEPS: usize = 30;

/// `to` += `factor`·a·b.
#[inline]
pub fn add_product(to: &mut [Lanes], factor: f64, a: &[Lanes], b: &[Lanes]) {
    for (power, &a) in a.iter().enumerate() {
        let a = a * factor;
        to[power..][..b.len()].iter_mut().zip(b).for_each(|(to, &b)| *to += a * b);
    }
}

#[inline]
pub fn value(polynomial: &[Lanes], x: Lanes) -> Lanes {
    polynomial.iter().rev().fold(Lanes::ZERO, |sum, &coefficient| sum * x + coefficient)
}

/// The first root of each lane, then the second, and so on in rising order. A lane that has no
/// more holds NaN, as does one whose leading coefficient is zero.
pub fn real_roots<const N: usize>(polynomial: &[Lanes; N]) -> ArrayVec<Lanes, N> {
    let (mut monic, scale) = (*polynomial, Lanes::ONE / polynomial[N - 1]);
    monic.iter_mut().for_each(|it| *it *= scale);
    let mut slope = [Lanes::ZERO; N];
    (1..N).for_each(|power| slope[power - 1] = monic[power] * power as f64);
    let sturm = Sturm::new(monic, slope);
    let (count, mut roots, mut start) = (sturm.count(), ArrayVec::new(), -Lanes::ONE);
    for index in (0..N).map(|it| Lanes::splat(it as f64)) {
        let exists = index.simd_lt(count);
        if exists.none() {
            break;
        }
        let bracket = sturm.isolate(index, exists, start);
        // A monic polynomial rises through its last root, and through every other one before.
        let rises = ((count - index) * 0.5).fract().simd_gt(0.25);
        let root = newton(&monic, &slope[..N - 1], bracket, rises, exists);
        roots.push(exists.select(root, Lanes::splat(f64::NAN)));
        start = bracket[1];
    }
    roots
}

/// Roots may be huge, so they are bracketed between −1 and 1, which this spreads over all numbers.
#[inline]
fn spread(squeezed: Lanes) -> Lanes {
    squeezed / (Lanes::splat(1.0 + 1e-15) - squeezed.abs())
}

/// Newton's method, with bisection wherever it would leave the squeezed bracket.
#[inline]
fn newton(
    polynomial: &[Lanes],
    slope: &[Lanes],
    [mut low, mut high]: [Lanes; 2],
    rises: Lanes,
    is_wanted: Lanes,
) -> Lanes {
    let mut x = spread((low + high) * 0.5);
    for _ in 0..MOST_NEWTON_STEPS {
        let (y, squeezed) = (value(polynomial, x), x / (x.abs() + 1.0));
        let is_past = y.simd_lt(0.0) ^ rises;
        (low, high) = (is_past.select(low, squeezed), is_past.select(squeezed, high));
        let next = x - y / value(slope, x);
        let has_settled = (next - x).abs().simd_le((x.abs() + 1.0) * 1e-8);
        if (is_wanted & !has_settled).none() {
            return next;
        }
        let squeezed = next / (next.abs() + 1.0);
        let is_inside = low.simd_lt(squeezed) & squeezed.simd_lt(high);
        x = (is_inside | has_settled).select(next, spread((low + high) * 0.5));
    }
    x
}

/// Sturm's sequence: a polynomial, its derivative, and then each negated remainder of the last two.
/// Its changes of sign fall by one at each root. The members are kept monic, as the recurrence
/// fₖ = (x + shiftₖ)·fₖ₊₁ − weightₖ·fₖ₊₂, which ends with 1 and 0.
struct Sturm<const N: usize> {
    shifts: [Lanes; N],
    weights: [Lanes; N],
    /// Whether making fₖ and fₖ₊₁ monic changed the sign of just one.
    flips: [Lanes; N],
}

impl<const N: usize> Sturm<N> {
    fn new(mut upper: [Lanes; N], mut lower: [Lanes; N]) -> Self {
        let zeros = [Lanes::ZERO; N];
        let mut it = Self { shifts: zeros, weights: zeros, flips: zeros };
        lower.iter_mut().for_each(|it| *it *= Lanes::splat(1.0 / (N - 1) as f64));
        for (k, degree) in (1..N).rev().enumerate() {
            (1..degree).for_each(|power| upper[power] -= lower[power - 1]);
            it.shifts[k] = upper[degree - 1];
            if degree > 1 {
                (0..degree - 1).for_each(|power| upper[power] -= it.shifts[k] * lower[power]);
                let scale = Lanes::ONE / upper[degree - 2];
                it.weights[k] = -upper[degree - 2];
                it.flips[k + 1] = it.flips[k] ^ it.weights[k].simd_lt(0.0);
                upper[..degree - 1].iter_mut().for_each(|it| *it *= scale);
                std::mem::swap(&mut upper, &mut lower);
            }
        }
        it
    }

    /// How many real roots there are.
    fn count(&self) -> Lanes {
        let signs = self.flips[..N - 1].iter().map(|it| it.select(-Lanes::ONE, Lanes::ONE));
        self.shifts[N - 2].is_finite() & signs.sum::<Lanes>()
    }

    #[inline]
    fn roots_below(&self, x: Lanes) -> Lanes {
        let (mut next, mut last, mut count) = (Lanes::ONE, Lanes::ZERO, Lanes::ZERO);
        for k in (0..N - 1).rev() {
            (next, last) = ((x + self.shifts[k]) * next - self.weights[k] * last, next);
            // At −∞ successive monic members differ in sign. Each pair that agrees at x has lost
            // a change of sign since, or gained one if it is flipped.
            let agree = (next * last).simd_gt(0.0);
            count += agree & self.flips[k].select(-Lanes::ONE, Lanes::ONE);
        }
        count
    }

    /// A squeezed bracket of only the root with this `index`, which is the first after `start`.
    fn isolate(&self, index: Lanes, is_wanted: Lanes, start: Lanes) -> [Lanes; 2] {
        let (mut low, mut high, mut below_high) = (start, Lanes::ONE, self.count());
        for step in 0..BISECTIONS.end {
            if step >= BISECTIONS.start && (is_wanted & below_high.simd_gt(index + 1.0)).none() {
                break;
            }
            let middle = (low + high) * 0.5;
            let below = self.roots_below(spread(middle));
            let is_past = below.simd_gt(index);
            (low, high) = (is_past.select(low, middle), is_past.select(middle, high));
            below_high = is_past.select(below, below_high);
        }
        [low, high]
    }
}
