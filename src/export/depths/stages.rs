//! From splats to confirmed depths: rendering, matching, filling and voting.

use anyhow::{Result, ensure};
use glam::{DVec2, DVec3};
use rayon::prelude::*;

use super::matching::{Matcher, greys};
use super::neighbours::Neighbours;
use super::source::Source;
use super::stash::{Stash, Stashed};
use super::texel::Texel;
use super::votes::Ballot;
use super::{plain, seed};
use crate::core::quantile;
use crate::geometry::Camera;
use crate::gpu::{Buffer, Reading, Staging};
use crate::render::Paint;

/// A view's neighbours are chosen by a grid of this many of its points each way.
const SAMPLES: u32 = 14;

pub struct Depths {
    pub source: Source,
    /// The camera of each depth map.
    pub grids: Vec<Camera>,
    /// The usual width on the surface of a depth map's pixel, and of a photo's at its full size.
    pub footprint: f64,
    pub photo_footprint: f64,
    pub(super) maps: Vec<Stashed>,
    pub(super) stash: Stash,
}

impl Depths {
    pub fn of(source: Source) -> Result<Self> {
        let grids = (0..source.cameras.len()).map(|it| source.grid(it)).collect();
        let (stash, maps) = (Stash::new(&source.gpu), Vec::new());
        let mut depths = Self { source, grids, footprint: 0.0, photo_footprint: 0.0, maps, stash };
        let neighbours = depths.render()?;
        // Splats that were fitted from all round follow thin things better than patches can.
        let look_one_way = plain::look_one_way(&depths.grids);
        if !look_one_way {
            depths.vote(&neighbours, true)?;
        }
        depths.match_photos(&neighbours)?;
        if look_one_way && !depths.source.photos.views.is_empty() {
            depths.fill_plain_regions()?;
        }
        depths.vote(&neighbours, false)?;
        Ok(depths)
    }

    /// A view's [`Texel`]s.
    pub fn map(&mut self, view: usize) -> Result<Buffer> {
        self.stash.get(&self.maps[view])
    }

    /// Reads the maps back a few at a time, and works on those on all cores. `take` gets the
    /// results in order.
    pub(super) fn each_map<T: Send>(
        &mut self,
        stage: &'static str,
        work: impl Fn(&Camera, &[Texel]) -> T + Sync,
        mut take: impl FnMut(&mut Self, usize, T) -> Result<()>,
    ) -> Result<()> {
        let views: Vec<_> = (0..self.grids.len()).collect();
        let staging = Staging::default();
        for some in views.chunks(rayon::current_num_threads().clamp(2, Staging::MOST)) {
            let mut read = |&view: &usize| {
                let map = self.map(view)?;
                Ok((self.grids[view], self.source.gpu.start_read(&[&map], &staging)))
            };
            let maps = some.iter().map(&mut read).collect::<Result<Vec<_>>>()?;
            let of_map = |(grid, reading): (Camera, Reading)| {
                reading.wait_with(|it| work(&grid, bytemuck::cast_slice(it[0])))
            };
            let results: Vec<_> = maps.into_par_iter().map(of_map).collect::<Result<_>>()?;
            for (&view, result) in some.iter().zip(results) {
                take(self, view, result)?;
                self.source.reporter.progress(stage, "view", view + 1, views.len())?;
            }
        }
        Ok(())
    }

    fn render(&mut self) -> Result<Vec<Neighbours>> {
        let Source { gpu, renderer, horizon, reporter, .. } = &mut self.source;
        let (mut seen, staging) = (Vec::new(), Staging::default());
        for (view, grid) in self.grids.iter().enumerate() {
            let map = gpu.alloc(4 * grid.pixels())?;
            seed::seed(gpu, grid, *horizon, &renderer.draw(grid, Paint::Surface)?, &map);
            let reading = gpu.start_read(&[&map], &staging);
            seen.push(reading.wait_with(|it| some_points(grid, bytemuck::cast_slice(it[0])))?);
            self.maps.push(self.stash.put(map)?);
            reporter.progress("rendering depths", "view", view + 1, self.grids.len())?;
        }
        let footprint = |camera: &dyn Fn(usize) -> Camera| {
            let all = seen.iter().enumerate().flat_map(|(view, points)| {
                let camera = camera(view);
                points.iter().map(move |&it| camera.pose().local(it).z / camera.focal.x)
            });
            quantile(all, 0.5)
        };
        (self.footprint, self.photo_footprint) =
            (footprint(&|it| self.grids[it]), footprint(&|it| self.source.full(it)));
        ensure!(self.footprint > 0.0, "the cameras see no surface");
        let grids = &self.grids;
        Ok(seen.par_iter().enumerate().map(|(view, it)| Neighbours::of(view, grids, it)).collect())
    }

