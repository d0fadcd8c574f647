//! Certificates as the vendors' manuals make them: of version 1 before OpenSSL 3.2, with the host as their common name.

use std::path::Path;
use std::process::Command;

const RECIPE: &str = r#"
    new() { name=$1 subject=$2; shift 2; openssl req -new -nodes -keyout $name.key -subj /CN=$subject "$@"; }
    sign() {
        name=$1 signer=$2; shift 2
        openssl x509 -req -in $name.csr -days 2 -CA $signer.crt -CAkey $signer.key -CAcreateserial -out $name.crt "$@"
    }
    new root root -x509 -days 2 -out root.crt
    new stranger root -x509 -days 2 -out stranger.crt
    echo basicConstraints=CA:TRUE >authority
    new middle middle -out middle.csr; sign middle root -extfile authority
    new server localhost -out server.csr; sign server middle
    new client client -out client.csr; sign client middle
    new forged localhost -out forged.csr; sign forged client
    printf '[ca]\ndefault_ca=own\n[own]\ndatabase=index\ncrlnumber=number\ndefault_md=sha256\n' >ca.conf
    : >index; echo 01 >number
    openssl ca -config ca.conf -cert middle.crt -keyfile middle.key -revoke server.crt
    openssl ca -config ca.conf -cert middle.crt -keyfile middle.key -gencrl -crldays 2 -out revoked.crl
    cat client.crt middle.crt >>forged.crt; cat middle.crt >>server.crt; cat middle.crt >>client.crt
    chmod a+r *.crt *.key *.crl"#;

/// `root` signs `middle`, which signs `server` and `client`. `stranger` has the root's name, and signs nothing.
/// `forged` is signed by the client, which is no authority. `revoked.crl` lists the server's certificate.
pub fn make_in(folder: &Path) {
    let made = Command::new("sh").args(["-ec", RECIPE]).current_dir(folder).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
}
