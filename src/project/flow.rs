//! A file in `flows/`.

use std::path::Path as FilePath;
use std::sync::Arc;

use super::yaml::{self, YamlNode, each};
use super::{
    DataTest, FlowStep, Pattern, Placed, Project, TargetConfig, UnitTest, applicable, pattern, step, target, unit_test,
};
use crate::error::{Error, Result, SourceFile, Span};
use crate::plan::bind::{WrittenFor, path_of};
use crate::plan::catalog::{Name, Path};
use crate::plan::parse::{SqlText, dotted_name};

#[derive(Clone)]
pub struct Hook {
    pub datastore: String,
    pub sql: SqlText,
}

/// A flow as read from its file. If the file has mistakes, this holds what could still be read.
pub struct Flow {
    pub name: String,
    pub file: String,
    pub span: Span,
    pub description: Option<String>,
    pub tags: Vec<String>,
    pub datastore: Option<String>,
    pub written_for: Option<WrittenFor>,
    pub steps: Vec<FlowStep>,
    pub targets: Vec<TargetConfig>,
    /// The targets that stand for many tables.
    pub patterns: Vec<Pattern>,
    pub before: Vec<Hook>,
    pub after: Vec<Hook>,
    pub unit_tests: Vec<UnitTest>,
    /// What an environment or a dry run leaves out of the flow, for the user to know.
    pub notes: Vec<String>,
    /// The flows that must load first, beyond those that its tables imply.
    pub needs: Vec<Placed<String>>,
    /// The tables of all targets, even of targets with a mistake, so that the tables' readers wait for this flow.
    pub writes: Vec<Placed<Path>>,
    /// The mistakes that the flow has unless its datastore is PostgreSQL.
    pub postgres_only: Vec<Error>,
    pub mistakes: Vec<Error>,
}

pub fn dotted(node: &YamlNode) -> Result<Vec<Name>> {
    if node.text()?.contains("${") {
        let mistake = node.mistake("`${...}` is read only in downflow.yaml");
        return Err(mistake.hint("put it in the datastore's `schema` there"));
    }
    dotted_name(node.text()?).ok_or_else(|| {
        node.mistake("this is not a name").hint("write DATASTORE.TABLE, with double quotes around a part that holds a blank or a dot; a query belongs under `steps:`")
    })
}

/// Reads the name of a column or a schema, which needs no quotes whatever characters it holds.
pub fn name(node: &YamlNode) -> Result<Name> {
    Ok(match dotted_name(node.text()?).as_deref() {
        Some([only]) => only.clone(),
        _ => Name::loose(node.text()?),
    })
}

/// What a flow's names are resolved against.
pub struct TableNames<'a> {
    pub project: &'a Project,
    pub datastores: &'a [String],
    pub default: Option<String>,
}

impl TableNames<'_> {
    pub fn datastore(&self, node: &YamlNode) -> Result<String> {
        let name = name(node)?;
        let unknown = || node.mistake(format!("unknown datastore `{name}`")).suggest(&name.text, self.datastores);
        name.pick(self.datastores, |known| known).pop().cloned().ok_or_else(unknown)
    }

    pub fn table(&self, node: &YamlNode) -> Result<Placed<Path>> {
        Ok(node.placed(path_of(&dotted(node)?, self.datastores, self.default.as_deref())?))
    }

    fn hooks(&self, node: &YamlNode) -> Result<Vec<Hook>> {
        each(node.items(), |node| {
            let mut fields = node.fields(&["datastore", "sql"]);
            let datastore = match &self.default {
                Some(default) => fields.optional("datastore", |node| self.datastore(node)).or(Some(default.clone())),
                None => fields.required("datastore", |node| self.datastore(node)),
            };
            let sql = fields.required("sql", YamlNode::sql);
            fields.finish(datastore.zip(sql).map(|(datastore, sql)| Hook { datastore, sql }))
        })
    }
}

/// Turns each `todo` entry into a mistake, so that its flows fail until a person finishes what `import` left.
pub fn left_to_do(node: &YamlNode) -> Result<Vec<Error>> {
    each(node.items(), |item| {
        Ok(item.mistake(format!("still to do: {}", item.text()?)).hint("do it, and then remove this entry of `todo`"))
    })
}

fn read_as_postgres(node: &YamlNode) -> Result<Vec<Error>> {
    each(node.items(), |item| {
        let mistake = item.mistake(format!(
            "still to do: {} was read as PostgreSQL's, and means something else in other dialects",
            item.text()?
        ));
        Ok(mistake
            .hint("import the script again with `--dialect`, or remove this entry if PostgreSQL's meaning is right"))
    })
}

