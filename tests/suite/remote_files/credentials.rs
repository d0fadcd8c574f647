//! Where an object store's credentials come from, and that no output has them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::Remote;
use super::servers::{Azure, S3};
use crate::support::{Project, http};

fn with_flow(remote: Remote) -> Remote {
    remote.write("a.csv", "id\n1\n");
    remote.project.copy("f", "db.t", "files.\"a.csv\"", "mode: replace");
    remote
}

fn s3_without_keys() -> Remote {
    let remote = with_flow(Remote::s3());
    ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].iter().for_each(|name| remote.project.set_env(name, ""));
    remote
}

#[test]
fn a_wrong_key_fails_and_is_shown_nowhere() {
    let azure_key = BASE64_STANDARD.encode("wrong key 4711");
    for (remote, name, wrong) in [
        (Remote::s3(), "AWS_SECRET_ACCESS_KEY", "wrong4711"),
        (Remote::azure(), "AZURE_STORAGE_ACCOUNT_KEY", azure_key.as_str()),
    ] {
        let Remote { project, .. } = &with_flow(remote);
        project.set_env(name, wrong);
        project.fails(&["run", "-v"]).says("403").says("hint: check").never_says(wrong);
        project.call(&["status", "--json"]).never_says(wrong);
    }
}

#[test]
fn keys_may_come_from_the_env_file_or_a_profile() {
    let remote = with_flow(Remote::s3());
    let project = &remote.project;
    let run = || {
        let mut command = project.command(&["run"]);
        command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY").output().unwrap().status.code()
    };
    assert_eq!(run(), Some(2));
    project.write(".env", format!("AWS_ACCESS_KEY_ID={}\nAWS_SECRET_ACCESS_KEY={}\n", S3::KEY_ID, S3::SECRET));
    assert_eq!(run(), Some(0));
    project.write(".env", "AWS_PROFILE=etl\n");
    let profile = format!("[etl]\naws_access_key_id = {}\naws_secret_access_key = {}\n", S3::KEY_ID, S3::SECRET);
    project.write(".aws/credentials", profile);
    assert_eq!(run(), Some(0));
}

#[test]
fn a_signature_of_azure_gives_its_rights_and_is_never_shown() {
    let remote = with_flow(Remote::azure());
    let project = &remote.project;
    let token = Azure::signature("rl");
    project.set_env("AZURE_STORAGE_ACCOUNT_KEY", "");
    project.set_env("AZURE_STORAGE_SAS_TOKEN", &token);
    assert_eq!(project.run(), (1, 0, 0));
    project.copy("f", "files.\"b.csv\"", "db.t", "mode: replace");
    let signature = token.split_once("sig=").unwrap().1;
    project.fails(&["run", "-v"]).says("403").never_says(signature);
    assert_eq!(remote.names(), ["a.csv"]);
}

#[test]
fn the_machine_is_asked_for_credentials_only_when_the_datastore_says_so() {
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    // A machine is asked for a token, then for its role, and then for the role's keys.
    let machine = http::serve(move |_| {
        let keys = json!({"AccessKeyId": S3::KEY_ID, "SecretAccessKey": S3::SECRET, "Token": "", "Expiration": "2099-01-01T00:00:00Z"});
        ("200 OK", if counted.fetch_add(1, SeqCst) % 3 == 2 { keys.to_string() } else { "name".into() })
    });
    let remote = s3_without_keys();
    remote.project.set_env("AWS_EC2_METADATA_SERVICE_ENDPOINT", &format!("http://{machine}"));
    remote.project.refuses(&["run"]).says("no credentials for S3").says("instance_credentials: true");
    assert_eq!(requests.load(SeqCst), 0);
    remote.configure("instance_credentials: true");
    assert_eq!(remote.project.run(), (1, 0, 0));
    assert!(requests.load(SeqCst) >= 3);
}

#[test]
fn gcs_is_labelled_as_untested() {
    let project = Project::empty();
    project.configure(&[("files", "gs://files/in")], "");
    project.copy("f", "files.\"b.csv\"", "files.\"a.csv\"", "mode: replace");
    project.set_env("GOOGLE_BASE_URL", &format!("http://{}", http::serve(|_| ("403 Forbidden", String::new()))));
    project.set_env("GOOGLE_OAUTH_ACCESS_TOKEN", "token4711");
    project.fails(&["run"]).says("Google Cloud Storage").says("live server").says("403").never_says("token4711");
}

#[test]
fn a_key_in_a_url_is_refused_and_not_shown() {
    let project = Project::empty();
    project.copy("f", "files.\"b.csv\"", "files.\"a.csv\"", "mode: replace");
    for url in ["s3://id:hunter2@files/in", "az://files/in?sig=hunter2"] {
        project.configure(&[("files", url)], "");
        project.refuses(&["run"]).says("takes no user, key or parameters").never_says("hunter2");
    }
}
