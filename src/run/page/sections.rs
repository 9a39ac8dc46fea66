//! The page's sections in order.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;
use glam::DVec3;
use image::RgbImage;

use super::charts::{chart, table};
use super::plan::{OVERLAPS, Plan, picture_uri};
use crate::core::io::escaped;
use crate::run::curve::Row;
use crate::run::report::Report;
use crate::scene::{Dataset, Skipped, View};
use crate::sfm::{Findings, residual_table};

const STYLE: &str = include_str!("style.css");
const MOST_ROWS: usize = 200;
const MOST_LENSES: usize = 12;

/// The sections on the capture, which are made while the run trains.
pub struct SceneFacts {
    summary: Vec<[String; 2]>,
    sections: String,
    /// Those of solving, which another command may have done.
    warnings: Vec<String>,
}

pub struct Page<'a> {
    pub name: &'a str,
    pub scene: SceneFacts,
    pub report: &'a Report,
    pub curve: &'a [Row],
    /// Each a render beside its photo, as a URI.
    pub previews: Vec<String>,
}

fn section(title: &str, lead: &str, body: &str) -> String {
    if body.is_empty() { String::new() } else { format!("<h2>{title}</h2><p>{lead}</p>{body}") }
}

/// Leaves of each path that is not a photo's name only its last part.
fn without_paths(text: &str) -> String {
    static FOLDERS: LazyLock<regex_lite::Regex> = LazyLock::new(|| {
        regex_lite::Regex::new(r#"(^|[\s'"(])(?:[A-Za-z]:|\.\.?|~)?[/\\](?:[^/\\:,]*[/\\])*"#)
            .expect("a test uses it")
    });
    FOLDERS.replace_all(text, "$1").into()
}

impl SceneFacts {
    pub fn of(scene: &Dataset, broken: &[Skipped], up: DVec3) -> Result<Self> {
        let findings = Findings::beside(&scene.source.model).ok().flatten();
        let mut summary = vec![
            ["Photos".into(), scene.photos().count().to_string()],
            ["Sparse points".into(), scene.points.len().to_string()],
        ];
        summary.extend(
            findings.iter().map(|it| {
                ["Reprojection error".into(), format!("{:.2} pixels", it.reprojection_px)]
            }),
        );
        let place = scene.geo.map_or("None: the model has no known scale".into(), |geo| match geo
            .accuracy
        {
            Some(it) => {
                format!("By {}, good to {it}", if it.by_control { "control points" } else { "GPS" })
            }
            None => "From the program that made the poses".to_owned(),
        });
        summary.push(["Geo-reference".into(), place]);
        let Findings { omitted, weak_ties, gps, control, warnings, .. } =
            findings.unwrap_or_default();

        let (plan, weak) = (
            Plan::new(scene, up),
            Vec::from_iter(weak_ties.iter().flat_map(|it| &it.between).map(String::as_str)),
        );
        let key = OVERLAPS
            .map(|(_, [r, g, b], name)| {
                format!(r#"<span style="border-color:rgb({r},{g},{b})">{name}</span>"#)
            })
            .concat();
        let plans = format!(
            r#"<div class="pair"><figure>{}</figure><figure>{}<figcaption>Photos: {key}</figcaption></figure></div>"#,
            plan.cameras(&weak)?,
            plan.overlap()?
        );
        let mut sections = section(
            "From above",
            "Point at a camera for its photo's name. Where the second plan is red or orange, few photos agree: shoot there again, from a few more places.",
            &plans,
        );

        let left_out: Vec<_> = omitted
            .iter()
            .chain(&scene.skipped)
            .chain(broken)
            .map(|it| [it.name.clone(), without_paths(&it.reason)])
            .collect();
        sections += &section(
            "Photos left out",
            &format!("{} in all.", left_out.len()),
            &listed(["Photo", "Why"], left_out),
        );
        let ties = weak_ties
            .iter()
            .map(|it| [it.between.join(" and "), format!("{:.1}%", 100.0 * it.play)])
            .collect();
        sections += &section(
            "Weak ties",
            "These are ringed on the plan. One side may move by this share of its distance from the cameras. More photos between the two make the model firmer.",
            &listed(["Between", "Play"], ties),
        );
        let points =
            if control.is_empty() { String::new() } else { table(&residual_table(&control)) };
        sections += &section(
            "Control and check points",
            "Where the model puts each, less where it was surveyed. Only check points measure the map, since the model was fitted to the control points.",
            &points,
        );
        let series = |axis: usize| {
            (1..)
                .zip(&gps)
                .filter_map(|(number, it)| Some((f64::from(number), it.error_m[axis]?)))
                .collect()
        };
        let residuals = if gps.is_empty() {
            String::new()
        } else {
            chart(&[("east", series(0)), ("north", series(1)), ("up", series(2))], "photo")
        };
        sections += &section(
            "GPS",
            "Where the model puts each camera, less where its GPS does, in metres. An error that all fixes share does not show here.",
            &residuals,
        );
        sections += &section(
            "Calibration",
            "In the photos' pixels, with OpenCV's distortion terms.",
            &lenses(scene),
        );
        Ok(Self { summary, sections, warnings })
    }
}

fn listed(heading: [&str; 2], rows: Vec<[String; 2]>) -> String {
    let rows: Vec<_> =
        [heading.map(String::from)].into_iter().chain(rows.into_iter().take(MOST_ROWS)).collect();
    if rows.len() > 1 { table(&rows) } else { String::new() }
}

fn lenses(scene: &Dataset) -> String {
    let describe = |view: &View| {
        let (camera, terms) = (view.source, view.distortion);
        let [k1, k2, k3, ..] = terms.radial;
        [
            view.lens_model.into(),
            format!("{}×{}", camera.size.x, camera.size.y),
            format!("{:.1}, {:.1}", camera.focal.x, camera.focal.y),
            format!("{:.1}, {:.1}", camera.centre.x, camera.centre.y),
            format!("{k1:.4}, {k2:.4}, {k3:.4}"),
            format!("{:.5}, {:.5}", terms.tangential.y, terms.tangential.x),
        ]
    };
    let mut counts = BTreeMap::<[String; 6], usize>::new();
    scene.photos().for_each(|view| *counts.entry(describe(view)).or_default() += 1);
    let mut lenses = Vec::from_iter(counts);
    lenses.sort_by_key(|it| std::cmp::Reverse(it.1));
    let more = (lenses.len() > MOST_LENSES)
        .then(|| format!("<p>And {} more.</p>", lenses.len() - MOST_LENSES));
    let rows = lenses
        .into_iter()
        .take(MOST_LENSES)
        .map(|([a, b, c, d, e, f], photos)| [a, photos.to_string(), b, c, d, e, f]);
    let heading =
        ["Model", "Photos", "Size", "Focal length", "Principal point", "k₁, k₂, k₃", "p₁, p₂"]
            .map(String::from);
    table(&[heading].into_iter().chain(rows).collect::<Vec<_>>()) + &more.unwrap_or_default()
}

impl Page<'_> {
    /// A preview as the page holds it.
    pub fn preview(pair: &RgbImage) -> Result<String> {
        let width = pair.width().min(1200);
        let small =
            image::imageops::thumbnail(pair, width, (pair.height() * width / pair.width()).max(1));
        picture_uri(small, image::ImageFormat::Jpeg)
    }

    pub fn html(self) -> String {
        let (name, Report { splats, steps, held_out, warnings, .. }) =
            (escaped(self.name), self.report);
        let mut summary = self.scene.summary;
        summary.push(["Splats".into(), format!("{splats}, after {steps} steps")]);
        summary.extend(held_out.iter().map(|it| {
            ["Held-out photos".into(), format!("PSNR {:.2} dB, SSIM {:.4}", it.psnr, it.ssim)]
        }));
        let summary = summary
            .iter()
            .map(|[name, value]| format!("<dt>{name}</dt><dd>{}</dd>", escaped(value)))
            .collect::<Vec<_>>()
            .concat();
        let warnings =
            self.scene.warnings.iter().filter(|it| !warnings.contains(it)).chain(warnings);
        let warnings = warnings
            .map(|it| format!("<li>{}</li>", escaped(&without_paths(it))))
            .collect::<Vec<_>>()
            .concat();
        let warnings = if warnings.is_empty() {
            warnings
        } else {
            format!("<h2>Warnings</h2><ul>{warnings}</ul>")
        };
        let previews = self
            .previews
            .iter()
            .map(|it| format!(r#"<img src="{it}" alt="The splats beside a photo">"#))
            .collect::<Vec<_>>()
            .concat();
        let previews =
            section("Previews", "The splats on the left, and the photo on the right.", &previews);
        let losses = self.curve.iter().map(|it| (it.step as f64, it.loss.into())).collect();
        let curve = section(
            "Training",
            "How far the splats' pictures are from the photos.",
            &chart(&[("loss", losses)], "step"),
        );
        format!(
            r#"<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{name}</title><style>{STYLE}</style><h1>{name}</h1><dl>{summary}</dl>{warnings}{previews}{}{curve}</html>"#,
            self.scene.sections
        )
    }
}

#[test]
fn paths_are_cut_to_their_last_part() {
    let text =
        r"1 files, such as /home/a b/site/x.jpg, and C:\Users\me\y.txt: see sparse/1 or '../up/z'";
    assert_eq!(without_paths(text), "1 files, such as x.jpg, and y.txt: see sparse/1 or 'z'");
}
