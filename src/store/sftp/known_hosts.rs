//! OpenSSH's `known_hosts`. The SSH crate's own check knows neither `@revoked` nor wildcards.

use std::io::ErrorKind;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use russh::keys::{Algorithm, HashAlg, PublicKey, parse_public_key_base64};

use super::Login;
use crate::error::{Error, Result};

struct Line {
    key: PublicKey,
    is_revoked: bool,
    /// The file and the line's number.
    place: String,
}

/// The lines that are about one server.
pub struct KnownHost {
    /// The server as the files name it: `host`, or `[host]:port`.
    name: String,
    lines: Vec<Line>,
    how_to_add: String,
}

/// Whether `|1|SALT|HASH`, without its first three signs, stands for the name.
fn is_hash_of(hashed: &str, name: &str) -> Option<bool> {
    let (salt, hash) = hashed.split_once('|')?;
    let mac = Hmac::<sha1::Sha1>::new_from_slice(&BASE64_STANDARD.decode(salt).ok()?).ok()?;
    Some(mac.chain_update(name).verify_slice(&BASE64_STANDARD.decode(hash).ok()?).is_ok())
}

fn names_host(patterns: &str, name: &str) -> bool {
    if let Some(hashed) = patterns.strip_prefix("|1|") {
        return is_hash_of(hashed, name) == Some(true);
    }
    let matches = |pattern: &str| {
        let pattern = regex::escape(&pattern.to_lowercase()).replace(r"\*", ".*").replace(r"\?", ".");
        regex::Regex::new(&format!("^{pattern}$")).is_ok_and(|pattern| pattern.is_match(name))
    };
    let matches = |pattern: &str| {
        if pattern.contains(['*', '?']) { matches(pattern) } else { pattern.eq_ignore_ascii_case(name) }
    };
    patterns.split(',').any(matches)
        && !patterns.split(',').filter_map(|pattern| pattern.strip_prefix('!')).any(matches)
}

/// Returns the line's key, if it is about this server, and whether it is revoked. A revoked key is so for any server.
fn parse(line: &str, name: &str) -> Option<(PublicKey, bool)> {
    let mut words = line.split_whitespace().peekable();
    let is_revoked = words.next_if_eq(&"@revoked").is_some();
    let patterns = words.next().filter(|word| !word.starts_with(['#', '@']))?;
    let key = words.nth(1).filter(|_| is_revoked || names_host(patterns, name))?;
    Some((parse_public_key_base64(key).ok()?, is_revoked))
}

impl KnownHost {
    pub fn read(login: &Login) -> Result<KnownHost> {
        let Login { host, port, .. } = login;
        let name = if *port == 22 { host.to_lowercase() } else { format!("[{}]:{port}", host.to_lowercase()) };
        let mut lines = Vec::new();
        for file in &login.known_hosts {
            let bytes = match std::fs::read(file) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                read => read.map_err(|error| Error::run(format!("cannot read {}: {error}", file.display())))?,
            };
            for (index, line) in String::from_utf8_lossy(&bytes).lines().enumerate() {
                let place = format!("{}:{}", file.display(), index + 1);
                lines.extend(parse(line, &name).map(|(key, is_revoked)| Line { key, is_revoked, place }));
            }
        }
        let file = login.known_hosts.first().map(|file| file.display().to_string()).unwrap_or_default();
        Ok(KnownHost { name, lines, how_to_add: format!("ssh-keyscan -p {port} {host} >> {file}") })
    }

    fn trusted(&self) -> impl Iterator<Item = &Line> {
        self.lines.iter().filter(|line| !line.is_revoked)
    }

    /// Whether a key of this kind is known. A server has several, and must be asked for such a one.
    pub fn has_key_for(&self, algorithm: &Algorithm) -> bool {
        let is_rsa = |algorithm: &Algorithm| matches!(algorithm, Algorithm::Rsa { .. });
        self.trusted()
            .map(|line| line.key.algorithm())
            .any(|known| known == *algorithm || is_rsa(&known) && is_rsa(algorithm))
    }

    pub fn check(&self, key: &PublicKey) -> Result<()> {
        let KnownHost { name, how_to_add, .. } = self;
        let shown = format!("the host key of {name}, {},", key.fingerprint(HashAlg::Sha256));
        let is_it = |line: &&Line| line.key.key_data() == key.key_data();
        if let Some(line) = self.lines.iter().filter(is_it).find(|line| line.is_revoked) {
            return Err(Error::run(format!("{shown} is revoked in {}", line.place))
                .hint("ask the server's owner for its new key, and put that in known_hosts"));
        }
        match (self.trusted().find(is_it), self.trusted().next()) {
            (Some(_), _) => Ok(()),
            (None, Some(other)) => Err(Error::run(format!("{shown} has changed: {} has another", other.place)).hint(
                "someone may be posing as the server; if its owner confirms the new key, replace the line in known_hosts",
            )),
            (None, None) => Err(Error::run(format!("{shown} is unknown: it is not in known_hosts"))
                .hint(format!("if the server's owner confirms this fingerprint, add it: {how_to_add}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::names_host;

    #[test]
    fn patterns_are_matched_as_openssh_does() {
        assert!(names_host("other,*.Example.com", "files.example.com"));
        assert!(names_host("[files?]:2222", "[files1]:2222"));
        assert!(!names_host("*.example.com,!files.*", "files.example.com"));
        assert!(!names_host("files.example.com", "[files.example.com]:2222"));
        assert!(!names_host("files.example.?om", "filesXexample.com"));
    }
}
