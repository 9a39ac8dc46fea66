//! Colouring a mesh from its photos: at its vertices, and in a texture.

use std::io::Cursor;

use anyhow::Result;
use glam::{UVec2, Vec2, Vec3, Vec4};
use image::{ImageFormat, Rgb, RgbImage};
use rayon::prelude::*;

use super::atlas::Atlas;
use super::charts::Chart;
use super::grid::Voxels;
use super::triangles::Triangles;
use crate::core::io;
use crate::core::raster::place_of;
use crate::export::depths::{Colours, Depths, Spot};

/// How often the difference in tone is averaged over neighbouring vertices.
const TONE_SMOOTHING: usize = 3;

pub struct Texture {
    pub jpeg: Vec<u8>,
    /// A vertex, and its place in the picture from 0 to 1, from the top left.
    pub corners: Vec<(u32, Vec2)>,
    /// Each face of the mesh, by those corners.
    pub faces: Vec<[u32; 3]>,
}

/// A mesh in voxels, and what it is coloured from.
pub struct Painter<'a> {
    pub mesh: &'a mut Triangles,
    pub voxels: Voxels,
    pub depths: &'a mut Depths,
}

/// A texel: its index in its chart, that of its face, and the weights of the face's last two
/// vertices.
type Texel = (u32, u32, Vec2);

fn mix<T: std::ops::Mul<f32, Output = T> + std::iter::Sum>(values: [T; 3], weights: Vec3) -> T {
    values.into_iter().zip(weights.to_array()).map(|(it, weight)| it * weight).sum()
}

/// All three weights, and the same for the nearest place within the face.
fn weights(last_two: Vec2) -> [Vec3; 2] {
    let all = Vec3::new(1.0 - last_two.element_sum(), last_two.x, last_two.y);
    let within = all.max(Vec3::ZERO);
    [all, within / within.element_sum()]
}

/// One chart to a task, since the first few hold most of the texels.
fn each<T: Sync>(charts: &[T]) -> impl IndexedParallelIterator<Item = &T> {
    charts.par_iter().with_max_len(1)
}

fn texels_of(chart: &Chart, density: f32) -> Vec<Texel> {
    let size = chart.texels(density);
    let texel = |(index, owner): (u32, Option<(u32, f32)>)| {
        let (face, at) = (owner?.0, place_of(index as usize, size).as_vec2() + 0.5);
        let [a, b, c] = chart.faces[face as usize].1.map(|it| chart.place(it, density));
        let weights =
            Vec2::new((at - a).perp_dot(c - a), (b - a).perp_dot(at - a)) / (b - a).perp_dot(c - a);
        // The margin goes on in the face's plane, but not from a sliver, which has none to speak
        // of.
        Some((
            index,
            face,
            if weights.abs().cmplt(Vec2::splat(20.0)).all() {
                weights
            } else {
                Vec2::splat(1.0 / 3.0)
            },
        ))
    };
    let owners = chart.owners(density);
    let mut texels = Vec::with_capacity(owners.len());
    texels.extend((0..).zip(owners).filter_map(texel));
    texels
}

