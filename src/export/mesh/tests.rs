use std::collections::HashMap;
use std::ops::ControlFlow;

use glam::{DVec3, Quat, UVec2, Vec3};

use super::grid::Voxels;
use super::stages::{Meshed, Meshing};
use crate::core::{Event, Reporter};
use crate::geometry::{Camera, Extent};
use crate::gpu::Gpu;
use crate::render::Renderer;
use crate::splats::{Splat, Splats};

fn spiral(count: usize) -> impl Iterator<Item = Vec3> {
    (0..count).map(move |index| {
        let z = 1.0 - (2 * index + 1) as f32 / count as f32;
        (glam::Vec2::from_angle(2.4 * index as f32) * (1.0 - z * z).sqrt()).extend(z)
    })
}

/// A unit ball of discs, red above and blue below, and a speck beside it.
fn meshed_ball(budget: Option<u64>) -> Meshed {
    let disc = |normal: Vec3| {
        let [x, y, z, w] = Quat::from_rotation_arc(Vec3::Z, normal).to_array();
        let colour = if normal.z > 0.0 { [0.9, 0.1, 0.1] } else { [0.1, 0.1, 0.9] };
        Splat::new(normal.into(), [-3.0, -3.0, -7.0], [w, x, y, z], colour, 0.95)
    };
    let speck = Splat::new([1.4, 0.0, 0.0], [-3.6; 3], [1.0, 0.0, 0.0, 0.0], [1.0; 3], 1.0);
    let splats = Splats::from(Vec::from_iter(spiral(3000).map(disc).chain([speck])));
    let camera = |at: Vec3| {
        Camera::look_at(4.0 * at.as_dvec3(), DVec3::ZERO, DVec3::Z, UVec2::splat(96), 0.8)
    };
    let gpu = Gpu::for_tests();
    let extent = Extent { centre: DVec3::ZERO, radius: 4.0 };
    let renderer = &mut Renderer::sized(&gpu, &splats, extent, 2 * 96 * 96).unwrap();
    budget.inspect(|more| gpu.set_budget(gpu.peak_bytes() + more));
    let (cameras, (sender, fused)) = (spiral(16).map(camera).collect(), std::sync::mpsc::channel());
    let reporter = &Reporter::new(move |event| {
        if let Event::Progress { stage: "fusing", .. } = event {
            sender.send(()).unwrap();
        }
        ControlFlow::Continue(())
    });
    let horizon = crate::geometry::Horizon { centre: glam::DVec3::ZERO, radius: 0.0 };
    let meshing = Meshing { gpu: &gpu, renderer, cameras, horizon, voxel: None, reporter };
    let meshed = meshing.run().unwrap();
    assert_eq!(fused.try_iter().count() > 16, budget.is_some(), "batches");
    meshed
}

#[test]
fn a_ball_becomes_one_closed_coloured_surface_whatever_the_budget() {
    let Meshed { mut mesh, voxels, .. } = meshed_ball(None);
    let voxel = voxels.size;
    assert!((0.02..0.04).contains(&voxel), "{voxel}");
    let mut edges = HashMap::new();
    for (a, b) in mesh.faces.iter().flat_map(|&[a, b, c]| [(a, b), (b, c), (c, a)]) {
        *edges.entry((a.min(b), a.max(b))).or_insert(0) += if a < b { 1 } else { -1 };
    }
    assert!(edges.values().all(|&sum| sum == 0), "it has holes");
    let small = meshed_ball(Some(2_000_000)).mesh;
    assert_eq!((&small.faces, &small.vertices), (&mesh.faces, &mesh.vertices));

    for most in [usize::MAX / 3, 500] {
        mesh.simplify(most.min(mesh.faces.len()), &voxels);
        assert!((400..=most).contains(&mesh.faces.len()));
        let errors = mesh.vertices.iter().map(|it| (it.length() - 1.0).abs());
        // The discs are tangent, and their rims stand about half a voxel off the ball.
        assert!(errors.sum::<f32>() < 0.8 * voxel * mesh.vertices.len() as f32);
        // Collapsing an edge may fold a face.
        let folded =
            mesh.normals().into_iter().zip(&mesh.vertices).filter(|it| it.0.dot(*it.1) < 0.5);
        assert!(50 * folded.count() < mesh.vertices.len());
        for (point, colour) in mesh.vertices.iter().zip(&mesh.colours) {
            assert!((point.length() - 1.0).abs() < 1.5 * voxel, "{point}");
            let expected = if point.z > 0.0 { colour.x } else { colour.z };
            assert!(point.z.abs() < 0.25 || (expected - 0.9).abs() < 0.05, "{colour} at {point}");
        }
    }
}

#[test]
fn far_points_keep_their_places_in_few_voxels() {
    let voxels = Voxels { centre: Vec3::ONE.into(), radius: 2.0, size: 0.01 };
    for point in spiral(20).zip(0u8..).map(|(it, far)| it * 1.9 * f32::from(far)) {
        let place = voxels.place_of(point).unwrap();
        assert!(voxels.point_at(place).distance(point) < 1e-3 && place.length() < 800.0);
    }
    assert_eq!(voxels.place_of(Vec3::X * 1e4), None);
}

#[test]
fn a_subject_keeps_finer_voxels_than_an_even_share_would_give_it() {
    let at = |it: usize| 0.1 * Vec3::new((it % 200) as f32, (it / 200) as f32, 0.0);
    let (lawn, table) = (Vec::from_iter((0..40_000).map(at)), Vec3::new(8.0, 9.0, 0.0));
    let size = |most, subject| {
        let (voxels, blocks) = Voxels::around(&lawn, 0.02).coarsened(&lawn, most, subject);
        assert!(blocks.len() <= most);
        voxels.place(table + 0.5).distance(voxels.place(table)).recip()
    };
    assert!(size(1000, Some((table, 2.0))) < 0.6 * size(1000, None));
    assert_eq!(size(100_000, Some((table, 2.0))), size(100_000, None));
}
