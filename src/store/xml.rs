//! The limit on the depth of XML.

use crate::plan::parse::DEEPEST_NESTING;

/// Returns whether the XML is shallow enough for the parser, which recurses and could overflow the stack.
pub fn is_shallow(text: &str) -> bool {
    let mut depth = 0usize;
    text.as_bytes().windows(2).all(|pair| {
        match pair {
            b"</" | b"/>" => depth = depth.saturating_sub(1),
            [b'<', next] if !b"!?".contains(next) => depth += 1,
            _ => {}
        }
        depth <= DEEPEST_NESTING
    })
}
