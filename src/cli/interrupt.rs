//! Ctrl-C and SIGTERM.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;

use super::messages::note;

pub const EXIT_CODE: u8 = 130;

/// A signal ended the command.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Interrupted(pub String);

static RESPONSE: OnceLock<&str> = OnceLock::new();
static ASKED: AtomicBool = AtomicBool::new(false);

/// A signal exits at once until `defer` is called.
pub fn catch() -> Result<()> {
    Ok(ctrlc::set_handler(|| match RESPONSE.get() {
        Some(response) if !ASKED.swap(true, Relaxed) => {
            note(format_args!("\n{response}; Ctrl-C again exits at once"));
        }
        _ => std::process::exit(EXIT_CODE.into()),
    })?)
}

/// From now on the first signal prints `response` and leaves the command to notice `asked`.
pub fn defer(response: &'static str) {
    RESPONSE.get_or_init(|| response);
}

pub fn asked() -> bool {
    ASKED.load(Relaxed)
}
