//! `downflow.yaml`.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use regex::{Captures, Regex};

use super::yaml::{Content, YamlNode, each};
use super::{Placed, Project};
use crate::error::{Error, Result, Span};
use crate::plan::bind::{self, FunctionDefinition};
use crate::plan::parse::SqlText;
use crate::plan::{Expr, catalog::Name};
use crate::store::{Settings, StoreKind, catalog_name, cloud};
use crate::value::{Type, time};

#[derive(Clone)]
pub struct Datastore {
    pub settings: Settings,
    pub read_only: bool,
    pub schema: Option<Name>,
    /// The datastore's name on the cluster of `--engine`.
    pub catalog: Option<String>,
    pub span: Span,
}

pub enum Variable {
    Constant(Expr),
    Secret(Expr),
    Query(SqlText),
}

pub struct Job {
    pub flows: Vec<Placed<String>>,
    pub in_order: bool,
    pub span: Span,
    pub mistakes: Vec<Error>,
}

/// Replaces each `${NAME}` and `${NAME:-DEFAULT}` in the values.
pub(super) fn expanded(node: &YamlNode, environment: &HashMap<String, String>) -> Result<YamlNode> {
    static REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{(\w+)(?::-([^}]*))?\}").expect("a valid pattern"));
    // As in a shell, the default also stands in for an empty value.
    let value = |found: &Captures| match (environment.get(&found[1]), found.get(2)) {
        (set, Some(default)) => Some(set.filter(|set| !set.is_empty()).map_or(default.as_str(), |set| set).to_owned()),
        (set, None) => set.cloned(),
    };
    let content = match &node.content {
        Content::Scalar { text, is_plain } => {
            if let Some(unset) = REFERENCE.captures_iter(text).find(|found| value(found).is_none()) {
                let mistake = node.mistake(format!("the environment variable {} is not set", &unset[1]));
                return Err(mistake.hint("set it, or put it in a .env file beside downflow.yaml"));
            }
            let text = REFERENCE.replace_all(text, |found: &Captures| value(found).unwrap_or_default());
            Content::Scalar { text: text.into(), is_plain: *is_plain }
        }
        Content::List(items) => Content::List(each(items, |item| expanded(item, environment))?),
        Content::Map(_) => {
            Content::Map(node.each_entry(|key, value| Ok((key.clone(), expanded(value, environment)?)))?)
        }
        Content::Null => Content::Null,
    };
    Ok(YamlNode { content, span: node.span.clone() })
}

pub fn read(root: &YamlNode, folder: &Path, environment: Arc<HashMap<String, String>>) -> Result<Project> {
    let mut fields = root.fields(&[
        "datastores",
        "variables",
        "functions",
        "jobs",
        "defaults",
        "time_zone",
        "notify",
        "environments",
    ]);
    let mut project = Project::default();
    let base = Settings { folder: folder.into(), environment: environment.clone(), ..Settings::default() };
    let mistakes = &mut project.mistakes;
    let datastores = fields.required("datastores", |node| {
        node.each_entry(|name, _| name.key())?;
        section(node, &environment, mistakes, |node| datastore(node, &base))
    });
    project.datastores = datastores.unwrap_or_default();
    project.variables = fields.or_default("variables", |node| section(node, &environment, mistakes, variable));
    project.functions = fields.or_default("functions", |node| section(node, &environment, mistakes, function));
    project.jobs = fields.or_default("jobs", |node| node.named(job));
    project.defaults = fields.optional("defaults", |node| {
        node.fields(&super::target::KEYS_WITH_DEFAULTS).finish(Some(()))?;
        expanded(node, &environment)
    });
    project.time_zone = fields.optional("time_zone", |node| time_zone(&expanded(node, &environment)?));
    project.notify = fields.or_default("notify", |node| super::notify::read(node, |node| expanded(node, &environment)));
    fields.finish(Some(Project { folder: folder.into(), environment, ..project }))
}

