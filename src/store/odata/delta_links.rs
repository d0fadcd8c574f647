//! Delta links as a change log. Only the keys are taken from them; the rows are read again.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;

use super::metadata::ProtocolVersion;
use super::pages::Entity;
use super::{Service, values};
use crate::error::{Error, Result};
use crate::plan::catalog::Table;
use crate::store::changes::{Change, ChangeLog, Changes, Extractors, LogRead, Subscription, not_set_up};
use crate::value::{Column, Owned};

/// Reads the key from an entity's URL, such as `Items(Plant='A',No=1)`. A deleted entity may have nothing else.
fn key_in_id(entity: &Entity, key: &[Column]) -> Option<Vec<Owned>> {
    static PART: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:(\w+)=)?(\w*(?:'[^']*')+|[^,']+)(?:,|$)").expect("a valid pattern"));
    let text = |json: &serde_json::Value| json.get("uri").or(json.get("id")).unwrap_or(json).as_str().map(String::from);
    let given = ["@id", "@odata.id", "__metadata", "id"].into_iter().find_map(|name| entity.get(name))?;
    let id = text(&serde_json::from_str(given.get()).ok()?)?;
    let id = percent_decode_str(&id).decode_utf8().ok()?;
    let parts: Vec<_> = PART.captures_iter(id.split_once('(')?.1.strip_suffix(')')?).collect();
    let value = |column: &Column| {
        let part =
            parts.iter().find(|part| part.get(1).map_or(parts.len() == 1, |name| name.as_str() == column.name))?;
        values::from_literal(&part[2], column).ok()
    };
    key.iter().map(value).collect::<Option<_>>().filter(|_| parts.len() == key.len())
}

pub fn key_of(entity: &Entity, key: &[Column]) -> Option<Vec<Owned>> {
    // In version 4.0, a deleted entity's `id` is its URL, even if a key column is also named `id`.
    let is_tombstone = entity.get("@odata.context").is_some_and(|context| context.get().contains("$deletedEntity"));
    let own = || key.iter().map(|column| values::from_json(entity.get(&column.name)?, column).ok()).collect();
    if is_tombstone && !entity.contains_key("@removed") {
        key_in_id(entity, key)
    } else {
        Option::or_else(own(), || key_in_id(entity, key))
    }
}

impl Service {
    /// Resolves a saved link, unless it leads out of the service.
    pub(super) fn own_link(&self, saved: &str) -> Option<url::Url> {
        let link = self.client.follow(&self.client.root, saved).ok();
        link.filter(|link| link.path().starts_with(self.client.root.path()))
    }

    /// Returns a new delta link. It has no `$filter`, so that a row that leaves the flow's filter is reported too.
    fn subscribe(&self, table: &Table) -> Result<String> {
        let link = self.pages(self.client.url(&table.name.name, &[]), true, &mut |_| Ok(()))??;
        link.map(|link| self.client.to_keep(link)).ok_or_else(|| {
            let message = format!("the service gave no delta link for {}", table.name);
            not_set_up(message, "have it track that entity set's changes")
        })
    }
}

/// The saved position is a JSON object that holds each entity set's delta link.
impl ChangeLog for Service {
    fn check(&self, _tables: &[&Table], read_only: bool) -> Result<Option<String>> {
        if read_only && self.metadata.version == ProtocolVersion::Two {
            return Err(Error::project("`delta: cdc` makes the service keep a subscription, but it is read_only")
                .hint("remove `read_only`, or use `delta: hash`"));
        }
        Ok(None)
    }

    fn extractors(&self) -> Option<&dyn Extractors> {
        Some(self)
    }

    fn read(&self, subscription: &Subscription, changes: Changes) -> Result<LogRead> {
        let saved: BTreeMap<String, String> =
            subscription.since.and_then(|since| serde_json::from_str(since).ok()).unwrap_or_default();
        let mut links = BTreeMap::new();
        let mut lost = None;
        for (position, table) in subscription.tables.iter().enumerate() {
            let key = subscription.key_of(table);
            let link = saved.get(&table.name.name).and_then(|link| self.own_link(link));
            let mut take = |entity: Entity| changes(Change::of(position, key_of(&entity, &key)));
            let next = match link.map(|link| self.pages(link, true, &mut take)).transpose()? {
                Some(Ok(Some(next))) => self.client.to_keep(next),
                Some(Err(refusal)) if ![400, 404, 410].contains(&refusal.status) => return Err(refusal.error),
                _ => {
                    lost = Some(format!("the service has no delta of {} since the last load", table.name));
                    self.subscribe(table)?
                }
            };
            links.insert(&table.name.name, next);
        }
        Ok(LogRead { position: serde_json::to_string(&links).map_err(Error::internal)?, lost, origin: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Type;

    #[test]
    fn a_deleted_entity_names_its_key_in_each_form() {
        let key = [Column::new("Plant", Type::TEXT), Column::new("id", Type::BigInt)];
        for json in [
            r#"{"Plant": "a,b='c'", "id": "7", "ODQ_CHANGEMODE": "D"}"#,
            r#"{"@removed": {}, "@id": "Items(id=7,Plant='a%2Cb=''c''')"}"#,
            r##"{"@odata.context": "#Items/$deletedEntity", "id": "Items(Plant='a,b=''c''',id=7)"}"##,
            r#"{"__metadata": {"uri": "https://host/Items(Plant='a,b=''c''',id=7L)"}}"#,
        ] {
            assert_eq!(
                key_of(&serde_json::from_str(json).unwrap(), &key),
                Some(vec!["a,b='c'".into(), 7.into()]),
                "{json}"
            );
        }
        assert_eq!(key_of(&serde_json::from_str(r#"{"@id": "Items(7)"}"#).unwrap(), &key), None);
    }
}
