//! The environment variables of a cloud, of which some are secrets.

use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::store::{Settings, address};

pub struct Variables<'a> {
    settings: &'a Settings,
    secrets: Vec<String>,
}

impl<'a> Variables<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Variables { settings, secrets: vec![] }
    }

    pub fn allows_instance_credentials(&self) -> bool {
        self.settings.instance_credentials
    }

    /// Returns the first of these that is set and not empty.
    pub fn get(&self, names: &[&str]) -> Option<&'a str> {
        let values = names.iter().filter_map(|name| self.settings.environment.get(*name));
        values.map(|value| value.trim()).find(|value| !value.is_empty())
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(&[name]).is_some_and(|value| ["true", "1", "yes", "on"].contains(&value.to_lowercase().as_str()))
    }

    /// Like `get`, for a file's name. A relative one starts in the project's folder.
    pub fn path(&self, names: &[&str]) -> Option<PathBuf> {
        self.get(names).map(|path| self.settings.folder.join(path))
    }

    pub fn in_home(&self, path: &str) -> Option<PathBuf> {
        self.path(&["HOME", "USERPROFILE"]).map(|home| home.join(path))
    }

    /// Like `get`, for a value that no message may show.
    pub fn secret(&mut self, names: &[&str]) -> Result<Option<String>> {
        self.get(names).map(|value| self.keep_secret(names[0], value)).transpose()
    }

    /// Notes a secret that is sent in a header, where a line break or the like has no place.
    pub fn keep_secret(&mut self, name: &str, value: &str) -> Result<String> {
        if !value.chars().all(|sign| sign.is_ascii_graphic() || sign == ' ') {
            return Err(Error::project(format!("{name} holds a character that no key or token has")));
        }
        self.hide(value);
        Ok(value.into())
    }

    pub fn hide(&mut self, value: &str) {
        self.secrets.extend([value.to_owned(), address::decoded(value)]);
    }

    pub fn into_secrets(self) -> Vec<String> {
        self.secrets
    }
}

/// Returns a server's address as requests can use it. `name` is the setting that gave it.
pub fn endpoint(name: &str, text: &str) -> Result<String> {
    let is_plain = |url: &url::Url| {
        matches!(url.scheme(), "http" | "https") && !text.contains(['@', '?', '#']) && url.host().is_some()
    };
    let url = url::Url::parse(text).ok().filter(is_plain).ok_or_else(|| {
        Error::project(format!("{name} is not a server's address"))
            .hint("write https://HOST or http://HOST:PORT, with no user, key or parameters")
    })?;
    Ok(url.as_str().trim_end_matches('/').into())
}

/// Fails unless a setting that becomes part of a host's name is fit for that.
pub fn check_label(name: &str, text: &str) -> Result<()> {
    match text.len() <= 63 && text.chars().all(|sign| sign.is_ascii_alphanumeric() || "-_".contains(sign)) {
        true => Ok(()),
        false => Err(Error::project(format!("{name} must be a name of letters, digits and hyphens"))),
    }
}
