//! Google Cloud Storage. No faithful server could be found to test against.

use object_store::gcp::GoogleCloudStorageBuilder as Builder;

use super::http::{self, Completion, Connector};
use super::variables::{Variables, endpoint};
use super::{Built, no_credentials, shared};
use crate::error::{Error, Result};

/// A parser's message could quote the key, so what is no JSON object is refused here.
fn hide_key(name: &str, json: &str, variables: &mut Variables) -> Result<()> {
    let members: serde_json::Map<_, _> = serde_json::from_str(json)
        .map_err(|_| Error::project(format!("{name} does not hold the JSON of a Google account's key")))?;
    let secrets = ["private_key", "client_secret", "refresh_token"];
    secrets.iter().filter_map(|name| members.get(*name)?.as_str()).for_each(|secret| variables.hide(secret));
    Ok(())
}

fn with_credentials(builder: Builder, variables: &mut Variables) -> Result<Builder> {
    let of_gcloud = variables.in_home(".config/gcloud/application_default_credentials.json");
    let named = variables.path(&["GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_SERVICE_ACCOUNT"]);
    if variables.is_true("GOOGLE_SKIP_SIGNATURE") {
        Ok(builder.with_skip_signature(true).with_bearer_token(""))
    } else if let Some(token) = variables.secret(&["GOOGLE_OAUTH_ACCESS_TOKEN", "GOOGLE_BEARER_TOKEN"])? {
        Ok(builder.with_bearer_token(token))
    } else if let Some(key) = variables.get(&["GOOGLE_SERVICE_ACCOUNT_KEY"]) {
        hide_key("GOOGLE_SERVICE_ACCOUNT_KEY", key, variables)?;
        Ok(builder.with_service_account_key(key))
    } else if let Some(file) = named.or(of_gcloud.filter(|file| file.is_file())) {
        // The file's name is not shown, since people put the key itself in its place.
        let name = "the file that GOOGLE_APPLICATION_CREDENTIALS names";
        let key =
            std::fs::read_to_string(&file).map_err(|error| Error::project(format!("cannot read {name}: {error}")))?;
        hide_key(name, &key, variables)?;
        Ok(builder.with_application_credentials(file.to_string_lossy()))
    } else if variables.allows_instance_credentials() {
        Ok(builder)
    } else {
        Err(no_credentials("Google Cloud Storage", "GOOGLE_APPLICATION_CREDENTIALS"))
    }
}

pub fn build(bucket: &str, variables: &mut Variables) -> Result<Built> {
    crate::store::warn_untested("Google Cloud Storage", "a live server");
    let server = variables.get(&["GOOGLE_BASE_URL", "STORAGE_EMULATOR_HOST"]);
    let server = server.map(|server| endpoint("GOOGLE_BASE_URL", server)).transpose()?;
    let builder = Builder::new()
        .with_bucket_name(bucket)
        .with_client_options(http::options(server.as_deref(), None, variables)?)
        .with_http_connector(Connector(Completion::Unconditional))
        .with_retry(http::retries());
    let builder = server.as_deref().into_iter().fold(builder, Builder::with_base_url);
    Ok(with_credentials(builder, variables)?.build().map(shared))
}
