//! The tutorial's commands print what it shows.

use std::path::Path;
use std::process::Command;

use itertools::Itertools;
use regex::Regex;

#[test]
fn the_tutorial_is_true() {
    let page = include_str!("../../docs/tutorial.md");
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
    let folder = tempfile::tempdir().unwrap();
    let programs = Path::new(env!("CARGO_BIN_EXE_downflow")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let output =
        Command::new("sh").args(["-ec", &script.join("\n")]).current_dir(&folder).env("PATH", path).output().unwrap();
    let seconds = Regex::new(r" +\d+\.\d$").unwrap();
    let timeless = |lines: Vec<&str>| lines.iter().map(|line| seconds.replace(line, "")).join("\n");
    let printed = timeless(std::str::from_utf8(&output.stdout).unwrap().lines().collect());
    let shown = timeless(shown);
    assert!(output.status.success() && printed == shown, "the commands printed:\n{printed}");
}
