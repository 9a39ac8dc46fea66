//! Results on stdout, and notes, warnings and progress on stderr.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::sync::Mutex;

use anyhow::Result;

use super::progress::Meter;
use crate::core::Event;

static LATEST: Mutex<(String, usize, usize)> = Mutex::new((String::new(), 0, 0));
/// The one stage that is on show.
static METER: Mutex<Option<Meter>> = Mutex::new(None);

/// Names from files may hold control characters, which a terminal would act on.
fn printable(text: impl Display) -> String {
    text.to_string().replace(|it: char| it.is_control() && it != '\n', "\u{fffd}")
}

/// Writes a line above any progress bar.
fn write_line(mut to: impl Write, line: impl Display) -> std::io::Result<()> {
    let bar =
        METER.lock().unwrap().as_ref().map_or_else(indicatif::ProgressBar::hidden, Meter::bar);
    bar.suspend(|| writeln!(to, "{}", printable(line)))
}

/// A line on stderr. A closed terminal must not end a run, so failure is ignored.
pub fn note(message: impl Display) {
    write_line(std::io::stderr(), message).ok();
}

/// A result on stdout, whose reader may have had enough.
pub fn print(result: impl Display) -> Result<()> {
    end_progress();
    match write_line(std::io::stdout(), result) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn print_json(result: &impl serde::Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(result)?)
}

pub fn end_progress() {
    METER.lock().unwrap().take();
}

/// The stage that was last heard of, how much of it is done, and its total.
pub fn latest_progress() -> (String, usize, usize) {
    LATEST.lock().unwrap().clone()
}

pub fn show(event: Event) {
    match event {
        Event::Note(message) => note(message),
        Event::Warning(message) => note(format_args!("warning: {message}")),
        Event::Progress { stage, unit, done, total, detail } => {
            *LATEST.lock().unwrap() = (stage.into(), done, total);
            let mut meter = METER.lock().unwrap();
            meter.take_if(|it| !it.is_for(stage, total));
            // A stage whose total is not yet known shows nothing.
            let line = (total > 0).then(|| {
                meter.get_or_insert_with(|| Meter::new(stage, total)).advance(unit, done, detail)
            });
            drop(meter);
            line.flatten().inspect(|it| note(it));
        }
    }
}