    fn match_photos(&mut self, neighbours: &[Neighbours]) -> Result<()> {
        let Self { source, grids, maps, stash, .. } = self;
        let factor = |view: usize| source.full(view).focal.x / source.cameras[view].focal.x;
        let (wanted, mut photos) =
            (Vec::from_iter((0..grids.len()).map(|it| (it, factor(it)))), vec![]);
        source.each_photo(&wanted, greys, |source, view, photo| {
            let mut keep = |(camera, greys): (_, Vec<u32>)| {
                anyhow::Ok((camera, stash.put(source.gpu.upload(&greys)?)?))
            };
            photos.push(photo.map(&mut keep).transpose()?);
            source.reporter.progress("reading photos", "photo", view + 1, wanted.len())
        })?;
        let gpu = &source.gpu;
        let spare = gpu.alloc(4 * grids.iter().map(Camera::pixels).max().unwrap_or(1))?;
        for (view, (grid, Neighbours { partners, angle, .. })) in
            grids.iter().zip(neighbours).enumerate()
        {
            let (map, spare) = (stash.get(&maps[view])?, spare.part(0, 4 * grid.pixels()));
            if let Some((camera, greys)) = &photos[view] {
                let own = (*camera, stash.get(greys)?);
                let partners = partners.iter().filter_map(|&it| photos[it].as_ref());
                let partners =
                    partners.map(|it| Ok((it.0, stash.get(&it.1)?))).collect::<Result<_>>()?;
                Matcher { grid, own, partners, angle: *angle }.refine(gpu, &map, &spare);
            }
            seed::settle(gpu, grid, &map, &spare);
            gpu.copy(&spare, &map);
            stash.keep(&maps[view], &map)?;
            // The progress that is shown is then the GPU's.
            gpu.read::<f32>(&map.part(0, 4))?;
            source.reporter.progress("matching", "view", view + 1, grids.len())?;
        }
        Ok(())
    }

    fn fill_plain_regions(&mut self) -> Result<()> {
        let fill = |grid: &Camera, map: &[Texel]| {
            let mut map = map.to_vec();
            plain::fill(&mut map, grid);
            map
        };
        self.each_map("filling plain regions", fill, |depths, view, texels| {
            let map = depths.map(view)?;
            depths.source.gpu.write(&map, &texels);
            depths.stash.keep(&depths.maps[view], &map)
        })
    }

    fn vote(&mut self, neighbours: &[Neighbours], before_matching: bool) -> Result<()> {
        let Self { source: Source { gpu, reporter, .. }, grids, maps, stash, .. } = self;
        let ballot = Ballot::new(gpu, grids.iter().map(Camera::pixels).max().unwrap_or(1))?;
        for (view, grid) in grids.iter().enumerate() {
            let map = stash.get(&maps[view])?;
            for &other in &neighbours[view].voters {
                ballot.add(
                    gpu,
                    (grid, &map),
                    (&grids[other], &stash.get(&maps[other])?),
                    before_matching,
                );
            }
            ballot.count(gpu, (grid, &map), grids.len(), before_matching);
            stash.keep(&maps[view], &map)?;
            reporter.progress("confirming", "view", view + 1, grids.len())?;
        }
        Ok(())
    }
}

/// Spread over the part of the picture that has a surface, however small that is.
fn some_points(camera: &Camera, map: &[Texel]) -> Vec<DVec3> {
    let step = (camera.size.max_element() / (8 * SAMPLES)).max(1) as usize;
    let rows = map.chunks(camera.size.x as usize).enumerate().step_by(step);
    let all = rows.flat_map(|(y, row)| row.iter().enumerate().step_by(step).map(move |it| (it, y)));
    let point = |((x, it), y): ((usize, &Texel), usize)| {
        let pixel = DVec2::new(x as f64, y as f64) + 0.5;
        (it.depth > 0.0).then(|| camera.unproject(pixel, it.depth.into()))
    };
    let mut points: Vec<_> = all.filter_map(point).collect();
    crate::core::Random::new(&[0]).shuffle(&mut points);
    points.truncate((SAMPLES * SAMPLES) as usize);
    points
}
