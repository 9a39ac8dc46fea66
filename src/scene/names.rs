//! Matching the names in a model to files, after systems and people have changed them.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::folders::entries;
use crate::core::io;

const EXTENSIONS: [&str; 7] = ["png", "tif", "tiff", "webp", "jpg", "jpeg", "exr"];

/// Ways to reduce a name, each forgiving more than the last. A reduced name counts only when it
/// fits a single file.
const KEYS: [fn(&str) -> String; 4] = [
    str::to_owned,
    fold,
    |name| fold(stem(name)),
    // A name saved in another code page keeps only its ASCII.
    |name| fold(stem(name)).chars().filter(char::is_ascii).collect(),
];

/// Case, macOS's split accents, and what becomes of spaces.
fn fold(name: &str) -> String {
    name.trim().nfc().collect::<String>().to_lowercase().replace("%20", "_").replace(' ', "_")
}

/// Without the extensions of pictures, raw ones too, however many conversions have piled up.
pub fn stem(name: &str) -> &str {
    const UNREADABLE: [&str; 10] =
        ["heic", "heif", "avif", "bmp", "dng", "cr2", "cr3", "nef", "arw", "raf"];
    let is_picture = |extension: &str| {
        EXTENSIONS.iter().chain(&UNREADABLE).any(|it| it.eq_ignore_ascii_case(extension))
    };
    match name.rsplit_once('.') {
        Some((rest, extension)) if is_picture(extension) => stem(rest),
        _ => name,
    }
}

pub fn is_photo(path: &Path) -> bool {
    EXTENSIONS.contains(&io::extension(path).as_str())
}

/// The name of the photo whose mask this says it is, as `a.jpg.mask.png` and `a_mask.png` do.
pub fn unmarked(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy();
    let (photo, mark) = stem(&name).rsplit_once(['.', '_', '-', ' '])?;
    mark.eq_ignore_ascii_case("mask").then(|| photo.into())
}

/// What the names of a photo and of its masks have in common.
pub fn key(path: &Path) -> String {
    let name = || path.file_name().unwrap_or_default().to_string_lossy().into();
    fold(stem(&unmarked(path).unwrap_or_else(name)))
}

/// A folder's photos or subfolders, under each kind of key. A key that fits several has none.
#[derive(Default)]
struct Index([HashMap<String, Option<PathBuf>>; KEYS.len()]);

impl Index {
    fn add(&mut self, path: &Path) {
        self.add_as(&path.file_name().unwrap_or_default().to_string_lossy(), path);
    }

    fn add_as(&mut self, name: &str, path: &Path) {
        // One photo in several formats is still one photo: take the least lossy.
        let rank = |path: &Path| EXTENSIONS.iter().position(|it| *it == io::extension(path));
        let better = |other: PathBuf| {
            let is_one_photo = stem(&other.to_string_lossy()) == stem(&path.to_string_lossy());
            is_one_photo.then(|| if rank(path) < rank(&other) { path.into() } else { other })
        };
        for (paths, key) in self.0.iter_mut().zip(KEYS) {
            let entry = paths.entry(key(name));
            entry.and_modify(|it| *it = it.take().and_then(better)).or_insert(Some(path.into()));
        }
    }

    /// The match, and how much had to be forgiven.
    fn get(&self, name: &str) -> Option<(PathBuf, usize)> {
        let levels = if name.is_ascii() { KEYS.len() - 1 } else { KEYS.len() };
        (0..levels).find_map(|level| Some((self.0[level].get(&KEYS[level](name))?.clone()?, level)))
    }
}

#[derive(Default)]
struct Listing {
    photos: Index,
    /// Under their photos' names.
    marked_masks: Index,
    folders: Index,
}

/// Lists each folder once, however many names are looked up in it.
#[derive(Default)]
pub struct Finder(HashMap<PathBuf, Listing>);

