//! Finds the values that a column would change without a warning, even in strict mode.

use crate::value::{Column, Value};

/// What a column's declaration allows, beyond what its type says.
pub enum Bounds {
    None,
    /// ENUM also takes a label in another case, or a label's number.
    OneOf(Vec<String>),
    /// SET also sorts its members, and drops repeated ones.
    SomeOf(Vec<String>),
    /// BINARY pads a shorter value with zero bytes.
    Bytes(usize),
    /// FLOAT(M,D) and DOUBLE(M,D) round to D places.
    Places(usize),
    /// YEAR adds a century to a number from 1 to 99.
    Year,
}

/// Returns the labels of a type such as `enum('a','it''s')`, given the text after its opening parenthesis.
fn labels(list: &str) -> Vec<String> {
    let mut labels = Vec::new();
    let mut label = None::<String>;
    let mut rest = list.chars().peekable();
    while let Some(character) = rest.next() {
        match (&mut label, character) {
            (None, '\'') => label = Some(String::new()),
            (None, _) => {}
            (Some(_), '\'') if rest.next_if_eq(&'\'').is_none() => labels.extend(label.take()),
            (Some(label), '\\') => label.extend(rest.next().map(|escaped| match escaped {
                '0' => '\0',
                'n' => '\n',
                'r' => '\r',
                other => other,
            })),
            (Some(label), _) => label.push(character),
        }
    }
    labels
}

impl Bounds {
    pub fn of(column: &Column) -> Bounds {
        let declaration = column.native.as_ref().map_or("", |native| &native.declaration);
        let (name, inside) = declaration.split_once('(').unwrap_or((declaration, ""));
        let number = |position| inside.split([',', ')']).nth(position)?.parse().ok();
        match name {
            "enum" => Bounds::OneOf(labels(inside)),
            "set" => Bounds::SomeOf(labels(inside)),
            "binary" => number(0).map_or(Bounds::None, Bounds::Bytes),
            "float" | "double" => number(1).map_or(Bounds::None, Bounds::Places),
            "year" => Bounds::Year,
            _ => Bounds::None,
        }
    }

    pub fn keep(&self, value: &Value) -> bool {
        // The catalog shows `?` for a character beyond the basic plane.
        let is = |label: &String, text: &str| label == text || *label == text.replace(|c| c > '\u{ffff}', "?");
        match (self, value) {
            (Bounds::OneOf(labels), Value::Text(text)) => labels.iter().any(|label| is(label, text)),
            (Bounds::SomeOf(labels), Value::Text(text)) => {
                let mut later = labels.iter();
                text.is_empty() || text.split(',').all(|member| later.any(|label| is(label, member)))
            }
            (Bounds::Bytes(length), Value::Bytes(bytes)) => bytes.len() == *length,
            (Bounds::Places(places), Value::Float(number)) => format!("{number:.places$}")
                .parse::<f64>()
                .is_ok_and(|rounded| rounded == *number || f64::from(rounded as f32) == *number),
            (Bounds::Year, Value::Int(year)) => !(1..100).contains(year),
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn labels_may_hold_quotes_and_commas() {
        assert_eq!(super::labels(r"'','it''s','a,b)','\\') COLLATE latin1_bin"), ["", "it's", "a,b)", r"\"]);
    }
}