impl Painter<'_> {
    fn vertex_spots(&self, normals: &[Vec3]) -> Vec<Spot> {
        let voxels = self.voxels;
        self.mesh
            .vertices
            .par_iter()
            .zip(normals)
            .map(|(&it, &normal)| Spot::new(voxels.point_at(it), normal))
            .collect()
    }

    pub fn colour_vertices(&mut self) -> Result<()> {
        let painted =
            self.depths.paint(&self.vertex_spots(&self.mesh.normals()), self.voxels.size.into())?;
        self.spread(&painted);
        Ok(())
    }

    /// A vertex that no photo sees takes the mean of its neighbours that are nearer to one that is
    /// seen.
    fn spread(&mut self, painted: &[Colours]) {
        let (fans, Triangles { colours, faces, .. }) = (self.mesh.fans(), &mut *self.mesh);
        *colours = painted.iter().map(|it| it.even() / 255.0).collect();
        let mut is_known: Vec<_> = painted.iter().map(Colours::is_seen).collect();
        let around = |vertex: u32| fans.around(faces, vertex).flat_map(|it| [it.next, it.previous]);
        let mut front: Vec<_> =
            (0..painted.len() as u32).filter(|&it| !is_known[it as usize]).collect();
        while !front.is_empty() {
            let mean = |&vertex: &u32| {
                let known = around(vertex).filter(|&it| is_known[it as usize]);
                let sum: Vec4 = known.map(|it| colours[it as usize].extend(1.0)).sum();
                (sum.w > 0.0).then(|| (vertex, sum.truncate() / sum.w))
            };
            let found: Vec<_> = front.par_iter().filter_map(mean).collect();
            found.iter().for_each(|&(it, colour)| {
                (colours[it as usize], is_known[it as usize]) = (colour, true)
            });
            front = found
                .iter()
                .flat_map(|it| around(it.0))
                .filter(|&it| !is_known[it as usize])
                .collect();
            front.sort_unstable();
            front.dedup();
        }
    }

    /// Colours the vertices too.
    pub fn bake(&mut self, atlas: &Atlas) -> Result<Texture> {
        let (normals, voxels, density) = (self.mesh.normals(), self.voxels, atlas.density);
        let texels: Vec<_> = each(&atlas.charts).map(|it| texels_of(&it.1, density)).collect();
        let (mesh, counts) = (&*self.mesh, texels.iter().map(Vec::len));
        // Zeroed pages cost nothing until the threads write to them.
        let mut spots = bytemuck::zeroed_vec(normals.len() + counts.clone().sum::<usize>());
        let (of_vertices, mut rest) = spots.split_at_mut(normals.len());
        of_vertices.copy_from_slice(&self.vertex_spots(&normals));
        let of_charts = Vec::from_iter(counts.map_while(|count| rest.split_off_mut(..count)));
        let fill = |(((_, chart), texels), spots): ((&(_, Chart), &Vec<Texel>), &mut [Spot])| {
            let spot = |&(_, face, last_two): &Texel| {
                let (face, [all, within]) =
                    (mesh.faces[chart.faces[face as usize].0 as usize], weights(last_two));
                let place =
                    mesh.at(face[0]) + mix(face.map(|it| mesh.at(it) - mesh.at(face[0])), all);
                Spot::new(voxels.point_at(place), mix(face.map(|it| normals[it as usize]), within))
            };
            spots.iter_mut().zip(texels).for_each(|(it, texel)| *it = spot(texel));
        };
        each(&atlas.charts).zip(&texels).zip(of_charts).for_each(fill);
        let painted = self.depths.paint(&spots, (voxels.size / density).into())?;
        drop(spots);
        let mut rest = &painted[..];
        let mut next = |count: usize| rest.split_off(..count).expect("each spot has its colours");
        self.spread(next(normals.len()));
        let charts: Vec<_> = atlas
            .charts
            .iter()
            .zip(&texels)
            .map(|(it, texels)| (it.0, &it.1, &texels[..], next(texels.len())))
            .collect();
        let reporter = &self.depths.source.reporter;
        reporter.progress("making the texture", "stage", 0, 2)?;
        let picture = self.compose(&charts, atlas);
        reporter.progress("making the texture", "stage", 1, 2)?;
        let mut jpeg = Cursor::new(Vec::new());
        io::encode_image(&mut jpeg, &picture.into(), ImageFormat::Jpeg)?;
        reporter.progress("making the texture", "stage", 2, 2)?;

        let (mut corners, mut faces) = (Vec::new(), self.mesh.faces.clone());
        for (corner, chart) in &atlas.charts {
            let first = corners.len() as u32;
            chart
                .faces
                .iter()
                .for_each(|&(face, own)| faces[face as usize] = own.map(|it| first + it));
            let place = |it: u32| (corner.as_vec2() + chart.place(it, density)) / atlas.side as f32;
            corners.extend((0..).zip(&chart.vertices).map(|(number, it)| (it.0, place(number))));
        }
        Ok(Texture { jpeg: jpeg.into_inner(), corners, faces })
    }

    /// At each vertex, by how much the even blend differs from the sharp one around it. Between
    /// vertices that is continuous across charts, so it leaves no seams (as in Waechter et al.
    /// 2014).
    fn tones(&self, charts: &[Painted]) -> Vec<Vec3> {
        let of_chart = |&(_, chart, texels, colours): &Painted| {
            let mut sums = vec![Vec4::ZERO; chart.vertices.len()];
            for (&(_, face, last_two), it) in texels.iter().zip(colours).filter(|it| it.1.is_seen())
            {
                for (vertex, weight) in
                    chart.faces[face as usize].1.into_iter().zip(weights(last_two)[1].to_array())
                {
                    sums[vertex as usize] += (it.even() - it.sharp()).extend(1.0) * weight;
                }
            }
            sums
        };
        let (mesh, mut sums) = (&*self.mesh, vec![Vec4::ZERO; self.mesh.vertices.len()]);
        for (own, it) in each(charts).map(of_chart).collect::<Vec<_>>().into_iter().zip(charts) {
            it.1.vertices.iter().zip(own).for_each(|(it, own)| sums[it.0 as usize] += own);
        }
        let fans = mesh.fans();
        for _ in 0..TONE_SMOOTHING {
            let with_neighbours = |vertex: u32| {
                sums[vertex as usize]
                    + fans
                        .around(&mesh.faces, vertex)
                        .map(|it| sums[it.next as usize])
                        .sum::<Vec4>()
            };
            sums = (0..sums.len() as u32).into_par_iter().map(with_neighbours).collect();
        }
        sums.into_iter().map(|it| it.truncate() / it.w.max(1e-3)).collect()
    }

    fn compose(&self, charts: &[Painted], atlas: &Atlas) -> RgbImage {
        let (tones, mesh) = (self.tones(charts), &*self.mesh);
        let of_chart = |&(_, chart, texels, colours): &Painted| {
            let colour = |(&(_, face, last_two), it): (&Texel, &Colours)| {
                let (face, [_, within]) =
                    (mesh.faces[chart.faces[face as usize].0 as usize], weights(last_two));
                match it.is_seen() {
                    true => it.sharp() + mix(face.map(|it| tones[it as usize]), within),
                    false => 255.0 * mix(face.map(|it| mesh.colours[it as usize]), within),
                }
            };
            let level = |it| (colour(it) + 0.5).as_u8vec3();
            let colours: Vec<_> = texels.iter().zip(colours).map(level).collect();
            // Smaller copies of the texture blend in what lies around a chart, so that has its
            // mean.
            let mean = colours.iter().map(|it| it.as_dvec3()).sum::<glam::DVec3>()
                / colours.len().max(1) as f64;
            let mut block = vec![
                mean.as_u8vec3().to_array();
                chart.texels(atlas.density).element_product() as usize
            ];
            texels
                .iter()
                .zip(colours)
                .for_each(|(it, colour)| block[it.0 as usize] = colour.into());
            block
        };
        let mean = 255.0 * mesh.colours.iter().sum::<Vec3>() / mesh.colours.len() as f32;
        let mut picture =
            RgbImage::from_pixel(atlas.side, atlas.side, Rgb(mean.as_u8vec3().into()));
        let pixels: &mut [[u8; 3]] = picture.as_chunks_mut().0;
        for (block, &(corner, chart, ..)) in
            each(charts).map(of_chart).collect::<Vec<_>>().iter().zip(charts)
        {
            for (y, row) in (corner.y..).zip(block.chunks(chart.texels(atlas.density).x as usize)) {
                pixels[(y * atlas.side + corner.x) as usize..][..row.len()].copy_from_slice(row);
            }
        }
        picture
    }
}

/// A chart with its corner, its texels and their colours.
type Painted<'a> = (UVec2, &'a Chart, &'a [Texel], &'a [Colours]);
