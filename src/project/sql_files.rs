//! Steps whose SQL is in a file of its own: `{file: orders.sql}`.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::Flow;
use super::yaml::{self, YamlNode};
use crate::error::{Error, Result, SourceFile, Span};
use crate::plan::parse::SqlText;

pub fn is_sql(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("sql"))
}

/// Returns the path from the project's folder, unless it leads out of that.
fn within_project(flow: &str, written: &str) -> Option<PathBuf> {
    let mut path = Path::new(flow).parent()?.to_owned();
    for component in Path::new(written).components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::ParentDir if path.pop() => {}
            Component::CurDir => {}
            _ => return None,
        }
    }
    Some(path)
}

/// Reads the file that `node` names, from the folder of its flow. Mistakes in its SQL are shown in that file.
pub fn read(node: &YamlNode, project: &Path) -> Result<SqlText> {
    let Some(path) = within_project(&node.span.file.path, node.text()?).filter(|path| is_sql(path)) else {
        let mistake = node.mistake("this is not a `.sql` file within the project");
        return Err(mistake.hint("name one by its path from the flow's own folder, such as orders.sql"));
    };
    let shown = path.display().to_string();
    let text = yaml::read_text(&project.join(&path), &shown, yaml::LARGEST_FILE)?;
    if text.contains('\0') {
        return Err(node.mistake(format!("{shown} holds a NUL character")).hint("save it in UTF-8"));
    }
    let span = Span { range: 0..text.len(), file: Arc::new(SourceFile { path: shown, text: text.clone() }) };
    Ok(SqlText { text, span: Some(span) })
}

/// Returns a warning for each of the `files` that no step reads. A flow with a mistake may read any.
pub fn unused<'a>(files: &[String], flows: impl Iterator<Item = &'a Flow> + Clone) -> Vec<Error> {
    if flows.clone().any(|flow| !flow.mistakes.is_empty()) {
        return vec![];
    }
    let spans = flows.flat_map(|flow| &flow.steps).filter_map(|step| step.sql.span.as_ref());
    let used: BTreeSet<&String> = spans.map(|span| &span.file.path).collect();
    let warning = |file: &String| {
        Error::project(format!("no flow uses {file}")).hint("name it in a step, as `{file: NAME.sql}`, or remove it")
    };
    files.iter().filter(|file| !used.contains(file)).map(warning).collect()
}
