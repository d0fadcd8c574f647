//! Converts a dataflow to a flow, in which each view is a step.

use std::collections::HashMap;

use itertools::Itertools;

use super::Conversion;
use super::conversions::evident_type;
use super::expression::{ExpressionScope, identifier};
use super::model::{
    Dataflow, DataflowNode, ExportedField, ExportedSelect, ExportedSource, Expression, Operation, View,
};
use super::tokens::{self, Token};
use crate::import::draft::{DraftFlow, DraftStep};

/// What to use in place of each transform that is not converted, because its options' format is not known.
const ADVICE: [(&str, &str); 8] = [
    ("key_generation", "`surrogate_key`"),
    ("map_cdc_operation", "`mode: apply`"),
    ("validation", "a `validate` step"),
    ("pivot", "an `unpivot` step"),
    ("reverse_pivot", "a `pivot` step"),
    ("hierarchy_flattening", "a `hierarchy` step"),
    ("row_generation", "a `numbers` step"),
    ("date_generation", "a `dates` step"),
];

/// The transforms that mark rows as inserts, updates or deletes: the mode that each shows, and what it leaves open.
const MARKING: [(&str, Option<&str>, &str); 3] = [
    (
        "table_comparison",
        Some("upsert"),
        "confirm the target's `key`, that it is the compared table and that all columns are compared; if deleted rows are detected, use `mode: sync`",
    ),
    (
        "history_preserving",
        Some("history"),
        "confirm the target's `key`, set `track` to the compared columns, and leave the dates and the flag to `mode: history`, which also closes the versions of deleted rows",
    ),
    (
        "map_operation",
        None,
        "confirm that it changes no operation; if it does, filter the rows, or use `mode: changes` or `apply`",
    ),
];

pub struct DataflowBuilder<'c, 'e> {
    pub conversion: &'c mut Conversion<'e>,
    pub context: ExpressionScope,
    pub flow: DraftFlow,
    /// The columns of each view so far, by the view's name in lower case.
    views: HashMap<String, Vec<ExportedField>>,
    /// The mode that the transforms before a view show, by its name in lower case.
    pub modes: HashMap<String, &'static str>,
    nodes: &'c [DataflowNode],
}

pub fn step_name(view: &str) -> String {
    identifier(view).trim_matches('"').into()
}

fn views_in(source: &ExportedSource) -> Vec<&String> {
    match source {
        ExportedSource::View(name) => vec![name],
        ExportedSource::Join { sides, .. } => sides.iter().flat_map(views_in).collect(),
    }
}

fn inputs(node: &DataflowNode) -> Vec<&String> {
    match &node.operation {
        Operation::Query(select) => select.from.iter().flat_map(views_in).collect(),
        _ => node.inputs.iter().collect(),
    }
}

pub fn all_of(view: &str) -> String {
    format!("select * from {}", identifier(view))
}

pub fn convert(conversion: &mut Conversion, dataflow: &Dataflow, context: ExpressionScope) -> DraftFlow {
    let flow = DraftFlow { description: format!("The dataflow {}.", dataflow.name), ..DraftFlow::default() };
    let mut builder = DataflowBuilder {
        conversion,
        context,
        flow,
        views: HashMap::new(),
        modes: HashMap::new(),
        nodes: &dataflow.nodes,
    };
    let mut waiting = dataflow.nodes.iter().collect_vec();
    while !waiting.is_empty() {
        let missing = |node: &DataflowNode| {
            inputs(node).into_iter().find(|view| !builder.views.contains_key(&view.to_lowercase())).cloned()
        };
        let node = waiting.remove(waiting.iter().position(|node| missing(node).is_none()).unwrap_or(0));
        let missing = missing(node).map(|view| format!("nothing before it gives the view `{view}`"));
        builder.context.todo.extend(missing);
        builder.add(node);
    }
    if builder.flow.targets.is_empty() {
        builder.todo("it has no target that could be converted".into());
    }
    DraftFlow { todo: builder.context.todo, ..builder.flow }
}

impl DataflowBuilder<'_, '_> {
    pub fn todo(&mut self, item: String) {
        self.context.todo.insert(item);
    }

    pub fn is_read(&self, view: &View) -> bool {
        self.nodes.iter().flat_map(inputs).any(|input| input.eq_ignore_ascii_case(&view.name))
    }

    pub fn sql(&mut self, expression: &[Token]) -> String {
        let bare = if let [Token::Group(inner)] = expression { inner } else { expression };
        self.conversion.sql(bare, &mut self.context)
    }

