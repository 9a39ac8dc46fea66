//! Results on stdout, and notes and warnings on stderr.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::Result;

use crate::{Dataset, Skipped, Splats};

/// Names from files may hold control characters, which a terminal would act on.
fn printable(text: impl Display) -> String {
    text.to_string().replace(|it: char| it.is_control() && it != '\n', "\u{fffd}")
}

/// A line on stderr. A closed terminal must not end a run, so failure is ignored.
pub fn note(message: impl Display) {
    writeln!(std::io::stderr(), "{}", printable(message)).ok();
}

pub fn warn(message: impl Display) {
    note(format_args!("warning: {message}"));
}

/// A result on stdout, whose reader may have had enough.
pub fn print(result: impl Display) -> Result<()> {
    match writeln!(std::io::stdout(), "{}", printable(result)) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn print_json(result: &impl serde::Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(result)?)
}

/// Reads splats, and says what was dropped or assumed.
pub fn read_splats(path: &Path) -> Result<Splats> {
    read_whole(path).inspect(|splats| tell_of_axes(splats, path, false))
}

pub fn tell_of_axes(splats: &Splats, path: &Path, is_y_up: bool) {
    let axes = match is_y_up {
        true => "y up and z backward",
        false => "a PLY's, with y down and z forward (`convert --spz-y-up` takes y up)",
    };
    if splats.has_assumed_axes {
        note(format_args!("{} names no axes: assuming {axes}", path.display()));
    }
}

/// Reads splats, and warns of any that were dropped.
pub fn read_whole(path: &Path) -> Result<Splats> {
    let (splats, dropped) = Splats::read(path)?;
    if dropped > 0 {
        warn(format_args!("dropped {dropped} splats of {} that are not finite", path.display()));
    }
    Ok(splats)
}

/// Says which model was taken if there was a choice, how many photos have masks, and what is amiss.
pub fn tell_of(scene: &Dataset, broken: &[Skipped]) {
    let source = &scene.source;
    if !source.other_models.is_empty() {
        let (models, model) = (source.other_models.len() + 1, source.model.display());
        note(format_args!(
            "of {models} models, using {model}, {} (--model picks another)",
            source.reason
        ));
    }
    tell_of_masks(scene);
    scene.warnings().iter().chain(&scene.skip_warning(broken)).for_each(warn);
}

pub fn tell_of_masks(scene: &Dataset) {
    let masked = scene.photos().filter(|view| view.mask.is_some()).count();
    note(format_args!("{masked} of {} photos have masks", scene.photos().count()));
}
