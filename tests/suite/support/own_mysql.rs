//! A MariaDB or MySQL server that one test has to itself, for settings that hold for a whole server.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command};

use tempfile::TempDir;

use super::{Db, servers, wait_until};

pub struct OwnMysql {
    process: Child,
    pub address: String,
    _folder: Option<TempDir>,
}

impl OwnMysql {
    pub fn is_mariadb() -> bool {
        servers::mysql_program().ends_with("mariadbd")
    }

    pub fn start(options: &[&str]) -> OwnMysql {
        let folder = TempDir::new().unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut server = OwnMysql::start_in(folder.path(), "127.0.0.1", port, options);
        server._folder = Some(folder);
        server
    }

    pub fn start_in(folder: &Path, host: &str, port: u16, options: &[&str]) -> OwnMysql {
        fs::create_dir_all(folder.join("tmp")).unwrap();
        let in_folder = |option: &str, name: &str| format!("--{option}={}", folder.join(name).display());
        let user = format!("--user={}", whoami::username().unwrap());
        let shared = ["--no-defaults".into(), in_folder("datadir", "data"), in_folder("tmpdir", "tmp"), user];
        let (installer, own, at_start): (_, &[&str], &[&str]) = match OwnMysql::is_mariadb() {
            true => ("mariadb-install-db".into(), &["--auth-root-authentication-method=normal", "--skip-test-db"], &[]),
            false => {
                (servers::mysql_program(), &["--initialize-insecure"], &["--mysqlx=OFF", "--performance-schema=OFF"])
            }
        };
        let quick = ["--innodb-flush-method=nosync", "--innodb-doublewrite=0", "--innodb-flush-log-at-trx-commit=0"];
        let installed = Command::new(installer).args(&shared).args(own).args(quick).output().unwrap();
        assert!(installed.status.success(), "{}", String::from_utf8_lossy(&installed.stderr));
        let log = folder.join("log");
        let mut command = Command::new(servers::mysql_program());
        command.args(shared).args(at_start).args(quick).args(options).stderr(File::create(&log).unwrap());
        command.args([format!("--bind-address={host}"), format!("--port={port}"), in_folder("socket", "socket")]);
        let mut server =
            OwnMysql { process: command.spawn().unwrap(), address: format!("{host}:{port}"), _folder: None };
        wait_until("the server is ready", || {
            let said = fs::read_to_string(&log).unwrap();
            assert!(server.process.try_wait().unwrap().is_none(), "{said}");
            said.contains("ready for connections")
        });
        server
    }

    pub fn database(&self) -> Db {
        Db::mysql_at(&self.address)
    }
}

impl Drop for OwnMysql {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
