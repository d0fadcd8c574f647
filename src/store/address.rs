//! A server's URL, taken apart. No message shows a part of it that could belong to a password.
//!
//! Servers repeat the names of a host, a user and a database in their errors. So a URL is refused, before anything
//! connects, if a slip may have put a password into one of those.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;

use crate::error::{Error, Result};

const SECRET_NAME: &str = "(?:password|passwd|pass|pwd|pw|secret|token)";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// Whether a parameter's name says that its value is a secret.
pub fn is_secret_name(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(?i){SECRET_NAME}|key")));
    NAME.is_match(name)
}

/// Whether the text holds something like `password=` or `USER:PASSWORD@`. A setting like `app.secret=` is fine.
pub fn holds_secret(text: &str) -> bool {
    static SECRET: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"(?is)(?:^|[^\w.]){SECRET_NAME}\s*[=:]|:.*@")));
    SECRET.is_match(text)
}

pub fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

/// Returns the error for a stray sign in a URL. `part` names the part that has it, such as "host".
pub fn misplaced(part: &str) -> Error {
    Error::project(format!("the URL is not valid: its {part} holds a character that must be escaped")).hint(
        "write SCHEME://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE&NAME=VALUE, \
         and a special character that is part of a name or a password as %XX, such as %3B for `;`",
    )
}

/// Fails if a slip in the URL may have mixed other parts into the login. Both arguments are still percent-encoded.
pub fn check_login(user: &str, password: &str) -> Result<()> {
    static PARAMETER: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"(?i)[;?&,/\s][\w-]*{SECRET_NAME}\s*=")));
    if user.contains([';', '=', '&', '?', '/', ',', ' ']) || decoded(user).contains(':') {
        return Err(misplaced("user"));
    }
    // If a password in a parameter holds an `@`, all before it is mistaken for the login.
    if PARAMETER.is_match(password) { Err(misplaced("password")) } else { Ok(()) }
}

/// Fails unless the host is a name, an IP address, or a socket's folder with `%2F` for each slash.
pub fn check_host(host: &str) -> Result<()> {
    let is_name = host.chars().all(|character| character.is_alphanumeric() || "._-%\\".contains(character));
    let without_zone = host.split('%').next().unwrap_or(host);
    if is_name || without_zone.parse::<Ipv6Addr>().is_ok() { Ok(()) } else { Err(misplaced("host")) }
}

/// Returns the path after `sqlite:` or `file:`. Messages show it, so it must hold no login or parameters.
pub fn local_path(url: &str) -> Result<&str> {
    static LOGIN_OR_PARAMETER: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r"(?is)..:.*@|[;?&]\s*[\w-]+\s*=|[,#\s]{SECRET_NAME}\s*=")));
    let path = url.split_once(':').map_or("", |(_, path)| path);
    if LOGIN_OR_PARAMETER.is_match(path) {
        return Err(Error::project("this kind of URL is only a path, with no user, password or parameters")
            .hint("write sqlite:PATH or file:FOLDER"));
    }
    Ok(path.strip_prefix("//").unwrap_or(path))
}

/// Fails if an ODBC connection string has a password inside another attribute, such as the database's name.
pub fn check_attributes(url: &str) -> Result<()> {
    static ATTRIBUTE: LazyLock<Regex> = LazyLock::new(|| pattern(r"([^;=]*)=\s*(?:\{(?:[^}]|\}\})*\}|([^;]*))"));
    let string = url.split_once(':').map_or("", |(_, string)| string);
    for attribute in ATTRIBUTE.captures_iter(string) {
        let name = &attribute[1];
        let bare_value = attribute.get(2).map_or("", |value| value.as_str());
        if holds_secret(name) || !is_secret_name(name) && holds_secret(bare_value) {
            return Err(Error::project("the connection string seems to have a password inside another attribute")
                .hint("write odbc:NAME=VALUE;NAME=VALUE, with braces around a value that holds special characters"));
        }
    }
    Ok(())
}

fn invalid() -> Error {
    Error::project("the URL is not valid").hint("write SCHEME://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE")
}

fn host_and_port(server: &str) -> Result<(&str, &str)> {
    let (host, port) = match server.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => {
            port.parse::<u16>().map(|_| (host, port)).map_err(|_| invalid())?
        }
        _ => (server, ""),
    };
    let host = host.trim_matches(['[', ']']);
    check_host(host).map(|()| (host, port))
}

/// Returns the URL's parameters, and its parts under libpq's names (`user`, `password`, `host`, `port`, `dbname`).
/// Several hosts or ports are joined by commas.
pub fn parse(url: &str) -> Result<BTreeMap<String, String>> {
    let rest = url.split_once(':').and_then(|(_, rest)| rest.strip_prefix("//")).ok_or_else(invalid)?;
    // People paste passwords as they are, so the last `@` counts, unless it is in a parameter.
    let in_parameter = |at: &usize| {
        rest[..*at].split_once('?').is_some_and(|(before, after)| before.contains('/') && after.contains('='))
    };
    let end_of_login = rest.rmatch_indices('@').map(|(at, _)| at).find(|at| !in_parameter(at));
    let (login, rest) = end_of_login.map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    check_login(user, password)?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
    if database.contains([';', '=', '&', ':', '#']) {
        return Err(misplaced("database"));
    }
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).collect::<Result<_>>()?;
    let hosts = hosts.join(",");
    let ports = ports.join(",");
    let mut pairs =
        vec![("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        pairs.push(parameter.split_once('=').ok_or_else(invalid)?);
    }
    let given = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    let parts: BTreeMap<String, String> = given.map(|(name, value)| (name.into(), decoded(value))).collect();
    if parts.iter().any(|(name, value)| !name.ends_with("password") && holds_secret(value)) {
        return Err(misplaced("user, database or a parameter"));
    }
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pasted_password_stays_a_password() {
        let parts = parse("postgres://me:p@s/s:w%21@[::1]:5433,other/shop?application_name=a@b").unwrap();
        let part = |name: &str| parts[name].as_str();
        assert_eq!(
            [part("password"), part("host"), part("port"), part("application_name")],
            ["p@s/s:w!", "::1,other", "5433,", "a@b"]
        );
    }

    #[test]
    fn unusual_names_are_still_taken() {
        for url in [
            "postgres://me@corp:a;b=c&d#e?f@%2Ftmp/a%3Bb?options=-c%20app.secret=1",
            "oracle://c##me:x@[fe80::1%25eth0]:1521/free.example.com",
            "trino://me@localhost/catalog/schema",
        ] {
            assert!(parse(url).is_ok(), "{url}");
        }
        assert!(local_path(r"file:C:\Users\me@corp\day=1").is_ok());
        assert!(check_attributes("odbc:Server=tcp:host,1433;UID=me@corp;PWD=a:b@c;pqopt={password=x;y}").is_ok());
    }
}
