//! Imports go one way: between the folders of src/, and between the files of each.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

/// The first name of each path that follows `prefix` in `code`, also within braces.
fn imports<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let first_name = |path: &'a str| {
        path.trim_start().split(|it: char| !it.is_alphanumeric() && it != '_').next().unwrap()
    };
    let paths = code.split(prefix).skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split(';').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.map(first_name).collect()
}

#[test]
fn no_module_imports_one_that_imports_it() {
    let root = in_repository("src");
    let mut arrows = BTreeMap::<PathBuf, BTreeSet<PathBuf>>::new();
    for file in files(&root).iter().filter(|it| it.extension().is_some_and(|it| it == "rs")) {
        let module = file.strip_prefix(&root).unwrap().with_extension("");
        if module.iter().any(|part| part == "tests" || part == "testing") {
            continue;
        }
        // Tests may reach back, and they come last.
        let text =
            std::fs::read_to_string(file).unwrap().replace("#[cfg(test)]\nmod tests {", "#[test]");
        let lines = text.split("#[test]").next().unwrap().lines();
        let code: String = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
        let top = PathBuf::from(module.iter().next().unwrap());
        for name in imports(&code, "crate::").into_iter().filter(|name| top != Path::new(name)) {
            let is_module = name.starts_with(char::is_lowercase);
            assert!(
                is_module || top == Path::new("cli"),
                "{module:?} goes through lib.rs for {name}"
            );
            arrows.entry(top.clone()).or_default().insert(name.into());
        }
        for name in imports(&code, "super::") {
            assert!(
                name.starts_with(char::is_lowercase),
                "{module:?} takes {name} from its mod.rs"
            );
            arrows.entry(module.clone()).or_default().insert(module.with_file_name(name));
        }
    }
    assert!(arrows.len() > 50);
    let is_last =
        |to: &BTreeSet<_>, arrows: &BTreeMap<_, _>| !to.iter().any(|it| arrows.contains_key(it));
    while let Some((last, _)) = arrows.iter().find(|(_, to)| is_last(to, &arrows)) {
        arrows.remove(&last.clone());
    }
    assert!(arrows.is_empty(), "these lie on a cycle or lead to one: {arrows:#?}");
}
