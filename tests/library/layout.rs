//! Imports go one way: between the folders of src/, and between the files and folders of each.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

/// The paths that start with `prefix` in `code`. A list in braces gives one for each of its items.
fn imports<'a>(code: &'a str, prefix: &str) -> Vec<Vec<&'a str>> {
    let names = |text: &'a str| {
        let end =
            text.find(|it: char| !it.is_alphanumeric() && !"_:".contains(it)).unwrap_or(text.len());
        (Vec::from_iter(text[..end].split("::").filter(|it| !it.is_empty())), &text[end..])
    };
    let paths = code.split(prefix).skip(1).map(names).flat_map(|(stem, rest)| {
        match rest.strip_prefix('{') {
            Some(list) => {
                let items = list.split(';').next().unwrap().split(',');
                items.map(|item| [stem.clone(), names(item.trim_start()).0].concat()).collect()
            }
            None => vec![stem],
        }
    });
    paths.filter(|path| !path.is_empty()).collect()
}

#[test]
fn no_module_imports_one_that_imports_it() {
    let root = in_repository("src");
    let mut arrows = BTreeMap::<String, BTreeSet<String>>::new();
    for file in files(&root).iter().filter(|it| it.extension().is_some_and(|it| it == "rs")) {
        let path = file.strip_prefix(&root).unwrap().with_extension("");
        let module: Vec<_> = path.iter().map(|part| part.to_str().unwrap()).collect();
        if module.iter().any(|part| ["tests", "testing", "lib"].contains(part)) {
            continue;
        }
        // Tests may reach back, and they come last.
        let text =
            std::fs::read_to_string(file).unwrap().replace("#[cfg(test)]\nmod tests {", "#[test]");
        let lines = text.split("#[test]").next().unwrap().lines();
        let code: String = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
        let beside = imports(&code, "super::")
            .into_iter()
            .map(|path| [&module[..module.len() - 1], &path].concat());
        for target in imports(&code, "crate::").into_iter().chain(beside) {
            // The arrow joins the two children of the deepest folder that holds both ends.
            let shared = module.iter().zip(&target).take_while(|(a, b)| a == b).count();
            if shared < module.len().min(target.len()) {
                let is_module = target[shared].starts_with(char::is_lowercase);
                assert!(
                    is_module || module[0] == "cli",
                    "{module:?} takes {target:?} from a mod.rs above it"
                );
                arrows
                    .entry(module[..=shared].join("/"))
                    .or_default()
                    .insert(target[..=shared].join("/"));
            }
        }
    }
    assert!(arrows.len() > 200);
    let is_last =
        |to: &BTreeSet<_>, arrows: &BTreeMap<_, _>| !to.iter().any(|it| arrows.contains_key(it));
    while let Some((last, _)) = arrows.iter().find(|(_, to)| is_last(to, &arrows)) {
        arrows.remove(&last.clone());
    }
    let is_imported = |name: &String, arrows: &BTreeMap<_, BTreeSet<_>>| {
        arrows.values().any(|to| to.contains(name))
    };
    while let Some(first) = arrows.keys().find(|it| !is_imported(it, &arrows)) {
        arrows.remove(&first.clone());
    }
    assert!(arrows.is_empty(), "these lie on a cycle: {arrows:?}");
}
