//! Certificates, made afresh for each test.

use std::{fs, path::Path};

use muster_serve::tls::{self, Identity, Pem};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
};

#[derive(Clone)]
pub struct Certificate {
    /// With its intermediates.
    pub chain: String,
    pub key: String,
    pub root: String,
    params: CertificateParams,
}

impl Certificate {
    /// Self-signed when there is no `issuer`.
    pub fn new(
        name: &str,
        issuer: Option<&Self>,
        adjust: impl FnOnce(&mut CertificateParams),
    ) -> Self {
        let key = KeyPair::generate().unwrap();
        let mut params =
            CertificateParams::new(["localhost".to_owned(), "127.0.0.1".to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        adjust(&mut params);
        let (chain, root) = match issuer {
            None => {
                let pem = params.self_signed(&key).unwrap().pem();
                (pem.clone(), pem)
            }
            Some(issuer) => {
                let signer =
                    Issuer::new(issuer.params.clone(), KeyPair::from_pem(&issuer.key).unwrap());
                let pem = params.signed_by(&key, &signer).unwrap().pem();
                (pem + &issuer.chain.replace(&issuer.root, ""), issuer.root.clone())
            }
        };
        Self { chain, key: key.serialize_pem(), root, params }
    }

    pub fn as_ca(params: &mut CertificateParams) {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    }

    pub fn ca(name: &str) -> Self {
        Self::new(name, None, Self::as_ca)
    }

    pub fn server(issuer: &Self) -> Self {
        Self::new("server", Some(issuer), |p| {
            p.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth]
        })
    }

    pub fn client(name: &str, issuer: &Self) -> Self {
        Self::new(name, Some(issuer), |p| {
            p.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth]
        })
    }

    /// Writes `tls.crt`, `tls.key` and `ca.crt`, as a mounted Secret has them.
    pub fn save(&self, folder: &Path) {
        fs::create_dir_all(folder).unwrap();
        for (file, text) in
            [("tls.crt", &self.chain), ("tls.key", &self.key), ("ca.crt", &self.root)]
        {
            fs::write(folder.join(file), text).unwrap();
        }
    }

    /// An HTTPS client that shows this certificate and trusts `root`.
    pub fn https(&self, root: &str) -> reqwest::Client {
        https(&self.chain, &self.key, root)
    }
}

/// The same from PEM text.
pub fn https(chain: &str, key: &str, root: &str) -> reqwest::Client {
    let pem = |text: &str| Pem { name: "test".into(), bytes: text.into() };
    let identity = Identity { certificate: pem(chain), key: pem(key) };
    crate::http(Some(tls::client_config(&[pem(root)], Some(&identity)).unwrap()))
}
