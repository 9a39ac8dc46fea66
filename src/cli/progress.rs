//! A progress bar on a terminal, and a plain line now and then elsewhere.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use super::messages::note;

const LINE_EVERY: Duration = Duration::from_secs(2);

pub struct Meter {
    bar: ProgressBar,
    unit: &'static str,
    total: usize,
    /// The time and the count at the start, and the time of the last plain line.
    start: (Instant, usize),
    last_line: Instant,
}

impl Meter {
    pub fn new(unit: &'static str, done: usize, total: usize) -> Self {
        let style = ProgressStyle::with_template("{bar:24.cyan/blue} {wide_msg}")
            .expect("the template is fixed");
        let bar = ProgressBar::new(total as u64)
            .with_style(style)
            .with_finish(indicatif::ProgressFinish::AndClear);
        Self { bar, unit, total, start: (Instant::now(), done), last_line: Instant::now() }
    }

    /// The bar, for hiding it while something else is printed.
    pub fn bar(&self) -> ProgressBar {
        self.bar.clone()
    }

    pub fn show(&mut self, done: usize, detail: &str) {
        let rate = (done - self.start.1) as f64 / self.start.0.elapsed().as_secs_f64();
        let left = Duration::try_from_secs_f64((self.total - done) as f64 / rate);
        let left = left.map_or(String::new(), |left| format!("  {:#} left", HumanDuration(left)));
        let (unit, total) = (self.unit, self.total);
        let line = format!("{unit} {done}/{total}  {detail}{rate:.0} {unit}s/s{left}");
        if std::io::stderr().is_terminal() {
            self.bar.set_position(done as u64);
            self.bar.set_message(line);
        } else if self.last_line.elapsed() >= LINE_EVERY || done == total {
            self.last_line = Instant::now();
            note(line);
        }
    }
}
