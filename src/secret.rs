//! The values of secret variables, which no message or output may show.
//!
//! A plan that is shown never has them, but a stand-in. This list is for what databases say back, and for rows.

use std::sync::{PoisonError, RwLock};

pub const STAND_IN: &str = "********";
/// Hiding a shorter text wherever it occurs would garble messages, and so give it away.
const SHORTEST_HIDDEN: usize = 4;

static SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// Hides this value from now on, also as SQL and messages spell it between quotes.
pub fn register(value: &str) {
    if value.len() < SHORTEST_HIDDEN {
        return;
    }
    let doubled = value.replace('\'', "''");
    let spellings = [doubled.replace('\\', "\\\\"), doubled, value.escape_debug().to_string(), value.to_owned()];
    let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    for spelling in spellings {
        if !secrets.contains(&spelling) {
            secrets.push(spelling);
        }
    }
}

pub fn are_any() -> bool {
    !SECRETS.read().unwrap_or_else(PoisonError::into_inner).is_empty()
}

/// Whether the text holds a secret, or what stands in for one.
pub fn is_in(text: &str) -> bool {
    are_any() && hidden(text.to_owned()).contains(STAND_IN)
}

pub fn hidden(text: String) -> String {
    let secrets = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    secrets.iter().fold(text, |text, secret| text.replace(secret, STAND_IN))
}
