//! OpenSSH on loopback. It lets the user of the tests in with a key, and offers only SFTP.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::servers::{Server, output_of, program};
use crate::support::unique_name;

pub const KEY_PASSWORD: &str = "key-password-4711";

fn make_key(file: &Path, password: &str) {
    output_of(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-a", "1", "-N", password, "-f"]).arg(file), "");
}

fn public_key(folder: &Path, name: &str) -> String {
    std::fs::read_to_string(folder.join(format!("{name}.pub"))).unwrap()
}

static SSHD: LazyLock<Server> = LazyLock::new(|| {
    Server::start(|folder, port| {
        for (name, password) in [("host", ""), ("user", ""), ("encrypted", KEY_PASSWORD), ("stranger", "")] {
            make_key(&folder.join(name), password);
        }
        let allowed = public_key(folder, "user") + &public_key(folder, "encrypted");
        std::fs::write(folder.join("authorized_keys"), allowed).unwrap();
        let home = folder.display();
        let settings = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {home}/host\nAuthorizedKeysFile {home}/authorized_keys\n\
             PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n\
             MaxStartups 100\nSubsystem sftp internal-sftp\nForceCommand internal-sftp -d {home}\nDisableForwarding yes\n"
        );
        std::fs::write(folder.join("config"), settings).unwrap();
        // Only root's server needs this folder, and only root can create it.
        _ = std::fs::create_dir_all("/run/sshd");
        vec![program("DOWNFLOW_TEST_SSHD"), "-D".into(), "-e".into(), "-f".into(), format!("{home}/config")]
    })
});

/// A new folder on the server.
pub struct Sftp {
    pub folder: PathBuf,
}

impl Sftp {
    pub fn folder() -> Sftp {
        let folder = SSHD.folder.join(unique_name("folder"));
        std::fs::create_dir(&folder).unwrap();
        Sftp { folder }
    }

    pub fn address() -> String {
        format!("127.0.0.1:{}", SSHD.port)
    }

    pub fn url(&self) -> String {
        format!("sftp://{}@{}{}", whoami::username().unwrap(), Sftp::address(), self.folder.display())
    }

    /// Returns the private key `user`, `encrypted` or `stranger`. The server knows the first two.
    pub fn key(name: &str) -> Vec<u8> {
        std::fs::read(SSHD.folder.join(name)).unwrap()
    }

    /// Returns a line for `known_hosts` that gives the server this key. Its own is `host`.
    pub fn known_as(key: &str) -> String {
        format!("[127.0.0.1]:{} {}", SSHD.port, public_key(&SSHD.folder, key))
    }
}
