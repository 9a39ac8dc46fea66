//! Reading values out of XML.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use roxmltree::{Document, Node};

use crate::core::io;

/// The parser recurses.
const MOST_NESTING: i64 = 128;

pub fn read<T>(path: &Path, read: impl FnOnce(Node) -> Result<T>) -> Result<T> {
    io::reading(path, |file| {
        let (text, mut depth) = (std::io::read_to_string(io::text(file))?, 0);
        for tag in text.split('<').skip(1).filter(|tag| !tag.starts_with(['!', '?'])) {
            let is_empty = tag.split('>').next().is_some_and(|it| it.ends_with('/'));
            depth = 0.max(depth + if tag.starts_with('/') { -1 } else { i64::from(!is_empty) });
            ensure!(depth <= MOST_NESTING, "it nests more than {MOST_NESTING} elements deep");
        }
        read(Document::parse(text.trim_start())?.root_element())
    })
}

pub fn child<'a, 'b>(node: Node<'a, 'b>, name: &str) -> Option<Node<'a, 'b>> {
    node.children().find(|it| it.has_tag_name(name))
}

/// An attribute, or the text of a child, in any namespace.
pub fn value<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    let attribute = node.attributes().find(|it| it.name() == name).map(|it| it.value());
    attribute.or_else(|| child(node, name)?.text()).map(str::trim)
}

pub fn numbers<const N: usize>(node: Node, name: &str) -> Result<Option<[f64; N]>> {
    let parse = |text: &str| {
        let numbers: Option<Vec<_>> = text.split_whitespace().map(io::number).collect();
        numbers.and_then(|it| it.try_into().ok()).with_context(|| {
            let line = node.document().text_pos_at(node.range().start).row;
            format!("line {line}: {name} should be {N} number{}", if N == 1 { "" } else { "s" })
        })
    };
    value(node, name).map(parse).transpose()
}

pub fn number(node: Node, name: &str) -> Result<Option<f64>> {
    Ok(numbers(node, name)?.map(|[it]| it))
}
