//! Which of its certificates a server shows.

use std::sync::Arc;

use rustls::{
    client::verify_server_name,
    pki_types::ServerName,
    server::{ClientHello, ParsedCertificate, ResolvesServerCert},
    sign::CertifiedKey,
};

#[derive(Clone, Debug)]
pub(super) struct Identities {
    pub main: Arc<CertifiedKey>,
    /// For the names that `main` lacks, such as those that no public issuer would sign.
    pub extra: Option<Arc<CertifiedKey>>,
}

impl ResolvesServerCert for Identities {
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        let asked = hello.server_name().and_then(|name| ServerName::try_from(name).ok());
        let has_name = |identity: &CertifiedKey| {
            let leaf = identity.cert.first().and_then(|der| ParsedCertificate::try_from(der).ok());
            leaf.zip(asked.as_ref())
                .is_some_and(|(leaf, name)| verify_server_name(&leaf, name).is_ok())
        };
        let extra = self.extra.as_ref().filter(|extra| has_name(extra) && !has_name(&self.main));
        Some(extra.unwrap_or(&self.main).clone())
    }
}
