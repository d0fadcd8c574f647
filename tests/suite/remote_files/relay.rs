//! Stands between downflow and a server on loopback, to count the server's bytes or to cut them off.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub struct Relay {
    pub endpoint: String,
    received: Arc<AtomicUsize>,
}

/// Passes bytes on until all connections together have passed more than `limit`.
fn pass_on(mut from: &TcpStream, mut to: &TcpStream, count: &AtomicUsize, limit: usize) {
    let mut buffer = [0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if count.fetch_add(length, SeqCst) + length > limit || to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    _ = from.shutdown(Shutdown::Both);
    _ = to.shutdown(Shutdown::Both);
}

impl Relay {
    /// The network fails for good once it has carried `limit` bytes in either direction.
    pub fn to(port: u16, limit: usize) -> Relay {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Relay { endpoint: format!("http://{}", listener.local_addr().unwrap()), received: Arc::default() };
        let counts = [Arc::default(), relay.received.clone()];
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().map(Arc::new) {
                let server = Arc::new(TcpStream::connect(("127.0.0.1", port)).unwrap());
                let directions = [(client.clone(), server.clone()), (server, client)];
                for ((from, to), count) in directions.into_iter().zip(counts.clone()) {
                    std::thread::spawn(move || pass_on(&from, &to, &count, limit));
                }
            }
        });
        relay
    }

    pub fn received(&self) -> usize {
        self.received.load(SeqCst)
    }
}
