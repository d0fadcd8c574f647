//! The checks of a certificate that OpenSSL makes and rustls does not.
//!
//! The recipes in PostgreSQL's and MariaDB's manuals give certificates of version 1, which rustls cannot parse, with the
//! host only in the common name, which rustls ignores.

use rustls::CertificateError;
use rustls::pki_types::{SignatureVerificationAlgorithm, UnixTime};
use x509_cert::Certificate;
use x509_cert::crl::CertificateList;
use x509_cert::der::Encode;
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::ext::pkix::{BasicConstraints, KeyUsage, NameConstraints, SubjectAltName};
use x509_cert::spki::AlgorithmIdentifierOwned;

pub type Algorithms<'a> = &'a [&'a dyn SignatureVerificationAlgorithm];

const MOST_INTERMEDIATES: u8 = 6;

/// rustls gives an algorithm's identifier without the two bytes that start its DER.
fn is_algorithm(identifier: &AlgorithmIdentifierOwned, contents: &[u8]) -> bool {
    identifier.to_der().is_ok_and(|der| der.get(2..) == Some(contents))
}

pub fn has_signed(signer: &Certificate, algorithms: Algorithms, message: &[u8], signature: &[u8]) -> bool {
    let key = &signer.tbs_certificate.subject_public_key_info;
    let mut fitting =
        algorithms.iter().filter(|algorithm| is_algorithm(&key.algorithm, &algorithm.public_key_alg_id()));
    fitting.any(|algorithm| algorithm.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok())
}

fn has_issued(issuer: &Certificate, certificate: &Certificate, algorithms: Algorithms) -> bool {
    let is_used = |algorithm: &&dyn SignatureVerificationAlgorithm| {
        is_algorithm(&certificate.signature_algorithm, &algorithm.signature_alg_id())
    };
    let used: Vec<_> = algorithms.iter().copied().filter(is_used).collect();
    let is_signed = |message: Vec<u8>| has_signed(issuer, &used, &message, certificate.signature.raw_bytes());
    issuer.tbs_certificate.subject == certificate.tbs_certificate.issuer
        && certificate.tbs_certificate.to_der().is_ok_and(is_signed)
}

/// An issuer with constraints that are not checked here vouches for nothing.
fn has_only_known_constraints(issuer: &Certificate) -> bool {
    issuer.tbs_certificate.extensions.iter().flatten().all(|extension| {
        let is_known = [BasicConstraints::OID, KeyUsage::OID].contains(&extension.extn_id);
        is_known || !extension.critical && extension.extn_id != NameConstraints::OID
    })
}

/// Whether a certificate may sign others, where `below` intermediates stand between it and the server's.
fn is_authority(certificate: &Certificate, below: u8) -> bool {
    let fields = &certificate.tbs_certificate;
    let Ok(Some((_, constraints))) = fields.get::<BasicConstraints>() else { return false };
    let may_sign = fields.get::<KeyUsage>().is_ok_and(|usage| usage.is_none_or(|(_, usage)| usage.key_cert_sign()));
    constraints.ca && may_sign && constraints.path_len_constraint.is_none_or(|most| below <= most)
}

pub fn check_dates(certificate: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let validity = &certificate.tbs_certificate.validity;
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        return Err(CertificateError::NotValidYet);
    }
    if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired)
    } else {
        Ok(())
    }
}

/// Checks that a line of signatures leads from the server's certificate to a root.
pub fn check_chain(
    own: &Certificate,
    intermediates: &[Certificate],
    roots: &[Certificate],
    algorithms: Algorithms,
    now: UnixTime,
) -> Result<(), CertificateError> {
    check_dates(own, now)?;
    let mut signed = own;
    for below in 0..=MOST_INTERMEDIATES {
        let vouches = |issuer: &Certificate| {
            has_issued(issuer, signed, algorithms)
                && has_only_known_constraints(issuer)
                && check_dates(issuer, now).is_ok()
        };
        if roots.iter().any(vouches) {
            return Ok(());
        }
        let issuer = intermediates.iter().find(|issuer| is_authority(issuer, below) && vouches(issuer));
        signed = issuer.ok_or(CertificateError::UnknownIssuer)?;
    }
    Err(CertificateError::UnknownIssuer)
}

pub fn is_revoked(certificate: &Certificate, lists: &[CertificateList]) -> bool {
    let fields = &certificate.tbs_certificate;
    let of_issuer = lists.iter().map(|list| &list.tbs_cert_list).filter(|list| list.issuer == fields.issuer);
    let mut revoked = of_issuer.flat_map(|list| list.revoked_certificates.iter().flatten());
    revoked.any(|entry| entry.serial_number == fields.serial_number)
}

/// Whether the common name is the host's. It counts only in a certificate that has no alternative names.
pub fn has_common_name(certificate: &Certificate, host: &str) -> bool {
    let fields = &certificate.tbs_certificate;
    let mut attributes = fields.subject.0.iter().flat_map(|part| part.0.iter());
    let Some(name) = attributes.find(|attribute| attribute.oid == COMMON_NAME) else { return false };
    let matches = match (name.value.value().strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((_, own_domain))) => domain.eq_ignore_ascii_case(own_domain.as_bytes()),
        _ => name.value.value().eq_ignore_ascii_case(host.as_bytes()),
    };
    matches && matches!(fields.get::<SubjectAltName>(), Ok(None))
}
