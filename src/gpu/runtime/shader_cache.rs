//! Shaders kept on disk between runs. The cache only saves time: whatever goes wrong with it,
//! the kernel is translated again.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::launch::Variant;
use super::shader::Shader;
use crate::core::io::{cache, checksum};

/// The most pairs of a build and an adapter whose shaders are kept.
const MOST_SETS: usize = 8;
const SET_PREFIX: &str = "shaders-";

/// The shaders of one build on one adapter and driver.
pub struct ShaderCache {
    folder: PathBuf,
}

impl ShaderCache {
    /// None if there is no place for it, or if the linker gave this binary no identity.
    pub fn open(adapter: impl Hash) -> Option<Self> {
        Some(Self::within(&cache::folder()?, (buildid::build_id()?, adapter)))
    }

    fn within(root: &Path, identity: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        identity.hash(&mut hasher);
        Self { folder: root.join(format!("{SET_PREFIX}{:016x}", hasher.finish())) }
    }

    pub fn get_or(
        &self,
        variant: Variant,
        make: impl FnOnce() -> Result<Shader>,
    ) -> Result<Shader> {
        let Variant { path, threads, switches, .. } = variant;
        let file =
            self.folder.join(format!("{}-{threads}-{switches}.wgsl", path.replace("::", ".")));
        read(&file).or_else(|_| {
            let shader = make()?;
            self.write(&file, &shader).ok();
            Ok(shader)
        })
    }

    /// A file is WGSL under two comments: the checksum of the rest, and the buffers written.
    fn write(&self, file: &Path, shader: &Shader) -> Result<()> {
        if !self.folder.exists() {
            fs::create_dir_all(&self.folder)?;
            self.drop_old_sets()?;
        }
        let body = format!("//{}\n{}", serde_json::to_string(&shader.writes)?, shader.wgsl);
        // Another run sees the whole file or none.
        let mut unfinished = tempfile::NamedTempFile::new_in(&self.folder)?;
        write!(unfinished, "{}{body}", seal(file, &body))?;
        unfinished.persist(file)?;
        Ok(())
    }

    fn drop_old_sets(&self) -> Result<()> {
        let entries = fs::read_dir(self.folder.with_file_name(""))?.flatten();
        let mut sets: Vec<_> = entries
            .filter(|it| it.file_name().to_string_lossy().starts_with(SET_PREFIX))
            .filter(|it| it.path() != self.folder)
            .filter_map(|it| Some((it.metadata().ok()?.modified().ok()?, it.path())))
            .collect();
        sets.sort();
        for (_, set) in sets.iter().rev().skip(MOST_SETS - 1) {
            fs::remove_dir_all(set).ok();
        }
        Ok(())
    }
}

/// Covers the names of the file and its set too, so that a misplaced shader is not taken.
fn seal(file: &Path, body: &str) -> String {
    let names = file.iter().rev().take(2).flat_map(|it| it.as_encoded_bytes());
    let sealed: Vec<u8> = names.copied().chain(body.bytes()).collect();
    format!("//{:08x}\n", checksum(&sealed))
}

fn read(file: &Path) -> Result<Shader> {
    let text = fs::read_to_string(file)?;
    let (first, body) = text.split_at(text.find('\n').map_or(0, |end| end + 1));
    ensure!(first == seal(file, body), "it is damaged");
    let (writes, wgsl) = body.split_once('\n').unwrap_or_default();
    Ok(Shader { writes: serde_json::from_str(writes.trim_start_matches('/'))?, wgsl: wgsl.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    const BLUR: Variant = Variant { path: "a::blur", threads: 64, switches: 1, is_checked: true };

    /// The text of the shader that the cache gives, when it would translate to `fresh`.
    fn text(cache: &ShaderCache, variant: Variant, fresh: &str) -> String {
        let made = || Ok(Shader { writes: vec![false, true], wgsl: fresh.into() });
        let shader = cache.get_or(variant, made).unwrap();
        assert_eq!(shader.writes, [false, true]);
        shader.wgsl
    }

    #[test]
    fn serves_only_the_same_variant_of_the_same_build_and_driver() {
        let root = tempfile::tempdir().unwrap();
        let cache = |build, driver| ShaderCache::within(root.path(), (build, driver));
        assert_eq!(text(&cache(1, "580"), BLUR, "first\nline"), "first\nline");
        assert_eq!(text(&cache(1, "580"), BLUR, "second"), "first\nline");
        assert_eq!(text(&cache(2, "580"), BLUR, "third"), "third");
        assert_eq!(text(&cache(1, "590"), BLUR, "fourth"), "fourth");
        assert_eq!(text(&cache(1, "580"), Variant { switches: 0, ..BLUR }, "fifth"), "fifth");
    }

    #[test]
    fn repairs_a_file_that_is_cut_short_or_changed_anywhere() {
        let root = tempfile::tempdir().unwrap();
        let cache = ShaderCache::within(root.path(), 1);
        text(&cache, BLUR, "old");
        let file = cache.folder.read_dir().unwrap().next().unwrap().unwrap().path();
        let sound = fs::read(&file).unwrap();
        for at in 0..sound.len() {
            let mut changed = sound.clone();
            changed[at] ^= 1 << (at % 8);
            for damaged in [&changed, &sound[..at]] {
                fs::write(&file, damaged).unwrap();
                assert_eq!(text(&cache, BLUR, "new"), "new");
                assert_eq!(text(&cache, BLUR, "newer"), "new");
            }
        }
    }

    #[test]
    fn works_where_nothing_can_be_written_and_when_shared() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(text(&ShaderCache::within(file.path(), 1), BLUR, "made"), "made");

        let (root, long) = (tempfile::tempdir().unwrap(), "fn main() {}\n".repeat(20_000));
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    assert!(text(&ShaderCache::within(root.path(), 1), BLUR, &long) == long);
                });
            }
        });
    }

    #[test]
    fn keeps_a_few_sets_and_whatever_else_is_there() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("photos")).unwrap();
        for build in 0..2 * MOST_SETS {
            text(&ShaderCache::within(root.path(), build), BLUR, "made");
        }
        assert_eq!(root.path().read_dir().unwrap().count(), MOST_SETS + 1);
        assert!(root.path().join("photos").exists());
    }
}