/// Reads a section's entries. Each keeps its own error, so an unset variable stops only the flows that need it.
fn section<T>(
    node: &YamlNode,
    environment: &HashMap<String, String>,
    mistakes: &mut Vec<Error>,
    read: impl Fn(&YamlNode) -> Result<T>,
) -> Result<IndexMap<String, Result<T>>> {
    let entry = |name: &YamlNode, node: &YamlNode| {
        if name.text()?.is_empty() {
            return Err(name.mistake("a name cannot be empty"));
        }
        let read_or_record = |node| read(&node).inspect_err(|mistake| mistakes.push(mistake.clone()));
        Ok((name.string()?, expanded(node, environment).and_then(read_or_record)))
    };
    Ok(node.each_entry(entry)?.into_iter().collect())
}

fn datastore(node: &YamlNode, base: &Settings) -> Result<Datastore> {
    let url = |node: &YamlNode| {
        StoreKind::of(node.text()?).and_then(|kind| Ok((kind, node.string()?))).map_err(|error| error.at(&node.span))
    };
    let mut datastore =
        Datastore { settings: base.clone(), read_only: false, schema: None, catalog: None, span: node.span.clone() };
    if !node.is_map() {
        datastore.settings.url = url(node)?.1;
        return Ok(datastore);
    }
    let mut fields = node.fields(&[
        "url",
        "read_only",
        "schema",
        "tables",
        "zero_dates",
        "nanoseconds",
        "empty_text",
        "catalog",
        "hash",
        "spreadsheet_safe",
        "instance_credentials",
    ]);
    let given = fields.required("url", url);
    let only_for = |allows: fn(StoreKind) -> bool, node: &YamlNode| match &given {
        Some((kind, _)) if !allows(*kind) => Err(node.mistake("this kind of datastore does not have this option")),
        _ => Ok(()),
    };
    datastore.read_only = fields.or_default("read_only", YamlNode::flag);
    datastore.schema = fields.optional("schema", |node| {
        only_for(|kind| !kind.has_tables_option(), node)?;
        match node.text()?.contains("${") {
            true => Err(node.mistake("this is not a schema's name").hint("write ${NAME} or ${NAME:-DEFAULT}")),
            false => super::flow::name(node),
        }
    });
    datastore.catalog = fields.optional("catalog", |node| {
        only_for(StoreKind::has_catalog_option, node)?;
        catalog_name(node.text()?).map_err(|error| error.at(&node.span))
    });
    datastore.settings.hash =
        fields.optional("hash", |node| only_for(StoreKind::has_hash_option, node).and_then(|()| hash_function(node)));
    datastore.settings.zero_dates_as_null = fields.or_default("zero_dates", |node| {
        only_for(StoreKind::has_zero_dates, node)?;
        let is_bare_null = matches!(node.content, Content::Null);
        Ok(is_bare_null || node.choice("choice", &[("null", true), ("fail", false)])?)
    });
    datastore.settings.cuts_nanoseconds = fields.or_default("nanoseconds", |node| {
        only_for(StoreKind::has_nanoseconds, node)?;
        node.choice("choice", &[("cut", true), ("fail", false)])
    });
    datastore.settings.stores_empty_as_blank = fields.or_default("empty_text", |node| {
        only_for(StoreKind::lacks_empty_text, node)?;
        Ok(!matches!(node.content, Content::Null) && node.choice("choice", &[("blank", true), ("null", false)])?)
    });
    datastore.settings.spreadsheet_safe = fields
        .optional("spreadsheet_safe", |node| only_for(StoreKind::has_tables_option, node).and_then(|()| node.flag()));
    datastore.settings.instance_credentials = fields.or_default("instance_credentials", |node| {
        // Only `true` is refused, so that an environment can turn it off when it gives the datastore another URL.
        if !node.flag()? {
            return Ok(false);
        }
        let is_sftp = given.as_ref().is_some_and(|(kind, url)| *kind == StoreKind::RemoteFiles && !cloud::is_url(url));
        only_for(if is_sftp { |_| false } else { StoreKind::has_instance_credentials_option }, node)
            .map_err(|error| error.hint("`instance_credentials` is for S3, Azure and GCS"))?;
        Ok(true)
    });
    datastore.settings.files = fields.or_default("tables", |node| {
        only_for(StoreKind::has_tables_option, node)?;
        node.named(super::file_table::read)
    });
    datastore.settings.url = fields.finish(given)?.1;
    Ok(datastore)
}

