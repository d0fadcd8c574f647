//! TLS that takes the certificates which the vendors' own clients take.

mod certificate;
mod verifier;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, SupportedProtocolVersion, crypto};
use x509_cert::crl::CertificateList;
use x509_cert::der::Decode;

use crate::error::{Error, Result};
use verifier::Verifier;

/// The names of the protocol's versions, from the oldest on.
pub const VERSIONS: [&str; 4] = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];

/// Who must have signed the server's certificate.
#[derive(Clone, Default)]
pub enum Trust {
    #[default]
    Anyone,
    System,
    Files(Vec<PathBuf>),
}

#[derive(Default)]
pub struct TlsSettings {
    pub trust: Trust,
    pub checks_name: bool,
    pub revocation_lists: Vec<PathBuf>,
    /// The files of the client's own certificate and of its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// Those of `VERSIONS` that must not be used.
    pub excluded_versions: Vec<&'static str>,
}

fn unreadable(path: &Path, error: impl std::fmt::Display) -> Error {
    Error::run(format!("cannot read {}: {error}", path.display()))
}

fn sections<T: PemObject>(path: &Path) -> Result<Vec<T>> {
    T::pem_file_iter(path).and_then(Iterator::collect).map_err(|error| unreadable(path, error))
}

pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().map_err(|error| unreadable(folder, error))?;
    Ok(entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file()).sorted().collect())
}

fn revocation_lists(path: &Path) -> Result<Vec<CertificateList>> {
    let read = |list: &CertificateRevocationListDer| {
        CertificateList::from_der(list).map_err(|_| unreadable(path, "it must be a revocation list of version 2"))
    };
    sections(path)?.iter().map(read).collect()
}

impl Trust {
    pub fn roots(&self) -> Result<Option<Vec<CertificateDer<'static>>>> {
        Ok(match self {
            Trust::Anyone => None,
            Trust::System => Some(rustls_native_certs::load_native_certs().certs),
            Trust::Files(files) => Some(files.iter().map(|path| sections(path)).flatten_ok().try_collect()?),
        })
    }
}

impl TlsSettings {
    pub fn config(&self) -> Result<ClientConfig> {
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let verifier = Verifier {
            trusted: self.trust.roots()?,
            checks_name: self.checks_name,
            revocation_lists: self
                .revocation_lists
                .iter()
                .map(|path| revocation_lists(path))
                .flatten_ok()
                .try_collect()?,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&self.versions())
            .map_err(|_| Error::project("downflow speaks only TLSv1.2 and TLSv1.3, and the settings allow neither"))?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let Some((certificate, key_file)) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let key = PrivateKeyDer::from_pem_file(key_file).ok();
        let key = key.and_then(|key| provider.key_provider.load_private_key(key).ok());
        let key = key.ok_or_else(|| unreadable(key_file, "it must be an unencrypted key in PEM"))?;
        // The usual way to set a certificate would refuse one of version 1.
        let identity = SingleCertAndKey::from(CertifiedKey::new(sections(certificate)?, key));
        Ok(builder.with_client_cert_resolver(Arc::new(identity)))
    }

    fn versions(&self) -> Vec<&'static SupportedProtocolVersion> {
        let spoken = [("TLSv1.3", &rustls::version::TLS13), ("TLSv1.2", &rustls::version::TLS12)];
        let allowed = spoken.into_iter().filter(|(name, _)| !self.excluded_versions.contains(name));
        allowed.map(|(_, version)| version).collect()
    }
}
