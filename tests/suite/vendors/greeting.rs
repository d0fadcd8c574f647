//! The first packets of each vendor's protocol, against listeners that speak only those.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};

use crate::support::Project;

/// Answers each packet of the first connection with the next of `answers`, and passes on what it was sent.
fn listener(answers: Vec<Vec<u8>>) -> (u16, Receiver<Vec<u8>>) {
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = socket.local_addr().unwrap().port();
    let (sender, received) = channel();
    std::thread::spawn(move || {
        let mut stream: TcpStream = socket.accept().unwrap().0;
        let mut packet = vec![0; 65536];
        for answer in answers.iter().map(Some).chain([None]) {
            let length = stream.read(&mut packet).unwrap_or(0);
            _ = sender.send(packet[..length].to_vec());
            _ = answer.map(|answer| stream.write_all(answer));
        }
    });
    (port, received)
}

fn reaching(url: &str) -> Project {
    let project = Project::empty();
    project.configure(&[("erp", url)], "");
    project
}

#[test]
fn hana_starts_tls_with_a_pem_file_or_the_systems_roots() {
    let authority = std::env::var("DOWNFLOW_TEST_CA").unwrap();
    for (option, system) in [(format!("?sslrootcert={authority}"), "/nowhere"), (String::new(), authority.as_str())] {
        let (port, received) = listener(vec![]);
        let project = reaching(&format!("hana://me:x@localhost:{port}{option}"));
        assert!(!project.command(&["doctor", "erp"]).env("SSL_CERT_FILE", system).output().unwrap().status.success());
        assert_eq!(received.try_recv().unwrap()[0], 0x16, "a TLS handshake starts with this byte");
    }
}

#[test]
fn oracles_own_encryption_is_an_error_and_no_panic() {
    let header = [0, 48, 0, 0, 2, 0, 0, 0];
    let version = 319u16.to_be_bytes();
    let requires_encryption = 0x10;
    let (port, _received) =
        listener(vec![[&header[..], &version, &[0; 12], &[requires_encryption], &[0; 25]].concat()]);
    let project = reaching(&format!("oracle://me:x@127.0.0.1:{port}?sid=P01"));
    project.copy("copy", "erp.copy", "erp.mara", "");
    project.fails(&["check"]).says("native network encryption").never_says("panicked");
}

#[test]
fn sql_servers_redirect_is_followed() {
    let packet = |body: &[u8]| [&[4, 1, 0, body.len() as u8 + 8, 0, 0, 1, 0], body].concat();
    let without_tls = packet(&[0, 0, 11, 0, 6, 1, 0, 17, 0, 1, 0xff, 15, 0, 0, 0, 0, 0, 2]);
    let (far_port, received) = listener(vec![]);
    let host: Vec<u8> = "127.0.0.1".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let routing = [&[0xe3, 28, 0, 20, 23, 0, 0][..], &far_port.to_le_bytes(), &[9, 0], &host, &[0, 0]].concat();
    let done = [0xfd, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    let (port, _received) = listener(vec![without_tls, packet(&[&routing[..], &done].concat())]);
    reaching(&format!("mssql://me:x@127.0.0.1:{port}/db?sslmode=disable")).fails(&["doctor", "erp"]);
    assert_eq!(received.try_recv().unwrap()[0], 0x12, "a login starts with this byte");
}
