//! Connections for gRPC over muster's own TLS, which trusts what Go's does.

use std::{io, sync::Arc, time::Duration};

use http::{Uri, uri::Authority};
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};
use tokio_util::either::Either;
use tonic::transport::{Channel, Endpoint};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Dialer {
    authority: Authority,
    tls: Option<TlsConnector>,
}

impl Dialer {
    /// `authority` is a host, with or without a port.
    pub fn new(authority: &str, tls: Option<ClientConfig>) -> io::Result<Self> {
        let tls = tls.map(|mut tls| {
            tls.alpn_protocols = vec![b"h2".to_vec()];
            TlsConnector::from(Arc::new(tls))
        });
        Ok(Self { authority: authority.parse().map_err(io::Error::other)?, tls })
    }

    pub fn url(&self, path: &str) -> io::Result<Uri> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        Uri::builder()
            .scheme(scheme)
            .authority(self.authority.clone())
            .path_and_query(path)
            .build()
            .map_err(io::Error::other)
    }

    pub async fn dial(&self) -> io::Result<Either<TcpStream, TlsStream<TcpStream>>> {
        let host = self.authority.host().trim_matches(['[', ']']);
        let port = self.authority.port_u16().unwrap_or(if self.tls.is_some() { 443 } else { 80 });
        let tcp = TcpStream::connect((host, port)).await?;
        crate::tcp::tune(&tcp)?;
        let Some(tls) = &self.tls else { return Ok(Either::Left(tcp)) };
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        tls.connect(name, tcp).await.map(Either::Right)
    }
}

/// A channel that connects when first used, and again when the connection ends.
pub fn channel(authority: &str, tls: Option<ClientConfig>) -> io::Result<Channel> {
    let dialer = Dialer::new(authority, tls)?;
    let endpoint = Endpoint::from(dialer.url("/")?).connect_timeout(CONNECT_TIMEOUT);
    Ok(endpoint.connect_with_connector_lazy(tower::service_fn(move |_| {
        let dialer = dialer.clone();
        async move { dialer.dial().await.map(TokioIo::new) }
    })))
}