    pub fn columns(&self, view: &str) -> Vec<ExportedField> {
        self.views.get(&view.to_lowercase()).cloned().unwrap_or_default()
    }

    /// Adds the step for a view. `columns` is used if the view lists no columns of its own.
    pub fn step(&mut self, view: &View, step: DraftStep, columns: &[ExportedField]) {
        let columns = if view.columns.is_empty() { columns } else { &view.columns };
        if self.views.insert(view.name.to_lowercase(), columns.to_vec()).is_some() {
            self.todo(format!("two views are named `{}`", view.name));
        }
        self.flow.steps.insert(step_name(&view.name), step);
    }

    fn add(&mut self, node: &DataflowNode) {
        let kind = if let Operation::Transform(name) = &node.operation { name.to_lowercase() } else { String::new() };
        let passed = node.inputs.first().map(|input| self.columns(input)).unwrap_or_default();
        let marking = MARKING.iter().find(|(name, ..)| *name == kind);
        let earlier = inputs(node).into_iter().find_map(|input| self.modes.get(&input.to_lowercase()).copied());
        if let Some(mode) = marking.and_then(|(_, mode, _)| *mode).or(earlier) {
            self.modes.extend(node.outputs.iter().map(|view| (view.name.to_lowercase(), mode)));
        }
        match (&node.operation, kind.as_str(), &node.inputs[..], &node.outputs[..]) {
            (Operation::Read(stored), _, _, [view]) => {
                let table = self.source(stored, &node.options);
                let step = DraftStep::Sql(format!("select * from {table}"));
                self.step(view, step, self.conversion.export.columns_of(stored));
            }
            (Operation::Query(select), _, _, [view]) if select.values.len() == view.columns.len() => {
                if let Some(name) = node.options.names().find(|name| name.contains("outer")) {
                    self.todo(format!("the query `{}` has the option `{name}`", view.name));
                }
                let sql = self.query(select, view);
                self.step(view, DraftStep::Sql(sql), &[]);
            }
            (Operation::Load(stored), _, [input], _) => self.target(stored, input, &node.options),
            (_, "merge", [_, ..], [view]) => {
                let sql = node.inputs.iter().map(|input| all_of(input)).join("\nunion all\n");
                self.step(view, DraftStep::Sql(sql), &passed);
            }
            (_, "data_transfer", [input], [view]) => self.step(view, DraftStep::Sql(all_of(input)), &passed),
            (_, "sql", [], [view]) if !node.options.get("sql_text").trim().is_empty() => self.native(node, view),
            (_, "case_operation" | "case", [input], _) if let Some(filters) = self.branches(node) => {
                for (view, filter) in node.outputs.iter().zip(filters) {
                    self.step(view, DraftStep::Sql(format!("{}\nwhere {filter}", all_of(input))), &passed);
                }
            }
            (_, "validation", [input], _) if self.validation(node, input).is_some() => {}
            (Operation::Transform(name), _, [input], outputs) if let Some((_, _, open)) = marking => {
                self.todo(format!("the options of the {name} after `{}` are not read: {open}", step_name(input)));
                outputs.iter().for_each(|view| self.step(view, DraftStep::Sql(all_of(input)), &passed));
            }
            _ => self.stand_in(node, &kind, &passed),
        }
    }

    /// Adds a `todo` for a node that is not converted, and placeholder steps that keep its neighbours connected.
    fn stand_in(&mut self, node: &DataflowNode, kind: &str, passed: &[ExportedField]) {
        let what = match &node.operation {
            Operation::Transform(name) => format!("a {name} transform"),
            Operation::Unknown(what) => what.clone(),
            _ => "a node whose columns or connections are not understood".into(),
        };
        let views = node.outputs.iter().map(|view| &view.name).chain(&node.inputs);
        let place = views.take(1).map(|view| format!(" at `{}`", step_name(view))).join("");
        let advice = ADVICE.iter().find(|(name, _)| *name == kind).map(|(_, advice)| format!("; use {advice}"));
        self.todo(format!("{what}{place} is not converted{}", advice.unwrap_or_default()));
        for view in &node.outputs {
            let sql = inputs(node).first().map_or("select 1 as missing".into(), |input| all_of(input));
            self.step(view, DraftStep::Sql(sql), passed);
        }
    }

