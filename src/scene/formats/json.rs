//! JSON as these programs write it: numbers may be quoted, or not finite.

use std::path::Path;

use anyhow::Result;
use serde::de::{DeserializeOwned, Error, Unexpected};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::core::io;
use crate::scene::points::{GREY, Point};

/// Null is not a number.
#[derive(Clone, Copy, Debug, Default)]
pub struct Number(pub f64);

impl<'a> Deserialize<'a> for Number {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(from)?;
        let wrong = || D::Error::invalid_value(Unexpected::Other(&value.to_string()), &"a number");
        Self::of(&value).map(Self).ok_or_else(wrong)
    }
}

impl Number {
    pub fn of(value: &Value) -> Option<f64> {
        match value {
            Value::Null => Some(f64::NAN),
            Value::String(word) => io::number(word.trim()),
            other => other.as_f64(),
        }
    }
}

pub fn plain<const N: usize>(numbers: [Number; N]) -> [f64; N] {
    numbers.map(|it| it.0)
}

pub fn point(position: [Number; 3], colour: Option<[Number; 3]>) -> Point {
    Point::new(plain(position), colour.map_or(GREY, |it| it.map(|it| it.0 as u8)))
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    io::reading(path, |file| {
        let text = std::io::read_to_string(io::text(file))?;
        Ok(serde_json::from_str(&with_quoted_non_finites(&text))?)
    })
}

/// Python and C write bare words such as `NaN` and `-inf`, which are not JSON.
fn with_quoted_non_finites(text: &str) -> String {
    let (mut json, mut is_quoted, mut is_escaped) =
        (String::with_capacity(text.len()), false, false);
    let is_mark = |it: char| "\"\\,:[]{}".contains(it) || it.is_ascii_whitespace();
    for piece in text.split_inclusive(is_mark) {
        let (word, mark) = piece.split_at(piece.trim_end_matches(is_mark).len());
        match !is_quoted && io::number(word).is_some_and(|it| !it.is_finite()) {
            true => json.extend(["\"", word, "\"", mark]),
            false => json.push_str(piece),
        }
        let is_literal = is_escaped && word.is_empty();
        is_quoted ^= mark == "\"" && !is_literal;
        is_escaped = mark == "\\" && !is_literal;
    }
    json
}

#[test]
fn only_bare_words_are_quoted() {
    let text = r#"{"a \" NaN \\": [NaN, -Infinity,1e999, 1.5, "\n inf", -nan(ind)], "nan": null}"#;
    let json =
        r#"{"a \" NaN \\": ["NaN", "-Infinity","1e999", 1.5, "\n inf", "-nan(ind)"], "nan": null}"#;
    assert_eq!(with_quoted_non_finites(text), json);
}
