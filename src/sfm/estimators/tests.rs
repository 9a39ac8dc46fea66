//! Each solver on random exact problems, then with noise and outliers.

use glam::{DVec2, DVec3};

use super::five_point::five_point;
use super::p3p::p3p;
use super::polynomial::{LANES, Lanes, add_product, real_roots};
use super::*;
use crate::core::Random;
use crate::geometry::{Lens, Pose, Similarity, angle_of, rotation_from, rotation_vector};
use crate::render::reference::slope;

fn vector(random: &mut Random) -> DVec3 {
    DVec3::from([(); 3].map(|()| random.between(-1.0, 1.0)))
}

/// A camera about four units from the origin, and looking near it.
fn pose(random: &mut Random) -> Pose {
    let rotation = rotation_from(0.5 * vector(random));
    Pose { rotation, position: -4.0 * rotation.row(2) + vector(random) }
}

/// The first `outliers` of every ten rays point anywhere.
fn sight(
    pose: &Pose,
    points: &[DVec3],
    noise: f64,
    outliers: usize,
    random: &mut Random,
) -> Vec<DVec3> {
    let ray = |(index, &point): (usize, &DVec3)| {
        let point = if index % 10 < outliers { vector(random) } else { point };
        (pose.local(point).normalize() + noise * vector(random)).normalize()
    };
    points.iter().enumerate().map(ray).collect()
}

#[test]
fn finds_the_real_roots_and_no_others() {
    for seed in 0..300 {
        let mut random = Random::new(&[seed]);
        // Lanes have 0, 2, 4 and up to 10 real roots, of very different sizes.
        let mut roots = [(); LANES].map(|()| Vec::new());
        let mut polynomial = vec![Lanes::splat(3.0)];
        for factor in 0..5 {
            let mut quadratic = [Lanes::ONE; 3];
            for (lane, roots) in roots.iter_mut().enumerate() {
                let [a, b] = [(); 2].map(|()| random.between(-2.0, 2.0).powi(3));
                let is_real = factor < lane % 6;
                roots.extend(is_real.then_some([a, b]).into_iter().flatten());
                let terms = if is_real { [a * b, -a - b] } else { [a * a + b * b + 0.1, -2.0 * a] };
                (0..2).for_each(|power| quadratic[power].as_mut_array()[lane] = terms[power]);
            }
            let mut product = vec![Lanes::ZERO; polynomial.len() + 2];
            add_product(&mut product, 1.0, &polynomial, &quadratic);
            polynomial = product;
        }
        let all = real_roots::<11>(polynomial.first_chunk().unwrap());
        for (lane, roots) in roots.iter_mut().enumerate() {
            roots.sort_by(f64::total_cmp);
            let found = all.iter().map(|it| it.as_array()[lane]).filter(|it| it.is_finite());
            let found: Vec<_> = found.collect();
            let is_right = found.iter().zip(&*roots).all(|(a, b)| (a - b).abs() < 1e-6);
            assert!(found.len() == roots.len() && is_right, "{found:?}, {roots:?}");
        }
    }
    assert!([f64::NAN, 0.0].iter().all(|&it| real_roots(&[Lanes::splat(it); 5]).is_empty()));
}

#[test]
fn minimal_solvers_find_exact_poses() {
    let (mut essentials, mut poses) = (0, 0);
    for first_seed in (0..1000).step_by(LANES) {
        let problems: [_; LANES] = std::array::from_fn(|lane| {
            let mut random = Random::new(&[first_seed + lane as u64]);
            let [first, second] = [(); 2].map(|()| pose(&mut random));
            let points = [(); 6].map(|()| vector(&mut random));
            (first, points, points.map(|it| [first, second].map(|pose| pose.local(it).normalize())))
        });
        let mut is_solved = [[false; LANES]; 2];
        five_point(&problems.map(|it| *it.2.first_chunk().unwrap()), |lane, essential| {
            let [a, b] = problems[lane].2[5];
            is_solved[0][lane] |= b.dot((essential * a).normalize()).abs() < 1e-6;
        });
        let rays = problems.map(|it| [0, 1, 2].map(|point| it.2[point][0]));
        p3p(&rays, &problems.map(|it| *it.1.first_chunk().unwrap()), |lane, pose| {
            is_solved[1][lane] |= pose.position.distance(problems[lane].0.position) < 1e-5;
        });
        essentials += is_solved[0].iter().filter(|&&it| it).count();
        poses += is_solved[1].iter().filter(|&&it| it).count();
    }
    // A few random problems are all but degenerate.
    assert!(essentials >= 985 && poses >= 985, "{essentials}, {poses}");
}

#[test]
fn relative_poses_survive_noise_outliers_and_flat_scenes() {
    let mut mirrored = 0;
    for seed in 0..60 {
        let mut random = Random::new(&[seed]);
        let is_flat = seed % 2 == 0;
        let first = pose(&mut random);
        let aside = first.rotation.row(0) + 0.3 * vector(&mut random);
        let second = first.moved(0.2 * vector(&mut random), aside);
        let spread = DVec3::new(2.0, 2.0, if is_flat { 0.0 } else { 1.0 });
        let points: Vec<_> = (0..300).map(|_| spread * vector(&mut random)).collect();
        let [a, b] =
            [(first, 0), (second, 4)].map(|it| sight(&it.0, &points, 5e-4, it.1, &mut random));
        let rays: Vec<_> = a.into_iter().zip(b).map(Into::into).collect();
        let (found, inliers) = relative_pose(&rays, 2e-3, 15, &mut random).unwrap();
        let truth = RelativePose::between(&first, &second);
        let is_true = angle_of(found.rotation * truth.rotation.transpose()) < 0.01
            && found.translation.distance(truth.translation) < 0.05;
        // Two views of a plane have a second pose that fits as well, if all stays in front.
        assert!(is_true || is_flat, "seed {seed}");
        assert!(
            (found.rotation * found.rotation.transpose()).abs_diff_eq(glam::DMat3::IDENTITY, 1e-13)
        );
        mirrored += usize::from(!is_true);
        assert!((178..190).contains(&inliers.len()), "seed {seed}: {}", inliers.len());
    }
    assert!(mirrored <= 2, "{mirrored}");
}

