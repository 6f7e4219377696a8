//! Imports run one way: a module uses only those below it.

use std::fs;
use std::path::Path;

use itertools::Itertools;
use walkdir::WalkDir;

/// From the top down.
const LIBRARY: &str =
    "cli ui restore run backup plan inventory cluster kubectl object conditions yaml error text";
const PLUGIN: &str = "args commands plan node_cleanup actions survey providers model";

/// The first name of each path that starts with `prefix`. rustfmt gives the paths no spaces.
fn names_after<'a>(code: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    let is_in_name = |character: char| character.is_alphanumeric() || character == '_';
    let starts = code.match_indices(prefix).filter(|(at, _)| !code[..*at].ends_with(':'));
    starts.flat_map(move |(at, _)| {
        let rest = &code[at + prefix.len()..];
        let paths = match rest.strip_prefix('{') {
            Some(group) => group.split(';').next().unwrap_or(group).split(',').collect(),
            None => vec![rest],
        };
        paths
            .into_iter()
            .filter_map(move |path| path.trim_start().split(|next| !is_in_name(next)).next())
    })
}

/// Each import in the crate at `root` that does not point down.
fn upward_imports(root: &Path, order: &str) -> Vec<String> {
    let floor = |name: &str| order.split(' ').position(|room| room == name);
    let mut found = Vec::new();
    for entry in WalkDir::new(root) {
        let file = entry.expect("a readable folder").into_path();
        let module = file.strip_prefix(root).expect("a path below the root").with_extension("");
        let parts = module
            .iter()
            .filter_map(|part| part.to_str())
            .filter(|part| *part != "mod")
            .collect_vec();
        let is_exempt = |part: &&str| ["main", "lib", "tests", "fixtures"].contains(part);
        if file.extension().is_none_or(|extension| extension != "rs") || parts.iter().any(is_exempt)
        {
            continue;
        }
        let own = floor(parts[0]).unwrap_or_else(|| panic!("{} has no floor", file.display()));
        let text = fs::read_to_string(&file).expect("a readable file");
        let before_tests = text.split("mod tests {").next().unwrap_or(&text);
        let code =
            before_tests.lines().filter(|line| !line.trim_start().starts_with("//")).join("\n");
        let to_root = "super::".repeat(parts.len());
        for name in names_after(&code, "crate::").chain(names_after(&code, &to_root)) {
            // The library's root exports these two from the executor.
            let name = if ["Plan", "Step"].contains(&name) { "run" } else { name };
            if floor(name).is_some_and(|other| other < own) {
                found.push(format!("{} uses {name}", file.display()));
            }
        }
    }
    found
}

#[test]
fn no_module_uses_one_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut found = upward_imports(&root.join("src"), LIBRARY);
    for plugin in ["tfclean", "nodegroup", "uninstall"] {
        found.extend(upward_imports(&root.join("plugins").join(plugin), PLUGIN));
    }
    assert_eq!(found, [""; 0]);
}

#[test]
fn an_upward_import_is_found_in_each_form() {
    let root = tempfile::tempdir().unwrap();
    let code = "use crate::{text, plan::Plan};\nuse super::args::Args;\n// crate::commands\nfn f() { crate::survey::read() }";
    fs::write(root.path().join("model.rs"), code).unwrap();
    let found = upward_imports(root.path(), PLUGIN);
    assert_eq!(
        found.iter().filter_map(|line| line.rsplit(' ').next()).join(" "),
        "plan survey args"
    );
}
