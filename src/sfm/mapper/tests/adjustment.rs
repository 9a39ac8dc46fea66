//! Bundle adjustment, its slopes and its linear solvers.

use super::bundle::Adjustment;
use super::calibration::{Calibration, OWN_TERMS, SHARED_TERMS, selection};
use super::residual::Objective;
use super::sparse::BlockSystem;
use super::*;
use crate::render::reference::slope;

#[test]
fn the_slopes_of_both_errors_match_finite_differences() {
    let lens = Lens::centred(700.0, Perspective)
        .moved([0.0, -0.05, 0.01, 0.02, 0.01, -0.02, 9.0, -4.0, 0.01]);
    let (pose, point) =
        (looking(DVec3::new(3.0, 1.0, 2.0), DVec3::ZERO), DVec3::new(0.4, -0.7, 0.3));
    let seen = Observation {
        photo: 0,
        index: 0,
        keypoint: Keypoint { pixel: glam::vec2(-120.0, 20.0), weight: 0.6 },
    };
    for by_angle in [false, true] {
        let objective = Objective { by_angle, scale: 9.0 };
        // A rotation, a translation, the lens's own terms, its family's, and the point.
        let cameras = |step: [f64; 21]| {
            let terms = |terms: &[usize], at: usize| {
                selection(terms) * nalgebra::Vector6::from_row_slice(&step[at..][..6])
            };
            let lens = lens.moved((terms(&OWN_TERMS, 6) + terms(&SHARED_TERMS, 12)).into());
            Cameras {
                calibrations: vec![Calibration::new(lens, false, 0)],
                calibration_of: vec![0],
                poses: vec![Some(
                    pose.moved(DVec3::from_slice(&step), DVec3::from_slice(&step[3..])),
                )],
                ..Cameras::default()
            }
        };
        let it = objective.linearise(&cameras([0.0; 21]), point, &seen).unwrap();
        let columns = it.jacobians.iter().flat_map(|[x, y]| x.iter().zip(y));
        let columns = columns.chain(it.jacobian_point[0].iter().zip(&it.jacobian_point[1]));
        for (term, column) in
            columns.enumerate().filter(|(term, _)| !(by_angle && (6..18).contains(term)))
        {
            let expected = slope(|size| {
                let step = std::array::from_fn(|it| if it == term { size } else { 0.0 });
                objective.cost(&cameras(step), point + DVec3::from_slice(&step[18..]), &seen)
            });
            let got = 2.0 * (column.0 * it.residual[0] + column.1 * it.residual[1]);
            assert!(
                (got - expected).abs() < 1e-4 * (1.0 + expected.abs()),
                "{term}: {got}, not {expected}"
            );
        }
    }
}

#[test]
fn bundle_adjustment_finds_an_exact_model_again() {
    let (mut model, mut random) =
        (World::orbit(Lens::centred(1000.0, Perspective)).assert_solved(None), Random::new(&[1]));
    let Model { cameras, points } = &mut model;
    for Point { position, track } in points.iter_mut() {
        for seen in track {
            let local = cameras.poses[seen.photo()].unwrap().local(*position);
            seen.keypoint.pixel = cameras.lens(0).project(local).unwrap().pixel.as_vec2();
        }
        *position += 0.01 * vector(&mut random);
    }
    cameras.calibrations[0].prior = cameras.calibrations[0].lens;
    cameras.calibrations[0].lens.focal += 30.0;
    cameras
        .poses
        .iter_mut()
        .flatten()
        .for_each(|it| *it = it.moved(0.01 * vector(&mut random), 0.01 * vector(&mut random)));
    let adjustment = Adjustment { most_steps: 30, ..Adjustment::USUAL };
    let cost = adjustment.run(cameras, points, &Watch::silent()).unwrap();
    assert!(cost < 1e-3, "{cost}");
}

#[test]
fn both_linear_solvers_agree_with_a_dense_one() {
    const SIZE: usize = 6;
    let (nodes, mut random) = (70, Random::new(&[2]));
    // A loop, and a last node that all are linked to.
    let are_linked =
        |a: usize, b: usize| !(3..67).contains(&a.abs_diff(b)) || a.max(b) == nodes - 1;
    let columns: Vec<Vec<_>> =
        (0..nodes).map(|row| (row..nodes).filter(|&it| are_linked(row, it)).collect()).collect();
    let is_free = |unknown: usize| unknown % 7 != 3;
    let half = nalgebra::DMatrix::from_fn(SIZE * nodes, SIZE * nodes, |a, b| {
        let is_set = are_linked(a / SIZE, b / SIZE) && is_free(a) && is_free(b);
        f64::from(is_set) * random.between(-1.0, 1.0) + f64::from(a == b) * 20.0
    });
    let side = nalgebra::DVector::from_fn(SIZE * nodes, |it, _| f64::from(is_free(it)) * it as f64);
    let matrix = &half + half.transpose();
    let block = |row: usize, column: usize| {
        matrix.view((SIZE * row, SIZE * column), (SIZE, SIZE)).iter().copied().collect::<Vec<_>>()
    };
    let rows: Vec<Vec<_>> = (0..nodes)
        .map(|row| columns[row].iter().flat_map(|&it| block(row, it)).collect())
        .collect();
    let expected = matrix.clone().cholesky().unwrap().solve(&side);
    let system = || BlockSystem::<SIZE>::new(columns.clone(), is_free);
    // Only the direct method is exact with so wide a tolerance.
    for (system, tolerance) in [(system(), 1.0), (system().iterative(), 1e-11)] {
        let mut solution = side.clone();
        system.solve(&rows, solution.as_mut_slice(), tolerance).unwrap();
        assert!((solution - &expected).norm() < 1e-7);
    }
}
