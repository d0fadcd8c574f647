//! The ways in which a text may spell a number, for `is_valid_int` and its kin, and for `try_cast`.

use itertools::Itertools;

use super::Library;
use super::regexp::is_match;
use crate::error::{Error, Result};

pub(super) fn define(library: &mut Library) {
    library.kernel("_is_number(text, text) boolean", |args| {
        Ok(is_match(args[0].text()?, &NumberSpelling::read(args[1].text()?)?.pattern())?.into())
    });
}

/// A number may always have a sign, and blanks around it.
#[derive(Clone, Copy)]
pub struct NumberSpelling {
    /// What may stand between groups of three digits.
    pub group: Option<char>,
    pub point: Option<char>,
    pub exponent_digits: u32,
}

/// Writes the second argument of `is_number`: the two marks, with `_` for none, and then the exponent's digits.
impl std::fmt::Display for NumberSpelling {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}{}", self.group.unwrap_or('_'), self.point.unwrap_or('_'), self.exponent_digits)
    }
}

impl NumberSpelling {
    pub const INTEGER: NumberSpelling = NumberSpelling { group: None, point: None, exponent_digits: 0 };
    pub const ANY: NumberSpelling = NumberSpelling { group: None, point: Some('.'), exponent_digits: 4 };

    pub fn read(written: &str) -> Result<NumberSpelling> {
        let mark = |mark: char| (mark != '_').then_some(mark);
        let spelling = written.chars().collect_tuple().and_then(|(group, point, digits)| {
            Some(NumberSpelling { group: mark(group), point: mark(point), exponent_digits: digits.to_digit(10)? })
        });
        spelling.ok_or_else(|| Error::internal("a number's spelling is not known"))
    }

    pub fn pattern(self) -> String {
        let whole = self.group.map_or("[0-9]+".into(), |group| format!("([0-9]+|[0-9]{{1,3}}([{group}][0-9]{{3}})+)"));
        let number = self.point.map_or(whole.clone(), |point| format!("({whole}([{point}][0-9]*)?|[{point}][0-9]+)"));
        match self.exponent_digits {
            0 => format!("^ *[+-]?{number} *$"),
            digits => format!("^ *[+-]?{number}([eE][+-]?[0-9]{{1,{digits}}})? *$"),
        }
    }

    /// Says the same in patterns that LIKE can express. A text without blanks at its ends is such a number if it has
    /// the first and lacks the second.
    pub fn simple_patterns(self) -> [String; 2] {
        let marks: String = self.group.into_iter().chain(self.point).collect();
        let letters = if self.exponent_digits > 0 { "eE" } else { "" };
        let start = format!("^[+-]?{}[0-9]", self.point.map(|point| format!("[{point}]?")).unwrap_or_default());
        let mut faults = vec![format!("[^-+0-9{marks}{letters}]"), "[^eE][+-]".into()];
        faults.extend(self.point.map(|point| format!("[{point}].*[{marks}]")));
        faults.extend(
            self.group.map(|group| format!("[{group}][0-9]{{0,2}}([^0-9]|$)|[{group}][0-9]{{4}}|[0-9]{{4}}[{group}]")),
        );
        if self.exponent_digits > 0 {
            faults.push(format!("[eE].*[{marks}eE]|[eE][+-]?$|[eE][+-]?[0-9]{{{}}}", self.exponent_digits + 1));
        }
        [start, faults.join("|")]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_simple_patterns_take_the_same_texts() {
        let texts = (0..=5).flat_map(|length| {
            std::iter::repeat_n(["1", "234", ",", ".", "-", "e"], length)
                .multi_cartesian_product()
                .map(|parts| parts.concat())
        });
        let texts = texts.collect_vec();
        for written in ["__0", ",_0", "_.0", "_.2", ",.0", ".,2"] {
            let spelling = NumberSpelling::read(written).unwrap();
            let [start, faults] = spelling.simple_patterns();
            let [whole, start, faults] =
                [spelling.pattern(), start, faults].map(|text| regex::Regex::new(&text).unwrap());
            for text in &texts {
                assert_eq!(start.is_match(text) && !faults.is_match(text), whole.is_match(text), "{text} as {written}");
            }
        }
    }
}
