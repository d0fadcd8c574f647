//! SAP's extractors. A full read of one may be stale, so the rows of its deltas are themselves loaded.

use std::sync::Arc;

use itertools::Itertools;
use url::Url;

use super::Service;
use super::delta_links::key_of;
use super::pages::Entity;
use super::query::comparable;
use super::spool::{Image, Spool};
use crate::error::{Error, Result};
use crate::plan::catalog::Table;
use crate::store::changes::{Extract, Extractors, KeyConsumer, RESET_HINT, not_set_up};
use crate::value::text;

const CHANGE_MODE: &str = "ODQ_CHANGEMODE";
const COUNTER: &str = "ODQ_ENTITYCNTR";
const RECORD_MODES: [&str; 2] = ["ROCANCEL", "RECORDMODE"];

pub fn is_extractor(table: &Table) -> bool {
    table.columns.iter().any(|column| column.name == CHANGE_MODE)
}

/// Whether the queue fills this field, which then says nothing of the row.
pub fn is_queue_field(name: &str) -> bool {
    name.starts_with("ODQ_")
}

/// Returns a field's text, which is empty if the field is NULL or missing.
fn field(entity: &Entity, name: &str) -> String {
    let json = entity.get(name).map(|json| json.get()).filter(|json| *json != "null").unwrap_or("");
    serde_json::from_str::<String>(json).as_deref().unwrap_or(json).trim().into()
}

/// Returns the kind of an image, or else names one that cannot be applied by key.
fn image(entity: &Entity, is_delta: bool) -> Result<Image, String> {
    let mode = field(entity, CHANGE_MODE);
    let counter = field(entity, COUNTER);
    let mut image = match (mode.as_str(), counter.as_str()) {
        ("" | "C", "" | "0" | "1") if !is_delta => Image::After,
        _ if !is_delta => {
            return Err(format!("a change in its full read ({CHANGE_MODE} `{mode}`, {COUNTER} `{counter}`)"));
        }
        ("C" | "U", "" | "1") => Image::After,
        ("U", "-1") => Image::Before,
        ("D", "" | "-1") => Image::Deletion,
        ("U", "0") => return Err(format!("an additive image ({CHANGE_MODE} `U`, {COUNTER} `0`)")),
        _ => return Err(format!("an unknown image ({CHANGE_MODE} `{mode}`, {COUNTER} `{counter}`)")),
    };
    for name in RECORD_MODES {
        image = match field(entity, name).as_str() {
            "" | "N" => image,
            "X" if image == Image::Deletion => image,
            "X" => Image::Before,
            "D" => Image::Deletion,
            "A" => return Err(format!("an additive image ({name} `A`)")),
            "R" => return Err(format!("a reversal image ({name} `R`)")),
            other => return Err(format!("an unknown image ({name} `{other}`)")),
        };
    }
    Ok(image)
}

impl Service {
    /// Returns a link that reads on from the newest token that the service lists.
    fn newest_link(&self, table: &Table) -> Result<Url> {
        let list = format!("DeltaLinksOf{}", table.name.name);
        let mut newest = None;
        let listed = self.pages(self.client.url(&list, &[]), false, &mut |entity| {
            let created = field(&entity, "CreatedAt");
            // Of two counts of milliseconds, the longer is the later.
            let token = Some((created.len(), created, field(&entity, "DeltaToken")));
            newest = newest.take().max(token.filter(|(.., token)| !token.is_empty()));
            Ok(())
        })?;
        if let Err(refusal) = listed
            && ![400, 404].contains(&refusal.status)
        {
            return Err(refusal.error);
        }
        let (.., token) = newest.ok_or_else(|| {
            let message = format!("the service gave no delta link for {}, and {list} has none", table.name);
            not_set_up(message, "have it track that entity set's changes")
        })?;
        let mut link = self.client.url(&format!("{list}('{}')", token.replace('\'', "''")), &[]);
        _ = link.path_segments_mut().map(|mut path| _ = path.push("ChangesAfter"));
        Ok(link)
    }
}

impl Extractors for Service {
    fn has(&self, table: &Table) -> bool {
        is_extractor(table)
    }

    fn can_be_key(&self, table: &Table, key: &[usize]) -> bool {
        let is_declared = table.key.is_empty() || key.iter().sorted().eq(table.key.iter().sorted());
        is_declared && !key.iter().any(|position| is_queue_field(&table.columns[*position].name))
    }

    fn extract(&self, table: &Table, key: &[usize], since: Option<&str>, keys: KeyConsumer) -> Result<Extract> {
        let name = &table.name;
        let lost = || Error::run(format!("the service has no delta of {name} since the last load")).hint(RESET_HINT);
        let unusable = |what: String| {
            Error::run(format!("the extractor {name} sent {what}, which cannot be applied by key"))
                .hint("use an extractor that sends each changed row whole, as an after image")
        };
        let url = match since {
            Some(link) => self.own_link(link).ok_or_else(lost)?,
            None => self.client.url(&name.name, &[]),
        };
        let columns = key.iter().map(|position| table.columns[*position].clone()).collect_vec();
        let spool = Arc::new(Spool::new(key)?);
        let read = self.pages(url, true, &mut |entity| {
            let values = key_of(&entity, &columns).filter(|values| !values.iter().any(|value| value.is_null()));
            let values = values.ok_or_else(|| unusable("a row without its key".into()))?;
            let shown = || text::show_key(&columns, &values);
            let forms: Vec<_> =
                values.iter().zip(&columns).map(|(value, column)| comparable(value, &column.ty)).try_collect()?;
            let image = image(&entity, since.is_some()).map_err(|what| unusable(format!("{what} for {}", shown())))?;
            if image == Image::Before {
                return spool.note_before_image(&forms, &shown());
            }
            if !spool.put(&forms, (image == Image::After).then_some(&entity), since.is_some())? {
                let message = format!("the extractor {name} has several rows with the key {}", shown());
                return Err(Error::run(message).hint("add a column to `key`"));
            }
            keys(values)
        })?;
        let next = match read {
            Ok(Some(next)) => next,
            Ok(None) => self.newest_link(table)?,
            Err(refusal) if since.is_some() && [400, 404, 410].contains(&refusal.status) => return Err(lost()),
            Err(refusal) => return Err(refusal.error),
        };
        // Such an image may take back a posting, and passing over it would leave that row in the table.
        if let Some(key) = spool.lone_before_image()? {
            return Err(unusable(format!("a before image without an after image for {key}")));
        }
        Ok(Extract { position: self.client.to_keep(next), rows: spool })
    }

    fn answer_from(&self, extract: Option<&Extract>) -> Result<()> {
        let spool = extract.map(|extract| extract.rows.clone().downcast()).transpose();
        let spool = spool.map_err(|_| Error::internal("these rows are not a service's"))?;
        *self.spool.lock().map_err(Error::internal)? = spool;
        Ok(())
    }
}
