//! What a run was trained on and with, so that resuming can name a change.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::config::Config;
use super::prepare::Prepared;
use crate::core::io;
use crate::geometry::Pose;
use crate::scene::{Dataset, Fingerprint};

/// What must not change between a run and its resumption.
#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    pub config: Config,
    pub photos: Vec<(String, Fingerprint)>,
    /// A checksum of the points' positions.
    pub points: u32,
    /// A checksum of the depth maps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depths: Option<u32>,
}

impl Identity {
    pub fn of(prepared: &Prepared, dataset: &Dataset) -> Self {
        let positions: Vec<_> = dataset.points.iter().map(|point| point.position).collect();
        let photos = prepared.cache.entries.iter();
        Self {
            config: prepared.config.clone(),
            photos: photos.map(|it| (it.view.name.clone(), it.fingerprint.clone())).collect(),
            points: io::checksum(bytemuck::cast_slice(&positions)),
            depths: prepared.depths.as_ref().map(|it| it.checksum()),
        }
    }

    pub fn poses(&self) -> Vec<(String, Pose)> {
        self.photos.iter().filter_map(|(name, it)| Some((name.clone(), it.pose()?))).collect()
    }

    /// The identity that this release would have given the `saved` run, which another release
    /// began. It may find other masks or points, read a lens otherwise or cut a wide photo into
    /// faces, so only the photos' files and poses are held against the run.
    pub fn adopt(&self, saved: &Self) -> Self {
        let photo = |name: &'_ str| name.rsplit_once('#').map_or(name, |it| it.0).to_owned();
        let now: HashMap<_, _> = self.photos.iter().map(|(name, it)| (photo(name), it)).collect();
        let has_changed = |(name, it): &&(String, Fingerprint)| {
            now.get(&photo(name)).is_none_or(|now| !now.is_same_photo(it))
        };
        let changed: Vec<_> = saved.photos.iter().filter(has_changed).cloned().collect();
        Self {
            config: saved.config.clone(),
            photos: [self.photos.clone(), changed].concat(),
            ..*self
        }
    }

    /// The first thing that differs from the `saved` run, in words.
    pub fn difference(&self, saved: &Self) -> Option<String> {
        // How often a run is saved, where its files lie and whether it may end early do not change
        // what it has learnt.
        const FREE: [&str; 7] = [
            "schedule.least_gain",
            "checkpoint_every",
            "eval_every",
            "depths",
            "scene.model",
            "scene.images",
            "scene.masks",
        ];
        // These follow from the photos, so a change in those is the better explanation.
        const DERIVED: [&str; 3] = ["seeds.fill", "loss.faintest", "restraint."];
        let changed_setting = |ignored: &[&str]| {
            let matters = |(key, _): &(String, _)| {
                !FREE.contains(&key.as_str()) && !ignored.iter().any(|it| key.starts_with(it))
            };
            let settings =
                |it: &Self| it.config.settings().into_iter().filter(matters).collect::<Vec<_>>();
            let (key, was, is) =
                first_difference(&settings(saved), &settings(self), PartialEq::eq)?;
            let show =
                |value: Option<toml::Value>| value.map_or("unset".into(), |it| it.to_string());
            Some(format!("{key} was {} and is now {}", show(was), show(is)))
        };
        changed_setting(&DERIVED)
            .or_else(|| {
                first_difference(&saved.photos, &self.photos, Fingerprint::matches).map(|change| {
                    match change {
                        (name, None, _) => format!("the photo {name} is new"),
                        (name, _, None) => format!("the photo {name} is gone"),
                        (name, ..) => {
                            format!("the photo {name}, its mask or its camera has changed")
                        }
                    }
                })
            })
            .or_else(|| {
                (self.points != saved.points).then(|| "the scene's points have changed".into())
            })
            .or_else(|| (self.depths != saved.depths).then(|| "the depth maps have changed".into()))
            .or_else(|| changed_setting(&[]))
    }
}

type Change<T> = (String, Option<T>, Option<T>);

fn first_difference<T: Clone>(
    before: &[(String, T)],
    after: &[(String, T)],
    same: fn(&T, &T) -> bool,
) -> Option<Change<T>> {
    let [was, is] = [before, after]
        .map(|list| list.iter().cloned().collect::<std::collections::HashMap<_, _>>());
    let is_kept = |key| was.get(key).zip(is.get(key)).is_some_and(|(was, is)| same(was, is));
    let (key, _) = before.iter().chain(after).find(|(key, _)| !is_kept(key))?;
    Some((key.clone(), was.get(key).cloned(), is.get(key).cloned()))
}
