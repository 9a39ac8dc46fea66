//! A progress bar on a terminal, and a plain line now and then elsewhere.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

const LINE_EVERY: Duration = Duration::from_secs(2);

pub struct Meter {
    bar: ProgressBar,
    stage: String,
    total: usize,
    is_done: bool,
    pace: Pace,
    last_line: Instant,
}

impl Meter {
    pub fn new(stage: &str, total: usize) -> Self {
        let style = ProgressStyle::with_template("{bar:24.cyan/blue} {wide_msg}")
            .expect("the template is fixed");
        let bar = ProgressBar::new(total as u64)
            .with_style(style)
            .with_finish(indicatif::ProgressFinish::AndClear);
        Self {
            bar,
            stage: stage.into(),
            total,
            is_done: false,
            pace: Pace::default(),
            last_line: Instant::now(),
        }
    }

    pub fn is_for(&self, stage: &str, total: usize) -> bool {
        (self.stage.as_str(), self.total) == (stage, total)
    }

    /// The bar, for hiding it while something else is printed.
    pub fn bar(&self) -> ProgressBar {
        self.bar.clone()
    }

    /// Moves the bar, or returns a line if one is due.
    pub fn advance(&mut self, unit: &str, done: usize, detail: &str) -> Option<String> {
        let (stage, total) = (&self.stage, self.total);
        let outlook = self.pace.rate(Instant::now(), done).and_then(|rate| {
            let left =
                Duration::try_from_secs_f64(total.saturating_sub(done) as f64 / rate).ok()?;
            Some(format!("{} {unit}s/s  {:#} left", rounded(rate), HumanDuration(left)))
        });
        let parts =
            [format!("{stage}: {unit} {done}/{total}"), detail.into(), outlook.unwrap_or_default()];
        let line = Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join("  ");
        if std::io::stderr().is_terminal() {
            self.bar.set_position(done as u64);
            self.bar.set_message(line);
            return None;
        }
        let is_due = self.last_line.elapsed() >= LINE_EVERY || (done == total && !self.is_done);
        is_due.then(|| {
            (self.last_line, self.is_done) = (Instant::now(), done == total);
            line
        })
    }
}

/// Keeps two digits of a slow rate, since "0" reads as a stall.
fn rounded(rate: f64) -> String {
    let decimals = (1.0 - rate.log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{rate:.decimals$}")
}

/// Counts from the first report, since the time before it went on compiling kernels.
#[derive(Default)]
struct Pace(Option<(Instant, usize)>);

impl Pace {
    fn rate(&mut self, now: Instant, done: usize) -> Option<f64> {
        // Work that goes round again starts afresh.
        self.0.take_if(|it| done <= it.1);
        let (then, before) = *self.0.get_or_insert((now, done));
        (done > before).then(|| (done - before) as f64 / (now - then).as_secs_f64())
    }
}

#[test]
fn the_pace_leaves_out_the_time_to_the_first_report() {
    let (mut pace, start) = (Pace::default(), Instant::now());
    assert_eq!(pace.rate(start + Duration::from_secs(30), 2), None);
    assert_eq!(pace.rate(start + Duration::from_secs(32), 102), Some(50.0));
}

#[test]
fn a_slow_rate_is_not_rounded_to_zero() {
    assert_eq!(
        [1130.4, 12.3, 2.46, 0.174, 0.0031].map(rounded),
        ["1130", "12", "2.5", "0.17", "0.0031"]
    );
}
