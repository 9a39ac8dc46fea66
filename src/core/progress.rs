//! The one way in which long work tells of its progress, and is asked to stop.

use std::fmt::{self, Display};
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};

use super::error::Error;

/// Something that long work has to say.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A stage has come this far. It may be gone through several times.
    #[non_exhaustive]
    Progress {
        /// What is being done, such as `training`.
        stage: &'a str,
        /// What is counted, such as `step`.
        unit: &'a str,
        /// How many are done.
        done: usize,
        /// How many there are, or 0 if that is not yet known.
        total: usize,
        /// Further figures, for a user to read.
        detail: &'a str,
    },
    /// What was found or chosen.
    Note(&'a str),
    /// What a user should know before trusting the result.
    Warning(&'a str),
}

type Listener = Box<dyn FnMut(Event) -> ControlFlow<()> + Send>;

/// Passes [`Event`]s to a listener, and keeps the warnings. Its clones share both. The default has
/// no listener.
#[derive(Clone, Default)]
pub struct Reporter(Arc<Mutex<(Option<Listener>, Vec<String>)>>);

impl Reporter {
    /// `listener` is called from several threads, one at a time. If it breaks at a progress event,
    /// the work ends with [`Error::Cancelled`].
    pub fn new(listener: impl FnMut(Event) -> ControlFlow<()> + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new((Some(Box::new(listener)), Vec::new()))))
    }

    /// The warnings so far, each once.
    pub fn warnings(&self) -> Vec<String> {
        self.0.lock().unwrap().1.clone()
    }

    fn send(&self, event: Event) -> ControlFlow<()> {
        self.0
            .lock()
            .unwrap()
            .0
            .as_mut()
            .map_or(ControlFlow::Continue(()), |listener| listener(event))
    }

    pub(crate) fn note(&self, message: impl Display) {
        _ = self.send(Event::Note(&message.to_string()));
    }

    pub(crate) fn warn(&self, message: impl Display) {
        let message = message.to_string();
        if !self.warnings().contains(&message) {
            _ = self.send(Event::Warning(&message));
            self.0.lock().unwrap().1.push(message);
        }
    }

    /// Fails if the listener asks to stop.
    pub(crate) fn progress(
        &self,
        stage: &str,
        unit: &str,
        done: usize,
        total: usize,
    ) -> Result<()> {
        self.progress_with([stage, unit, ""], done, total)
    }

    /// For work on many threads. Each call of the result counts one more of `total` as done.
    pub(crate) fn counter(
        &self,
        stage: &'static str,
        unit: &'static str,
        total: usize,
    ) -> impl Fn() -> Result<()> + Sync {
        let done = Mutex::new(0);
        move || {
            let mut done = done.lock().unwrap();
            *done += 1;
            self.progress(stage, unit, *done, total)
        }
    }

    pub(crate) fn progress_with(
        &self,
        [stage, unit, detail]: [&str; 3],
        done: usize,
        total: usize,
    ) -> Result<()> {
        let goes_on = self.send(Event::Progress { stage, unit, done, total, detail }).is_continue();
        ensure!(goes_on, Error::Cancelled(format!("stopped while {stage}")));
        Ok(())
    }
}

impl fmt::Debug for Reporter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Reporter")
    }
}
