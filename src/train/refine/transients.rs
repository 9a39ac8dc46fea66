//! Transients, such as passers-by: regions of a photo that the model lacks, where other photos
//! agree with the model.

use super::grid::{self, CELLS, Grid, SIDE};
use super::view_update::ViewUpdate;
use crate::geometry::Camera;

/// Of a region, this many cells and this share are suspect at least, and it covers this share of
/// the photo at most.
const FEWEST_SUSPECTS: usize = 5;
const SUSPECT_SHARE: f64 = 0.3;
const LARGEST: f64 = 0.4;
/// A region is transient only if the same place looks right from elsewhere: of the `NEAREST`
/// photos, `WITNESSES` must see each cell's place on average, and at most the share `DISSENT` may
/// have an error there too.
const NEAREST: usize = 32;
const WITNESSES: f64 = 3.0;
const DISSENT: f64 = 0.25;

/// The cells of `photo` to leave out. `depths` gives its cells' if they are needed.
pub fn find_transients(
    photo: usize,
    cameras: &[Camera],
    updates: &[Option<ViewUpdate>],
    depths: impl FnOnce() -> Vec<f64>,
) -> Option<Grid> {
    let ViewUpdate { suspect, doubtful, .. } = updates[photo].as_ref()?;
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
        .filter_map(|(_, (camera, it))| Some((camera.resized(grid::SIZE), &it.as_ref()?.doubtful)))
        .collect();
    let distance = |camera: &Camera| camera.position.distance(own.position);
    others.sort_by(|a, b| distance(&a.0).total_cmp(&distance(&b.0)));
    others.truncate(NEAREST);
    regions.retain(|cells| {
        let doubts = cells.iter().flat_map(|&cell| {
            let place = own.unproject(grid::place(cell).as_dvec2() + 0.5, depths[cell]);
            others.iter().filter_map(move |(camera, doubtful)| {
                let at = camera.sees(place)?.0;
                Some(doubtful.has(at.y as usize * SIDE + at.x as usize))
            })
        });
        let (seen, doubted) =
            (doubts.clone().count() as f64, doubts.filter(|&it| it).count() as f64);
        seen >= WITNESSES * cells.len() as f64 && doubted <= DISSENT * seen
    });
    Some(regions.into_iter().flatten().collect::<Grid>().grown()).filter(|it| !it.is_empty())
}
