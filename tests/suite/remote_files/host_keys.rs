//! An SFTP server must prove who it is before downflow logs in.

use std::process::Command;

use super::Remote;
use super::servers::output_of;
use super::ssh::{KEY_PASSWORD, Sftp};

fn with_flow() -> Remote {
    let remote = Remote::sftp();
    remote.project.query("f", "files.\"t.csv\"", "select 1 as n", "mode: replace");
    remote
}

#[test]
fn a_host_that_is_unknown_changed_or_revoked_gets_nothing() {
    let remote = with_flow();
    let own = Sftp::known_as("host");
    for (known_hosts, complaint) in [
        (String::new(), "is unknown"),
        (own.replace("127.0.0.1", "other.example.com"), "ssh-keyscan"),
        (Sftp::known_as("stranger"), "has changed"),
        (format!("{own}@revoked {own}"), "is revoked"),
    ] {
        remote.project.write(".ssh/known_hosts", known_hosts);
        remote.project.fails(&["run"]).says(complaint).says("SHA256:");
    }
    assert!(remote.names().is_empty());
}

#[test]
fn a_hashed_name_is_found() {
    let remote = with_flow();
    output_of(Command::new("ssh-keygen").args(["-H", "-f"]).arg(remote.project.path(".ssh/known_hosts")), "");
    assert!(remote.project.read(".ssh/known_hosts").starts_with("|1|"));
    assert_eq!(remote.project.run(), (1, 0, 0));
}

#[test]
fn the_url_may_name_the_key_the_known_hosts_and_a_folder_in_the_home() {
    let mut remote = with_flow();
    let (server, folder) = remote.url.split_once(&Sftp::address()).unwrap();
    let name = folder.rsplit('/').next().unwrap();
    let parameters = format!("key=etl_key&key_password={KEY_PASSWORD}&known_hosts=hosts");
    remote.url = format!("{server}{}/~/{name}?{parameters}", Sftp::address());
    remote.configure("");
    std::fs::remove_dir_all(remote.project.path(".ssh")).unwrap();
    remote.project.write("etl_key", Sftp::key("encrypted"));
    remote.project.write("hosts", Sftp::known_as("host"));
    remote.project.succeeds(&["run", "-v"]).never_says(KEY_PASSWORD);
    assert_eq!(remote.text("t.csv"), "n\n1\n");
}

#[test]
fn a_refused_login_shows_no_password() {
    let mut remote = with_flow();
    remote.project.write(".ssh/id_ed25519", Sftp::key("stranger"));
    remote.project.fails(&["run"]).says("refused the login");
    remote.url = remote.url.replacen('@', ":hunter2@", 1);
    remote.configure("");
    remote.project.fails(&["run", "-v"]).says("refused the login").never_says("hunter2");
    assert!(!remote.project.read(".downflow/runs.jsonl").contains("hunter2"));
}
