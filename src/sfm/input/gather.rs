//! Listing the photos in folders, archives and videos, under the names that the model will use.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

use super::fix::{Fix, GEO_TXT, read_geo_txt};
use super::video::{self, Frame};
use super::{ffmpeg, heic};
use crate::core::Error;
use crate::core::io::{self, archive};
use crate::scene::{self, DatasetOptions, Wanted, is_photo};
use crate::sfm::progress::{Stage, Watch};

const VIDEOS: [&str; 10] = ["mp4", "mov", "m4v", "mkv", "webm", "avi", "mts", "m2ts", "mpg", "3gp"];
const RAWS: [&str; 8] = ["dng", "cr2", "cr3", "nef", "arw", "raf", "orf", "rw2"];
/// 360° cameras' own files, which hold each lens's picture apart.
const UNSTITCHED: [&str; 4] = ["insv", "insp", "360", "osv"];
/// A phone keeps a clip of up to this many seconds with each photo.
const LONGEST_LIVE_PHOTO: f64 = 5.0;
const MOST_PHOTOS: usize = 20_000;

pub struct Source {
    pub name: String,
    pub path: PathBuf,
    /// The file that it was converted from, whose EXIF stands for its own.
    pub original: Option<PathBuf>,
    pub mask: Option<PathBuf>,
    pub frame: Option<Frame>,
    /// From a list or from subtitles. It stands before that of the photo's own tags.
    pub fix: Option<Fix>,
    /// Whether it has a pose in the run that is being added to.
    pub is_posed: bool,
}

impl Source {
    pub fn new(name: String, path: PathBuf) -> Self {
        Self { name, path, original: None, mask: None, frame: None, fix: None, is_posed: false }
    }
}

fn is_video(path: &Path) -> bool {
    VIDEOS.contains(&io::extension(path).as_str())
}

fn is_heic(path: &Path) -> bool {
    ["heic", "heif", "hif"].contains(&io::extension(path).as_str())
}

fn is_unstitched(path: &Path) -> bool {
    UNSTITCHED.contains(&io::extension(path).as_str())
}

fn is_media(path: &Path) -> bool {
    let is_raw = RAWS.contains(&io::extension(path).as_str());
    is_photo(path) || is_heic(path) || is_video(path) || is_raw || is_unstitched(path)
}

/// Whether `path` is a video, an archive, or a folder with photos or videos.
pub fn holds_a_capture(path: &Path) -> bool {
    match path.is_dir() {
        true => !scene::capture_files(path, is_media).1.is_empty(),
        false => {
            path.is_file()
                && (is_video(path) || is_unstitched(path) || io::extension(path) == "zip")
        }
    }
}

/// OpenDroneMap keeps it among the photos, or beside their folder `images`.
fn geo_txt(photos: &Path) -> Option<PathBuf> {
    let beside = photos.ends_with("images").then(|| photos.with_file_name(GEO_TXT));
    [photos.join(GEO_TXT)].into_iter().chain(beside).find(|it| it.is_file())
}

/// Every file that solving `input` could read: its photos, videos or zip, any masks near them, and
/// the files that give places.
pub fn input_files(input: &Path, options: &DatasetOptions) -> Vec<PathBuf> {
    let home = if input.is_dir() { input } else { io::folder_of(input) };
    let given = |path: &Option<PathBuf>| scene::given(home, path.as_ref()?).ok();
    let mut files = match input.is_dir() {
        true => scene::capture_files(&given(&options.images).unwrap_or(home.into()), is_media).1,
        false => vec![input.to_owned()],
    };
    let folders: BTreeSet<_> =
        files.iter().flat_map(|it| it.ancestors().skip(1).take(2)).chain([home]).collect();
    let is_mask = |path: &PathBuf| {
        path.file_name().is_some_and(|it| it.to_string_lossy().to_lowercase().contains("mask"))
    };
    let near = folders.into_iter().flat_map(|it| it.read_dir().into_iter().flatten().flatten());
    let places: Vec<_> =
        near.map(|it| it.path()).filter(is_mask).chain(given(&options.masks)).collect();
    files.extend(
        places
            .into_iter()
            .flat_map(|it| [scene::below(&it, 4), vec![it]])
            .flatten()
            .filter(|it| is_photo(it)),
    );
    let places = files.iter().filter(|it| is_video(it)).filter_map(|it| video::subtitle_file(it));
    let lists =
        [home, &home.join("images")].map(geo_txt).into_iter().chain([options.survey.gcp.clone()]);
    files.extend(places.chain(lists.flatten()).collect::<Vec<_>>());
    files.sort();
    files.dedup();
    files
}

