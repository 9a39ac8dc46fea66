//! From a dataset to a trainer: first the work that can do without a GPU, so that one can open
//! meanwhile.

use anyhow::{Result, ensure};

use super::auto::Plan;
use super::background::Background;
use super::config::Config;
use super::depths::Depths;
use super::free_space::GpuFreeSpace;
use super::guides::{Guides, neighbours};
use super::init::Initial;
use super::memory::Room;
use super::refine::Refiner;
use super::schedule::Schedule;
use super::state::State;
use super::trainer::Trainer;
use crate::core::{Error, Reporter};
use crate::geometry::{FrameMark, SceneFrame};
use crate::gpu::Gpu;
use crate::scene::{
    CachedImage, Dataset, FreeSpace, ImageCache, Point, SceneProfile, Skipped, Sky, Visibility,
};

/// RAM for photos that do not fit on the GPU.
pub const CACHE_BYTES: u64 = 4_000_000_000;

pub enum Start {
    Fresh(Initial),
    Resumed(Box<State>),
}

pub struct Prepared {
    /// With nothing left on "auto".
    pub config: Config,
    pub plan: Plan,
    pub cache: ImageCache,
    pub broken: Vec<Skipped>,
    pub depths: Option<Depths>,
    neighbours: Vec<Vec<usize>>,
    some_points: Vec<Point>,
    visibility: Visibility,
    sky: Option<Sky>,
    profile: SceneProfile,
    swept_depth: Option<f64>,
    frame: SceneFrame,
}

impl Prepared {
    /// Chooses the settings and decodes the training photos. A `gpu` undistorts them faster.
    pub fn new(
        dataset: &Dataset,
        mut config: Config,
        (gpu, cache_bytes): (Option<&Gpu>, u64),
        reporter: &Reporter,
    ) -> Result<Self> {
        config.validate()?;
        let downscale = Plan::choose(&config, dataset).downscale;
        config.downscale = Some(downscale);
        let views = dataset.split_at_scale(config.training_split(), downscale);
        let (cache, broken) = ImageCache::decode_with(gpu, views, cache_bytes, reporter)?;
        dataset.ensure_usable(cache.entries.len(), &broken)?;
        let plan = Plan::choose_for(&config, dataset, &broken, cache.detail(|_| true));
        plan.fix(&mut config);
        let views: Vec<_> = cache.entries.iter().map(|entry| entry.view.clone()).collect();
        let cameras: Vec<_> = views.iter().map(|it| it.camera).collect();
        let (profile, points) = (dataset.profile(&views), &dataset.points);
        config.regularisation =
            config.regularisation.for_photos(&cache, &profile, config.background.is_some());
        config.regularisation = config.regularisation.against(plan.risk, config.surface);
        let has_alpha = cache.entries.iter().any(|entry| entry.has_transparency);
        // A background that is given or cut away leaves no place for a sky.
        let may_have_sky = !has_alpha && config.background.is_none_or(|it| it == Background::BLACK);
        let clears_air = config.floaters.free_space > 0.0 || config.floaters.near_decay > 0.0;
        let tracked = if clears_air { &points[..] } else { &[] };
        let (visibility, sky) = cache.decoders.install(|| {
            rayon::join(
                || Visibility::of(tracked, &views, |it| cache.entries[it].photo().ok()),
                || may_have_sky.then(|| Sky::find(&cache.entries, points, profile.up)).flatten(),
            )
        });
        config.background.get_or_insert(if has_alpha {
            Background::Random
        } else {
            Background::BLACK
        });
        Ok(Self {
            depths: config
                .depths
                .as_ref()
                .map(|it| Depths::load(it, &cache, points))
                .transpose()?,
            neighbours: neighbours(
                if config.surface { &cameras } else { &[] },
                points,
                profile.extent,
            ),
            some_points: Refiner::some_of(points),
            visibility,
            sky,
            config,
            plan,
            cache,
            broken,
            profile,
            swept_depth: dataset.swept_depth(),
            frame: dataset.frame,
        })
    }

