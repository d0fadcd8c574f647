//! Reads an export in XML.

use itertools::Itertools;
use roxmltree::{Document, Node as Element};

use super::model::*;
use super::tokens::{self, Token};
use crate::error::{Error, Result};
use crate::plan::parse::DEEPEST_NESTING;
use crate::store::xml::is_shallow;

/// The elements that do not affect what their parent does.
const DECORATION: [&str; 5] = ["DIUIOptions", "DIAttributes", "DIProperties", "DIAnnotation", "DIDescription"];

fn tag<'a>(element: Element<'a, '_>) -> &'a str {
    element.tag_name().name()
}

fn attribute(element: Element, name: &str) -> String {
    element.attribute(name).unwrap_or("").trim_matches('"').into()
}

fn children<'a, 'i>(element: Element<'a, 'i>) -> impl Iterator<Item = Element<'a, 'i>> {
    element.children().filter(|child| child.is_element() && !DECORATION.contains(&tag(*child)))
}

fn named<'a, 'i>(element: Element<'a, 'i>, name: &'static str) -> impl Iterator<Item = Element<'a, 'i>> {
    element.children().filter(move |child| tag(*child) == name)
}

fn options(element: Element) -> ObjectOptions {
    let mut options = ObjectOptions::default();
    for option in named(element, "DIAttributes").flat_map(|list| named(list, "DIAttribute")) {
        match option.first_element_child() {
            Some(nested) => options.add_leaves(nested),
            None => options.add(&attribute(option, "name"), option.attribute("value").unwrap_or("")),
        }
    }
    options
}

fn field(element: Element) -> ExportedField {
    let sizes = ["precision", "scale"].map(|name| element.attribute(name));
    let sizes = if sizes[0].is_some() { sizes } else { [element.attribute("size"), sizes[1]] };
    let sizes = sizes.iter().flatten().filter_map(|size| size.parse().ok()).collect_vec();
    ExportedField {
        name: attribute(element, "name").trim_start_matches('$').into(),
        ty: sql_type(&attribute(element, "datatype"), &sizes),
        is_key: element.attribute("key") == Some("true"),
        is_output: attribute(element, "paramType").to_lowercase().contains("out"),
    }
}

fn fields_in(element: Element, list: &'static str) -> Vec<ExportedField> {
    named(element, list).flat_map(children).map(field).collect()
}

fn view(element: Element) -> View {
    View { name: attribute(element, "name"), columns: named(element, "DIElement").map(field).collect() }
}

/// Returns the expressions in an element, at any depth, or `None` if one of them cannot be read.
fn expressions(element: Element) -> Option<Vec<Expression>> {
    if tag(element) != "DIExpression" {
        let lists = children(element).map(|child| expressions(child).filter(|found| !found.is_empty()));
        return lists.collect::<Option<Vec<_>>>().map(|lists| lists.concat());
    }
    Some(vec![tokens::read(element.attribute("expr")?).ok()?])
}

fn expression(element: Element) -> Option<Expression> {
    expressions(element)?.into_iter().exactly_one().ok()
}

fn source(element: Element) -> Option<ExportedSource> {
    if tag(element) == "DITableSpec" {
        return Some(ExportedSource::View(attribute(element, "name")));
    }
    let kind = element.attributes().map(|attribute| attribute.value().to_lowercase()).join(" ");
    let (left, right, on) = children(element).collect_tuple().filter(|_| tag(element) == "DIJoin")?;
    let is_outer = Some(kind.contains("left")).filter(|is_left| *is_left || kind.contains("inner"))?;
    Some(ExportedSource::Join { is_outer, sides: [source(left)?, source(right)?].into(), on: expression(on)? })
}

/// Reads the keys of ORDER BY. A key's direction is in an attribute, not in its expression.
fn sort_keys(list: Element) -> Option<Vec<Expression>> {
    let key = |item: Element| {
        let is_descending = |part: Element| {
            part.attributes().any(|given| given.name() != "expr" && given.value().to_lowercase().starts_with("desc"))
        };
        let direction = item.descendants().take(3).any(is_descending).then(|| Token::Word("desc".into()));
        Some(expression(item)?.into_iter().chain(direction).collect())
    };
    children(list).map(key).collect()
}

