//! A PostgreSQL server that one test has to itself, to stop, crash or put back.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use tempfile::TempDir;

use super::{Db, servers, wait_until};

pub struct OwnPostgres {
    folder: TempDir,
    programs: String,
    port: u16,
}

impl OwnPostgres {
    /// `settings` are lines of `postgresql.conf`.
    pub fn start(release: u32, settings: &[&str]) -> OwnPostgres {
        let folder = TempDir::new().unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = OwnPostgres { folder, programs: servers::postgres_programs(release), port };
        server.run("initdb -D data -U postgres -E UTF8 --locale=C --no-sync");
        let configuration = format!(
            "listen_addresses = '127.0.0.1'\nport = {port}\nunix_socket_directories = ''\nfsync = off\nwal_level = logical\n{}",
            settings.join("\n")
        );
        fs::write(server.folder.path().join("data/postgresql.conf"), configuration).unwrap();
        server.run("pg_ctl -w -D data -l log start");
        server
    }

    /// A shell in the server's folder. PostgreSQL refuses to run as root.
    fn shell(&self, script: &str) -> Command {
        let is_root = fs::metadata(self.folder.path()).unwrap().uid() == 0;
        let mut command = Command::new(if is_root { "runuser" } else { "env" });
        if is_root {
            command.args(["-u", "postgres", "--"]);
        }
        command.args(["sh", "-ec", &format!("PATH={}:$PATH; {script}", self.programs)]);
        command.current_dir(self.folder.path());
        command
    }

    #[track_caller]
    fn run(&self, script: &str) {
        let output = self.shell(script).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    }

    pub fn folder(&self) -> &std::path::Path {
        self.folder.path()
    }

    pub fn connect(&self) -> Db {
        Db::postgres_at(&format!("127.0.0.1:{}", self.port))
    }

    /// Runs a script in the folder that holds `data`, and gives a new connection.
    pub fn while_stopped(&self, script: &str) -> Db {
        self.run(&format!("pg_ctl -w -D data stop; {script}; pg_ctl -w -D data -l log start"));
        self.connect()
    }

    /// Kills the connection's own process, so that the server recovers without a restart. Gives a new connection.
    pub fn crash(&self, db: Db) -> Db {
        let times_ready = || {
            fs::read_to_string(self.folder.path().join("log")).unwrap().matches("ready to accept connections").count()
        };
        let before = times_ready();
        self.run(&format!("kill -9 {}", db.value("SELECT pg_backend_pid()")));
        wait_until("the server has recovered", || times_ready() > before);
        self.connect()
    }
}

impl Drop for OwnPostgres {
    fn drop(&mut self) {
        _ = self.shell("pg_ctl -m immediate -D data stop").output();
    }
}
