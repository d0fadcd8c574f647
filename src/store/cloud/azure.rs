//! Azure Blob Storage.

use std::collections::HashMap;
use std::sync::Arc;

use object_store::azure::{AzureAccessKey, AzureConfigKey as Key, AzureCredential, MicrosoftAzureBuilder};

use super::http::{self, Completion, Connector};
use super::variables::{Variables, check_label, endpoint};
use super::{Built, no_credentials, shared};
use crate::error::{Error, Result};

/// The storage account, as a connection string or single variables give it.
struct Account {
    name: String,
    endpoint: Option<String>,
    key: Option<String>,
    signature: Option<String>,
}

fn account(variables: &mut Variables) -> Result<Account> {
    let string = variables.secret(&["AZURE_STORAGE_CONNECTION_STRING"])?.unwrap_or_default();
    let pairs = string.split(';').filter_map(|pair| pair.split_once('='));
    let parts: HashMap<String, &str> = pairs.map(|(name, value)| (name.trim().to_lowercase(), value.trim())).collect();
    let setting = |names, part| variables.get(names).or(parts.get(part).copied());
    let name = setting(&["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"], "accountname");
    let server = setting(&["AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"], "blobendpoint");
    let key = setting(&["AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCESS_KEY"], "accountkey");
    let signature = setting(&["AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_SAS_KEY"], "sharedaccesssignature");
    // Only a key's signatures name the account.
    let name = name.or(server.filter(|_| key.is_none()).map(|_| "")).ok_or_else(|| {
        Error::project("the storage account of Azure is not known")
            .hint("set AZURE_STORAGE_ACCOUNT_NAME or AZURE_STORAGE_CONNECTION_STRING, in the environment or in .env")
    })?;
    check_label("AZURE_STORAGE_ACCOUNT_NAME", name)?;
    let in_other_cloud = parts.get("endpointsuffix").map(|suffix| format!("https://{name}.blob.{suffix}"));
    let server = server.or(in_other_cloud.as_deref());
    let signed = signature.into_iter().flat_map(|token| token.split(['?', '&']));
    signed.filter_map(|pair| pair.strip_prefix("sig=")).for_each(|value| variables.hide(value));
    Ok(Account {
        name: name.into(),
        endpoint: server.map(|server| endpoint("AZURE_STORAGE_ENDPOINT", server)).transpose()?,
        key: key.map(|key| variables.keep_secret("AZURE_STORAGE_ACCOUNT_KEY", key)).transpose()?,
        signature: signature.map(|token| variables.keep_secret("AZURE_STORAGE_SAS_TOKEN", token)).transpose()?,
    })
}

/// Returns the kind of credentials, by `object_store`'s name for it, and their settings.
fn credentials(account: &Account, variables: &mut Variables) -> Result<(&'static str, Vec<(Key, String)>)> {
    let token = variables.secret(&["AZURE_STORAGE_TOKEN"])?;
    let secret = variables.secret(&["AZURE_CLIENT_SECRET"])?;
    let given = |key, name| variables.get(&[name]).map(|value| (key, value.to_owned()));
    let application = [
        given(Key::ClientId, "AZURE_CLIENT_ID"),
        given(Key::AuthorityId, "AZURE_TENANT_ID"),
        given(Key::AuthorityHost, "AZURE_AUTHORITY_HOST"),
    ];
    let with_application = |more| application.into_iter().chain([more]).flatten().collect();
    Ok(if let Some(key) = &account.key {
        ("access_key", vec![(Key::AccessKey, key.clone())])
    } else if let Some(signature) = &account.signature {
        ("sas_token", vec![(Key::SasKey, signature.clone())])
    } else if let Some(token) = token {
        ("bearer_token", vec![(Key::Token, token)])
    } else if let Some(secret) = secret {
        ("client_secret", with_application(Some((Key::ClientSecret, secret))))
    } else if variables.is_true("AZURE_SKIP_SIGNATURE") {
        ("bearer_token", vec![(Key::Token, String::new()), (Key::SkipSignature, "true".into())])
    } else if !variables.allows_instance_credentials() {
        let advice = "AZURE_STORAGE_ACCOUNT_KEY, AZURE_STORAGE_SAS_TOKEN or AZURE_CLIENT_SECRET";
        return Err(no_credentials("Azure", advice));
    } else if let file @ Some(_) = given(Key::FederatedTokenFile, "AZURE_FEDERATED_TOKEN_FILE") {
        ("workload_identity", with_application(file))
    } else {
        let address = given(Key::MsiEndpoint, "IDENTITY_ENDPOINT").or(given(Key::MsiEndpoint, "AZURE_MSI_ENDPOINT"));
        ("managed_identity", with_application(address))
    })
}

pub fn build(container: &str, variables: &mut Variables) -> Result<Built> {
    let account = account(variables)?;
    let (kind, settings) = credentials(&account, variables)?;
    let completion = match &account.key {
        Some(key) => {
            let key = AzureAccessKey::try_new(key)
                .map_err(|_| Error::project("the key of the storage account is not valid: it must be Base64"))?;
            Completion::SignsCondition { account: account.name.clone(), key: Arc::new(AzureCredential::AccessKey(key)) }
        }
        None => Completion::TakesCondition,
    };
    let builder = MicrosoftAzureBuilder::new()
        .with_account(&account.name)
        .with_container_name(container)
        .with_credential_type(kind)
        .with_client_options(http::options(account.endpoint.as_deref(), None, variables)?)
        .with_http_connector(Connector(completion))
        .with_retry(http::retries());
    let builder = account.endpoint.into_iter().fold(builder, MicrosoftAzureBuilder::with_endpoint);
    Ok(settings.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value)).build().map(shared))
}
