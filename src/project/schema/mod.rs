//! The keys of the project's files, for editors and for the manual. A test checks them against the readers.

mod config;
mod flow;
mod step;
mod testing;
#[cfg(test)]
pub mod tests;

use serde_json::{Value as Json, json};

pub use config::CONFIG;
pub use flow::FLOW;

pub enum ValueSchema {
    /// Any single value.
    Text,
    Flag,
    Count,
    Choice(&'static [&'static str]),
    /// One item counts as a list of one.
    List(&'static ValueSchema),
    /// A map whose keys the user names.
    Named(&'static ValueSchema),
    Keyed(&'static Map),
    Either(&'static [ValueSchema]),
}

pub struct Map {
    pub title: &'static str,
    pub required: &'static [&'static str],
    /// Each key, with the form of its value and its meaning in Markdown.
    pub keys: &'static [(&'static str, ValueSchema, &'static str)],
}

const TEXTS: ValueSchema = ValueSchema::List(&ValueSchema::Text);

impl ValueSchema {
    fn json_schema(&self) -> Json {
        // A number or a flag may also be quoted, or come from the environment.
        match self {
            ValueSchema::Text => json!({"type": ["string", "number", "boolean", "null"]}),
            ValueSchema::Flag => json!({"type": ["boolean", "string"]}),
            ValueSchema::Count => json!({"type": ["integer", "string"]}),
            ValueSchema::Choice(choices) => {
                let written = choices
                    .iter()
                    .flat_map(|choice| [json!(choice)].into_iter().chain((*choice == "null").then_some(Json::Null)));
                json!({"enum": written.collect::<Json>()})
            }
            ValueSchema::List(item) => {
                json!({"anyOf": [{"type": ["array", "null"], "items": item.json_schema()}, item.json_schema()]})
            }
            ValueSchema::Named(value) => {
                json!({"type": ["object", "null"], "additionalProperties": value.json_schema()})
            }
            ValueSchema::Keyed(map) => map.object(),
            ValueSchema::Either(values) => {
                json!({"anyOf": values.iter().map(ValueSchema::json_schema).collect::<Json>()})
            }
        }
    }
}

impl Map {
    fn object(&self) -> Json {
        let property = |(name, value, meaning): &(&str, ValueSchema, &str)| {
            let mut schema = value.json_schema();
            schema["description"] = (*meaning).into();
            (name.to_string(), schema)
        };
        json!({
            "title": self.title,
            "type": "object",
            "properties": self.keys.iter().map(property).collect::<serde_json::Map<_, _>>(),
            "required": self.required,
            "additionalProperties": false,
        })
    }

    /// Returns the JSON Schema of a whole file. Draft 7 is the latest that every YAML editor reads.
    pub fn json_schema(&self) -> Json {
        let mut schema = self.object();
        schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
        schema
    }
}
