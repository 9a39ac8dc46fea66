//! Paths, and short pieces of text.

use std::path::Path;

/// The folder that holds `path`.
pub fn folder_of(path: &Path) -> &Path {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

/// The extension in lower case, or nothing.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// A number, also as C libraries spell those that are not finite: `-nan(ind)`, `1.#INF`.
pub fn number(word: &str) -> Option<f64> {
    word.parse().ok().or_else(|| {
        let bare = word.trim_start_matches(['+', '-']).to_ascii_lowercase();
        let infinity = if word.starts_with('-') { f64::NEG_INFINITY } else { f64::INFINITY };
        let is_nan = ["nan(", "nanq", "qnan", "snan", "1.#"].iter().any(|it| bare.starts_with(it));
        bare.starts_with("1.#inf").then_some(infinity).or(is_nan.then_some(f64::NAN))
    })
}

/// At most `most` characters of `text`, taken from its two ends.
pub fn excerpt(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        None => text.into(),
        Some(_) => {
            let end = text.char_indices().nth_back(most / 3).map_or(0, |it| it.0);
            format!("{text:.0$}…{1}", most / 2, &text[end..])
        }
    }
}

/// Exactly `N` numbers with commas between.
pub fn numbers<const N: usize>(text: &str) -> Option<[f64; N]> {
    let numbers: Option<Vec<_>> = text.split(',').map(|it| it.trim().parse().ok()).collect();
    numbers?.try_into().ok()
}

#[test]
fn numbers_that_are_not_finite_are_read_in_any_spelling() {
    for word in ["NaN", "-nan", "-nan(ind)", "nan(snan)", "1.#QNAN", "-1.#IND00", "NaNQ"] {
        assert!(number(word).unwrap().is_nan(), "{word}");
    }
    for word in ["-inf", "-Infinity", "-1.#INF00", "-1e999"] {
        assert_eq!(number(word), Some(f64::NEG_INFINITY), "{word}");
    }
    assert_eq!(["1.5e2", "1,5", "nanny"].map(number), [Some(150.0), None, None]);
}

/// Rows of text in aligned columns: the first two to the left, and the numbers after them to the
/// right.
pub fn columns<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let line =
        |row: &[String; N]| {
            let cells = row.iter().zip(widths).enumerate();
            let cells = cells.map(|(at, (cell, width))| {
                if at < 2 { format!("{cell:width$}") } else { format!("{cell:>width$}") }
            });
            cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Text that stays text in HTML, also within an attribute's quotes.
pub fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