fn select(element: Element) -> Option<ExportedSelect> {
    let is_distinct = |part: Element| {
        part.attributes().any(|given| match given.name().to_lowercase().contains("distinct") {
            true => ["true", "yes"].contains(&given.value()),
            false => given.value().eq_ignore_ascii_case("distinct"),
        })
    };
    let mut select = ExportedSelect { is_distinct: is_distinct(element), ..ExportedSelect::default() };
    for part in children(element) {
        match tag(part) {
            "DIProjection" => {
                select.values = expressions(part)?;
                select.is_distinct |= is_distinct(part);
            }
            "DIFrom" => select.from = children(part).map(source).collect::<Option<_>>()?,
            "DIWhere" => select.filter = expressions(part)?.into_iter().at_most_one().ok()?.unwrap_or_default(),
            "DIGroupBy" => select.groups = expressions(part)?,
            "DIOrderBy" => select.order = sort_keys(part)?,
            _ => return None,
        }
    }
    Some(select)
}

/// Adds the branches of a `DICase` as the options that ATL has for them.
fn with_branches(element: Element, mut options: ObjectOptions) -> ObjectOptions {
    let cases = [element].into_iter().chain(children(element)).filter(|case| tag(*case) == "DICase");
    let branches = cases.flat_map(children).filter(|branch| branch.has_attribute("label"));
    let (defaults, tested): (Vec<_>, Vec<_>) =
        branches.partition(|branch| ["true", "yes", "1"].contains(&attribute(*branch, "isDefault").as_str()));
    for (number, branch) in tested.into_iter().enumerate() {
        let condition = named(branch, "DIExpression").find_map(|condition| condition.attribute("expr"));
        options.add(&format!("case_label{number}"), &attribute(branch, "label"));
        options.add(&format!("case_expression{number}"), condition.unwrap_or(""));
    }
    defaults.into_iter().for_each(|branch| options.add("case_default_label", &attribute(branch, "label")));
    options
}

fn node(element: Element) -> DataflowNode {
    let [datastore, owner, name, format, file] =
        ["datastoreName", "ownerName", "tableName", "formatName", "filename"].map(|name| attribute(element, name));
    let table = Stored::Table(ExportedTableName { datastore, owner, name });
    let file = Stored::File { format, name: file };
    let is_flat = named(element, "DISchema").all(|schema| children(schema).all(|part| tag(part) == "DIElement"));
    let operation = match tag(element) {
        "DIDatabaseTableSource" => Operation::Read(table),
        "DIFileSource" => Operation::Read(file),
        "DIDatabaseTableTarget" => Operation::Load(table),
        "DIFileTarget" => Operation::Load(file),
        "DITransformCall" => Operation::Transform(attribute(element, "name")),
        "DICase" => Operation::Transform("Case".into()),
        "DIQuery" => match named(element, "DISelect").exactly_one().ok().and_then(select).filter(|_| is_flat) {
            Some(select) => Operation::Query(select),
            None => Operation::Unknown("a query with nested schemas or unknown clauses".into()),
        },
        other => Operation::Unknown(format!("a {other}")),
    };
    let outputs = named(element, "DISchema").chain(named(element, "DIOutputView")).map(view);
    DataflowNode {
        operation,
        inputs: named(element, "DIInputView").map(|input| attribute(input, "name")).collect(),
        outputs: outputs.unique_by(|view| view.name.to_lowercase()).collect(),
        options: with_branches(element, options(element)),
    }
}

