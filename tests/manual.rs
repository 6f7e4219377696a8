//! Keeps the manual in step with the programs.

use std::path::Path;
use std::{env, fs};

use itertools::Itertools;

use crate::support::home::Home;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const PLUGINS: [&str; 3] = ["tfclean", "nodegroup", "uninstall"];
/// Groups of flags that are printed once, at the end.
const SHARED: [&str; 4] = ["Confirming:", "Backup:", "Output and limits:", "Connection:"];

fn help(home: &Home, command: &str) -> String {
    home.kubectl(command).arg("-h").env("COLUMNS", "110").succeeds().stdout
}

/// `command` and its subcommands.
fn commands(home: &Home, command: &str) -> Vec<String> {
    let text = help(home, command);
    let listed = text
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name));
    [command.to_owned()].into_iter().chain(names.map(|name| format!("{command} {name}"))).collect()
}

#[test]
fn the_flag_reference_is_current() {
    let home = Home::new();
    let mut page = "# Flag reference\n\nThe plugins' own help. To write it again: `UPDATE_DOCS=1 tests/run manual`.\n".to_owned();
    let mut shared = Vec::new();
    for command in PLUGINS.iter().flat_map(|plugin| commands(&home, plugin)) {
        let text = help(&home, &command);
        let (common, own): (Vec<_>, Vec<_>) = text
            .trim_end()
            .split("\n\n")
            .partition(|part| SHARED.iter().any(|heading| part.starts_with(heading)));
        let headings = common.iter().filter_map(|part| part.split(':').next()).join(", ");
        page += &format!(
            "\n## kubectl {command}\n\n```text\n{}\n```\n\n[Shared flags](#shared-flags): {headings}.\n",
            own.join("\n\n")
        );
        shared.extend(common.into_iter().map(str::to_owned));
    }
    let once = shared.iter().unique_by(|part| part.split_whitespace().sorted().join(" "));
    page += &format!("\n## Shared flags\n\n```text\n{}\n```\n", once.format("\n\n"));

    let path = Path::new(ROOT).join("docs/reference.md");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == page,
        "docs/reference.md is out of date: UPDATE_DOCS=1 tests/run manual"
    );
}

#[test]
fn help_reads_like_kubectl_and_opens_with_examples() {
    let home = Home::new();
    for plugin in PLUGINS {
        let help = home.kubectl(plugin).arg("--help").succeeds().stdout;
        assert!(
            help.find("Examples:").unwrap()
                < help.find(&format!("Usage: kubectl {plugin}")).unwrap()
        );
        home.kubectl(plugin).arg("--version").succeeds().stdout_has(env!("CARGO_PKG_VERSION"));
    }
}

/// With an empty kubeconfig, a command that parses gets as far as looking for a cluster or a file.
#[test]
fn every_command_in_the_manual_parses() {
    let home = Home::new();
    let pages =
        fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let text = pages
        .chain([Path::new(ROOT).join("README.md")])
        .map(|path| fs::read_to_string(path).unwrap())
        .join("\n");
    let text = text.replace("\\\n", " ");
    // Whole lines of code blocks, and code within a line.
    let lines = text.split(['\n', '`']).map(|line| line.trim().trim_start_matches("$ "));
    let ours = lines.filter(|line| {
        PLUGINS.iter().any(|plugin| line.starts_with(&format!("kubectl {plugin} ")))
    });
    let commands = ours
        .filter(|line| !line.contains(" completion") && !line.contains('['))
        .unique()
        .collect_vec();
    assert!(commands.len() > 20, "{commands:?}");
    for line in commands {
        let words = shell_words::split(line)
            .unwrap()
            .into_iter()
            .skip(1)
            .take_while(|word| !["|", ">", "&&"].contains(&word.as_str()));
        let words = words.map(|word| {
            if word.starts_with("https://") && line.contains(" -f ") {
                "absent.yaml".into()
            } else {
                word
            }
        });
        home.kubectl("").args(words).run().never_prints("For more information, try");
    }
}
