//! Tables and line charts as HTML.

use crate::core::io::escaped;

/// The first row is the heading.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let row = |(index, row): (usize, &[String; N])| {
        let tag = if index == 0 { "th" } else { "td" };
        format!(
            "<tr>{}</tr>",
            row.iter()
                .map(|it| format!("<{tag}>{}</{tag}>", escaped(it)))
                .collect::<Vec<_>>()
                .concat()
        )
    };
    format!(
        r#"<div class="table"><table>{}</table></div>"#,
        rows.iter().enumerate().map(row).collect::<Vec<_>>().concat()
    )
}

/// A name, and points as (x, y).
type Series<'a> = (&'a str, Vec<(f64, f64)>);

/// On axes that hold them all and zero.
pub fn chart(series: &[Series], x_name: &str) -> String {
    const COLOURS: [&str; 3] = ["#1f66b0", "#d07010", "#222"];
    let all = || series.iter().flat_map(|it| &it.1);
    let (right, low, high) = all().fold((1f64, 0f64, 1e-9f64), |(right, low, high), &(x, y)| {
        (right.max(x), low.min(y), high.max(y))
    });
    let height = |y: f64| 175.0 - 150.0 * (y - low) / (high - low);
    let line = |(index, (name, points)): (usize, &Series)| {
        let points: Vec<_> = points
            .iter()
            .map(|&(x, y)| format!("{:.1},{:.1}", 60.0 + 530.0 * x / right, height(y)))
            .collect();
        let (colour, left) = (COLOURS[index % 3], 60 + 90 * index);
        format!(
            r#"<polyline fill="none" stroke="{colour}" points="{}"/><text x="{left}" y="14" fill="{colour}">{name}</text>"#,
            points.join(" ")
        )
    };
    let lines = series.iter().enumerate().map(line).collect::<Vec<_>>().concat();
    format!(
        r##"<svg class="chart" viewBox="0 0 600 200" role="img" aria-label="A chart by {x_name}"><path d="M60 25V175M60 {:.1}H590" stroke="#999"/>{lines}<g text-anchor="end"><text x="55" y="30">{high:.3}</text><text x="55" y="178">{low:.3}</text><text x="590" y="194">{x_name} {right}</text></g></svg>"##,
        height(0.0)
    )
}
