//! Streamed SOG: lod-meta.json holds a tree of boxes, whose leaves name a run of splats in an
//! unzipped SOG for each level of detail.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use glam::Vec3;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::sog::{self, ANTIALIASED, META};
use crate::core::io::unfinished::{Unfinished, replace};
use crate::core::{Reporter, bounds, io};
use crate::geometry::FrameMark;
use crate::splats::format::Format;
use crate::splats::merge::merge;
use crate::splats::model::{Splat, Splats};
use crate::splats::quantise::{halve, in_morton_order, narrow_scales};

pub const NAME: &str = "lod-meta.json";
const VERSION: u32 = 1;
/// The most splats in a leaf, and about those in a file.
const LEAF: usize = 1 << 15;
const FILE: usize = 1 << 19;
/// Each level has half of the last one's splats. They go on until a phone can show all of one.
const LEVELS: [usize; 2] = [3, 10];
const FEW_ENOUGH: usize = 500_000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Index {
    #[serde(default)]
    version: u32,
    #[serde(default)]
    count: usize,
    #[serde(default)]
    counts: Vec<usize>,
    lod_levels: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    /// A backdrop that belongs to every level.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    environment: Option<String>,
    /// Our addition: a `FrameMark`.
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    gausplat: serde_json::Value,
    filenames: Vec<String>,
    tree: Node,
}

#[derive(Default, Serialize, Deserialize)]
struct Node {
    bound: Bound,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    children: Vec<Node>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    lods: BTreeMap<usize, Run>,
}

#[derive(Default, Serialize, Deserialize)]
struct Bound {
    min: Vec3,
    max: Vec3,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Run {
    file: usize,
    offset: usize,
    count: usize,
}

pub fn is_named(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().ends_with(NAME))
}

/// The finest level.
pub fn read(path: &Path) -> Result<Splats> {
    let index: Index = serde_json::from_reader(io::text(fs::File::open(path)?))?;
    ensure!(index.version <= VERSION, "it has version {}, and only 1 can be read", index.version);
    let (mut nodes, mut files) = (vec![&index.tree], BTreeMap::<_, Vec<Run>>::new());
    while let Some(node) = nodes.pop() {
        nodes.extend(&node.children);
        node.lods.get(&0).into_iter().for_each(|run| files.entry(run.file).or_default().push(*run));
    }
    let member = |name: &str| {
        let is_inside = |it| matches!(it, Component::Normal(_) | Component::CurDir);
        let (brief, path) = (io::excerpt(name, 80), io::folder_of(path).join(name));
        ensure!(Path::new(name).components().all(is_inside), "{brief} lies outside its folder");
        let splats = match path.ends_with(META) {
            true => sog::read_unpacked(&path),
            false => fs::File::open(&path).map_err(Into::into).and_then(Format::of(&path)?.read),
        };
        splats.context(brief)
    };
    let mut whole = Splats {
        antialiased: index.model.as_deref() == Some(ANTIALIASED),
        mark: FrameMark::from_json(&index.gausplat),
        ..Splats::default()
    };
    for (file, mut runs) in files {
        let name =
            index.filenames.get(file).context("its tree names a file that it does not list")?;
        let (part, mut end) = (member(name)?, 0);
        runs.sort_by_key(|run| (run.offset, run.count));
        for Run { offset, count, .. } in runs {
            let rows =
                part.rows.get(offset..offset.saturating_add(count)).filter(|_| offset >= end);
            let rows =
                rows.with_context(|| format!("its tree does not fit {}", io::excerpt(name, 80)))?;
            whole.append(part.with_rows(rows.into()));
            end = offset + count;
        }
    }
    index.environment.iter().try_for_each(|name| member(name).map(|it| whole.append(it)))?;
    Ok(whole)
}

