//! Photos on the host: each decoded once to check it, and kept while there is room.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};
use glam::UVec2;
use rayon::iter::Either;
use rayon::prelude::*;

use super::crispness::is_crisp;
use super::fingerprint::Fingerprint;
use super::photo::Photo;
use super::thumbnail::Thumbnail;
use super::undistorter::Undistorter;
use super::view::{Skipped, View};
use crate::core::{Error, Reporter};
use crate::geometry::Camera;
use crate::gpu::{Gpu, system_bytes};

/// Decoding takes up to about this many bytes a pixel. All decoders together may take an eighth of
/// the RAM, within these bounds.
const DECODING_BYTES: u64 = 12;
const DECODERS_BYTES: [u64; 2] = [2_000_000_000, 6_000_000_000];

pub struct CachedImage {
    pub view: View,
    pub thumbnail: Thumbnail,
    pub fingerprint: Fingerprint,
    pub has_transparency: bool,
    pub is_deep: bool,
    /// Whether the photo is too sharp to have been blurred.
    pub is_crisp: bool,
    pub cached: Option<Arc<Photo>>,
    /// Whether the view can give the photo again.
    pub can_reload: bool,
}

impl CachedImage {
    pub fn photo(&self) -> Result<Arc<Photo>> {
        let load = || {
            self.view.load().map(Arc::new).with_context(|| {
                Error::reading(self.view.path().unwrap_or(self.view.name.as_ref()))
            })
        };
        self.cached.clone().map_or_else(load, Ok)
    }
}

pub struct ImageCache {
    pub entries: Vec<CachedImage>,
    pub decoders: rayon::ThreadPool,
    pub reporter: Reporter,
}

impl ImageCache {
    /// Of pictures that were rendered, and so exist nowhere else.
    pub fn of_renders(renders: Vec<(Camera, Photo)>) -> Result<Self> {
        let entry = |(camera, photo): (Camera, Photo)| CachedImage {
            view: View::of_picture("", camera, Default::default()),
            thumbnail: Thumbnail::of(&photo),
            fingerprint: Fingerprint::default(),
            has_transparency: true,
            is_deep: false,
            is_crisp: true,
            cached: Some(Arc::new(photo)),
            can_reload: false,
        };
        let entries = renders.into_par_iter().map(entry).collect();
        Ok(Self { entries, decoders: decoders([])?, reporter: Reporter::default() })
    }

    /// The mean share of pixels that have detail, in the photos that `counts`.
    pub fn detail(&self, counts: impl Fn(&View) -> bool) -> f64 {
        let shares =
            self.entries.iter().filter(|it| counts(&it.view)).map(|it| it.thumbnail.detail);
        let (sum, count) = shares.fold((0.0, 0.0), |(sum, count), it| (sum + it, count + 1.0));
        sum / f64::max(count, 1.0)
    }

    /// Also returns the photos that turned out to be broken.
    pub fn decode(
        views: Vec<View>,
        cache_bytes: u64,
        reporter: &Reporter,
    ) -> Result<(Self, Vec<Skipped>)> {
        Self::decode_with(None, views, cache_bytes, reporter)
    }

    /// The same, with a GPU to undistort them.
    pub fn decode_with(
        gpu: Option<&Gpu>,
        views: Vec<View>,
        cache_bytes: u64,
        reporter: &Reporter,
    ) -> Result<(Self, Vec<Skipped>)> {
        let undistorter = gpu
            .filter(|it| !it.adapter().is_software())
            .and_then(|it| Undistorter::new(it, &views));
        let decoders = decoders(views.iter().map(|view| view.stored_size))?;
        let room = AtomicU64::new(cache_bytes);
        let entry = |(view, (photo, fingerprint)): (&View, (Photo, _))| {
            let bytes = 4 * (photo.texels.len() + photo.remainders.len()) as u64;
            let fits = room.try_update(Relaxed, Relaxed, |room| room.checked_sub(bytes)).is_ok();
            CachedImage {
                view: view.clone(),
                thumbnail: Thumbnail::of(&photo),
                fingerprint,
                has_transparency: photo.has_transparency(),
                is_deep: photo.is_deep(),
                is_crisp: is_crisp(&photo),
                cached: fits.then(|| Arc::new(photo)),
                can_reload: true,
            }
        };
        let load = |views: &[View]| match Fingerprint::load(views, undistorter.as_ref()) {
            Ok(loaded) => Either::Left(views.iter().zip(loaded).map(entry).collect::<Vec<_>>()),
            Err(error) => Either::Right(Skipped::new(views[0].photo_name(), &error)),
        };
        let photos: Vec<_> = views.chunk_by(View::shares_photo).collect();
        let count = reporter.counter("loading", "photo", photos.len());
        let load = |views| {
            let loaded = load(views);
            count().map(|()| loaded)
        };
        let loaded: Vec<_> = decoders
            .install(|| photos.into_par_iter().with_max_len(1).map(load).collect::<Result<_>>())?;
        let (entries, broken): (Vec<_>, _) = loaded.into_par_iter().partition_map(|it| it);
        let entries = entries.into_iter().flatten().collect();
        Ok((Self { entries, decoders, reporter: reporter.clone() }, broken))
    }
}

/// A thread a core, or fewer when the photos are huge.
pub fn decoders(sizes: impl IntoIterator<Item = UVec2>) -> Result<rayon::ThreadPool> {
    let largest = sizes.into_iter().map(|size| size.as_u64vec2().element_product()).max();
    let allowed = (system_bytes() / 8).clamp(DECODERS_BYTES[0], DECODERS_BYTES[1]);
    let threads = (allowed / (DECODING_BYTES * largest.unwrap_or(1))) as usize;
    let threads = threads.clamp(1, rayon::current_num_threads());
    Ok(rayon::ThreadPoolBuilder::new().num_threads(threads).build()?)
}