fn add_statements(parent: Element, statements: &mut Vec<ScriptStatement>) {
    for step in children(parent) {
        let known = match tag(step) {
            "DICallStep" => {
                expressions(step).map(|arguments| ScriptStatement::Call { name: attribute(step, "name"), arguments })
            }
            "DIAssignmentStep" => expression(step).map(|value| ScriptStatement::Assign {
                variable: attribute(step, "variable").trim_start_matches('$').into(),
                value,
            }),
            "DIReturnStep" => expression(step).map(ScriptStatement::Return),
            "DIFunctionCallStep" if expression(step).is_some_and(|call| super::only_prints(&call)) => continue,
            "DISteps" | "DIParallelSteps" | "DIScript"
                if children(step).next().is_some() || tag(step) != "DIScript" =>
            {
                add_statements(step, statements);
                continue;
            }
            _ => None,
        };
        let is_known = known.is_some();
        statements.push(known.unwrap_or_else(|| ScriptStatement::Unknown(format!("a {}", tag(step)))));
        // Calls inside an unknown step still join the job, so that its `todo` blocks their flows too.
        let calls = step.descendants().filter(|inner| !is_known && tag(*inner) == "DICallStep");
        statements.extend(calls.map(|call| ScriptStatement::Call { name: attribute(call, "name"), arguments: vec![] }));
    }
}

fn procedure(element: Element, kind: ProcedureKind) -> Procedure {
    let mut statements = Vec::new();
    let lists = ["DIParameters", "DIVariables", "DIGlobalVariables", "DIReturn"];
    for part in children(element).filter(|part| !lists.contains(&tag(*part))) {
        match tag(part) {
            "DISteps" | "DIScript" => add_statements(part, &mut statements),
            other => statements.push(ScriptStatement::Unknown(format!("a {other}"))),
        }
    }
    Procedure {
        kind,
        name: attribute(element, "name"),
        parameters: fields_in(element, "DIParameters"),
        variables: [fields_in(element, "DIVariables"), fields_in(element, "DIGlobalVariables")].concat(),
        returns: named(element, "DIReturn").map(|result| field(result).ty).join(""),
        statements,
        options: options(element),
    }
}

fn table(element: Element) -> (ExportedTableName, Vec<ExportedField>) {
    let [datastore, owner, name] = ["datastore", "owner", "name"].map(|name| attribute(element, name));
    let key = named(element, "DIPrimaryKey").flat_map(children).map(|column| attribute(column, "name")).collect_vec();
    let keyed = |field: ExportedField| ExportedField { is_key: field.is_key || key.contains(&field.name), ..field };
    (ExportedTableName { datastore, owner, name }, named(element, "DIColumn").map(field).map(keyed).collect())
}

pub fn read(text: &str) -> Result<Export> {
    if !is_shallow(text) {
        let message = format!("the XML is nested more than {DEEPEST_NESTING} levels deep, which is the limit");
        return Err(Error::project(message));
    }
    let document = Document::parse(text).map_err(|error| match error {
        roxmltree::Error::DtdDetected => Error::project(
            "the XML has a DTD, which downflow does not read, since its entities could expand past the limit on size",
        )
        .hint("an export has no DTD; remove its <!DOCTYPE>"),
        other => Error::project(format!("invalid XML: {other}")),
    })?;
    if tag(document.root_element()) != "DataIntegratorExport" {
        return Err(Error::project("this is not an export of Data Services, whose root is DataIntegratorExport"));
    }
    let mut export = Export::default();
    for object in children(document.root_element()) {
        let name = attribute(object, "name");
        match tag(object) {
            "DIDatabaseDatastore" => export.datastores.push((name, options(object))),
            "DITable" => export.tables.push(table(object)),
            "DIFlatFileDatastore" => {
                export.formats.push((View { name, columns: fields_in(object, "DISchema") }, options(object)));
            }
            "DIDataflow" => {
                let nodes = named(object, "DITransforms").flat_map(children).map(node).collect();
                export.dataflows.push(Dataflow { name, parameters: fields_in(object, "DIParameters"), nodes });
            }
            "DIJob" => export.procedures.push(procedure(object, ProcedureKind::Job)),
            "DIWorkflow" => export.procedures.push(procedure(object, ProcedureKind::Workflow)),
            "DIScriptFunction" => export.procedures.push(procedure(object, ProcedureKind::Function)),
            "DIProject" => {}
            other => export.others.push(format!("{other} `{name}`")),
        }
    }
    Ok(export)
}
