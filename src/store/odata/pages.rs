//! A collection's JSON, page by page.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use url::Url;

use super::Service;
use super::client::Refusal;
use super::metadata::ProtocolVersion;
use crate::error::{Error, Result};

const PAGE_ROWS: usize = 5000;

pub type Entity<'a> = HashMap<String, &'a RawValue>;

#[derive(Deserialize)]
struct ServicePage<'a> {
    #[serde(borrow, alias = "results")]
    value: Vec<&'a RawValue>,
    #[serde(borrow, default, rename = "__deleted")]
    deleted: Vec<&'a RawValue>,
    #[serde(rename = "@odata.nextLink", alias = "@nextLink", alias = "__next")]
    next: Option<String>,
    #[serde(rename = "@odata.deltaLink", alias = "@deltaLink", alias = "__delta")]
    delta: Option<String>,
}

#[derive(Deserialize)]
struct Wrapped<'a> {
    #[serde(borrow)]
    d: &'a RawValue,
}

fn page(body: &str, version: ProtocolVersion) -> serde_json::Result<ServicePage<'_>> {
    match if version == ProtocolVersion::Two { serde_json::from_str::<Wrapped>(body)?.d.get() } else { body } {
        // A version 2 service may answer with a bare list, as version 1 did.
        list if list.starts_with('[') => {
            Ok(ServicePage { value: serde_json::from_str(list)?, deleted: vec![], next: None, delta: None })
        }
        page => serde_json::from_str(page),
    }
}

impl Service {
    /// Hands each entity to `take`, and returns the last page's delta link. Only the first request gives a `Refusal`.
    pub(super) fn pages(
        &self,
        mut url: Url,
        tracks_changes: bool,
        take: &mut dyn FnMut(Entity) -> Result<()>,
    ) -> Result<Result<Option<Url>, Refusal>> {
        let version = self.metadata.version;
        let mut is_first = true;
        let prefer =
            format!("{}odata.maxpagesize={PAGE_ROWS}", if tracks_changes { "odata.track-changes," } else { "" });
        let (accept, highest_version) = match version {
            ProtocolVersion::Two => ("application/json", ("MaxDataServiceVersion", "2.0")),
            ProtocolVersion::Four => ("application/json;IEEE754Compatible=true", ("OData-MaxVersion", "4.01")),
        };
        let headers = [("Accept", accept), highest_version, ("Prefer", &prefer)];
        loop {
            let body = match self.client.get(&url, &headers)? {
                Err(refusal) if is_first => return Ok(Err(refusal)),
                answer => answer?,
            };
            let malformed = |error| Error::run(format!("{} sent no collection in OData's JSON: {error}", url.path()));
            let page = page(&body, version).map_err(malformed)?;
            for entity in page.value.iter().chain(&page.deleted) {
                take(serde_json::from_str(entity.get()).map_err(malformed)?)?;
            }
            let Some(next) = page.next.map(|link| self.client.follow(&url, &link)).transpose()? else {
                return page.delta.map(|link| self.client.follow(&url, &link)).transpose().map(Ok);
            };
            if next == url {
                return Err(Error::run(format!("a page of {} names itself as the next", url.path())));
            }
            url = next;
            is_first = false;
        }
    }
}
