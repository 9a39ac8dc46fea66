//! The fixes that a drone writes as a video's subtitles, in a .SRT file or in a track.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::fix::Fix;

const NUMBER: &str = r"([-+]?\d+(?:\.\d+)?)";

/// Each cue's start and end in seconds, and its fix.
#[derive(Default)]
pub struct Track(Vec<([f64; 2], Fix)>);

fn pattern(text: &str) -> Regex {
    Regex::new(&text.replace('#', NUMBER)).expect("a test uses each pattern")
}

fn number(pattern: &Regex, text: &str) -> Option<f64> {
    pattern.captures(text)?[1].parse().ok()
}

fn fix(cue: &str) -> Option<Fix> {
    // Some of DJI's models spell it "longtitude". A height over the start serves if there is no
    // other.
    static NAMED: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            "latitude *: *#",
            "longt?itude *: *#",
            "(?:abs_alt|altitude) *: *#",
            r"(?:rel_alt|BAROMETER|\bH)[ :]+#",
        ]
        .map(pattern)
    });
    static LISTED: LazyLock<Regex> = LazyLock::new(|| pattern(r"GPS ?\(#, ?#, ?[\d.-]+(M?)\)"));
    let [latitude, longitude, altitude, height] = NAMED.each_ref().map(|it| number(it, cue));
    let listed = || {
        let found = LISTED.captures(cue)?;
        let (first, second): (f64, f64) = (found[1].parse().ok()?, found[2].parse().ok()?);
        // The longitude comes first, but for the models that end with metres.
        let is_swapped = second.abs() > 90.0 || first.abs() <= 90.0 && !found[3].is_empty();
        Some(if is_swapped { (first, second) } else { (second, first) })
    };
    let (latitude, longitude) = latitude.zip(longitude).or_else(listed)?;
    Fix::new(latitude, longitude, altitude.or(height))
}

impl Track {
    pub fn parse(text: &str) -> Self {
        let timing = pattern(r"(\d+):(\d+):(\d+)[,.](\d{3}) *--> *(\d+):(\d+):(\d+)[,.](\d{3})");
        let cue = |(times, text): (regex_lite::Captures, &str)| {
            let seconds = |first: usize| {
                (first..)
                    .zip([3600.0, 60.0, 1.0, 1e-3])
                    .map(|(at, unit)| unit * times[at].parse().unwrap_or(0.0))
                    .sum()
            };
            Some(([seconds(1), seconds(5)], fix(text)?))
        };
        let mut cues: Vec<([f64; 2], _)> =
            timing.captures_iter(text).zip(timing.split(text).skip(1)).filter_map(cue).collect();
        cues.sort_by(|a, b| a.0[0].total_cmp(&b.0[0]));
        // A receiver updates a few times a second, and the cues between repeat its last fix.
        cues.dedup_by(|later, first| {
            let is_repeat = (later.1.place.latitude, later.1.place.longitude)
                == (first.1.place.latitude, first.1.place.longitude)
                && later.0[0] - first.0[0] < 1.0;
            first.0[1] = if is_repeat { later.0[1] } else { first.0[1] };
            is_repeat
        });
        Self(cues)
    }

    /// Interpolated between the fixes before and after, unless there is a gap.
    pub fn at(&self, seconds: f64) -> Option<Fix> {
        const SLACK: f64 = 0.1;
        let index = self.0.partition_point(|it| it.0[0] <= seconds + 1e-3).checked_sub(1)?;
        let ([start, end], mut fix) = Some(self.0[index]).filter(|it| seconds < it.0[1] + SLACK)?;
        if let Some(([next, _], after)) =
            self.0.get(index + 1).filter(|it| it.0[0] < end + SLACK && it.0[0] > start)
        {
            let between = |a: &mut f64, b: f64| {
                *a += if (b - *a).abs() < 180.0 {
                    (b - *a) * (seconds - start) / (next - start)
                } else {
                    0.0
                }
            };
            between(&mut fix.place.latitude, after.place.latitude);
            between(&mut fix.place.longitude, after.place.longitude);
            between(&mut fix.place.altitude, after.place.altitude);
        }
        Some(fix)
    }
}

#[test]
fn each_drones_cues_are_read_and_interpolated() {
    let cues: [fn(f64) -> String; 4] = [
        |it| {
            format!(
                "<font>[iso : 100] [latitude: {it}] [longitude: -83.25] [rel_alt: 5.0 abs_alt: 40.5] </font>"
            )
        },
        |it| format!("[latitude : {it}] [longtitude : -83.25] [altitude: 40.5]"),
        |it| format!("F/2.8, ISO 100, GPS (-83.25, {it}, 19), D 24.26m, H 40.5m, H.S 2.10m/s"),
        |it| format!("HOME(1.5,2.5)\r\nGPS({it},-83.25,0.0M) BAROMETER:40.5M"),
    ];
    for cue in cues {
        let text = format!(
            "1\n00:00:00,000 --> 00:00:01,000\n{}\n\n2\n00:00:01,000 --> 00:00:02,000\n{}\n",
            cue(41.0),
            cue(41.5)
        );
        let track = Track::parse(&text);
        assert_eq!(
            [0.5, 1.9, 3.0].map(|it| track.at(it)),
            [41.25, 41.5, 91.0].map(|it| Fix::new(it, -83.25, Some(40.5))),
            "{text}"
        );
        let mut random = crate::core::Random::new(&[1]);
        for _ in 0..100 {
            let mut broken = text.clone().into_bytes();
            broken[random.below(text.len())] = b"9-:\n."[random.below(5)];
            assert!(
                Track::parse(&String::from_utf8_lossy(&broken)).at(0.5).is_none_or(|it| it
                    .place
                    .latitude
                    .abs()
                    <= 90.0)
            );
        }
    }
}
