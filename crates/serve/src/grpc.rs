//! A gRPC channel over muster's own TLS, which trusts what Go's does.

use std::{io, sync::Arc, time::Duration};

use http::Uri;
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tonic::transport::{Channel, Endpoint};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A channel to `host:port` that connects when first used, and again when the connection ends.
pub fn channel(authority: &str, tls: Option<ClientConfig>) -> io::Result<Channel> {
    let scheme = if tls.is_some() { "https" } else { "http" };
    let uri = Uri::builder().scheme(scheme).authority(authority).path_and_query("/").build();
    let uri = uri.map_err(io::Error::other)?;
    let endpoint = Endpoint::from(uri.clone()).connect_timeout(CONNECT_TIMEOUT);
    let Some(mut tls) = tls else { return Ok(endpoint.connect_lazy()) };

    tls.alpn_protocols = vec![b"h2".to_vec()];
    let connector = TlsConnector::from(Arc::new(tls));
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    let name = ServerName::try_from(host).map_err(io::Error::other)?;
    let port = uri.port_u16().unwrap_or(443);
    Ok(endpoint.connect_with_connector_lazy(tower::service_fn(move |_| {
        let (connector, name) = (connector.clone(), name.clone());
        async move {
            let tcp = TcpStream::connect((&*name.to_str(), port)).await?;
            tcp.set_nodelay(true)?;
            connector.connect(name, tcp).await.map(TokioIo::new)
        }
    })))
}
