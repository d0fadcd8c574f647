//! Tells apart servers that say the same of themselves, as two containers from one image do.
//!
//! Two addresses lead to one server only if a lock that is taken through one can be seen through the other.

use std::sync::{Mutex, PoisonError};

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use tokio::runtime::Runtime;

use super::connect;
use crate::error::Result;
use crate::store::Settings;

/// An address that this process has connected to.
struct Reached {
    description: String,
    address: String,
    settings: Settings,
    identity: String,
}

async fn is_same_server(connection: &mut Conn, other: &Reached) -> Result<bool> {
    let (mut other, _) = connect::connect(&other.settings, Some(&other.address)).await?;
    let lock = uuid::Uuid::new_v4();
    other.query_drop(format!("DO GET_LOCK('{lock}', 0)")).await?;
    let is_seen = connection.query_first(format!("SELECT IS_USED_LOCK('{lock}') IS NOT NULL")).await?;
    other.disconnect().await?;
    Ok(is_seen == Some(true))
}

/// Returns the database's `description`, with a number after it if another server has given the same one.
pub fn identify(
    runtime: &Runtime,
    connection: &mut Conn,
    description: &str,
    address: &str,
    settings: &Settings,
) -> Result<String> {
    static REACHED: Mutex<Vec<Reached>> = Mutex::new(Vec::new());
    let mut reached = REACHED.lock().unwrap_or_else(PoisonError::into_inner);
    let alike: Vec<_> = reached.iter().filter(|other| other.description == description).collect();
    if let Some(known) = alike.iter().find(|other| other.address == address) {
        return Ok(known.identity.clone());
    }
    let mut identity = if alike.is_empty() { description.into() } else { format!("{description} #{}", alike.len()) };
    for other in alike {
        if runtime.block_on(is_same_server(connection, other))? {
            identity.clone_from(&other.identity);
            break;
        }
    }
    let settings = settings.clone();
    reached.push(Reached {
        description: description.into(),
        address: address.into(),
        settings,
        identity: identity.clone(),
    });
    Ok(identity)
}
