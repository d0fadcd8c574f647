//! One session. After a lost connection the driver opens another and repeats the statement without a word, which would
//! commit half a transaction. So each statement ends with a check that the session is still the same.

use std::sync::Arc;

use hdbconnect_async::{
    ConnectParamsBuilder, ConnectionConfiguration, ExecutionResult, HdbError, HdbReturnValue, HdbValue,
    ResultSetMetadata, ServerCerts,
};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::values;
use crate::error::{Error, Fault, Result};
use crate::store::tls::Trust;
use crate::store::vendor::{Login, Tls};
use crate::store::{connection_runtime, driver_error};

const ROWS_AT_ONCE: usize = 4096;
/// The driver gives a value of such a length two bytes for it, which the server reads as a negative number.
const MISREAD_LENGTHS: std::ops::RangeInclusive<usize> = 0x8000..=0xFFFF;

impl From<HdbError> for Error {
    fn from(error: HdbError) -> Error {
        // The codes are for a lock timeout, a deadlock, and a conflict with another transaction.
        const TRANSIENT: [i32; 3] = [131, 133, 138];
        use HdbError::{ConnectionBroken, ErrorAfterReconnect, Io};
        let is_cut = matches!(error, Io { .. } | ErrorAfterReconnect { .. } | ConnectionBroken { .. });
        // A batch has a result for each row, and only the first failure says what is wrong.
        let reported = match error {
            HdbError::ExecutionResults(results) => results.into_iter().find_map(|result| match result {
                ExecutionResult::Failure(reported) => reported,
                ExecutionResult::ExtraFailure(reported) => Some(reported),
                _ => None,
            }),
            other if other.server_error().is_none() => return driver_error(other.display_with_inner(), is_cut),
            other => other.server_error().cloned(),
        };
        reported.map_or(Error::run("a row of the batch was refused"), |reported| {
            driver_error(reported.text(), TRANSIENT.contains(&reported.code()))
        })
    }
}

/// Writes the trusted certificates as the driver reads them: in DER, each in a file of its own.
fn trusted_folder(login: &Login) -> Result<TempDir> {
    let trust = login.trusted.clone().map_or(Trust::System, |path| Trust::Files(vec![path]));
    let certificates = trust.roots()?.filter(|roots| !roots.is_empty());
    let none = || Error::run("there is no certificate to trust").hint("name a PEM file in `sslrootcert`");
    let folder = TempDir::new()?;
    for (number, certificate) in certificates.ok_or_else(none)?.iter().enumerate() {
        std::fs::write(folder.path().join(format!("{number}.cer")), certificate)?;
    }
    Ok(folder)
}

fn has_misread_length(value: &HdbValue) -> bool {
    match value {
        HdbValue::BINARY(bytes) => MISREAD_LENGTHS.contains(&bytes.len()),
        // In CESU-8, a character beyond the BMP takes six bytes.
        HdbValue::STRING(text) if text.len() >= MISREAD_LENGTHS.start() * 2 / 3 => MISREAD_LENGTHS
            .contains(&(text.len() + 2 * text.chars().filter(|character| character.len_utf8() == 4).count())),
        _ => false,
    }
}

/// Sends such a value as a stream, which a column of a large object takes. No other column is that long.
fn as_stream(value: HdbValue<'static>) -> HdbValue<'static> {
    let bytes = match value {
        _ if !has_misread_length(&value) => return value,
        HdbValue::STRING(text) => text.into_bytes(),
        HdbValue::BINARY(bytes) => bytes,
        other => return other,
    };
    HdbValue::ASYNC_LOBSTREAM(Some(Arc::new(tokio::sync::Mutex::new(std::io::Cursor::new(bytes)))))
}

/// Whatever the driver gives must be dropped within the runtime.
pub struct HanaSession {
    inner: Option<hdbconnect_async::Connection>,
    runtime: Runtime,
    id: String,
    /// The driver reads this folder again whenever it reconnects.
    _trusted: Option<TempDir>,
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
        let trusted = (login.tls == Tls::Verified).then(|| trusted_folder(login)).transpose()?;
        match &trusted {
            Some(folder) => params.tls_with(ServerCerts::Directory(folder.path().to_string_lossy().into())),
            None if login.tls == Tls::Unverified => params.tls_without_server_verification(),
            None => &mut params,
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
        Ok(HanaSession { inner: Some(inner), runtime, id, _trusted: trusted })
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

    /// Runs `sql` once for each row of parameters. All the rows that need no stream go in one request.
    pub fn execute_batch(&self, sql: &str, rows: Vec<Vec<HdbValue<'static>>>) -> Result<()> {
        let outcome = self.runtime.block_on(async {
            let mut statement = self.inner()?.prepare(sql).await?;
            let (streamed, plain): (Vec<_>, Vec<_>) =
                rows.into_iter().partition(|row| row.iter().any(has_misread_length));
            for row in streamed {
                statement.execute_row(row.into_iter().map(as_stream).collect()).await?;
            }
            if !plain.is_empty() {
                plain.into_iter().try_for_each(|row| statement.add_row_to_batch(row))?;
                statement.execute_batch().await?;
            }
            Ok(())
        });
        self.check().and(outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_values_whose_length_would_be_misread_are_streamed() {
        let is_streamed = |text: String| matches!(as_stream(HdbValue::STRING(text)), HdbValue::ASYNC_LOBSTREAM(_));
        assert_eq!(
            [32_767, 32_768, 65_535, 65_536].map(|length| is_streamed("x".repeat(length))),
            [false, true, true, false]
        );
        assert!(is_streamed("😀".repeat(6_000)) && !is_streamed("😀".repeat(11_000)));
    }
}