    pub fn start(self, gpu: &Gpu, start: Start) -> Result<Trainer> {
        let Self { config, plan, cache, broken, depths, neighbours, some_points, .. } = self;
        let SceneProfile { extent, up, .. } = self.profile;
        let guides = Guides::new(gpu, &cache, depths.as_ref(), neighbours)?;
        let (centre, sky) = match &start {
            Start::Resumed(state) => {
                (state.extent.centre, self.sky.filter(|_| state.counters.has_sky))
            }
            Start::Fresh(initial) => {
                (extent.centre, self.sky.filter(|it| initial.has_far_background(it.horizon)))
            }
        };
        let ample_sky = sky.as_ref().filter(|it| it.is_ample);
        let free_space = (config.floaters.free_space > 0.0)
            .then(|| FreeSpace::carve(&self.visibility, ample_sky));
        let free_space =
            free_space.flatten().map(|it| GpuFreeSpace::upload(gpu, &it, centre)).transpose()?;
        let sizes = |saved: &[usize]| {
            let (least, saved) = (saved.iter().sum(), saved.to_vec());
            (plan.steps, Room { budget: plan.max_splats, least, saved })
        };
        let mut trainer = match start {
            Start::Resumed(state) => {
                let (extent, sizes) = (state.extent, sizes(&state.pages));
                let mut trainer = Trainer::allocate(
                    gpu,
                    cache,
                    config,
                    extent,
                    sizes,
                    state.precision,
                    |_, _| vec![],
                )?;
                trainer.restore(*state)?;
                trainer
            }
            Start::Fresh(mut initial) => {
                if let (Initial::Points(points), Some(depths)) = (&mut initial, depths) {
                    let count = config.geometry.depth_seeds * plan.max_splats as f64;
                    points.extend(depths.points(&cache, count as usize, &config));
                }
                let without_sky = |(index, it): (usize, &CachedImage)| {
                    let mut photo = it.thumbnail.photo.clone();
                    ample_sky.inspect(|sky| sky.mask(index, &mut photo.texels));
                    (it.view.camera, photo)
                };
                let thumbnails: Vec<_> =
                    cache.entries.iter().enumerate().map(without_sky).collect();
                let views: Vec<_> = thumbnails.iter().map(|it| (it.0, &it.1)).collect();
                let precision = initial.precision();
                let splats = |room, schedule: &Schedule| {
                    initial.splats(&views, extent, self.swept_depth, sky.as_ref(), room, schedule)
                };
                let solved = cache.entries.iter().map(|it| it.view.shutter);
                let shutters = Vec::from_iter(solved.filter(|_| config.detect.rolling_shutter));
                let mut trainer =
                    Trainer::allocate(gpu, cache, config, extent, sizes(&[]), precision, splats)?;
                for (photo, shutter) in trainer.refiner.corrections.photos.iter_mut().zip(shutters)
                {
                    photo.shutter = shutter;
                }
                trainer
            }
        };
        ensure!(
            trainer.model().splats() > 0,
            "there is nothing to start from: no points, and every photo is masked"
        );
        (trainer.skipped, trainer.up, trainer.guides) = (broken, up, guides);
        trainer.mark = Some(FrameMark::unmoved(self.frame));
        trainer.refiner.set_points(some_points);
        (trainer.free_space, trainer.near) = (free_space, self.visibility.near);
        trainer.counters.has_sky = sky.is_some();
        trainer.depth = self.profile.depth;
        trainer.horizon = sky.map_or(f32::MAX, |it| it.horizon.radius as f32);
        Ok(trainer)
    }
}

impl Trainer {
    /// Decodes the photos, takes the GPU memory that training needs, and places the first splats.
    /// If the memory allows fewer splats than planned, [`Self::progress`] shows it.
    pub fn new(gpu: &Gpu, dataset: &Dataset, config: Config) -> Result<Self, Error> {
        let initial = match &config.init {
            Some(path) => Initial::read(path)?,
            None => Initial::of_dataset(dataset)?,
        };
        Ok(Prepared::new(dataset, config, (Some(gpu), CACHE_BYTES), &Reporter::default())?
            .start(gpu, Start::Fresh(initial))?)
    }
}
