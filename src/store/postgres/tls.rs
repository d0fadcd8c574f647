//! What each `sslmode` checks: <https://www.postgresql.org/docs/current/libpq-ssl.html>.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::connect::Parameters;
use crate::error::{Error, Result};

fn unreadable(path: &Path, error: impl std::fmt::Display) -> Error {
    Error::run(format!("cannot read {}: {error}", path.display()))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|error| unreadable(path, error))
}

pub fn config(mode: &str, parameters: &Parameters) -> Result<ClientConfig> {
    // Whenever there is a root certificate, libpq checks the chain.
    let trusted = match parameters.file("sslrootcert", ".postgresql/root.crt") {
        _ if mode == "disable" => None,
        _ if parameters.get("sslrootcert") == Some("system") => Some(rustls_native_certs::load_native_certs().certs),
        Some(path) => Some(certificates(&path)?),
        None if mode.starts_with("verify") => {
            return Err(Error::run(format!("sslmode={mode} needs a root certificate"))
                .hint("set sslrootcert to its file, or to `system`"));
        }
        None => None,
    };
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let verifier = Verifier {
        trusted,
        checks_name: mode == "verify-full",
        algorithms: provider.signature_verification_algorithms,
    };
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().map_err(Error::internal)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let own = parameters
        .file("sslcert", ".postgresql/postgresql.crt")
        .zip(parameters.file("sslkey", ".postgresql/postgresql.key"));
    let Some((certificate, key_file)) = own.filter(|_| mode != "disable") else {
        return Ok(builder.with_no_client_auth());
    };
    let key = PrivateKeyDer::from_pem_file(&key_file)
        .map_err(|_| unreadable(&key_file, "it must be an unencrypted key in PEM"))?;
    builder.with_client_auth_cert(certificates(&certificate)?, key).map_err(|error| unreadable(&certificate, error))
}

#[derive(Debug)]
struct Verifier {
    trusted: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

type Checked<T> = std::result::Result<T, rustls::Error>;

impl Verifier {
    /// rustls cannot parse version 1 certificates. If the mode accepts any certificate, it accepts those too.
    fn is_unreadable_but_taken(&self, certificate: &CertificateDer) -> bool {
        self.trusted.is_none() && ParsedCertificate::try_from(certificate).is_err()
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Checked<ServerCertVerified> {
        if let Some(trusted) = &self.trusted {
            let parsed = ParsedCertificate::try_from(own)?;
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(trusted.iter().cloned());
            // A self-signed certificate may be its own root.
            if !trusted.contains(own) {
                verify_server_cert_signed_by_trust_anchor(&parsed, &roots, chain, now, self.algorithms.all)?;
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        if self.is_unreadable_but_taken(own) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            crypto::verify_tls12_signature(message, own, signed, &self.algorithms)
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        if self.is_unreadable_but_taken(own) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            crypto::verify_tls13_signature(message, own, signed, &self.algorithms)
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