struct Gathering<'a, 'b> {
    /// Where frames and unpacked files go.
    scratch: &'a Path,
    options: &'a DatasetOptions,
    watch: &'a Watch<'b>,
    /// How many folders there are in `scratch`.
    made: usize,
    warnings: Vec<String>,
}

/// The photos in name order, and warnings of what was passed over.
pub fn gather(
    inputs: &[PathBuf],
    scratch: &Path,
    options: &DatasetOptions,
    watch: &Watch,
) -> Result<(Vec<Source>, Vec<String>)> {
    let mut gathering = Gathering { scratch, options, watch, made: 0, warnings: Vec::new() };
    let (mut all, mut prefixes, mut seen) = (Vec::new(), HashSet::new(), HashSet::new());
    let are_files = inputs.iter().all(|input| is_photo(input) || is_heic(input));
    let names_differ =
        inputs.iter().map(|it| it.file_stem()).collect::<HashSet<_>>().len() == inputs.len();
    for input in inputs {
        let real = input.canonicalize().with_context(|| Error::reading(input))?;
        if !seen.insert(real.clone()) {
            continue;
        }
        let mut sources = gathering.input(input).map_err(|error| naming(error, input))?;
        if inputs.len() > 1 && !(are_files && names_differ) {
            let stem = real.file_stem().unwrap_or_default().to_string_lossy();
            let numbered = (2..).map(|number| format!("{stem}-{number}"));
            let prefix = [stem.to_string()]
                .into_iter()
                .chain(numbered)
                .find(|it| prefixes.insert(it.to_lowercase()));
            sources.iter_mut().for_each(|it| {
                it.name = format!("{}/{}", prefix.as_deref().unwrap_or(""), it.name)
            });
        }
        all.extend(sources);
    }
    ensure!(
        all.len() <= MOST_PHOTOS,
        "there are {} photos, and the limit is {MOST_PHOTOS}",
        all.len()
    );
    if let Some(path) = &options.masks {
        ensure!(
            all.iter().any(|it| it.mask.is_some()),
            "{} has no mask for any photo",
            path.display()
        );
    }
    all.sort_by(|a, b| a.name.cmp(&b.name));
    Ok((all, gathering.warnings))
}

impl Gathering<'_, '_> {
    fn new_folder(&mut self) -> PathBuf {
        self.made += 1;
        self.scratch.join(self.made.to_string())
    }

    fn input(&mut self, input: &Path) -> Result<Vec<Source>> {
        let mut home = if input.is_dir() { input.into() } else { io::folder_of(input).to_owned() };
        if archive::is_zip(input) {
            home = self.new_folder();
            let is_needed =
                |it: &Path| is_media(it) || io::extension(it) == "srt" || it.ends_with(GEO_TXT);
            archive::unpack(input, &home, is_needed, |done, total| match done {
                0 => self.watch.begin(Stage::Reading, total),
                _ => self.watch.advance(1),
            })?;
        }
        let (folder, files) = match input.is_file() && io::extension(input) != "zip" {
            true => (home.clone(), vec![home.join(input.file_name().unwrap_or_default())]),
            false => {
                let images = self.options.images.as_deref().map(|path| scene::given(&home, path));
                scene::capture_files(&images.transpose()?.unwrap_or(home.clone()), is_media)
            }
        };
        let mut sources = self.files(&folder, &files)?;
        if let Some(path) = geo_txt(&folder).filter(|_| !self.options.survey.no_gps) {
            let fixes = read_geo_txt(&path)?;
            for Source { name, fix, .. } in &mut sources {
                let name = name.to_lowercase();
                *fix = fixes
                    .get(&name)
                    .or_else(|| fixes.get(name.rsplit('/').next()?))
                    .copied()
                    .or(*fix);
            }
            let is_unused = sources.iter().all(|it| it.fix.is_none());
            self.warnings
                .extend(is_unused.then(|| format!("{} names none of the photos", path.display())));
        }
        let wanted =
            sources.iter().map(|it| Wanted { name: &it.name, photo: Some(&it.path), named: None });
        let masks = scene::find_masks(&home, &folder, &wanted.collect::<Vec<_>>(), self.options)?;
        self.warnings.extend(masks.warnings);
        sources.iter_mut().zip(masks.files).for_each(|(source, mask)| source.mask = mask);
        Ok(sources)
    }