    fn native(&mut self, node: &DataflowNode, view: &View) {
        let sql = node.options.get("sql_text");
        let datastore = node.options.get("database_datastore");
        if sql.contains("[$") || sql.contains("{$") {
            self.todo(format!("the SQL of `{}` has variables pasted into it; filter in a later step", view.name));
        }
        if datastore.is_empty() || node.options.varies("sql_text") {
            self.todo(format!("the SQL transform `{}` does not have one datastore and one text", view.name));
        }
        let native = self.conversion.datastore(datastore);
        self.step(view, DraftStep::Native { native, sql: sql.trim().replace("\r\n", "\n") }, &[]);
    }

    fn from(&mut self, source: &ExportedSource) -> String {
        match source {
            ExportedSource::View(name) => identifier(name),
            ExportedSource::Join { is_outer, sides, on } => {
                let left = self.from(&sides[0]);
                let right = self.from(&sides[1]);
                let right = if let ExportedSource::Join { .. } = sides[1] { format!("({right})") } else { right };
                format!("{left}\n{}join {right} on {}", if *is_outer { "left " } else { "" }, self.sql(on))
            }
        }
    }

    /// Returns one item of a select list, with a cast, since Data Services converts a value to its column's type.
    fn mapping(&mut self, value: &Expression, column: &ExportedField) -> String {
        let sql = self.sql(value);
        let name = identifier(&column.name);
        let copied = match &value[..] {
            [view, dot, copied] if dot.is(".") => view.name().zip(copied.name()),
            _ => None,
        };
        let source = copied.map(|(view, copied)| {
            self.columns(view).into_iter().find(|source| source.name.eq_ignore_ascii_case(copied))
        });
        let value = match source {
            Some(Some(source)) if source.ty != column.ty => self.conversion.converted(&sql, &source.ty, &column.ty),
            Some(_) => sql,
            None => self.conversion.converted(&sql, evident_type(value), &column.ty),
        };
        format!("{value} as {name}")
    }

    fn query(&mut self, select: &ExportedSelect, view: &View) -> String {
        let values =
            select.values.iter().zip(&view.columns).map(|(value, column)| self.mapping(value, column)).join(",\n  ");
        let from = select.from.iter().map(|source| self.from(source)).join(", ");
        let filter = self.sql(&select.filter);
        let [groups, order] =
            [&select.groups, &select.order].map(|keys| keys.iter().map(|key| self.sql(key)).join(", "));
        let clauses = [("from", from), ("where", filter), ("group by", groups), ("order by", order)];
        let clauses = clauses.iter().filter(|(_, sql)| !sql.is_empty()).map(|(word, sql)| format!("\n{word} {sql}"));
        format!("select{}\n  {values}{}", if select.is_distinct { " distinct" } else { "" }, clauses.format(""))
    }

    /// Returns the filter for each output of a Case transform, or `None` if an output matches no label.
    fn branches(&mut self, node: &DataflowNode) -> Option<Vec<String>> {
        let option = |name: &str, number: usize| {
            let spellings = [format!("{name}{number}"), format!("{name}_{number}")];
            spellings.iter().map(|name| node.options.get(name)).find(|value| !value.is_empty())
        };
        let mut branches = Vec::new();
        let first = usize::from(option("case_label", 0).is_none());
        for number in (first..).take_while(|number| option("case_label", *number).is_some()) {
            let condition = self.sql(&tokens::read(option("case_expression", number)?).ok()?);
            branches.push((option("case_label", number)?, condition));
        }
        let is_not = |(_, condition): &(&str, String)| format!("({condition}) is not true");
        if branches.len() > 1 && node.options.flag("case_replicate").is_none() {
            self.todo(format!(
                "confirm that the Case with the branch `{}` sends a row to every true branch",
                branches[0].0
            ));
        }
        let goes_to_one = node.options.flag("case_replicate") == Some(false);
        let filter = |(position, (label, condition)): (usize, &(&str, String))| {
            let earlier = branches[..if goes_to_one { position } else { 0 }].iter().map(is_not);
            (label.to_lowercase(), [format!("({condition})")].into_iter().chain(earlier).join(" and "))
        };
        let mut filters = branches.iter().enumerate().map(filter).collect_vec();
        let default =
            Some(node.options.get("case_default_label")).filter(|label| !label.is_empty()).unwrap_or("default");
        if node.options.flag("case_default") != Some(false) && !branches.is_empty() {
            filters.push((default.to_lowercase(), branches.iter().map(is_not).join(" and ")));
        }
        let of_view = |view: &View| {
            let name = view.name.to_lowercase();
            let fitting = filters.iter().filter(|(label, _)| name == *label || name.ends_with(&format!("_{label}")));
            fitting.max_by_key(|(label, _)| label.len()).map(|(_, filter)| filter.clone())
        };
        node.outputs.iter().map(of_view).collect()
    }
}
