//! Transients, such as passers-by: regions of a photo that the model lacks, where other photos
//! show what the model draws.

use glam::DVec3;

use super::grid::{self, CELLS, Grid};
use super::view_update::{Colours, ViewUpdate};
use crate::core::raster::{cell_at, neighbourhood};
use crate::geometry::Camera;

/// Of a region, this many cells and this share are suspect at least, and it covers this share of
/// the photo at most.
const FEWEST_SUSPECTS: usize = 5;
const SUSPECT_SHARE: f64 = 0.3;
const LARGEST: f64 = 0.4;
/// A region may be unlike the model because the model is wrong. It is transient only if
/// `WITNESSES` of the `NEAREST` photos bear the render out.
const NEAREST: usize = 32;
const WITNESSES: usize = 3;
/// A witness is this many times as near to the render as the photo is, with the margin to spare in
/// the sum over the suspect cells. So a small or faint region needs a closer match, which chance
/// seldom gives.
const NEARER: f64 = 4.0;
const MARGIN: f64 = 0.6;

/// The cells of `photo` to leave out. `depths` gives its cells' if they are needed.
pub fn find_transients(
    photo: usize,
    cameras: &[Camera],
    updates: &[Option<ViewUpdate>],
    depths: impl FnOnce() -> Vec<f64>,
) -> Option<Grid> {
    let update @ ViewUpdate { suspect, doubtful, .. } = updates[photo].as_ref()?;
    let mut regions = doubtful.regions();
    regions.retain(|cells| {
        let suspects = cells.iter().filter(|&&it| suspect.has(it)).count();
        suspects >= FEWEST_SUSPECTS.max((SUSPECT_SHARE * cells.len() as f64) as usize)
            && cells.len() as f64 <= LARGEST * CELLS as f64
    });
    regions.first()?;

    let (own, depths) = (cameras[photo].resized(grid::SIZE), depths());
    let others = cameras.iter().zip(updates).enumerate().filter(|it| it.0 != photo);
    let mut others: Vec<_> = others
        .filter_map(|(_, (camera, it))| Some((camera.resized(grid::SIZE), it.as_ref()?)))
        .collect();
    let distance = |camera: &Camera| camera.position.distance(own.position);
    others.sort_by(|a, b| distance(&a.0).total_cmp(&distance(&b.0)));
    others.truncate(NEAREST);
    regions.retain(|cells| {
        let suspects = cells.iter().copied().filter(|&it| suspect.has(it));
        let locate = |cell: usize| own.unproject(grid::place(cell).as_dvec2() + 0.5, depths[cell]);
        let suspects = Vec::from_iter(suspects.map(|it| (locate(it), update.colours(it))));
        let witnesses = others.iter().filter(|(camera, other)| bears_out(camera, other, &suspects));
        witnesses.take(WITNESSES).count() == WITNESSES
    });
    Some(regions.into_iter().flatten().collect::<Grid>().grown()).filter(|it| !it.is_empty())
}

/// Whether another photo sees half of the `suspects` or more, and shows the render's colours there.
/// A suspect is a cell's place in the scene and its colours. `camera` has a pixel for each cell.
fn bears_out(camera: &Camera, other: &ViewUpdate, suspects: &[(DVec3, Option<Colours>)]) -> bool {
    let margin = |&(place, own): &(DVec3, Option<Colours>)| {
        let (own, cell) = (own?, cell_at(camera.sees(place)?.0.as_uvec2(), grid::SIZE));
        let error = |it: Colours| it.photo().distance(own.render());
        // The depth is only that of the nearest point, so the place may be a cell off.
        let there = neighbourhood(cell, grid::SIZE).filter_map(|it| other.colours(it));
        Some(error(own) / NEARER - there.map(error).reduce(f64::min)?)
    };
    let margins = Vec::from_iter(suspects.iter().filter_map(margin));
    2 * margins.len() >= suspects.len() && margins.iter().sum::<f64>() > MARGIN
}

#[cfg(test)]
mod tests {
    use super::*;

    const WALL: f64 = 0.7;
    const FIGURE: f64 = 0.1;

    fn figure() -> Grid {
        let is_in = |it: glam::UVec2| (12..18).contains(&it.x) && (10..22).contains(&it.y);
        (0..CELLS).filter(|&it| is_in(grid::place(it))).collect()
    }

    /// The first photo's mask. Each photo is of a wall, with a grey in the photo and one in the
    /// render where the figure is.
    fn mask(greys: &[[f64; 2]]) -> Option<Grid> {
        let camera = |index: usize| {
            let x = 0.01 * index as f64;
            Camera::looking_at([x, 0.0, 0.0], [x, 0.0, 1.0], [0.0, -1.0, 0.0], [320, 320], 1.0)
        };
        let update = |&[photo, render]: &[f64; 2]| {
            let wrong = if photo == render { Grid::default() } else { figure() };
            let colours = |cell| {
                let [photo, render] = if figure().has(cell) { [photo, render] } else { [WALL; 2] };
                Some(Colours::new(DVec3::splat(photo), DVec3::splat(render)))
            };
            let colours = (0..CELLS).map(colours).collect();
            Some(ViewUpdate { suspect: wrong, doubtful: wrong, colours, ..ViewUpdate::default() })
        };
        let cameras = Vec::from_iter((0..greys.len()).map(camera));
        find_transients(0, &cameras, &Vec::from_iter(greys.iter().map(update)), || vec![5.0; CELLS])
    }

    #[test]
    fn a_figure_is_masked_if_three_photos_show_the_wall_even_though_it_lingers_in_more() {
        let greys = |clear| [vec![[FIGURE, WALL]; 6], vec![[WALL; 2]; clear]].concat();
        assert_eq!(mask(&greys(3)), Some(figure().grown()));
        assert_eq!(mask(&greys(2)), None);
    }

    #[test]
    fn a_real_thing_stays_though_the_model_is_wrong_in_one_view_alone() {
        assert_eq!(mask(&[vec![[FIGURE, WALL]], vec![[FIGURE; 2]; 8]].concat()), None);
    }
}
