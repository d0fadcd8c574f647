//! The commands of the tutorial and of the guides print what those show.

use std::path::Path;
use std::process::Command;

use itertools::Itertools;
use regex::Regex;

/// Runs a page's commands in `folder`.
fn follow(page: &str, folder: &Path) {
    let blocks = page.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut script = vec!["exec 2>&1"];
    let mut shown = Vec::new();
    let mut is_in_document = false;
    for line in blocks.flat_map(str::lines) {
        match line.strip_prefix("$ ") {
            Some(command) => script.push(command),
            None if is_in_document => script.push(line),
            None => shown.push(line),
        }
        is_in_document = line.ends_with("<<'END'") || is_in_document && line != "END";
    }
    let programs = Path::new(env!("CARGO_BIN_EXE_downflow")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let output = Command::new("sh")
        .args(["-ec", &script.join("\n")])
        .current_dir(folder)
        .env_remove("DWH_URL")
        .env("PATH", path)
        .output()
        .unwrap();
    let seconds = Regex::new(r" +\d+\.\d$").unwrap();
    let timeless = |lines: Vec<&str>| lines.iter().map(|line| seconds.replace(line.trim_end(), "")).join("\n");
    let printed = timeless(std::str::from_utf8(&output.stdout).unwrap().lines().collect());
    let shown = timeless(shown);
    assert!(output.status.success() && printed == shown, "the commands printed:\n{printed}");
}

#[test]
fn the_tutorial_is_true() {
    follow(include_str!("../../docs/tutorial.md"), tempfile::tempdir().unwrap().path());
}

#[test]
fn the_star_schema_guide_builds_its_example() {
    let folder = tempfile::tempdir().unwrap();
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    std::os::unix::fs::symlink(&examples, folder.path().join("examples")).unwrap();
    follow(include_str!("../../docs/star-schema.md"), folder.path());
    let files = |project: &Path| {
        let flows = project.join("flows").read_dir().unwrap().map(|entry| entry.unwrap().path()).sorted();
        flows.chain([project.join("downflow.yaml")]).map(|file| std::fs::read_to_string(file).unwrap()).collect_vec()
    };
    assert_eq!(files(&folder.path().join("sales")), files(&examples.join("sales")));
}