    fn files(&mut self, folder: &Path, files: &[PathBuf]) -> Result<Vec<Source>> {
        let name = |path: &Path| {
            path.strip_prefix(folder).unwrap_or(path).to_string_lossy().replace('\\', "/")
        };
        let source = Source::new;
        let mut sources: Vec<_> =
            files.iter().filter(|it| is_photo(it)).map(|it| source(name(it), it.clone())).collect();

        // A phone may keep one shot as a JPEG, a HEIC and a short video.
        let mut shots: HashSet<_> = sources.iter().map(|it| it.path.with_extension("")).collect();
        let heics: Vec<_> =
            files.iter().filter(|it| is_heic(it) && shots.insert(it.with_extension(""))).collect();
        let converted = self.new_folder();
        self.watch.begin(Stage::Reading, heics.len())?;
        let convert = |heic: &PathBuf| {
            let name = name(&heic.with_extension("jpg"));
            heic::convert(heic, &converted.join(&name)).with_context(|| Error::reading(heic))?;
            self.watch.advance(1)?;
            Ok(Source {
                original: Some(heic.clone()),
                ..source(name.clone(), converted.join(name))
            })
        };
        sources.extend(heics.into_par_iter().map(convert).collect::<Result<Vec<_>>>()?);

        let videos: Vec<_> = files.iter().filter(|it| is_video(it)).collect();
        let is_film = |video: &Path| {
            ffmpeg::describe(video).is_ok_and(|it| it.frames as f64 > LONGEST_LIVE_PHOTO * it.fps)
        };
        let is_poster =
            |shot: &PathBuf| videos.iter().any(|it| it.with_extension("") == *shot && is_film(it));
        if sources.len() >= 3 && !shots.iter().all(is_poster) {
            let passed = |video| {
                format!("{} is not used, as there are photos beside it: name it too", name(video))
            };
            let unused = videos.iter().find(|it| !shots.contains(&it.with_extension("")));
            self.warnings.extend(unused.map(|video| passed(video)));
            return Ok(sources);
        }
        if !videos.is_empty() {
            sources.clear();
        }
        for video in &videos {
            let frames = self.new_folder();
            let prefix =
                if videos.len() > 1 { name(video).replace('.', "_") + "/" } else { String::new() };
            let extracted = video::extract(video, self.made, &frames, self.watch)
                .map_err(|error| naming(error, video))?;
            self.warnings.extend(extracted.warning);
            for (path, frame, fix) in extracted.frames {
                let name = format!("{prefix}{}", path.file_name().unwrap_or_default().display());
                sources.push(Source { frame: Some(frame), fix, ..source(name, path) });
            }
        }
        if let Some(path) = files.iter().find(|it| is_unstitched(it)).filter(|_| sources.is_empty())
        {
            bail!(
                "{} is straight from a 360° camera: stitch it in the maker's app, and export it as an equirectangular MP4 or JPEG",
                name(path)
            );
        }
        match files.iter().find(|it| RAWS.contains(&io::extension(it).as_str())) {
            _ if !sources.is_empty() => Ok(sources),
            Some(raw) => {
                bail!("{} is a raw photo: develop the photos to JPEG or TIFF, all alike", name(raw))
            }
            None => bail!("it holds no photos (JPEG, PNG, WebP, TIFF or EXR) and no video"),
        }
    }
}

/// Names the file that was being read, unless the cause lies elsewhere.
fn naming(error: anyhow::Error, path: &Path) -> anyhow::Error {
    match error.downcast_ref() {
        Some(Error::Cancelled(_) | Error::Write { .. } | Error::Read { .. }) => error,
        _ => error.context(Error::reading(path)),
    }
}
