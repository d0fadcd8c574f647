//! Trino as the cluster of `--engine`.

use itertools::Itertools;

use super::TrinoConnection;
use super::client::ClusterSession;
use crate::error::Result;
use crate::plan::Plan;
use crate::plan::catalog::Table;
use crate::sql::dialect::trino::relay::{self, ClusterCatalog, Connector, Fact};
use crate::sql::{Dialect, Rendered, Sql};
use crate::store::cluster::{Cluster, IsCarried, Question, RelayedDatabase};
use crate::value::{Column, Type};

impl Cluster for TrinoConnection {
    fn address(&self) -> String {
        self.client.address().to_string()
    }

    fn own_catalog(&self) -> Option<&str> {
        self.dialect.catalog.as_deref()
    }

    /// Without this setting, a connector would hide the columns of the types that it does not know.
    fn properties(&self) -> Result<&[String]> {
        if let (None, Some(catalog)) = (self.properties.get(), self.own_catalog()) {
            let name = format!("{catalog}.unsupported_type_handling");
            let known = self.texts(&format!("SHOW SESSION LIKE {}", Sql::quoted(&name)))?;
            let property = known.contains(&name).then(|| format!("{name}=CONVERT_TO_VARCHAR"));
            _ = self.properties.set(Vec::from_iter(property));
        }
        Ok(self.properties.get().map_or(&[], Vec::as_slice))
    }

    fn catalog<'a>(&self, name: &'a str, dialect: &'a dyn Dialect) -> Option<Box<dyn RelayedDatabase + 'a>> {
        Some(Box::new(ClusterCatalog { name, connector: Connector::of(dialect)?, dialect }))
    }

    fn wire_type(&self, ty: &Type) -> Type {
        relay::wire_type(ty)
    }

    fn recall(&self, sql: &str) -> Result<Vec<String>> {
        if let Some(known) = self.answers.borrow().get(sql) {
            return Ok(known.clone());
        }
        self.texts(sql).inspect(|answer| _ = self.answers.borrow_mut().insert(sql.into(), answer.clone()))
    }

    fn fill(&self, insert: &str, catalog: &str, properties: &[String]) -> Result<u64> {
        // The connector would fill a table of its own first, which a failure can leave behind.
        let direct = format!("{catalog}.non_transactional_insert=true");
        let properties = properties.iter().cloned().chain([direct]).unique().collect();
        let session = ClusterSession { properties, ..ClusterSession::default() };
        Ok(self.client.run(insert, &session, &mut |_| Ok(()))?.rows_changed)
    }
}

impl RelayedDatabase for ClusterCatalog<'_> {
    fn name(&self) -> &str {
        self.name
    }

    fn can_run(&self, plan: &Plan) -> bool {
        self.connector.can_run(plan)
    }

    fn questions(&self, plan: Option<&Plan>) -> Vec<Question> {
        let question = |fact| {
            let direct = self.connector.question(fact);
            let (fault, hint) = match fact {
                Fact::Identity => ("is not the database of", "correct the datastore's `catalog`"),
                Fact::TimeZone => (
                    "is not in UTC, which could change a view or a function of",
                    "start Trino with -Duser.timezone=UTC; for MySQL, add sessionVariables=time_zone='+00:00' to the catalog's URL",
                ),
                Fact::IntervalStyle => {
                    ("has another IntervalStyle than", "set it to `postgres` for the catalog's user")
                }
            };
            Question { direct, relayed: format!("SELECT * FROM {}", self.passed_through(direct)), fault, hint }
        };
        self.connector.facts(plan).into_iter().map(question).collect()
    }

    fn reading(&self, plan: &Plan, is_carried: IsCarried) -> Rendered<String> {
        ClusterCatalog::reading(self, plan, is_carried)
    }

    fn arriving_type(&self, ty: &Type, to: Option<&Column>) -> Type {
        ClusterCatalog::arriving_type(self, ty, to)
    }

    fn filling(&self, table: &Table, plan: &Plan, arriving: &[Column], is_carried: IsCarried) -> Rendered<String> {
        ClusterCatalog::filling(self, table, plan, arriving, is_carried)
    }

    fn arrived(&self, table: &Table, arriving: &[Column]) -> Rendered<String> {
        ClusterCatalog::arrived(self, table, arriving)
    }
}
