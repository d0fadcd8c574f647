//! One session. After a lost connection the driver opens another and repeats the statement without a word, which would
//! commit half a transaction. So each statement ends with a check that the session is still the same.

use std::sync::Arc;

use hdbconnect_async::{
    ConnectParamsBuilder, ConnectionConfiguration, HdbError, HdbReturnValue, HdbValue, ResultSetMetadata, ServerCerts,
};
use tokio::runtime::Runtime;

use super::values;
use crate::error::{Error, Fault, Result};
use crate::store::vendor::{Login, Tls};
use crate::store::{connection_runtime, driver_error};

const ROWS_AT_ONCE: usize = 4096;

impl From<HdbError> for Error {
    fn from(error: HdbError) -> Error {
        // The codes are for a lock timeout, a deadlock, and a conflict with another transaction.
        const TRANSIENT: [i32; 3] = [131, 133, 138];
        use HdbError::{ConnectionBroken, ErrorAfterReconnect, Io};
        let is_cut = matches!(error, Io { .. } | ErrorAfterReconnect { .. } | ConnectionBroken { .. });
        match error.server_error() {
            Some(reported) => driver_error(reported.text(), TRANSIENT.contains(&reported.code())),
            None => driver_error(error.display_with_inner(), is_cut),
        }
    }
}

/// Whatever the driver gives must be dropped within the runtime.
pub struct HanaSession {
    inner: Option<hdbconnect_async::Connection>,
    runtime: Runtime,
    id: String,
}

impl Drop for HanaSession {
    fn drop(&mut self) {
        let _context = self.runtime.enter();
        self.inner = None;
    }
}

async fn id_of(connection: &hdbconnect_async::Connection) -> Result<String> {
    Ok(connection.query("SELECT CURRENT_CONNECTION FROM DUMMY").await?.into_single_value().await?.to_string())
}

impl HanaSession {
    pub fn open(login: &Login) -> Result<HanaSession> {
        let mut params = ConnectParamsBuilder::new();
        params.hostname(&login.host).port(login.port).dbuser(&login.user).password(&login.password);
        login.database.iter().for_each(|database| _ = params.dbname(database));
        match (login.tls, &login.trusted) {
            (Tls::Disabled, _) => &mut params,
            (Tls::Unverified, _) => params.tls_without_server_verification(),
            (Tls::Verified, None) => params.tls_with(ServerCerts::RootCertificates),
            (Tls::Verified, Some(path)) => {
                let certificate =
                    std::fs::read_to_string(path).map_err(|error| Error::from(error).context(path.display()))?;
                params.tls_with(ServerCerts::Direct(certificate))
            }
        };
        let configuration = ConnectionConfiguration::default()
            .with_auto_commit(false)
            .with_fetch_size(ROWS_AT_ONCE as u32)
            .with_read_timeout(None);
        let runtime = connection_runtime()?;
        let (inner, id) = runtime.block_on(login.in_time(async {
            let inner = hdbconnect_async::Connection::with_configuration(params.build()?, &configuration).await?;
            id_of(&inner).await.map(|id| (inner, id))
        }))?;
        Ok(HanaSession { inner: Some(inner), runtime, id })
    }

    fn inner(&self) -> Result<&hdbconnect_async::Connection> {
        self.inner.as_ref().ok_or_else(|| Error::internal("the session is closed"))
    }

    pub fn check(&self) -> Result<()> {
        match self.runtime.block_on(id_of(self.inner()?))? == self.id {
            true => Ok(()),
            false => Err(Error::run("the connection was lost").blame(Fault::Transient)),
        }
    }

    pub fn execute(&self, sql: &str) -> Result<u64> {
        let changed = |part| if let HdbReturnValue::AffectedRows(counts) = part { counts.iter().sum() } else { 0 };
        let rows = self
            .runtime
            .block_on(async { Ok::<usize, Error>(self.inner()?.statement(sql).await?.into_iter().map(changed).sum()) });
        self.check().and(rows.map(|rows| rows as u64))
    }

    /// Hands each row to `take`, and returns the description of the result's columns.
    pub fn read(
        &self,
        sql: &str,
        take: &mut dyn FnMut(Vec<HdbValue<'static>>) -> Result<()>,
    ) -> Result<Arc<ResultSetMetadata>> {
        let _context = self.runtime.enter();
        let mut result = self.runtime.block_on(self.inner()?.query(sql))?;
        self.check()?;
        loop {
            let rows = self.runtime.block_on(async {
                let mut rows = Vec::new();
                while rows.len() < ROWS_AT_ONCE
                    && let Some(row) = result.next_row().await?
                {
                    let mut whole = Vec::with_capacity(row.len());
                    for value in row {
                        whole.push(values::whole(value).await?);
                    }
                    rows.push(whole);
                }
                Ok::<_, Error>(rows)
            })?;
            if rows.is_empty() {
                return Ok(result.metadata());
            }
            rows.into_iter().try_for_each(&mut *take)?;
        }
    }

    /// Runs `sql` once for each row of parameters, in one request.
    pub fn execute_batch(&self, sql: &str, rows: Vec<Vec<HdbValue<'static>>>) -> Result<()> {
        let outcome = self.runtime.block_on(async {
            let mut statement = self.inner()?.prepare(sql).await?;
            rows.into_iter().try_for_each(|row| statement.add_row_to_batch(row))?;
            Ok(statement.execute_batch().await.map(drop)?)
        });
        self.check().and(outcome)
    }
}
