//! Finds the remote files that a pattern matches. Only the folders that could hold one are listed.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use glob::{MatchOptions, Pattern};
use itertools::Itertools;

use super::server::{AT_ONCE, Entry, wait};
use super::{RemoteFolder, joined};
use crate::error::{Error, Result};
use crate::store::file::{FileVersion, Located};

/// A folder to look in, with the parts of the pattern that are still to be matched there.
type Search<'p> = (String, &'p [Pattern]);

#[derive(Default)]
struct Found<'p> {
    files: Vec<(String, FileVersion)>,
    searches: Vec<Search<'p>>,
}

fn is_any_depth(part: &Pattern) -> bool {
    part.as_str() == "**"
}

/// Goes down the leading folders that have no wildcard, which needs no request.
fn past_plain_folders((mut folder, mut parts): Search) -> Search {
    while let [first, rest @ ..] = parts
        && !rest.is_empty()
        && !first.as_str().contains(['*', '?', '['])
    {
        folder = joined(&folder, first.as_str());
        parts = rest;
    }
    (folder, parts)
}

impl<'p> Found<'p> {
    fn add(&mut self, (folder, parts): &Search<'p>, name: &str, entry: Entry) {
        let path = joined(folder, name);
        let here = &parts[parts.iter().take_while(|part| is_any_depth(part)).count()..];
        if here.len() < parts.len() && matches!(entry, Entry::Folder) && !name.starts_with('.') {
            self.searches.push((path.clone(), parts));
        }
        let matching = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
        match (here.split_first().filter(|(first, _)| first.matches_with(name, matching)), entry) {
            (Some((_, [])), Entry::File(version)) => self.files.push((path, version)),
            (Some((_, rest @ [_, ..])), Entry::Folder | Entry::LinkToFolder) => self.searches.push((path, rest)),
            _ => {}
        }
    }
}

impl RemoteFolder {
    /// Returns the file of exactly that name in the subfolder `within`, or else those that the name matches there.
    pub fn find(self: &Arc<Self>, within: &str, wanted: &str) -> Result<Vec<Located>> {
        let located = |(name, version): (String, _)| Located {
            shown: name.clone(),
            ..self.located(&joined(within, &name), version)
        };
        if !wanted.contains(['*', '?']) {
            let file = self.file(&joined(within, wanted))?;
            if file.is_some() || !wanted.contains('[') {
                return Ok(file.into_iter().map(|file| located((wanted.into(), file.version))).collect());
            }
        }
        let parts = wanted.split('/').filter(|part| !["", "."].contains(part)).map(Pattern::new);
        let parts: Vec<Pattern> = parts.try_collect().map_err(|error| Error::project(format!("{wanted}: {error}")))?;
        let start = if wanted.starts_with('/') { "/" } else { "" };
        let files = wait(self.search(within, (start.into(), &parts)))?;
        let in_order = files.into_iter().sorted_by(|(one, _), (other, _)| one.split('/').cmp(other.split('/')));
        Ok(in_order.dedup_by(|(one, _), (other, _)| one == other).map(located).collect())
    }

    /// Lists all the folders of one depth at once.
    async fn search(&self, within: &str, first: Search<'_>) -> Result<Vec<(String, FileVersion)>> {
        let mut found = Found { searches: vec![first], ..Found::default() };
        while !found.searches.is_empty() {
            let searches = std::mem::take(&mut found.searches).into_iter().map(past_plain_folders);
            let mut listings = stream::iter(searches)
                .map(|search| async move {
                    let folder = joined(within, &search.0);
                    let entries = self.server.list(&self.path_of(&folder)).await.map_err(self.about(&folder))?;
                    Ok::<_, Error>((search, entries))
                })
                .buffer_unordered(AT_ONCE);
            while let Some((search, entries)) = listings.try_next().await? {
                entries.into_iter().for_each(|(name, entry)| found.add(&search, &name, entry));
            }
        }
        Ok(found.files)
    }
}
