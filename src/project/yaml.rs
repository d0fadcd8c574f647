//! YAML as a tree in which every value knows its place, so that all of a file's mistakes can be reported together.

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{Error as YamlError, ExternalMessageSource, Location, Spanned};

use super::{Placed, secrets};
use crate::error::{Error, Result, SourceFile, Span};
use crate::plan::parse::SqlText;

pub const LARGEST_FILE: u64 = 4 << 20;

#[derive(Clone)]
pub enum Content {
    Null,
    /// A scalar keeps its text as it was written, so that `1.10` keeps its zero.
    Scalar {
        text: String,
        is_plain: bool,
    },
    List(Vec<YamlNode>),
    Map(Vec<(YamlNode, YamlNode)>),
}

#[derive(Clone)]
pub struct YamlNode {
    pub content: Content,
    pub span: Span,
}

enum Parsed {
    Null,
    Text(String),
    /// A number or a boolean, whose text is taken from the file.
    Typed,
    List(Vec<Spanned<Parsed>>),
    Map(Vec<(Spanned<Parsed>, Spanned<Parsed>)>),
}

struct AnyValue;

macro_rules! typed {
    ($($method:ident: $ty:ty),*) => {
        $(fn $method<E: de::Error>(self, _: $ty) -> Result<Parsed, E> {
            Ok(Parsed::Typed)
        })*
    };
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Parsed;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    typed!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_unit<E: de::Error>(self) -> Result<Parsed, E> {
        Ok(Parsed::Null)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Parsed, E> {
        Ok(Parsed::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Parsed, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Parsed::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Parsed, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Parsed::Map)
    }
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Parsed, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

fn span_of(location: Location, file: &Arc<SourceFile>) -> Span {
    let by_line =
        || file.text.split_inclusive('\n').take((location.line() as usize).saturating_sub(1)).map(str::len).sum();
    let start =
        file.text.floor_char_boundary(location.span().byte_offset().map_or_else(by_line, |offset| offset as usize));
    let end = file.text.floor_char_boundary(start + location.span().byte_len().unwrap_or(0) as usize);
    Span { file: file.clone(), range: start..end }
}

fn node(parsed: Spanned<Parsed>, file: &Arc<SourceFile>) -> YamlNode {
    let span = span_of(parsed.defined, file);
    let written = &file.text[span.range.clone()];
    let content = match parsed.value {
        Parsed::Null => Content::Null,
        Parsed::Typed => Content::Scalar { text: written.into(), is_plain: true },
        Parsed::Text(text) => Content::Scalar { is_plain: text == written, text },
        Parsed::List(items) => Content::List(items.into_iter().map(|item| node(item, file)).collect()),
        Parsed::Map(entries) => {
            Content::Map(entries.into_iter().map(|(key, value)| (node(key, file), node(value, file))).collect())
        }
    };
    YamlNode { content, span }
}

/// Reads a file as UTF-8, or as its byte order mark says. Messages call the file `shown`.
pub fn read_text(path: &Path, shown: &str, largest: u64) -> Result<String> {
    let mut text = String::new();
    let read = std::fs::File::open(path).and_then(|file| {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        decoded.take(largest + 1).read_to_string(&mut text)
    });
    match read {
        Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
            Err(Error::project(format!("{shown} is not in UTF-8")).hint("save it in that encoding"))
        }
        Err(error) => Err(Error::project(format!("{shown}: {error}"))),
        Ok(size) if size as u64 > largest => {
            Err(Error::project(format!("{shown} is larger than {} MB, which is the limit", largest >> 20)))
        }
        Ok(_) => Ok(text),
    }
}

fn passes_a_limit(error: &YamlError) -> bool {
    use YamlError::*;
    // An error within an alias comes wrapped. Any text is a valid node, so only a limit can fail there.
    matches!(
        error,
        Budget { .. }
            | AliasError { .. }
            | AliasReplayLimitExceeded { .. }
            | AliasExpansionLimitExceeded { .. }
            | AliasReplayStackDepthExceeded { .. }
    )
}

pub fn read(path: &Path, shown: &str) -> Result<YamlNode> {
    let file = Arc::new(SourceFile { path: shown.into(), text: read_text(path, shown, LARGEST_FILE)? });
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(&file.text, options).map(|parsed| node(parsed, &file)).map_err(|error| {
        let span =
            error.location().map_or(Span { file: file.clone(), range: 0..0 }, |location| span_of(location, &file));
        let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        let syntax = match &error {
            YamlError::ExternalMessage { source, .. } if let ExternalMessageSource::Parser(cause) = &**source => {
                Some(cause.kind())
            }
            _ => None,
        };
        let reason = message.split(" at line ").next().unwrap_or(&message);
        if passes_a_limit(&error) || matches!(syntax, Some(ErrorKind::RecursionLimitExceeded)) {
            let message = format!("the YAML passes a limit on its size, depth or aliases: {reason}");
            return Error::project(message).at(&span);
        }
        let mistake = Error::project(format!("invalid YAML: {}", secrets::without_passwords(reason))).at(&span);
        let hint = "check the indentation; write SQL as a block after `|`, and quote a value that holds `: `";
        match syntax {
            Some(ErrorKind::MappingValueNotAllowed | ErrorKind::ExpectedBlockMappingKey) => mistake.hint(hint),
            _ => mistake,
        }
    })
}

impl YamlNode {
    pub fn mistake(&self, message: impl Into<String>) -> Error {
        Error::project(message).at(&self.span)
    }

    pub fn placed<T>(&self, value: T) -> Placed<T> {
        Placed { value, span: self.span.clone() }
    }

    pub fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    pub fn text(&self) -> Result<&str> {
        match &self.content {
            Content::Scalar { text, .. } if !text.contains('\0') => Ok(text),
            Content::Null => Err(self.mistake("a value is missing here")),
            _ => Err(self.mistake("expected one value here, not a list or a map")),
        }
    }

    /// Returns the text of a map's key, which messages may show. It fails for one that may be a piece of a URL.
    pub fn key(&self) -> Result<&str> {
        match self.text()? {
            text if secrets::may_be_piece_of_url(text, &self.span) => Err(self
                .mistake("expected a name, a colon and a blank here")
                .hint("put quotes around a URL that holds a comma")),
            text => Ok(text),
        }
    }

    pub fn string(&self) -> Result<String> {
        self.text().map(Into::into)
    }

    pub fn sql(&self) -> Result<SqlText> {
        Ok(SqlText { text: self.string()?, span: Some(self.span.clone()) })
    }

    pub fn flag(&self) -> Result<bool> {
        let parsed = crate::value::text::parse(self.text()?, &crate::value::Type::Bool);
        parsed.and_then(|value| value.bool()).map_err(|_| self.mistake("expected `true` or `false`"))
    }

    pub fn choice<T: Copy>(&self, what: &str, choices: &[(&str, T)]) -> Result<T> {
        #[cfg(test)]
        super::schema::tests::record(choices.iter().map(|(name, _)| *name));
        let text = self.text()?;
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, choice)| *choice);
        chosen.ok_or_else(|| {
            self.mistake(format!("unknown {what} `{text}`")).suggest(text, choices.iter().map(|(name, _)| name))
        })
    }

    /// Returns a list's items. A single value counts as a list of one.
    pub fn items(&self) -> &[YamlNode] {
        match &self.content {
            Content::Null => &[],
            Content::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn entries(&self) -> Result<&[(YamlNode, YamlNode)]> {
        match &self.content {
            Content::Null => Ok(&[]),
            Content::Map(entries) => Ok(entries),
            _ => Err(self.mistake("expected `key: value` pairs here")),
        }
    }

    /// Reads each key and value of a map, and reports all the entries that fail.
    pub fn each_entry<'a, T>(&'a self, mut read: impl FnMut(&'a Self, &'a Self) -> Result<T>) -> Result<Vec<T>> {
        each(self.entries()?, |(key, value)| read(key, value))
    }

    /// Reads a map from names that the user has chosen to values.
    pub fn named<T, C: FromIterator<(String, T)>>(&self, read: impl Fn(&YamlNode) -> Result<T>) -> Result<C> {
        Ok(self.each_entry(|name, value| Ok((name.string()?, read(value)?)))?.into_iter().collect())
    }

    pub fn get(&self, key: &str) -> Option<&YamlNode> {
        let entry = self.entries().ok()?.iter().find(|(known, _)| known.text().is_ok_and(|known| known == key));
        entry.map(|(_, value)| value)
    }

    /// Starts reading a map that may have only these keys.
    pub fn fields(&self, known: &[&str]) -> YamlFields<'_> {
        #[cfg(test)]
        super::schema::tests::record(known.iter().copied());
        let unknown = |(key, _): &(YamlNode, YamlNode)| match key.key() {
            Ok(text) if known.contains(&text) => None,
            Ok(text) => Some(key.mistake(format!("unknown key `{text}`")).suggest(text, known)),
            Err(error) => Some(error),
        };
        let mistakes = self.entries().map(|entries| entries.iter().filter_map(unknown).collect());
        YamlFields { map: self, mistakes: mistakes.unwrap_or_else(|error| vec![error]) }
    }
}

