//! Decides whether a server's certificate is taken.

use rustls::CertificateError::{BadEncoding, BadSignature, NotValidForName, Revoked};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, RootCertStore, SignatureScheme};
use x509_cert::crl::CertificateList;
use x509_cert::der::Decode;
use x509_cert::{Certificate, Version};

use super::certificate;

type Checked<T> = Result<T, rustls::Error>;

#[derive(Debug)]
pub struct Verifier {
    /// With `None`, any certificate is taken.
    pub trusted: Option<Vec<CertificateDer<'static>>>,
    pub checks_name: bool,
    pub revocation_lists: Vec<CertificateList>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

fn decoded(certificate: &CertificateDer) -> Checked<Certificate> {
    Certificate::from_der(certificate).map_err(|_| BadEncoding.into())
}

fn all_decoded(certificates: &[CertificateDer]) -> Vec<Certificate> {
    certificates.iter().flat_map(decoded).collect()
}

impl Verifier {
    fn check_chain(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        trusted: &[CertificateDer<'static>],
        now: UnixTime,
    ) -> Checked<()> {
        // A self-signed certificate may be its own root.
        if trusted.contains(own) {
            return Ok(certificate::check_dates(&decoded(own)?, now)?);
        }
        let algorithms = self.algorithms.all;
        if let Some(old) = decoded(own).ok().filter(|own| own.tbs_certificate.version == Version::V1) {
            return Ok(certificate::check_chain(&old, &all_decoded(chain), &all_decoded(trusted), algorithms, now)?);
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        verify_server_cert_signed_by_trust_anchor(&ParsedCertificate::try_from(own)?, &roots, chain, now, algorithms)
    }

    fn check_name(own: &CertificateDer, name: &ServerName) -> Checked<()> {
        if decoded(own).is_ok_and(|own| certificate::has_common_name(&own, &name.to_str())) {
            return Ok(());
        }
        verify_server_name(&ParsedCertificate::try_from(own).map_err(|_| NotValidForName)?, name)
    }

    /// Checks that the server holds the key of a certificate that rustls cannot parse.
    fn check_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        let own = decoded(own)?;
        let mut of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        match of_scheme.any(|(_, algorithms)| certificate::has_signed(&own, algorithms, message, signed.signature())) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(BadSignature.into()),
        }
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
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        self.check_chain(own, chain, trusted, now)?;
        for link in [own].into_iter().chain(chain).filter(|_| !self.revocation_lists.is_empty()) {
            if certificate::is_revoked(&decoded(link)?, &self.revocation_lists) {
                return Err(Revoked.into());
            }
        }
        if self.checks_name {
            Self::check_name(own, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        match ParsedCertificate::try_from(own) {
            Ok(_) => crypto::verify_tls12_signature(message, own, signed, &self.algorithms),
            Err(_) => self.check_signature(message, own, signed),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        match ParsedCertificate::try_from(own) {
            Ok(_) => crypto::verify_tls13_signature(message, own, signed, &self.algorithms),
            Err(_) => self.check_signature(message, own, signed),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
