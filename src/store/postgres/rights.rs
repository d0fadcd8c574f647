//! What this user may do, and the statements that would allow more.

use super::PostgresConnection;
use crate::error::Result;
use crate::sql::Dialect;
use crate::store::capabilities::{Need, Rights};

/// The tables are found through the catalog, since casting a name takes the right to its schema.
const TABLE: &str =
    "FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE nspname = $1::name AND relname = $2::name";

impl PostgresConnection {
    /// Returns `statement` if a query over `lack` gives a row.
    fn grant_if(&self, statement: String, lack: &str, texts: &[&str]) -> Result<Option<String>> {
        Ok((!self.query(&format!("SELECT {lack}"), texts)?.is_empty()).then_some(statement))
    }

    fn on_schema(&self, privilege: &str, schema: &str, user: &str) -> Result<Option<String>> {
        let statement = format!("GRANT {privilege} ON SCHEMA {} TO {user}", self.dialect.quote(schema));
        let lack = "FROM pg_namespace WHERE nspname = $1::name AND NOT has_schema_privilege(oid, $2)";
        self.grant_if(statement, lack, &[schema, privilege])
    }

    fn on_database(&self, privilege: &str, user: &str) -> Result<Option<String>> {
        let sql = "SELECT quote_ident(current_database()) WHERE NOT has_database_privilege(current_database(), $1)";
        Ok(self.texts(sql, &[privilege])?.pop().map(|name| format!("GRANT {privilege} ON DATABASE {name} TO {user}")))
    }
}

impl Rights for PostgresConnection {
    fn grants_for(&self, need: &Need) -> Result<Vec<String>> {
        let user = &self.dialect.quote(&self.identity.user);
        let grants = match need {
            Need::Table(privilege, table) => {
                let schema = table.schema.as_deref().unwrap_or("");
                let statement = format!("GRANT {privilege} ON {} TO {user}", self.dialect.qualified(table));
                // The right to some columns may be all that a flow needs.
                let is_by_column = ["SELECT", "INSERT", "UPDATE"].contains(privilege);
                let test = if is_by_column { "has_any_column_privilege" } else { "has_table_privilege" };
                let lack = format!("{TABLE} AND NOT {test}(c.oid, $3)");
                [
                    self.on_schema("USAGE", schema, user)?,
                    self.grant_if(statement, &lack, &[schema, &table.name, privilege])?,
                ]
            }
            Need::Own(table) => {
                let statement = format!("ALTER TABLE {} OWNER TO {user}", self.dialect.qualified(table));
                let lack = format!("{TABLE} AND NOT pg_has_role(relowner, 'USAGE')");
                [self.grant_if(statement, &lack, &[table.schema.as_deref().unwrap_or(""), &table.name])?, None]
            }
            Need::CreateIn(schema)
                if self.query("SELECT FROM pg_namespace WHERE nspname = $1::name", &[schema])?.is_empty() =>
            {
                [self.on_database("CREATE", user)?, None]
            }
            Need::CreateIn(schema) => [self.on_schema("USAGE", schema, user)?, self.on_schema("CREATE", schema, user)?],
            Need::ScratchTables => [self.on_database("TEMPORARY", user)?, None],
            Need::ChangeLog => {
                // Amazon RDS has a role in place of the attribute.
                let lack = "FROM pg_roles WHERE rolname = current_user AND NOT (rolreplication OR rolsuper)
                    AND NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE'))";
                [self.grant_if(format!("ALTER ROLE {user} REPLICATION"), lack, &[])?, self.on_database("CREATE", user)?]
            }
        };
        Ok(grants.into_iter().flatten().collect())
    }
}
