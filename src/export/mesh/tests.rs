use std::collections::HashSet;

use glam::{DVec3, IVec3, Quat, UVec2, Vec3};

use super::extract::Extractor;
use super::grid::{SAMPLES, SIDE, Voxels};
use super::triangles::Triangles;
use super::{Mesh, MeshOptions};
use crate::core::{Random, Reporter};
use crate::geometry::{Camera, Region};
use crate::gpu::Gpu;
use crate::model::Model;
use crate::splats::{Splat, Splats};

fn spiral(count: usize) -> impl Iterator<Item = Vec3> {
    (0..count).map(move |index| {
        let z = 1.0 - (2 * index + 1) as f32 / count as f32;
        (glam::Vec2::from_angle(2.4 * index as f32) * (1.0 - z * z).sqrt()).extend(z)
    })
}

/// Asserts that it is manifold and oriented, and returns how many edges are open.
fn open_edges(mesh: &Triangles) -> usize {
    let mut edges = HashSet::new();
    for &[a, b, c] in &mesh.faces {
        assert!([(a, b), (b, c), (c, a)].into_iter().all(|it| it.0 != it.1 && edges.insert(it)));
    }
    let fans = mesh.fans();
    for vertex in 0..mesh.vertices.len() as u32 {
        let all: Vec<_> = fans.around(&mesh.faces, vertex).collect();
        let first = fans.open(&mesh.faces, vertex).next().unwrap_or(all[0]);
        let fan = fans.from(&mesh.faces, vertex, first.next).take(all.len()).map(|it| it.face);
        assert_eq!(fan.collect::<HashSet<_>>().len(), all.len(), "a vertex has two fans");
    }
    edges.iter().filter(|it| !edges.contains(&(it.1, it.0))).count()
}

/// A unit ball of discs, red above and blue below, and a speck beside it.
fn meshed_ball(budget: Option<u64>, options: MeshOptions) -> Mesh {
    let disc = |normal: Vec3| {
        let [x, y, z, w] = Quat::from_rotation_arc(Vec3::Z, normal).to_array();
        let colour = if normal.z > 0.0 { [0.9, 0.1, 0.1] } else { [0.1, 0.1, 0.9] };
        Splat::new(normal.into(), [-3.0, -3.0, -7.0], [w, x, y, z], colour, 0.95)
    };
    let speck = Splat::new([1.4, 0.0, 0.0], [-3.6; 3], [1.0, 0.0, 0.0, 0.0], [1.0; 3], 1.0);
    let mut model =
        Model::from(Splats::from(Vec::from_iter(spiral(3000).map(disc).chain([speck]))));
    let camera = |at: Vec3| {
        (
            at.to_string(),
            Camera::look_at(4.0 * at.as_dvec3(), DVec3::ZERO, DVec3::Z, UVec2::splat(96), 0.8),
        )
    };
    model.provenance.cameras = spiral(24).map(camera).collect();
    let gpu = Gpu::for_tests();
    budget.inspect(|&bytes| gpu.set_budget(bytes));
    model.mesh(&gpu, options).unwrap()
}

/// Whether a colour is the ball's at a point.
fn is_its_colour(point: Vec3, colour: Vec3) -> bool {
    point.z.abs() < 0.25 || (colour[if point.z > 0.0 { 0 } else { 2 }] - 0.9).abs() < 0.05
}

fn assert_is_the_ball(mesh: &Triangles, most_folded: usize) {
    let errors = mesh.vertices.iter().map(|it| (it.length() - 1.0).abs());
    // The discs are tangent, and their rims stand about half a voxel off the ball.
    assert!(errors.sum::<f32>() < 0.025 * mesh.vertices.len() as f32);
    let folded = mesh.normals().into_iter().zip(&mesh.vertices).filter(|it| it.0.dot(*it.1) < 0.5);
    assert!(folded.count() <= most_folded);
    for (&point, &colour) in mesh.vertices.iter().zip(&mesh.colours) {
        assert!((point.length() - 1.0).abs() < 0.05, "{point}");
        assert!(is_its_colour(point, colour), "{colour} at {point}");
    }
}