/// Reads a map's values, and keeps the mistakes for `finish`.
pub struct YamlFields<'a> {
    map: &'a YamlNode,
    pub mistakes: Vec<Error>,
}

impl<'a> YamlFields<'a> {
    pub fn optional<T>(&mut self, key: &str, read: impl FnOnce(&'a YamlNode) -> Result<T>) -> Option<T> {
        self.map.get(key).and_then(|node| read(node).map_err(|mistake| self.mistakes.push(mistake.at(&node.span))).ok())
    }

    pub fn or_default<T: Default>(&mut self, key: &str, read: impl FnOnce(&'a YamlNode) -> Result<T>) -> T {
        self.optional(key, read).unwrap_or_default()
    }

    /// Reads a key that must be there. After another mistake, which may be its misspelling, its lack is not reported.
    pub fn required<T>(&mut self, key: &str, read: impl FnOnce(&'a YamlNode) -> Result<T>) -> Option<T> {
        if self.map.get(key).is_none() && self.mistakes.is_empty() {
            self.mistakes.push(self.map.mistake(format!("`{key}` is missing")));
        }
        self.optional(key, read)
    }

    pub fn finish<T>(self, value: Option<T>) -> Result<T> {
        Error::all(self.mistakes)?;
        value.ok_or_else(|| self.map.mistake("this is incomplete"))
    }
}

/// Reads each item, and reports all that fail.
pub fn each<I, T>(items: impl IntoIterator<Item = I>, read: impl FnMut(I) -> Result<T>) -> Result<Vec<T>> {
    let (values, mistakes): (Vec<T>, Vec<Error>) = itertools::Itertools::partition_result(items.into_iter().map(read));
    Error::all(mistakes).map(|()| values)
}
