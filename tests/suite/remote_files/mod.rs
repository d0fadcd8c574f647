//! Folders of files in object stores and on SFTP servers.

mod credentials;
mod folders;
mod host_keys;
mod relay;
pub mod servers;
mod ssh;
mod transfers;

use itertools::Itertools;

use crate::support::{Db, Project};
use servers::{Azure, Objects, S3};
use ssh::Sftp;

/// The folder as another program sees it.
enum Folder {
    Objects(Objects),
    Sftp(Sftp),
}

/// A project with the datastores `db`, which is SQLite, and `files`.
struct Remote {
    project: Project,
    db: Db,
    url: String,
    folder: Folder,
}

/// Makes a test of `fn name(remote: Remote)` for each kind of server.
macro_rules! on_each_server {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            use $crate::remote_files::Remote;
            #[test] fn s3() { super::$name(Remote::s3()) }
            #[test] fn azure() { super::$name(Remote::azure()) }
            #[test] fn sftp() { super::$name(Remote::sftp()) }
        }
    )+};
}

use on_each_server;

impl Remote {
    fn s3() -> Remote {
        let s3 = S3::folder();
        Remote::new(s3.url(), s3.environment(), Folder::Objects(s3.objects))
    }

    fn azure() -> Remote {
        let azure = Azure::folder();
        Remote::new(azure.url(), azure.environment(), Folder::Objects(azure.objects))
    }

    fn sftp() -> Remote {
        let sftp = Sftp::folder();
        let remote = Remote::new(sftp.url(), vec![], Folder::Sftp(sftp));
        remote.project.write(".ssh/id_ed25519", Sftp::key("user"));
        remote.project.write(".ssh/known_hosts", Sftp::known_as("host"));
        remote
    }

    fn new(url: String, environment: Vec<(String, String)>, folder: Folder) -> Remote {
        let remote = Remote { project: Project::empty(), db: Db::sqlite(), url, folder };
        environment.iter().for_each(|(name, value)| remote.project.set_env(name, value));
        remote.configure("");
        remote
    }

    /// Gives the datastore these further keys.
    fn configure(&self, keys: &str) {
        self.project.configure(&[("db", &self.db.url), ("files", &format!("{{url: '{}', {keys}}}", self.url))], "");
    }

    /// Gives `files.t` these options.
    fn name_table(&self, options: &str) {
        self.configure(&format!("tables: {{t: {{{options}}}}}"));
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        match &self.folder {
            Folder::Objects(objects) => objects.write(name, content.as_ref()),
            Folder::Sftp(sftp) => {
                let path = sftp.folder.join(name);
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                std::fs::write(path, content).unwrap();
            }
        }
    }

    fn read(&self, name: &str) -> Vec<u8> {
        match &self.folder {
            Folder::Objects(objects) => objects.read(name),
            Folder::Sftp(sftp) => std::fs::read(sftp.folder.join(name)).unwrap(),
        }
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    fn remove(&self, name: &str) {
        match &self.folder {
            Folder::Objects(objects) => objects.remove(name),
            Folder::Sftp(sftp) => std::fs::remove_file(sftp.folder.join(name)).unwrap(),
        }
    }

    /// Lists the files at any depth, hidden ones too, in order.
    fn names(&self) -> Vec<String> {
        match &self.folder {
            Folder::Objects(objects) => objects.names(),
            Folder::Sftp(Sftp { folder }) => {
                let paths = glob::glob(&format!("{}/**/*", folder.display())).unwrap().map(Result::unwrap);
                let files = paths.filter(|path| path.is_file());
                files.map(|path| path.strip_prefix(folder).unwrap().display().to_string()).sorted().collect()
            }
        }
    }
}
