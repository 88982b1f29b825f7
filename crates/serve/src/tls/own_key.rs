//! Mutual TLS with no CA. Each side makes a key, and is known by its fingerprint.

use std::{io, net::SocketAddr, sync::Arc};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use ring::digest::{SHA256, digest};
use rustls::{
    ClientConfig, DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime},
    server::danger::{ClientCertVerified, ClientCertVerifier},
    version::TLS13,
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use super::trust::{PROVIDER, algorithms};

/// It lives only in this process's memory.
pub struct OwnKey {
    fingerprint: String,
    acceptor: TlsAcceptor,
    connector: TlsConnector,
}

fn fingerprint(certificate: &CertificateDer) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, certificate))
}

fn fingerprint_of_peer(stream: &TlsStream<TcpStream>) -> String {
    let shown = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    shown.map(fingerprint).unwrap_or_default()
}

impl OwnKey {
    pub fn new() -> Result<Self, Box<dyn std::error::Error>> {
        let made = rcgen::generate_simple_self_signed([])?;
        let (chain, key) = (vec![made.cert.der().clone()], PrivateKeyDer::from(made.signing_key));
        let server = ServerConfig::builder_with_provider(PROVIDER.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(Arc::new(HoldsItsKey))
            .with_single_cert(chain.clone(), key.clone_key())?;
        let client = ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(HoldsItsKey))
            .with_client_auth_cert(chain, key)?;
        Ok(Self {
            fingerprint: fingerprint(made.cert.der()),
            acceptor: Arc::new(server).into(),
            connector: Arc::new(client).into(),
        })
    }

    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// Fails unless the other side holds the key of `expected`.
    pub async fn dial(
        &self,
        address: SocketAddr,
        expected: &str,
    ) -> io::Result<TlsStream<TcpStream>> {
        let tcp = TcpStream::connect(address).await?;
        crate::tcp::tune(&tcp)?;
        let stream = self.connector.connect(address.ip().into(), tcp).await?.into();
        match fingerprint_of_peer(&stream) == expected {
            true => Ok(stream),
            false => Err(io::Error::other("something else answers at its address")),
        }
    }

    /// Fails unless `admits` the fingerprint of the other side's key.
    pub async fn accept(
        &self,
        tcp: TcpStream,
        admits: impl AsyncFnOnce(&str) -> bool,
    ) -> io::Result<(TlsStream<TcpStream>, String)> {
        crate::tcp::tune(&tcp)?;
        let stream = self.acceptor.accept(tcp).await?.into();
        let peer = fingerprint_of_peer(&stream);
        match admits(&peer).await {
            true => Ok((stream, peer)),
            false => Err(io::Error::other("its key is not known")),
        }
    }
}

/// Checks only that the other side holds the key that it shows. Whose that is, is asked afterwards.
#[derive(Debug)]
struct HoldsItsKey;

macro_rules! check_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            rustls::crypto::verify_tls12_signature(message, certificate, signature, algorithms())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            rustls::crypto::verify_tls13_signature(message, certificate, signature, algorithms())
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            algorithms().supported_schemes()
        }
    };
}

impl ServerCertVerifier for HoldsItsKey {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    check_signatures!();
}

impl ClientCertVerifier for HoldsItsKey {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    check_signatures!();
}
