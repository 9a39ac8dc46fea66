//! A progress bar on a terminal, and a plain line now and then elsewhere.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use super::messages::note;

const LINE_EVERY: Duration = Duration::from_secs(2);

pub struct Meter {
    bar: ProgressBar,
    title: String,
    unit: &'static str,
    is_done: bool,
    pace: Pace,
    last_line: Instant,
}

impl Meter {
    pub fn new(unit: &'static str) -> Self {
        let style = ProgressStyle::with_template("{bar:24.cyan/blue} {wide_msg}")
            .expect("the template is fixed");
        let bar = ProgressBar::no_length()
            .with_style(style)
            .with_finish(indicatif::ProgressFinish::AndClear);
        Self {
            bar,
            title: String::new(),
            unit,
            is_done: false,
            pace: Pace::default(),
            last_line: Instant::now(),
        }
    }

    pub fn titled(title: &str, unit: &'static str) -> Self {
        Self { title: format!("{title}: "), ..Self::new(unit) }
    }

    /// The bar, for hiding it while something else is printed.
    pub fn bar(&self) -> ProgressBar {
        self.bar.clone()
    }

    pub fn show(&mut self, done: usize, total: usize, detail: &str) {
        let (title, unit) = (&self.title, self.unit);
        let outlook = self.pace.rate(Instant::now(), done).and_then(|rate| {
            let left =
                Duration::try_from_secs_f64(total.saturating_sub(done) as f64 / rate).ok()?;
            Some(format!("{} {unit}s/s  {:#} left", rounded(rate), HumanDuration(left)))
        });
        let line = format!("{title}{unit} {done}/{total}  {detail}{}", outlook.unwrap_or_default());
        if std::io::stderr().is_terminal() {
            self.bar.set_length(total as u64);
            self.bar.set_position(done as u64);
            self.bar.set_message(line);
        } else if self.last_line.elapsed() >= LINE_EVERY || (done == total && !self.is_done) {
            (self.last_line, self.is_done) = (Instant::now(), done == total);
            note(line.trim_end());
        }
    }
}

/// Keeps two digits of a slow rate, since "0" reads as a stall.
fn rounded(rate: f64) -> String {
    let decimals = (1.0 - rate.log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{rate:.decimals$}")
}

/// A meter for each stage of some work in turn.
#[derive(Default)]
pub struct Stages(Option<((&'static str, usize), Meter)>);

impl Stages {
    /// A stage whose total is not yet known shows nothing.
    pub fn show(&mut self, stage: &'static str, unit: &'static str, done: usize, total: usize) {
        self.0.take_if(|it| it.0 != (stage, total));
        if total > 0 {
            let begin = || ((stage, total), Meter::titled(stage, unit));
            self.0.get_or_insert_with(begin).1.show(done, total, "");
        }
    }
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
