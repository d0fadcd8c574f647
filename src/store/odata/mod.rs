//! An OData service of version 2 or 4, such as one that publishes SAP's extractors. Its entity sets are tables to read.
//!
//! Written from the specifications at <https://www.odata.org/documentation/>, and never run against SAP.

mod client;
mod delta_links;
mod extractor;
mod metadata;
mod pages;
mod query;
mod spool;
mod values;

use std::sync::{Arc, Mutex};

use itertools::Itertools;

use super::changes::ChangeLog;
use super::{Identity, PlanReader, Source, in_column};
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::plan::catalog::{Path, Table, TableName};
use crate::sql::{Declined, Rendered};
use crate::value::Value;
use crate::value::batch::{BatchBuilder, Consumer};
use client::{Refusal, ServiceClient};
use metadata::Metadata;
use pages::Entity;
use query::ServiceQuery;
use spool::Spool;

pub struct Service {
    client: ServiceClient,
    metadata: Metadata,
    /// An extractor's rows, which answer in place of the service while their target is being loaded.
    spool: Mutex<Option<Arc<Spool>>>,
}

impl Service {
    pub fn open(url: &str) -> Result<Service> {
        super::warn_untested("OData", "SAP");
        let client = ServiceClient::new(url)?;
        let xml = client.get(&client.url("$metadata", &[]), &[("Accept", "application/xml")])??;
        Ok(Service { metadata: metadata::read(&xml)?, client, spool: Mutex::default() })
    }

    fn query<'a>(&self, plan: &'a Plan) -> Rendered<ServiceQuery<'a>> {
        ServiceQuery::of(plan, self.metadata.version).ok_or_else(|| {
            Declined::new("an OData service only picks columns, and compares them with constants (text by `=` alone)")
                .hint("give the step that reads the service `stage: DATASTORE`, and that database does the rest")
        })
    }

    fn options(query: &ServiceQuery) -> Vec<(&'static str, String)> {
        let selected = query.selected();
        let columns = &query.table.columns;
        let names = selected.iter().map(|position| &columns[*position].name).join(",");
        // An extractor merges the rows that are alike in the selected columns.
        let could_merge = query.table.key.is_empty() && extractor::is_extractor(query.table);
        let select =
            (!could_merge && !names.is_empty() && selected.len() < columns.len()).then_some(("$select", names));
        select.into_iter().chain(query.filter().map(|filter| ("$filter", filter))).collect()
    }

    /// Returns a function that adds an entity to `builder`, if the query keeps it.
    fn taker<'a>(query: &'a ServiceQuery, builder: &'a mut BatchBuilder) -> impl FnMut(Entity) -> Result<()> {
        let table = query.table;
        let selected = query.selected();
        let mut row = vec![Value::Null; table.columns.len()];
        move |entity| {
            for (position, column) in selected.iter().map(|position| (*position, &table.columns[*position])) {
                let json = entity.get(&column.name).ok_or_else(|| Error::run("the service did not send it"));
                row[position] = json.and_then(|json| values::from_json(json, column)).map_err(in_column(column))?;
            }
            if query.keeps(&row)? {
                query.columns.iter().enumerate().try_for_each(|(at, position)| builder.push(at, &row[*position]))?;
                builder.end_row()?;
            }
            Ok(())
        }
    }

    fn read_part(
        &self,
        query: &ServiceQuery,
        options: &[(&str, String)],
        builder: &mut BatchBuilder,
    ) -> Result<Result<(), Refusal>> {
        let name = &query.table.name;
        let read = self.pages(self.client.url(&name.name, options), false, &mut Self::taker(query, builder));
        read.map(|read| read.map(drop)).map_err(|error| error.context(name))
    }
}

impl PlanReader for Service {
    fn read(&self, plan: &Plan, consumer: Consumer) -> Result<()> {
        let query = self.query(plan)?;
        let mut builder = BatchBuilder::new(&plan.columns(), consumer);
        let spool = self.spool.lock().map_err(Error::internal)?.clone();
        if let Some(spool) = spool {
            let read = spool.read(&query, &mut Self::taker(&query, &mut builder));
            return read.map_err(|error| error.context(&query.table.name)).and_then(|()| builder.flush());
        }
        for (number, part) in query.in_parts(plan).iter().enumerate() {
            match self.read_part(part, &Self::options(part), &mut builder)? {
                // Services differ in what they can filter by, and every row is tested here anyway.
                Err(Refusal { status: 400 | 414 | 501, .. }) if number == 0 && !Self::options(part).is_empty() => {
                    self.read_part(&query, &[], &mut builder)??;
                    break;
                }
                read => read?,
            }
        }
        builder.flush()
    }
}

impl Source for Service {
    fn identity(&self) -> Identity {
        Identity::new(self.client.name(), &self.client.user).with_settings(self.client.url("", &[]).to_string())
    }

    fn description(&self) -> &'static str {
        "an OData service"
    }

    fn table_name(&self, Path { schema, name, .. }: &Path) -> Option<TableName> {
        let known = name.pick(self.metadata.sets.keys(), |name| name).pop();
        schema.is_none().then(|| TableName { schema: None, name: known.unwrap_or(&name.text).clone() })
    }

    fn describe(&self, name: &TableName) -> Result<Option<Table>> {
        Ok(self.metadata.sets.get(&name.name).map(|table| Table { identity: self.client.name(), ..table.clone() }))
    }

    fn missing(&self, path: &Path, name: &TableName) -> Option<Error> {
        Some(Error::project(format!("unknown entity set `{path}`")).suggest(&name.name, self.metadata.sets.keys()))
    }

    fn request(&self, _datastore: &str, plan: &Plan) -> Rendered<Option<String>> {
        let query = self.query(plan)?;
        let options = Self::options(&query).into_iter().map(|(name, value)| format!("{name}={value}")).join("&");
        Ok(Some(format!("GET {}{}{options}", query.table.name, if options.is_empty() { "" } else { "?" })))
    }

    fn finds_by(&self, plan: &Plan, key: &[usize]) -> bool {
        self.query(plan)
            .is_ok_and(|query| key.iter().all(|part| values::has_literals(&query.table.columns[query.columns[*part]])))
    }

    fn why_read_whole(&self) -> &'static str {
        "an OData service computes no checksums; `delta: cdc` uses its delta links"
    }

    fn change_log(&self) -> Option<&dyn ChangeLog> {
        Some(self)
    }
}
