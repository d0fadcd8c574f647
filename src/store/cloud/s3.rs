//! Amazon S3, and the stores that speak its protocol.

use std::collections::HashMap;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

use super::http::{self, Completion, Connector};
use super::variables::{Variables, check_label, endpoint};
use super::{Built, no_credentials, shared};
use crate::error::{Error, Result};
use crate::store::option_file;

/// The variables that `object_store` takes as they are. None of them decides where credentials come from.
const PASSED_ON: [&str; 5] = [
    "AWS_VIRTUAL_HOSTED_STYLE_REQUEST",
    "AWS_REQUEST_PAYER",
    "AWS_SERVER_SIDE_ENCRYPTION",
    "AWS_SSE_KMS_KEY_ID",
    "AWS_DISABLE_BULK_DELETE",
];

/// What a platform sets to say where a container gets its credentials.
const OF_THE_MACHINE: [&str; 7] = [
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_ROLE_ARN",
    "AWS_ROLE_SESSION_NAME",
    "AWS_ENDPOINT_URL_STS",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
];

type Profile = HashMap<String, String>;

/// Reads the profile's settings from the two files of AWS's own tools.
fn profile(variables: &Variables) -> Result<Profile> {
    let chosen = variables.get(&["AWS_PROFILE"]);
    let name = chosen.unwrap_or("default");
    let heading = if name == "default" { name.to_owned() } else { format!("profile {name}") };
    let config = variables.path(&["AWS_CONFIG_FILE"]).or_else(|| variables.in_home(".aws/config"));
    let keys = variables.path(&["AWS_SHARED_CREDENTIALS_FILE"]).or_else(|| variables.in_home(".aws/credentials"));
    let mut groups = Vec::new();
    for (file, heading) in [(config, heading.as_str()), (keys, name)] {
        if let Some(file) = file.filter(|file| file.is_file()) {
            groups.extend(option_file::group(&file, heading)?);
        }
    }
    if chosen.is_some() && groups.is_empty() {
        return Err(Error::project(format!("AWS_PROFILE names `{name}`, which is not in ~/.aws/credentials")));
    }
    Ok(groups.into_iter().flatten().filter_map(|entry| Some((entry.name.to_lowercase(), entry.value?))).collect())
}

fn with_variables(mut builder: AmazonS3Builder, names: &[&str], variables: &Variables) -> AmazonS3Builder {
    for name in names {
        if let (Ok(key), Some(value)) = (name.to_lowercase().parse::<Key>(), variables.get(&[name])) {
            builder = builder.with_config(key, value);
        }
    }
    builder
}

fn with_machine_credentials(builder: AmazonS3Builder, variables: &Variables) -> Result<AmazonS3Builder> {
    const NAMES: [&str; 2] = ["AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_METADATA_ENDPOINT"];
    let builder = with_variables(builder, &OF_THE_MACHINE, variables);
    let has = |key| builder.get_config_value(&key).is_some();
    let is_container = has(Key::WebIdentityTokenFile) && has(Key::RoleArn)
        || has(Key::ContainerCredentialsRelativeUri)
        || has(Key::ContainerCredentialsFullUri) && has(Key::ContainerAuthorizationTokenFile);
    match variables.get(&NAMES) {
        Some(address) => Ok(builder.with_metadata_endpoint(endpoint(NAMES[0], address)?)),
        None if variables.is_true("AWS_EC2_METADATA_DISABLED") && !is_container => {
            Err(Error::project("the datastore has `instance_credentials: true`, but AWS_EC2_METADATA_DISABLED is set"))
        }
        None => Ok(builder),
    }
}

fn with_credentials(builder: AmazonS3Builder, profile: &Profile, variables: &mut Variables) -> Result<AmazonS3Builder> {
    const NAMES: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
    if variables.is_true("AWS_SKIP_SIGNATURE") {
        return Ok(builder.with_skip_signature(true).with_access_key_id("").with_secret_access_key(""));
    }
    let [id, key, token] = match variables.get(&NAMES[..2]) {
        Some(_) => NAMES.map(|name| variables.get(&[name])),
        None => NAMES.map(|name| profile.get(&name.to_lowercase()).map(String::as_str)),
    };
    match (id, key) {
        (Some(id), Some(key)) => {
            let builder = builder
                .with_access_key_id(variables.keep_secret(NAMES[0], id)?)
                .with_secret_access_key(variables.keep_secret(NAMES[1], key)?);
            let token = token.map(|token| variables.keep_secret(NAMES[2], token)).transpose()?;
            Ok(token.into_iter().fold(builder, AmazonS3Builder::with_token))
        }
        (None, None) if variables.allows_instance_credentials() => with_machine_credentials(builder, variables),
        (None, None) => Err(no_credentials("S3", "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")),
        (Some(_), None) => Err(Error::project("AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not")),
        (None, Some(_)) => Err(Error::project("AWS_SECRET_ACCESS_KEY is set, but AWS_ACCESS_KEY_ID is not")),
    }
}

pub fn build(bucket: &str, variables: &mut Variables) -> Result<Built> {
    let profile = profile(variables)?;
    let setting = |names, in_profile| variables.get(names).or(profile.get(in_profile).map(String::as_str));
    let server = setting(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"], "endpoint_url");
    let server = server.map(|server| endpoint("AWS_ENDPOINT_URL", server)).transpose()?;
    let region = setting(&["AWS_REGION", "AWS_DEFAULT_REGION"], "region").unwrap_or("us-east-1");
    check_label("AWS_REGION", region)?;
    let builder = AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_region(region)
        .with_client_options(http::options(server.as_deref(), variables.path(&["AWS_CA_BUNDLE"]), variables)?)
        .with_http_connector(Connector(Completion::TakesCondition))
        .with_retry(http::retries());
    let builder =
        with_variables(server.into_iter().fold(builder, AmazonS3Builder::with_endpoint), &PASSED_ON, variables);
    Ok(with_credentials(builder, &profile, variables)?.build().map(shared))
}