/// Halves the longest side, and lists the leaves in the tree's order.
fn divide<'a>(rows: &'a mut [&'a Splat]) -> (Node, Vec<&'a [&'a Splat]>) {
    if rows.len() <= LEAF {
        return (Node::default(), vec![rows]);
    }
    let (near, far) = halve(rows, rows.len() / 2);
    let (near, far) = rayon::join(|| divide(near), || divide(far));
    (Node { children: vec![near.0, far.0], ..Node::default() }, [near.1, far.1].concat())
}

fn fill(node: &mut Node, leaves: &mut impl Iterator<Item = Node>) {
    node.children.iter_mut().for_each(|child| fill(child, leaves));
    match bounds(node.children.iter().flat_map(|it| [it.bound.min, it.bound.max])) {
        Some([min, max]) => node.bound = Bound { min, max },
        None => *node = leaves.next().expect("each leaf was made"),
    }
}

/// A leaf's splats at each level, counted from zero.
fn levels_of(mut leaf: Splats, levels: usize) -> Result<Vec<Vec<Splat>>> {
    leaf.move_origin(glam::DVec3::ZERO);
    let level = |level: usize| {
        let most = leaf.len().div_ceil(if level == 0 { 1 } else { 2 });
        merge(&mut leaf, most, None, &Reporter::default())?;
        Ok(in_morton_order(&leaf.rows).into_iter().copied().collect())
    };
    (0..levels).map(level).collect()
}

/// Writes a set into an empty folder, and holds only a file or two of each level in memory.
pub fn write(splats: &Splats, folder: &Path, reporter: &Reporter) -> Result<()> {
    ensure!(!splats.is_empty(), "it has no splats");
    let levels = (LEVELS[0]..LEVELS[1])
        .find(|it| splats.len() >> (it - 1) <= FEW_ENOUGH)
        .unwrap_or(LEVELS[1]);
    let mut rows: Vec<_> = splats.rows.iter().collect();
    let (mut tree, leaves) = divide(&mut rows);
    let (mut filenames, mut counts, mut nodes) =
        (Vec::<String>::new(), vec![0; levels], Vec::new());
    // For each level: the file that is being filled, and its splats.
    let mut open = vec![(0, Vec::new()); levels];
    // Files that are full are written while the next leaves are merged.
    let mut full = Vec::new();
    let write_all = |files: Vec<(Splats, PathBuf)>| {
        files.into_par_iter().try_for_each(|(part, meta)| write_part(part, io::folder_of(&meta)))
    };
    for batch in leaves.chunks(FILE / LEAF) {
        let leaf = |rows: &&[&Splat]| splats.with_rows(rows.iter().map(|it| **it).collect());
        let (written, merged): (_, Result<Vec<_>>) = rayon::join(
            || write_all(std::mem::take(&mut full)),
            || batch.par_iter().with_max_len(1).map(|it| levels_of(leaf(it), levels)).collect(),
        );
        written?;
        for leaf in merged? {
            let mut node = Node { bound: bound_of(&leaf[0]), ..Node::default() };
            for (level, (rows, (file, pending))) in leaf.into_iter().zip(&mut open).enumerate() {
                if pending.is_empty() {
                    let prefix = format!("{level}_");
                    let number = filenames.iter().filter(|it| it.starts_with(&prefix)).count();
                    *file = filenames.len();
                    filenames.push(format!("{prefix}{number}/{META}"));
                }
                node.lods
                    .insert(level, Run { file: *file, offset: pending.len(), count: rows.len() });
                counts[level] += rows.len();
                pending.extend(rows);
                if pending.len() + LEAF > FILE || nodes.len() + 1 == leaves.len() {
                    let part = Splats {
                        origin: Default::default(),
                        ..splats.with_rows(std::mem::take(pending))
                    };
                    full.push((part, folder.join(&filenames[*file])));
                }
            }
            nodes.push(node);
            reporter.progress("making levels of detail", "part", nodes.len(), leaves.len())?;
        }
    }
    write_all(full)?;
    fill(&mut tree, &mut nodes.into_iter());
    let (count, model) = (counts.iter().sum(), splats.antialiased.then(|| ANTIALIASED.into()));
    let index = Index {
        version: VERSION,
        count,
        counts,
        lod_levels: levels,
        model,
        environment: None,
        gausplat: serde_json::to_value(splats.mark)?,
        filenames,
        tree,
    };
    Ok(fs::write(folder.join(NAME), serde_json::to_vec(&index)?)?)
}

fn bound_of(rows: &[Splat]) -> Bound {
    let corners = rows.iter().flat_map(|it| {
        let reach = Vec3::from(it.log_scale).max_element().exp();
        [-reach, reach].map(|side| Vec3::from(it.position) + side)
    });
    let [min, max] = bounds(corners).unwrap_or_default();
    Bound { min, max }
}

fn write_part(part: Splats, folder: &Path) -> Result<()> {
    let mut part = std::borrow::Cow::Owned(part);
    narrow_scales(&mut part);
    sog::SOG.check_fit(&part)?;
    fs::create_dir(folder)?;
    let members = sog::members(&part, part.rows.iter().collect(), &Reporter::default())?;
    members.into_iter().try_for_each(|(name, bytes)| Ok(fs::write(folder.join(name), bytes)?))
}

/// Such as `0_12`: a level, and a file of it.
fn is_part(name: &str) -> bool {
    matches!(name.as_bytes(), [b'0'..=b'9', b'_', number @ ..] if number.iter().all(u8::is_ascii_digit))
}

/// The folders of the parts that an index lists, if it can be read.
fn parts(index: &Path) -> Vec<String> {
    let names = io::read_json::<Index>(index).map(|it| it.filenames).unwrap_or_default();
    names
        .iter()
        .filter_map(|it| it.strip_suffix("/meta.json"))
        .filter(|it| is_part(it))
        .map(Into::into)
        .collect()
}

/// What a set at `index` could replace, besides the older set there.
pub fn in_the_way(index: &Path) -> Vec<PathBuf> {
    let (older, beside) =
        (parts(index), io::folder_of(index).read_dir().into_iter().flatten().flatten());
    let is_foreign = |name: &str| is_part(name) && !older.iter().any(|it| it == name);
    beside.filter(|it| is_foreign(&it.file_name().to_string_lossy())).map(|it| it.path()).collect()
}

/// Moves the set that [`write`] left in `folder` to `index`, in place of any older one.
pub fn install(folder: &Path, index: &Path) -> Result<()> {
    let (new, home) = (parts(&folder.join(NAME)), io::folder_of(index));
    let bin = Unfinished::folder_in(home)?;
    for name in parts(index).iter().chain(&new).filter(|it| home.join(it).exists()) {
        fs::rename(home.join(name), bin.path().join(name))?;
    }
    new.iter().try_for_each(|name| fs::rename(folder.join(name), home.join(name)))?;
    Ok(replace(&folder.join(NAME), index)?)
}