impl Flow {
    fn blank(name: String, file: String, span: Span) -> Flow {
        Flow {
            name,
            file,
            span,
            description: None,
            tags: vec![],
            datastore: None,
            written_for: None,
            steps: vec![],
            targets: vec![],
            patterns: vec![],
            before: vec![],
            after: vec![],
            unit_tests: vec![],
            notes: vec![],
            needs: vec![],
            writes: vec![],
            postgres_only: vec![],
            mistakes: vec![],
        }
    }

    /// Returns a flow with this one's name and default datastore, and nothing else but `targets`.
    pub fn with_targets(&self, targets: Vec<TargetConfig>) -> Flow {
        let blank = Flow::blank(self.name.clone(), self.file.clone(), self.span.clone());
        let writes = targets.iter().map(|target| target.table.clone()).collect();
        Flow { datastore: self.datastore.clone(), targets, writes, ..blank }
    }

    /// Lists the tests of all the flow's targets and patterns.
    pub fn tests(&self) -> impl Iterator<Item = &DataTest> {
        self.targets
            .iter()
            .chain(self.patterns.iter().map(|pattern| &pattern.template))
            .flat_map(|target| &target.tests)
    }

    pub fn read(path: &FilePath, file: String, project: &Project) -> Flow {
        let datastores: Vec<String> = project.datastores.keys().cloned().collect();
        let span = Span { file: Arc::new(SourceFile { path: file.clone(), text: String::new() }), range: 0..0 };
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
        let mut flow = Flow::blank(name, file, span);
        match yaml::read(path, &flow.file) {
            Ok(root) => flow.fill(&root, TableNames { project, datastores: &datastores, default: None }),
            Err(mistake) => flow.salvage(mistake, &datastores),
        }
        flow
    }

    fn fill(&mut self, root: &YamlNode, mut names: TableNames) {
        let mut fields = root.fields(&[
            "description",
            "tags",
            "datastore",
            "steps",
            "targets",
            "unit_tests",
            "before",
            "after",
            "needs",
            "todo",
            "postgres_only",
            "written_for",
        ]);
        self.description = fields.optional("description", YamlNode::string);
        self.tags = fields.or_default("tags", |node| each(node.items(), YamlNode::string));
        names.default = fields.optional("datastore", |node| names.datastore(node));
        self.steps =
            fields.or_default("steps", |node| node.each_entry(|name, node| step::read(name, node, &names))).concat();
        self.unit_tests = fields.or_default("unit_tests", |node| unit_test::read_all(node, &names));
        self.before = fields.or_default("before", |node| names.hooks(node));
        self.after = fields.or_default("after", |node| names.hooks(node));
        self.needs = fields.or_default("needs", |node| each(node.items(), |item| Ok(item.placed(item.string()?))));
        let last_step = root.get("steps").and_then(|steps| steps.entries().ok()?.last()).map(|(name, _)| name);
        let listed = root.get("targets").map_or(&[][..], YamlNode::items);
        let completed = listed.iter().map(|item| applicable::with_defaults(item, &names));
        let (patterns, single): (Vec<_>, Vec<_>) = completed.partition(pattern::is_pattern);
        let targets = fields.required("targets", |node| match listed {
            [] => Err(node.mistake("a flow needs at least one target")),
            _ => each(&single, |item| target::read(item, &names, last_step.filter(|_| listed.len() == 1))),
        });
        self.patterns = fields.or_default("targets", |_| each(&patterns, |item| pattern::read(item, &names)));
        self.postgres_only = fields.or_default("postgres_only", read_as_postgres);
        self.written_for = fields.optional("written_for", |node| node.choice("database", &WrittenFor::NAMES));
        let to_do = fields.or_default("todo", left_to_do);
        fields.mistakes.extend(to_do);
        let sections = root.entries().into_iter().flatten().filter(|(key, _)| key.text().ok() != Some("unit_tests"));
        let written = sections.flat_map(|(_, section)| section.items());
        self.writes = written.filter_map(|item| names.table(item.get("table")?).ok()).collect();
        self.span = root.span.clone();
        self.datastore = names.default;
        self.targets = targets.unwrap_or_default();
        self.mistakes = fields.mistakes;
    }

    /// Records a syntax error, and searches the text for `table:` so that the targets' readers still wait for it.
    fn salvage(&mut self, mistake: Error, datastores: &[String]) {
        if let Some(span) = mistake.problems()[0].span.clone() {
            let after_keys = span.file.text.split("table:").skip(1);
            let names = after_keys.filter_map(|rest| dotted_name(rest.split(['\n', ',', '}', '#']).next()?));
            let paths = names.filter_map(|parts| path_of(&parts, datastores, None).ok());
            self.writes =
                itertools::Itertools::unique(paths).map(|value| Placed { value, span: span.clone() }).collect();
            self.span = span;
        }
        self.mistakes.push(mistake);
    }
}
