//! TLS for servers and clients, trusting the certificates that Agones trusts.

mod acceptor;
mod caller;
mod expiries;
mod folders;
mod identities;
mod own_key;
mod pem;
mod trust;
mod verifier;

use std::sync::Arc;

pub use acceptor::Acceptor;
pub use caller::Caller;
pub use own_key::OwnKey;
pub use pem::{Error, Pem};
use rustls::{
    ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier,
    crypto::CryptoProvider,
    sign::{CertifiedKey, SingleCertAndKey},
};
use rustls_platform_verifier::BuilderVerifierExt;
use trust::{PROVIDER, Trust};

use crate::metrics::Family;

const EXPIRY: &str = "muster_tls_certificate_expiry_timestamp_seconds";

pub(crate) const FAMILIES: &[Family] = &[
    Family::new(
        EXPIRY,
        "When each serving certificate expires, and the next of those listed or shown by callers",
    ),
    Family::new(
        "muster_tls_failed_reloads_total",
        "Changes to the certificate files that were broken, and ignored",
    ),
    Family::new(
        "muster_tls_refused_handshakes_total",
        "Handshakes that did not end in a connection",
    ),
    Family::new(
        "muster_tls_skipped_client_files",
        "Files of client certificates that are empty or broken",
    ),
];

/// A certificate chain and its private key.
#[derive(Clone, PartialEq)]
pub struct Identity {
    pub certificate: Pem,
    pub key: Pem,
}

impl Identity {
    /// rustls' own check that the two belong together cannot read X.509 v1.
    fn certified(&self) -> Result<CertifiedKey, Error> {
        let chain = self.certificate.certificates()?;
        let key = self
            .key
            .key()
            .ok_or_else(|| Error::of(&self.key.name)("holds no unencrypted PEM private key"))?;
        let key = rustls::crypto::ring::sign::any_supported_type(&key)
            .map_err(Error::of(&self.key.name))?;
        let certified = chain.first().and_then(|leaf| verifier::public_key(leaf).ok());
        if key.public_key() != certified {
            let why = format!("is not the key of {}", self.certificate.name);
            return Err(Error::of(&self.key.name)(why));
        }
        Ok(CertifiedKey::new(chain, key))
    }
}

/// A client that trusts `roots`, or the system's when there are none.
pub fn client_config(roots: &[Pem], identity: Option<&Identity>) -> Result<ClientConfig, Error> {
    let builder = client_builder()?;
    let builder = if roots.is_empty() {
        builder.with_platform_verifier().map_err(Error::of("the system's CA certificates"))?
    } else {
        builder.dangerous().with_custom_certificate_verifier(Arc::new(Trust::new(roots)?))
    };
    Ok(match identity {
        Some(identity) => builder
            .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity.certified()?))),
        None => builder.with_no_client_auth(),
    })
}

/// A client for plain HTTP, which libraries want a TLS configuration for all the same.
pub fn trusting_nothing() -> Result<ClientConfig, Error> {
    Ok(client_builder()?.with_root_certificates(RootCertStore::empty()).with_no_client_auth())
}

/// Gives the same key exchange to the libraries that configure TLS themselves, such as kube.
pub fn set_default_provider() {
    let _ = CryptoProvider::clone(&PROVIDER).install_default();
}

fn client_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, Error> {
    let builder = ClientConfig::builder_with_provider(PROVIDER.clone());
    builder.with_safe_default_protocol_versions().map_err(Error::of("TLS"))
}