#[test]
fn a_turn_on_the_spot_is_told_from_a_move_and_noise_from_both() {
    let mut random = Random::new(&[1]);
    let (first, points): (_, Vec<_>) =
        (pose(&mut random), (0..200).map(|_| vector(&mut random)).collect());
    let mut rays = |translation: f64, outliers| -> Vec<[DVec3; 2]> {
        let second = first.moved(DVec3::new(0.1, 0.2, 0.0), translation * DVec3::X);
        let [a, b] = [(first, 0), (second, outliers)]
            .map(|it| sight(&it.0, &points, 5e-4, it.1, &mut random));
        a.into_iter().zip(b).map(Into::into).collect()
    };
    let (turned, moved, noise) = (rays(0.0, 1), rays(0.5, 0), rays(0.5, 10));
    let (rotation, share) = rotation_alone(&turned, 2e-3);
    assert!(share > 0.88 && rotation_vector(rotation).distance(DVec3::new(0.1, 0.2, 0.0)) < 1e-3);
    assert!(rotation_alone(&moved, 2e-3).1 < 0.3);
    assert!(relative_pose(&noise, 2e-3, 20, &mut random).is_none());
}

#[test]
fn absolute_poses_and_points_survive_noise_and_outliers() {
    for seed in 0..40 {
        let mut random = Random::new(&[seed]);
        let (truth, points): (_, Vec<_>) =
            (pose(&mut random), (0..100).map(|_| vector(&mut random)).collect());
        let rays = sight(&truth, &points, 5e-4, 7, &mut random);
        let (found, inliers) = absolute_pose(&rays, &points, 3e-3, 15, &mut random).unwrap();
        assert!(
            found.position.distance(truth.position) < 0.02 && (30..33).contains(&inliers.len())
        );

        for (noise, within) in [(0.0, 1e-9), (1e-3, 0.03)] {
            let ray = |_| {
                let origin = pose(&mut random).position;
                let direction =
                    ((points[0] - origin).normalize() + noise * vector(&mut random)).normalize();
                Ray { origin, direction, weight: 1.0 }
            };
            let rays: Vec<_> = (0..5).map(ray).collect();
            assert!(intersect(rays.into_iter()).unwrap().distance(points[0]) < within);
        }
    }
}

#[test]
fn a_similarity_survives_outliers() {
    let mut random = Random::new(&[2]);
    for (rotation, keeps_up) in [(DVec3::new(2.0, -1.0, 0.5), false), (DVec3::Z * 2.5, true)] {
        let truth = Similarity {
            rotation: rotation_from(rotation),
            scale: 70.0,
            translation: DVec3::X * 9.0,
        };
        let pair = |index: usize| {
            let (point, noise) = (vector(&mut random), if index < 10 { 500.0 } else { 0.3 });
            [point, truth.apply(point) + noise * vector(&mut random)]
        };
        let pairs: Vec<_> = (0..50).map(pair).collect();
        let (found, inliers) = Similarity::fit(&pairs, 2.0, keeps_up, &mut random).unwrap();
        assert_eq!(inliers, (10..50).collect::<Vec<_>>());
        assert!(
            (found.scale - 70.0).abs() < 0.2 && found.rotation.abs_diff_eq(truth.rotation, 3e-3)
        );
    }
}

#[test]
fn a_lens_inverts_and_its_slopes_match_finite_differences() {
    let mut random = Random::new(&[3]);
    use crate::geometry::Projection::{Equidistant, Equirectangular, Perspective};
    for (kind, ahead) in [(Perspective, 2.5), (Equidistant, 0.6), (Equirectangular, 0.0)].repeat(20)
    {
        let lens = Lens::centred(700.0, kind)
            .moved([0.0, -0.05, 0.01, 0.001, 0.002, -0.001, 9.0, -4.0, 0.01]);
        let point = vector(&mut random) + DVec3::Z * ahead;
        let pixel = |lens: Lens, point| -> DVec2 { lens.project(point).unwrap().pixel };
        let projection = lens.project(point).unwrap();
        assert!(lens.ray(projection.pixel).distance(point.normalize()) < 1e-8);
        let read_back = lens.distortion.apply_to_ray(point) * lens.focal + lens.centre;
        assert!(kind == Equirectangular || read_back.distance(projection.pixel) < 1e-6);
        let is_close =
            |got: f64, expected: f64| (got - expected).abs() < 1e-4 * (1.0 + expected.abs());
        for side in 0..2 {
            for (index, axis) in DVec3::AXES.into_iter().enumerate() {
                let expected = slope(|step| pixel(lens, point + step * axis)[side]);
                assert!(is_close(projection.jacobian_point[side][index], expected));
            }
            for term in 0..crate::geometry::LENS_TERMS {
                let moved = |step| {
                    lens.moved(std::array::from_fn(|it| if it == term { step } else { 0.0 }))
                };
                assert!(is_close(
                    projection.jacobian_lens[term][side],
                    slope(|step| pixel(moved(step), point)[side])
                ));
            }
        }
    }
}
