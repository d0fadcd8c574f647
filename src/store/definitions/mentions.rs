//! The names in a piece of SQL, found without parsing it, so that any language and any text in quotes is covered.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::plan::catalog::TableName;

const QUOTES: [char; 5] = ['"', '`', '\'', '[', ']'];
/// No database has a longer name.
const LONGEST_NAME: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Usage {
    Name,
    Call,
    CallWithoutArguments,
    /// Text in quotes that is not one word, and so could be a name or a call.
    Quoted,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Mention {
    name: String,
    /// The word before the name's dot, such as a schema.
    qualifier: Option<String>,
    usage: Usage,
}

impl Mention {
    /// Whether this may name the object. Only the last word of a schema's name is seen, so only that is compared.
    fn is_of(&self, name: &TableName) -> bool {
        let is_in_schema = match (&self.qualifier, &name.schema) {
            (Some(qualifier), Some(schema)) => schema.to_lowercase().ends_with(&qualifier.to_lowercase()),
            _ => true,
        };
        self.name.to_lowercase() == name.name.to_lowercase() && is_in_schema
    }
}

#[derive(Clone)]
pub struct Mentions(BTreeSet<Mention>);

impl Mentions {
    pub fn in_sql(sql: &str) -> Mentions {
        static DOTTED: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(\w[\w$]*(?:\s*\.\s*\w[\w$]*)*)(\s*\((\))?)?|[-+*/<>=~!@#%^&|?]+").expect("a valid pattern")
        });
        let mut mentions = BTreeSet::new();
        for found in DOTTED.captures_iter(&sql.replace(QUOTES, " ")) {
            let Some(dotted) = found.get(1) else {
                // An operator may be a function that a user wrote.
                mentions.insert(Mention { name: found[0].into(), qualifier: None, usage: Usage::Call });
                continue;
            };
            let last_usage = match (found.get(2), found.get(3)) {
                (None, _) => Usage::Name,
                (_, None) => Usage::Call,
                _ => Usage::CallWithoutArguments,
            };
            let mut words = dotted.as_str().split('.').map(str::trim).peekable();
            let mut qualifier = None;
            while let Some(word) = words.next() {
                let usage = if words.peek().is_none() { last_usage } else { Usage::Name };
                mentions.insert(Mention { name: word.into(), qualifier: qualifier.replace(word.into()), usage });
            }
        }
        let is_word = |text: &str| text.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
        let quoted = sql.split(QUOTES).filter(|text| !is_word(text) && text.len() <= LONGEST_NAME);
        mentions.extend(quoted.map(|text| Mention { name: text.into(), qualifier: None, usage: Usage::Quoted }));
        Mentions(mentions)
    }

    pub fn of_table(name: &TableName) -> Mentions {
        Mentions::only(name, Usage::Name)
    }

    pub fn of_function(name: &TableName) -> Mentions {
        Mentions::only(name, Usage::Call)
    }

    fn only(name: &TableName, usage: Usage) -> Mentions {
        Mentions([Mention { name: name.name.clone(), qualifier: name.schema.clone(), usage }].into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns each name as it is written, and again in lower case.
    pub fn spellings(&self) -> impl Iterator<Item = String> {
        self.0.iter().flat_map(|mention| [mention.name.clone(), mention.name.to_lowercase()])
    }

    /// Whether the table is named. Calls count too, since a list of aliases makes a table look like one.
    pub fn names(&self, table: &TableName) -> bool {
        self.0.iter().any(|mention| mention.is_of(table))
    }

    pub fn calls(&self, function: &TableName) -> bool {
        self.0.iter().any(|mention| mention.usage != Usage::Name && mention.is_of(function))
    }

    pub fn calls_without_arguments(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|mention| mention.usage == Usage::CallWithoutArguments).map(|mention| &*mention.name)
    }

    /// Whether one of the keywords occurs. A word after a dot is a column, and does not count unless it is called.
    pub fn has_any<'a>(&self, keywords: impl IntoIterator<Item = &'a str>) -> bool {
        let bare = || self.0.iter().filter(|mention| mention.qualifier.is_none() || mention.usage != Usage::Name);
        keywords.into_iter().any(|keyword| bare().any(|mention| mention.name.eq_ignore_ascii_case(keyword)))
    }
}

impl FromIterator<Mentions> for Mentions {
    fn from_iter<T: IntoIterator<Item = Mentions>>(all: T) -> Mentions {
        Mentions(all.into_iter().flat_map(|mentions| mentions.0).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(schema: &str, name: &str) -> TableName {
        TableName { schema: Some(schema.into()), name: name.into() }
    }

    #[test]
    fn a_table_is_found_however_it_is_named() {
        for sql in
            ["from ONLY Rate", "from a, public . rate", "from\"rate\"", "execute 'table rate'", "`public`.`rate`"]
        {
            assert!(Mentions::in_sql(sql).names(&name("public", "rate")), "{sql}");
        }
        assert!(Mentions::in_sql("select '5\"' from \"my rate\"").names(&name("public", "my rate")));
    }

    #[test]
    fn a_column_or_another_schemas_table_is_not_taken_for_it() {
        assert!(!Mentions::in_sql("select t.rate from other.rate t").names(&name("public", "rate")));
    }
}
