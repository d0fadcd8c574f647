//! Connecting to Oracle: by a service, a SID, a descriptor or an alias, and with a wallet.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;

use oracledb::Config;

use crate::error::{Error, Result};
use crate::sql::dialect::oracle::NAME;
use crate::store::vendor::{self, Login, Product, Tls};

pub const PRODUCT: Product =
    Product { name: NAME, port: 1521, tls: Tls::Disabled, parameters: &["sid", "tns", "tns_admin", "wallet_password"] };

/// Runs a call of the driver, which panics at each part of the protocol that it lacks.
pub fn without_panic<T>(call: impl FnOnce() -> Result<T, oracledb::Error>) -> Result<T> {
    static SILENCED: Once = Once::new();
    SILENCED.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !panic.location().is_some_and(|place| place.file().contains("oracledb")) {
                report(panic);
            }
        }));
    });
    let unsupported = |_| {
        Error::run("the server uses a part of Oracle's protocol that the driver lacks").hint(
            "most often that is native network encryption: set SQLNET.ENCRYPTION_SERVER and \
             SQLNET.CRYPTO_CHECKSUM_SERVER to `requested`, or connect with `sslmode=verify-full`",
        )
    };
    Ok(catch_unwind(AssertUnwindSafe(call)).map_err(unsupported)??)
}

fn connect_string(login: &Login) -> Result<String> {
    let protocol = match login.tls {
        Tls::Disabled => "tcp",
        Tls::Verified => "tcps",
        Tls::Unverified => {
            return Err(Error::project("Oracle's driver always checks a certificate").hint("use sslmode=verify-full"));
        }
    };
    let Login { host, port, .. } = login;
    match (&login.database, login.own.get("sid"), login.own.get("tns")) {
        (Some(service), None, None) => Ok(format!("{protocol}://{}/{service}", login.server())),
        (None, Some(sid), None)
            if sid.chars().all(|character| character.is_alphanumeric() || "_$#".contains(character)) =>
        {
            Ok(format!(
                "(DESCRIPTION=(ADDRESS=(PROTOCOL={protocol})(HOST={host})(PORT={port}))(CONNECT_DATA=(SID={sid})))"
            ))
        }
        (None, None, Some(descriptor_or_alias)) => Ok(descriptor_or_alias.clone()),
        _ => Err(Error::project("the URL must name one service, SID or descriptor")
            .hint("end it with /SERVICE, with ?sid=SID, or with ?tns=ALIAS or ?tns=(DESCRIPTION=...)")),
    }
}

/// `folder` is where a relative path starts.
pub fn connect(login: &Login, folder: &std::path::Path) -> Result<oracledb::Connection> {
    let address = connect_string(login)?;
    let mut config = Config::default().set_credentials(&login.user, &login.password);
    // A cloud's wallet comes with its `tnsnames.ora`.
    if let Some(names) = login.own.get("tns_admin").map(|path| folder.join(path)).or(login.trusted.clone()) {
        config = config.set_config_dir(&names.to_string_lossy());
    }
    if let Some(wallet) = &login.trusted {
        config = config.set_wallet_location(wallet.to_string_lossy());
    }
    if let Some(password) = login.own.get("wallet_password") {
        config = config.set_wallet_password(password);
    }
    let connected = without_panic(|| {
        oracledb::connect(
            config.set_connect_string(&address)?.set_transport_connect_timeout(Some(vendor::CONNECT_TIMEOUT)),
        )
    });
    connected.map_err(|error| login.unreachable(error))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Settings;

    #[test]
    fn a_database_is_named_in_one_of_three_ways() {
        let address = |rest: &str| {
            let settings = Settings { url: format!("oracle://me:x@erp{rest}"), ..Settings::default() };
            let address = connect_string(&Login::new(&settings, &PRODUCT)?)?;
            Config::default()
                .set_connect_string(&address)
                .map(|config| config.get_connect_descriptor())
                .map_err(Error::from)
        };
        assert!(address(":1527/P01").unwrap().contains("(PORT=1527))(CONNECT_DATA=(SERVICE_NAME=P01)"));
        assert!(address("?sid=P01&wallet_password=a:b%40c").unwrap().contains("(SID=P01)"));
        let descriptor = "(DESCRIPTION=(ADDRESS=(PROTOCOL=tcp)(HOST=scan)(PORT=1))(CONNECT_DATA=(SERVICE_NAME=dwh)))";
        assert!(address(&format!("?tns={descriptor}")).unwrap().contains("(HOST=scan)"));
        assert!(["", "/P01?sid=P01", "?sid=P01)(X=1"].iter().all(|rest| address(rest).is_err()));
    }
}