#[test]
fn a_ball_becomes_one_closed_coloured_surface_whatever_the_budget() {
    let options = MeshOptions { texture_size: Some(0), ..MeshOptions::default() };
    let [mesh, small] =
        [None, Some(5_000_000)].map(|it| meshed_ball(it, options.clone()).triangles);
    assert_eq!((&small.faces, &small.vertices), (&mesh.faces, &mesh.vertices));
    assert_eq!(open_edges(&mesh), 0);
    assert_is_the_ball(&mesh, 0);
}

#[test]
fn a_simplified_ball_keeps_its_shape_and_its_colours() {
    let options = MeshOptions { faces: Some(500), texture_size: Some(0), ..MeshOptions::default() };
    let mesh = meshed_ball(None, options).triangles;
    assert!((490..=500).contains(&mesh.faces.len()) && open_edges(&mesh) == 0);
    // Collapsing an edge may fold a face.
    assert_is_the_ball(&mesh, mesh.vertices.len() / 50);
}

#[test]
fn a_cropped_ball_is_closed_simplified_and_textured() {
    let crops = vec![Region::between([-0.5, -2.0, -2.0], [2.0; 3])];
    let options =
        MeshOptions { faces: Some(500), watertight: true, crops, ..MeshOptions::default() };
    let Mesh { triangles: mesh, texture, .. } = meshed_ball(None, options);
    assert!((490..=500).contains(&mesh.faces.len()) && open_edges(&mesh) == 0);
    let volume: f32 = mesh.faces.iter().map(|&it| mesh.cross(it).dot(mesh.at(it[0])) / 6.0).sum();
    assert!((volume / (1.125 * std::f32::consts::PI) - 1.0).abs() < 0.1, "{volume}");
    let texture = texture.unwrap();
    let picture = image::load_from_memory(&texture.jpeg).unwrap().into_rgb32f();
    for (face, corners) in mesh.faces.iter().zip(&texture.faces) {
        let corners = corners.map(|it| texture.corners[it as usize]);
        assert_eq!(corners.map(|it| it.0), *face);
        let at = corners.iter().map(|it| it.1).sum::<glam::Vec2>() / 3.0;
        let point = face.iter().map(|&it| mesh.at(it)).sum::<Vec3>() / 3.0;
        let colour = image::imageops::sample_bilinear(&picture, at.x, at.y).unwrap().0.into();
        assert!(point.x < -0.4 || is_its_colour(point, colour), "{colour} at {point}");
    }
}

#[test]
fn noise_stays_manifold_and_closed_however_far_it_is_simplified() {
    for seed in 0..4 {
        let mut random = Random::new(&[seed]);
        let sample = |index: usize| {
            let is_rim = [1, SIDE, SIDE * SIDE]
                .iter()
                .any(|it| (index / it % SIDE).is_multiple_of(SIDE - 1));
            [if is_rim { 1.0 } else { random.between(-1.0, 0.7) as f32 }, 1.0]
        };
        let mut extractor = Extractor::default();
        extractor.add(&[IVec3::ZERO], &Vec::from_iter((0..SAMPLES).map(sample)));
        let mut mesh = extractor.triangles;
        assert_eq!(open_edges(&mesh), 0);
        mesh.retain(|_, [a, b, c]| (a * 31 + b * 17 + c) % 9 > 0);
        assert!(open_edges(&mesh) > 1000);
        mesh.drop_strays(false);
        let is_closed = seed % 2 == 0;
        if is_closed {
            mesh.close_holes(true);
        }
        let slab = if seed < 2 { mesh.faces.len() } else { 900 };
        for most in [3000, 300, 20] {
            mesh.simplify_in_slabs(most, slab, &Reporter::default()).unwrap();
            assert!((most / 2..=most).contains(&mesh.faces.len()));
            assert!(open_edges(&mesh) == 0 || !is_closed);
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
