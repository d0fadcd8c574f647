//! Which parts of the source may import which.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

/// Each module's path with the paths that its file names, leaving out comments and unit tests.
fn imports() -> BTreeMap<String, BTreeSet<String>> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let path = Regex::new(r"(\bcrate\b|\bsuper\b|^pub use \w+)((?:::\w+)*)(?:::\{([^}]*)\})?").unwrap();
    let of_file = |file: std::path::PathBuf| {
        let module = file
            .strip_prefix(&source)
            .unwrap()
            .with_extension("")
            .to_string_lossy()
            .replace("/mod", "")
            .replace('/', "::");
        let text = std::fs::read_to_string(&file).unwrap();
        let code =
            text.split("#[cfg(test)]").next().unwrap().lines().filter(|line| !line.trim_start().starts_with("//"));
        let code = itertools::join(code, " ").replace("pub(super)", "").replace("pub(crate)", "");
        let mut named = BTreeSet::new();
        for found in code.split(';').flat_map(|statement| path.captures_iter(statement.trim())) {
            let start = match &found[1] {
                "crate" => String::new(),
                "super" => module.rsplit_once("::").map_or(String::new(), |(parent, _)| format!("::{parent}")),
                child => format!("::{module}::{}", &child["pub use ".len()..]),
            };
            let members = found.get(3).map_or("self", |members| members.as_str()).split(',');
            named.extend(members.map(|member| format!("{start}{}::{}", &found[2], member.trim())[2..].to_owned()));
        }
        (module, named)
    };
    glob::glob(&format!("{}/**/*.rs", glob::Pattern::escape(&source.to_string_lossy())))
        .unwrap()
        .flatten()
        .map(of_file)
        .collect()
}

fn is_within(path: &str, folders: &[&str]) -> bool {
    folders.contains(&path.split("::").next().unwrap())
}

#[test]
fn lower_layers_import_nothing_from_higher_ones() {
    let rules: [(&[&str], &[&str]); 4] = [
        (&["mode"], &["sql", "store", "place", "state", "delta"]),
        (&["delta", "mode", "state"], &["target", "run", "compile"]),
        (&["target", "compile", "lineage"], &["run"]),
        (&["store", "sql", "function", "value"], &["place", "delta", "mode", "state", "compile", "target", "run"]),
    ];
    for (module, named) in imports() {
        for (_, forbidden) in rules.iter().filter(|(lower, _)| is_within(&module, lower)) {
            assert_eq!(named.iter().find(|path| is_within(path, forbidden)), None, "in {module}");
        }
    }
}

#[test]
fn the_loads_files_import_one_another_in_no_circle() {
    let mut imports = imports();
    let modules: Vec<String> = imports.keys().cloned().collect();
    imports.retain(|module, _| is_within(module, &["delta", "mode", "target", "run"]));
    assert!(imports.len() > 40);
    let module_of =
        |path: &String| modules.iter().filter(|module| format!("{path}::").starts_with(&format!("{module}::"))).max();
    while !imports.is_empty() {
        let is_free = |(module, named): &(&String, &BTreeSet<String>)| {
            named.iter().filter_map(module_of).all(|other| other == *module || !imports.contains_key(other))
        };
        let free = imports.iter().find(is_free).map(|(module, _)| module.clone());
        imports.remove(&free.unwrap_or_else(|| panic!("a circle among {:?}", imports.keys())));
    }
}
