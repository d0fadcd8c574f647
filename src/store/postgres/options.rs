//! The settings in a URL's `options`, which decide whether two datastores can share a connection.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::parameters::Parameters;

/// Returns the settings that may change a result. A policy or view can read any, so only harmless ones are left out.
pub fn affecting_rows(parameters: &Parameters) -> String {
    normalised(parameters.get("options").unwrap_or(""))
}

/// Returns the options sorted and in one spelling. Blanks separate options, unless a backslash escapes them.
fn normalised(options: &str) -> String {
    let options = options.replace("\\ ", "\0");
    let assignments = options.split_whitespace().filter(|word| *word != "-c").map(|word| {
        let assignment = word.strip_prefix("--").or(word.strip_prefix("-c")).unwrap_or(word);
        let (name, value) = assignment.split_once('=').unwrap_or((assignment, ""));
        (name.to_lowercase().replace('-', "_"), value)
    });
    let is_harmless = |name: &str| name == "application_name" || name.ends_with("_timeout") && !name.contains('.');
    let last_values: BTreeMap<String, &str> = assignments.filter(|(name, _)| !is_harmless(name)).collect();
    last_values.iter().map(|(name, value)| format!("{name}={value}")).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spelling_order_and_timeouts_do_not_count() {
        assert_eq!(normalised("--search-path=s -c lock_timeout=5 -capp.tenant=a"), "app.tenant=a search_path=s");
    }
}
