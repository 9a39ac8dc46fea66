//! Unpacking a zip, within limits.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::files::writing;
use super::names::extension;

const MOST_FILES: usize = 100_000;
/// Pictures hardly compress, so an archive that grows more than this is not a capture.
const MOST_GROWTH: u64 = 100;

pub fn is_zip(path: &Path) -> bool {
    extension(path) == "zip" && path.is_file()
}

/// Writes the files that are `wanted` into `folder`. Archives inside it stay packed.
/// `report` gets the files that are done, and their total.
pub fn unpack(
    zip: &Path,
    folder: &Path,
    wanted: impl Fn(&Path) -> bool,
    mut report: impl FnMut(usize, usize) -> Result<()>,
) -> Result<()> {
    let file = File::open(zip)?;
    let mut room = MOST_GROWTH * file.metadata()?.len();
    let mut archive = zip::ZipArchive::new(BufReader::new(file))?;
    ensure!(archive.len() <= MOST_FILES, "it has more than {MOST_FILES} files");
    for index in 0..archive.len() {
        report(index, archive.len())?;
        let member = archive.by_index(index)?;
        if let Some(name) = member.enclosed_name().filter(|name| member.is_file() && wanted(name)) {
            let size = member.size();
            room = room
                .checked_sub(size)
                .with_context(|| format!("it unpacks to over {MOST_GROWTH} times its size"))?;
            let mut bytes = member.take(size + 1);
            let copy = |out: &mut _| {
                ensure!(std::io::copy(&mut bytes, out)? == size, "its size is wrong");
                Ok(())
            };
            let written = writing(&folder.join(&name), copy);
            written
                .map_err(|error| anyhow::anyhow!("{}: {}", name.display(), error.root_cause()))?;
        }
    }
    Ok(())
}
