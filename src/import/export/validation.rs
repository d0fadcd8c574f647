//! Converts a Validation transform to a `validate` step.

use indexmap::IndexMap;
use roxmltree::Node as Element;

use super::dataflow::{DataflowBuilder, all_of, step_name};
use super::expression::identifier;
use super::model::{DataflowNode, View};
use super::tokens::{self, Token};
use crate::import::draft::{DraftRule, DraftStep, DraftValidation, unused};

#[derive(Clone)]
pub struct ExportedRule {
    name: String,
    check: String,
    /// Where a row that breaks the rule goes, if the export says so in words.
    send_to: Option<&'static str>,
    substitutes: bool,
}

/// Reads the enabled rules, at any depth.
pub fn rules(parent: Element) -> Vec<ExportedRule> {
    let is_off = |value: &str| ["", "false", "no", "0"].contains(&value.trim().to_lowercase().as_str());
    let all = parent.descendants().filter(|element| element.has_tag_name("Rule"));
    let read = |rule: Element| {
        let mut settings = Vec::new();
        for part in rule.descendants().filter(Element::is_element) {
            let tag = part.tag_name().name().to_lowercase();
            settings.extend(
                part.attributes()
                    .map(|given| (format!("{tag}{}", given.name().to_lowercase()), given.value().to_owned())),
            );
            settings.push((tag, part.children().filter(Element::is_text).filter_map(|text| text.text()).collect()));
        }
        let get = |name: &str| settings.iter().find(|(known, _)| known == name).map(|(_, value)| value.trim().into());
        let actions = settings.iter().filter(|(name, _)| name.contains("action") || name.contains("send"));
        let destination = |(_, value): &(String, String)| {
            ["fail", "pass", "both"].into_iter().find(|word| value.trim().to_lowercase().ends_with(word))
        };
        ExportedRule {
            name: get("rulename").or_else(|| get("name")).unwrap_or("rule".into()),
            check: get("custom").unwrap_or_default(),
            send_to: actions.filter_map(destination).next(),
            substitutes: settings.iter().any(|(name, value)| name.contains("subst") && !is_off(value)),
        }
    };
    all.filter(|rule| !rule.attribute("Enabled").is_some_and(is_off)).map(read).collect()
}

/// Drops the view's name before each column, since a `validate` step knows its input by another.
fn unqualified(mut tokens: &[Token], view: &str) -> Vec<Token> {
    let mut kept = Vec::new();
    while let Some(token) = tokens.split_off_first() {
        match token {
            Token::Group(inner) => kept.push(Token::Group(unqualified(inner, view))),
            _ if token.name().is_some_and(|name| name.eq_ignore_ascii_case(view))
                && tokens.first().is_some_and(|next| next.is(".")) =>
            {
                tokens = &tokens[1..]
            }
            _ => kept.push(token.clone()),
        }
    }
    kept
}

impl DataflowBuilder<'_, '_> {
    /// Returns `None`, and adds nothing, unless the rules and the output of the passing rows are known.
    pub fn validation(&mut self, node: &DataflowNode, input: &str) -> Option<()> {
        let output = |end: &str| node.outputs.iter().find(|view| view.name.to_lowercase().ends_with(end));
        let passing = output("pass").filter(|_| !node.options.rules.is_empty())?;
        let read = |rule: &ExportedRule| tokens::read(&rule.check).ok().filter(|check| !check.is_empty());
        let checks: Vec<_> = node.options.rules.iter().map(read).collect::<Option<_>>()?;
        let mut rules = IndexMap::new();
        for (rule, check) in node.options.rules.iter().zip(checks) {
            let name = unused(&rule.name, |name| rules.contains_key(name));
            let place = format!("the rule `{name}` of `{}`", step_name(&passing.name));
            if rule.send_to.is_none() {
                self.todo(format!("confirm that {place} sends a row to Fail only, or set its `send_to`"));
            }
            if rule.substitutes {
                self.todo(format!("{place} may substitute a value; set its `substitute`"));
            }
            rules.insert(
                name,
                DraftRule { check: self.sql(&unqualified(&check, input)), send_to: rule.send_to.unwrap_or("fail") },
            );
        }
        let failing = output("fail").filter(|view| self.is_read(view));
        let failed = failing.map(|view| format!("{}_rows", step_name(&view.name)));
        let columns = self.columns(input);
        let validate = DraftValidation { rules, failed: failed.clone() };
        self.step(passing, DraftStep::Validate { from: identifier(input), validate }, &columns);
        if let Some((view, failed)) = failing.zip(failed) {
            let is_added = |name: &str| name.to_lowercase().starts_with("di_");
            if view.columns.is_empty() || view.columns.iter().any(|column| is_added(&column.name)) {
                let name = step_name(&view.name);
                self.todo(format!(
                    "`{name}` has `_failed_rules` in place of DI_ERRORACTION, DI_ERRORCOLUMNS and DI_ROWID"
                ));
                self.step(view, DraftStep::Sql(all_of(&failed)), &columns);
            } else {
                let names: Vec<_> = view.columns.iter().map(|column| identifier(&column.name)).collect();
                let sql = format!("select {} from {}", names.join(", "), identifier(&failed));
                self.step(view, DraftStep::Sql(sql), &columns);
            }
        }
        let is_other = |view: &&View| view.name != passing.name && failing.is_none_or(|known| known.name != view.name);
        for view in node.outputs.iter().filter(is_other) {
            if self.is_read(view) {
                self.todo(format!("the output `{}` of a Validation is not converted", view.name));
                self.step(view, DraftStep::Sql(all_of(input)), &columns);
            }
        }
        Some(())
    }
}
