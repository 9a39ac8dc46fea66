//! Which other views each view is matched with, and which vote on its depths.

use glam::DVec3;

use crate::geometry::Camera;

pub const PARTNERS: usize = 4;
const MOST_VOTERS: usize = 32;
/// Views match best at this angle, and little beyond the second.
const BEST_ANGLE: f64 = 10f64.to_radians();
const WIDE_ANGLE: f64 = 35f64.to_radians();
/// A point counts this much for a further partner as for the one before.
const REPEATED: f64 = 0.4;

pub struct Neighbours {
    pub partners: Vec<usize>,
    pub voters: Vec<usize>,
    /// The usual angle between its rays and its partners'.
    pub angle: f64,
}

impl Neighbours {
    /// `points` are some that the view sees. The partners are chosen to cover all of them.
    pub fn of(view: usize, cameras: &[Camera], points: &[DVec3]) -> Self {
        let own = &cameras[view];
        let sighting = |other: &Camera, point: DVec3| {
            let footprint = other.sees(point)?.1 / other.focal.x;
            let ratio = footprint * own.focal.x / own.pose().local(point).z;
            let angle = (point - own.position).angle_between(point - other.position);
            let parallax = (angle / BEST_ANGLE).min(1.0).powi(2);
            let likeness = (-(angle / WIDE_ANGLE).powi(2)).exp() * ratio.min(ratio.recip());
            Some((parallax * likeness, likeness, angle))
        };
        let of_view = |other: usize| {
            let all = points.iter().map(|&it| sighting(&cameras[other], it).unwrap_or_default());
            (other, all.collect::<Vec<_>>())
        };
        let overlap = |all: &[(f64, f64, f64)]| all.iter().map(|it| it.0 + 0.5 * it.1).sum::<f64>();
        let others = (0..cameras.len()).filter(|&it| it != view).map(of_view);
        let mut others: Vec<_> = others.filter(|it| overlap(&it.1) > 0.0).collect();
        others.sort_by_cached_key(|it| std::cmp::Reverse(overlap(&it.1).to_bits()));
        let voters = others.iter().take(MOST_VOTERS).map(|it| it.0).collect();

        let (mut needs, mut partners, mut angles) = (vec![1.0; points.len()], vec![], vec![]);
        while partners.len() < PARTNERS {
            let gain = |(_, all): &(usize, Vec<(f64, f64, f64)>)| -> f64 {
                all.iter().zip(&needs).map(|(it, need)| it.0 * need).sum()
            };
            let gains = others.iter().map(gain).enumerate().filter(|it| it.1 > 0.0);
            let Some((best, _)) = gains.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
            let (partner, all) = others.remove(best);
            needs
                .iter_mut()
                .zip(&all)
                .for_each(|(need, it)| *need *= 1.0 - (1.0 - REPEATED) * it.0);
            angles.extend(all.iter().map(|it| it.2).filter(|&it| it > 0.0));
            partners.push(partner);
        }
        Self { partners, voters, angle: crate::core::quantile(angles, 0.5) }
    }
}

#[test]
fn partners_stand_a_fair_step_away_and_on_all_sides() {
    let camera = |x: f64| {
        let place = DVec3::new(x, 0.0, 10.0);
        Camera::look_at(place, place - DVec3::Z, DVec3::Y, glam::UVec2::splat(100), 1.0)
    };
    let cameras = [0.0, 0.01, 2.0, 2.1, 2.2, 2.3, -3.0, 40.0].map(camera);
    let points: Vec<_> = (-5..=5).map(|it| DVec3::X * f64::from(it)).collect();
    let Neighbours { partners, voters, .. } = Neighbours::of(0, &cameras, &points);
    assert!(partners.contains(&6) && !partners.contains(&1), "{partners:?}");
    assert!(voters.len() == 6 && !voters.contains(&7));
}
