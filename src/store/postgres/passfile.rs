//! The password file: <https://www.postgresql.org/docs/current/libpq-pgpass.html>.

use std::path::Path;

/// Returns the password on the first line that matches the host, port, database and user in `wanted`.
pub fn find(file: &Path, wanted: [&str; 4]) -> Option<String> {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&file.metadata().ok()?) & 0o077 != 0 {
        tracing::warn!("{} is ignored, since others can read it\nhint: chmod 600 {0}", file.display());
        return None;
    }
    find_in(&std::fs::read_to_string(file).ok()?, wanted)
}

fn find_in(text: &str, [host, port, database, user]: [&str; 4]) -> Option<String> {
    let hosts = [host, if host.starts_with('/') { "localhost" } else { host }];
    let port = if port.is_empty() { "5432" } else { port };
    text.lines().filter(|line| !line.starts_with('#')).map(fields).find_map(|fields| {
        let [for_host, for_port, for_database, for_user, password, ..] = fields.as_slice() else { return None };
        let fits = |field: &String, value: &str| field == "*" || field == value;
        let matches = hosts.iter().any(|host| fits(for_host, host))
            && fits(for_port, port)
            && fits(for_database, database)
            && fits(for_user, user);
        matches.then(|| password.clone())
    })
}

fn fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut rest = line.chars();
    while let Some(character) = rest.next() {
        match character {
            '\\' => field.push(rest.next().unwrap_or('\\')),
            ':' => fields.push(std::mem::take(&mut field)),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_matching_line_wins() {
        let file = "# a:*:*:*:no\nother:*:*:*:no\nlocalhost:5432:*:me:a\\:b\\\\\n*:*:*:*:later";
        assert_eq!(super::find_in(file, ["/tmp", "", "shop", "me"]).unwrap(), "a:b\\");
    }
}