fn hash_function(node: &YamlNode) -> Result<String> {
    let is_name = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_.$\"".contains(c));
    match node.text()?.trim() {
        text if is_name(text) || text.contains("{}") => Ok(text.into()),
        _ => Err(node.mistake("expected a function's name, or SQL in which `{}` stands for the columns")),
    }
}

impl Project {
    /// Makes the datastore that `--engine` names the project's engine.
    pub fn choose_engine(&mut self, name: &str) -> Result<()> {
        let shown = super::secrets::without_passwords(name);
        let unknown =
            || Error::project(format!("--engine: unknown datastore `{shown}`")).suggest(name, self.datastores.keys());
        let (name, datastore) = Name::loose(name).pick(&self.datastores, |(name, _)| name).pop().ok_or_else(unknown)?;
        if !StoreKind::of(&datastore.as_ref().map_err(Clone::clone)?.settings.url)?.can_be_engine() {
            let error = Error::project(format!("--engine: `{name}` is not a cluster"));
            return Err(error.hint("name a trino:// datastore"));
        }
        self.engine = Some(name.clone());
        Ok(())
    }
}

fn time_zone(node: &YamlNode) -> Result<chrono_tz::Tz> {
    let name = node.text()?;
    let mut zones = chrono_tz::TZ_VARIANTS.iter().copied();
    zones.find(|zone| zone.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
        let names = chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name());
        node.mistake(format!("unknown time zone `{name}`")).suggest(name, names).hint("name one such as Europe/Berlin")
    })
}

fn variable(node: &YamlNode) -> Result<Variable> {
    if !node.is_map() {
        return constant(node).map(Variable::Constant);
    }
    if node.get("value").is_none() && node.get("secret").is_none() {
        let mut fields = node.fields(&["sql"]);
        let sql = fields.required("sql", YamlNode::sql);
        return fields.finish(sql.map(Variable::Query));
    }
    let mut fields = node.fields(&["value", "secret"]);
    let is_secret = fields.or_default("secret", YamlNode::flag);
    let value = fields.required("value", |node| {
        node.text().into_iter().filter(|_| is_secret).for_each(crate::secret::register);
        constant(node)
    });
    fields.finish(value.map(if is_secret { Variable::Secret } else { Variable::Constant }))
}

fn constant(node: &YamlNode) -> Result<Expr> {
    let text = match &node.content {
        Content::Null => return Ok(Expr::null(Type::Unknown)),
        Content::Scalar { text, is_plain: true } => text,
        _ => return Ok(Expr::literal(node.string()?, Type::Unknown)),
    };
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let is_number =
        text.parse::<f64>().is_ok() && !matches!(digits, [b'0', b'0'..=b'9', ..] | [b'+' | b'A'..=b'z', ..]);
    Ok(match time::parse(text).filter(|_| text.get(4..5) == Some("-")) {
        _ if is_number => bind::number(text).map_err(|error| error.at(&node.span))?,
        _ if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => Expr::bool(node.flag()?),
        Some(time::WrittenTime { days, time: None, .. }) => Expr::literal(days, Type::Date),
        Some(written) => {
            Expr::literal(written.utc(), if written.offset.is_some() { Type::TimestampTz } else { Type::Timestamp })
        }
        // Like a quoted constant, it takes the type that its place in a query needs.
        None => Expr::literal(text.clone(), Type::Unknown),
    })
}

fn function(node: &YamlNode) -> Result<FunctionDefinition> {
    let mut fields = node.fields(&["args", "sql"]);
    let args = fields.or_default("args", |node| each(node.items(), YamlNode::string));
    let sql = fields.required("sql", |node| node.sql().and_then(|sql| sql.expr().map(|_| sql)));
    fields.finish(sql.map(|sql| FunctionDefinition { args, sql }))
}

fn job(node: &YamlNode) -> Result<Job> {
    let members = |node: &YamlNode| each(node.items(), |member| Ok(member.placed(member.string()?)));
    let (flows, mistakes) = if node.is_map() {
        let mut fields = node.fields(&["in_order", "todo"]);
        let flows = fields.required("in_order", members);
        let to_do = fields.or_default("todo", super::flow::left_to_do);
        (fields.finish(flows)?, to_do)
    } else {
        (members(node)?, vec![])
    };
    Ok(Job { flows, in_order: node.is_map(), span: node.span.clone(), mistakes })
}
