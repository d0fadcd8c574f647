//! Object stores on loopback. Each starts when a test first needs it, and ends with the tests' process.

use std::future::Future;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::TryStreamExt;
use itertools::Itertools;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use crate::support::{unique_name, wait_until};

/// A server's process, with a folder for its files.
pub struct Server {
    /// A shell that ends the server and removes the folder once its input closes, however the tests end.
    _keeper: Child,
    pub folder: PathBuf,
    pub port: u16,
}

/// Returns a port below those that the system gives to clients, which could take it before the server does.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<std::sync::atomic::AtomicU16> = LazyLock::new(|| rand::random_range(10_000..19_000).into());
    let ports = std::iter::repeat_with(|| NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
    ports.into_iter().find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

pub fn program(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set: run the tests with scripts/test"))
}

impl Server {
    /// `prepare` takes the folder and the port, and gives the server's command line.
    pub fn start(prepare: impl FnOnce(&Path, u16) -> Vec<String>) -> Server {
        let folder = tempfile::Builder::new().prefix("downflow-server.").tempdir().unwrap().keep();
        let port = free_port();
        let script = r#"trap '' INT TERM; "$@" </dev/null >log 2>&1 & read -r _; kill -9 $!; wait; rm -rf "$0""#;
        let mut command = Command::new("sh");
        command.args(["-c", script]).arg(&folder).args(prepare(&folder, port)).current_dir(&folder);
        let keeper = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_until("the server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Server { _keeper: keeper, folder, port }
    }

    pub fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}

pub fn output_of(command: &mut Command, input: &str) -> Vec<u8> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn pairs<const N: usize>(pairs: [(&str, &str); N]) -> Vec<(String, String)> {
    pairs.map(|(name, value)| (name.into(), value.into())).into()
}

static SEAWEED: LazyLock<Server> = LazyLock::new(|| {
    let weed = program("DOWNFLOW_TEST_SEAWEEDFS");
    let master = [free_port(), free_port()];
    let server = Server::start(|folder, port| {
        let identity = json!({
            "name": "tester",
            "credentials": [{"accessKey": S3::KEY_ID, "secretKey": S3::SECRET}],
            "actions": ["Admin", "Read", "Write", "List", "Tagging"],
        });
        std::fs::write(folder.join("s3.json"), json!({"identities": [identity]}).to_string()).unwrap();
        let options = format!(
            "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=256 \
             -volume.max=100 -s3 -s3.config=s3.json -s3.port={port} -master.port={} -master.port.grpc={}",
            master[0], master[1]
        );
        let others =
            ["volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc", "s3.port.iceberg"];
        let ports = others.map(|name| format!("-{name}={}", free_port()));
        [weed.clone()].into_iter().chain(options.split(' ').map(Into::into)).chain(ports).collect()
    });
    let address = format!("-master=127.0.0.1:{}.{}", master[0], master[1]);
    output_of(Command::new(&weed).args(["shell", &address]), "s3.bucket.create -name files\n");
    server
});

static AZURITE: LazyLock<Server> = LazyLock::new(|| {
    let server = Server::start(|_, port| {
        let accounts = format!("AZURITE_ACCOUNTS={}:{}", Azure::ACCOUNT, Azure::key());
        let options = "--blobHost 127.0.0.1 --inMemoryPersistence --disableTelemetry --silent --skipApiVersionCheck";
        let start = ["env".into(), accounts, program("DOWNFLOW_TEST_AZURITE"), "--blobPort".into(), port.to_string()];
        start.into_iter().chain(options.split(' ').map(Into::into)).collect()
    });
    let request =
        format!("{}/{}/files?restype=container&{}", server.endpoint(), Azure::ACCOUNT, Azure::signature("rwc"));
    let client = ureq::Agent::config_builder().proxy(None).build().new_agent();
    client.put(request).send_empty().unwrap();
    server
});

fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    RUNTIME.block_on(work)
}

/// The objects under one prefix, as another program sees them.
pub struct Objects {
    store: Arc<dyn ObjectStore>,
    prefix: String,
}

impl Objects {
    fn key(&self, name: &str) -> Key {
        Key::parse(format!("{}/{name}", self.prefix)).unwrap()
    }

    pub fn write(&self, name: &str, content: &[u8]) {
        block_on(self.store.put(&self.key(name), content.to_vec().into())).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        block_on(async { self.store.get(&self.key(name)).await?.bytes().await }).unwrap().into()
    }

    pub fn remove(&self, name: &str) {
        block_on(self.store.delete(&self.key(name))).unwrap();
    }

    /// Lists all names at any depth, in order.
    pub fn names(&self) -> Vec<String> {
        let found: Vec<_> = block_on(self.store.list(Some(&self.key(""))).try_collect()).unwrap();
        found.iter().map(|object| object.location.as_ref()[self.prefix.len() + 1..].to_owned()).sorted().collect()
    }
}

/// A new prefix in a bucket of SeaweedFS.
pub struct S3 {
    pub objects: Objects,
}

impl S3 {
    pub const KEY_ID: &str = "AKIDOWNFLOWTEST";
    pub const SECRET: &str = "s3/secret+4711";

    pub fn folder() -> S3 {
        let builder = AmazonS3Builder::new().with_bucket_name("files").with_endpoint(SEAWEED.endpoint());
        let builder = builder.with_allow_http(true).with_access_key_id(S3::KEY_ID).with_secret_access_key(S3::SECRET);
        S3 { objects: Objects { store: Arc::new(builder.build().unwrap()), prefix: unique_name("folder") } }
    }

    pub fn port() -> u16 {
        SEAWEED.port
    }

    pub fn url(&self) -> String {
        format!("s3://files/{}", self.objects.prefix)
    }

    pub fn environment(&self) -> Vec<(String, String)> {
        pairs([
            ("AWS_ACCESS_KEY_ID", S3::KEY_ID),
            ("AWS_SECRET_ACCESS_KEY", S3::SECRET),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ENDPOINT_URL", &SEAWEED.endpoint()),
        ])
    }
}

/// A new prefix in a container of Azurite.
pub struct Azure {
    pub objects: Objects,
}

impl Azure {
    pub const ACCOUNT: &str = "downflow";
    const PLAIN_KEY: &str = "the key of the account 4711";

    pub fn key() -> String {
        BASE64_STANDARD.encode(Azure::PLAIN_KEY)
    }

    /// Makes a shared access signature for the account's blobs, with rights such as `rl` for reading and listing.
    pub fn signature(rights: &str) -> String {
        let expiry = "2099-01-01T00:00:00Z";
        let version = "2019-12-12";
        let signed = format!("{}\n{rights}\nb\nsco\n\n{expiry}\n\n\n{version}\n", Azure::ACCOUNT);
        let mac = output_of(Command::new("openssl").args(["sha256", "-binary", "-hmac", Azure::PLAIN_KEY]), &signed);
        let mac = BASE64_STANDARD.encode(mac);
        format!("sv={version}&ss=b&srt=sco&sp={rights}&se={expiry}&sig={}", utf8_percent_encode(&mac, NON_ALPHANUMERIC))
    }

    pub fn endpoint() -> String {
        format!("{}/{}", AZURITE.endpoint(), Azure::ACCOUNT)
    }

    pub fn folder() -> Azure {
        let builder = MicrosoftAzureBuilder::new().with_account(Azure::ACCOUNT).with_access_key(Azure::key());
        let builder = builder.with_container_name("files").with_endpoint(Azure::endpoint()).with_allow_http(true);
        Azure { objects: Objects { store: Arc::new(builder.build().unwrap()), prefix: unique_name("folder") } }
    }

    pub fn url(&self) -> String {
        format!("az://files/{}", self.objects.prefix)
    }

    pub fn environment(&self) -> Vec<(String, String)> {
        pairs([
            ("AZURE_STORAGE_ACCOUNT_NAME", Azure::ACCOUNT),
            ("AZURE_STORAGE_ACCOUNT_KEY", &Azure::key()),
            ("AZURE_STORAGE_ENDPOINT", &Azure::endpoint()),
        ])
    }
}
