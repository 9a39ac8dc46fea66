//! Results on stdout, and notes and warnings on stderr.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::Result;

use crate::{Camera, Dataset, Skipped, Splats, run};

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

/// Reads splats, and warns of any that were dropped.
pub fn read_splats(path: &Path) -> Result<Splats> {
    let (splats, dropped) = Splats::read(path)?;
    if dropped > 0 {
        warn(format_args!("dropped {dropped} splats of {} that are not finite", path.display()));
    }
    Ok(splats)
}

/// The cameras of the splats' run, if they have one. A broken file is only a warning.
pub fn run_cameras(splats: &Path) -> Vec<Camera> {
    let cameras = run::cameras_beside(splats);
    cameras.inspect_err(|error| warn(format_args!("{error:#}"))).unwrap_or_default()
}

/// Says which model was taken, if there was a choice, and what was skipped.
pub fn tell_of(scene: &Dataset, broken: &[Skipped]) {
    if !scene.other_models.is_empty() {
        let models = scene.other_models.len() + 1;
        note(format_args!(
            "using {}, the largest of {models} models (--model picks another)",
            scene.model.display()
        ));
    }
    scene.skip_warning(broken).iter().for_each(warn);
}