impl Finder {
    /// The photo under `root` for each name. No two names get the same one by guesswork.
    pub fn find_all<'a>(
        &mut self,
        root: &Path,
        names: impl Iterator<Item = &'a str>,
    ) -> Vec<Option<PathBuf>> {
        let exact = |name: &str| Some((root.join(name), 0)).filter(|it| it.0.is_file());
        let find = |name| exact(name).or_else(|| self.find(root, name, |it| &it.photos));
        Self::settled(names.map(find).collect())
    }

    /// As [`Self::find_all`], for masks whose names say that they are.
    pub fn find_marked<'a>(
        &mut self,
        root: &Path,
        names: impl Iterator<Item = &'a str>,
    ) -> Vec<Option<PathBuf>> {
        Self::settled(names.map(|name| self.find(root, name, |it| &it.marked_masks)).collect())
    }

    fn settled(found: Vec<Option<(PathBuf, usize)>>) -> Vec<Option<PathBuf>> {
        // For each file, the least that a name's match forgave, and how many names forgave that.
        let mut claims = HashMap::<&PathBuf, (usize, usize)>::new();
        for (path, forgiven) in found.iter().flatten() {
            let claim = claims.entry(path).or_insert((*forgiven, 0));
            match forgiven.cmp(&claim.0) {
                Ordering::Less => *claim = (*forgiven, 1),
                Ordering::Equal => claim.1 += 1,
                Ordering::Greater => {}
            }
        }
        let wins =
            |(path, forgiven): &&(PathBuf, usize)| *forgiven == 0 || claims[path] == (*forgiven, 1);
        found.iter().map(|it| it.as_ref().filter(wins).map(|(path, _)| path.clone())).collect()
    }

    /// As [`Self::find_all`], under COLMAP's names for masks: `a.jpg.png` first, and then `a.png`.
    pub fn find_masks<'a>(
        &mut self,
        root: &Path,
        names: impl Iterator<Item = &'a str>,
    ) -> Vec<Option<PathBuf>> {
        let names: Vec<_> = names.map(|name| format!("{name}.png")).collect();
        self.find_all(root, names.iter().map(String::as_str))
    }

    /// Leading folders may be another machine's, so they are dropped one by one.
    fn find(
        &mut self,
        root: &Path,
        name: &str,
        among: fn(&Listing) -> &Index,
    ) -> Option<(PathBuf, usize)> {
        let parts: Vec<_> = name.split('/').filter(|part| !["", "."].contains(part)).collect();
        let (file, folders) = parts.split_last()?;
        (0..=folders.len()).find_map(|dropped| {
            let descend = |folder: PathBuf, part: &&str| match *part {
                ".." => Some(folder.join(part)),
                _ => Some(self.listing(folder).folders.get(part)?.0),
            };
            let folder = folders[dropped..].iter().try_fold(root.to_owned(), descend)?;
            let (path, level) = among(self.listing(folder)).get(file)?;
            Some((path, 1 + level + dropped * KEYS.len()))
        })
    }

    fn listing(&mut self, folder: PathBuf) -> &Listing {
        self.0.entry(folder).or_insert_with_key(|folder| {
            let mut listing = Listing::default();
            for path in entries(folder) {
                if is_photo(&path) {
                    listing.photos.add(&path);
                    unmarked(&path).inspect(|name| listing.marked_masks.add_as(name, &path));
                } else if path.is_dir() {
                    listing.folders.add(&path);
                }
            }
            listing
        })
    }
}

/// All of these names have the same ASCII, so a search among those alike would take minutes.
#[test]
fn twenty_thousand_chinese_names_are_told_apart() {
    let name = |index: u32| {
        let digits = [index / 200, index % 200].map(|it| char::from_u32(0x4e00 + it).unwrap());
        format!("照片{}{}.jpg", digits[0], digits[1])
    };
    let (names, mut photos): (Vec<_>, _) = ((0..20_000).map(name).collect(), Index::default());
    let is_there = |index: usize| !index.is_multiple_of(4);
    (0..names.len()).filter(|&it| is_there(it)).for_each(|it| photos.add(names[it].as_ref()));
    let mut finder =
        Finder(HashMap::from([("none".into(), Listing { photos, ..Default::default() })]));
    let found = finder.find_all("none".as_ref(), names.iter().map(String::as_str));
    for (index, (name, found)) in names.iter().zip(found).enumerate() {
        assert_eq!(found, is_there(index).then(|| name.into()));
    }
}
