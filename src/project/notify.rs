//! `notify:` in `downflow.yaml`.

use url::Url;

use super::yaml::{YamlNode, each};
use crate::error::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Failure,
    Warning,
    Success,
}

/// It has no `Debug`, since the URL is a secret.
pub struct Notify {
    /// If the URL names a variable that is not set, this is the error, which stops no load.
    pub webhook: Result<Url>,
    pub on: Vec<Occasion>,
}

fn webhook(node: &YamlNode) -> Result<Option<Url>> {
    let text = node.text()?.trim();
    if text.is_empty() {
        return Ok(None);
    }
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.map(Some).ok_or_else(|| node.mistake("the webhook is not an http:// or https:// URL"))
}

/// `expand` fills in the environment's variables. An empty URL means that nothing is posted.
pub fn read(node: &YamlNode, expand: impl Fn(&YamlNode) -> Result<YamlNode>) -> Result<Option<Notify>> {
    let mut fields = node.fields(&["webhook", "on"]);
    let url = fields.required("webhook", |node| match expand(node) {
        Ok(node) => webhook(&node).map(|url| url.map(Ok)),
        Err(unset) => Ok(Some(Err(unset))),
    });
    let occasions = [("failure", Occasion::Failure), ("warning", Occasion::Warning), ("success", Occasion::Success)];
    let on = fields.optional("on", |node| each(node.items(), |item| item.choice("occasion", &occasions)));
    let on = on.unwrap_or(vec![Occasion::Failure]);
    Ok(fields.finish(url)?.map(|webhook| Notify { webhook, on }))
}
