//! Accepts connections, and serves HTTP/1.1 and HTTP/2 on each, with or without TLS.

use std::{
    future, io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use axum::Router;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket, TcpStream},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::ServiceExt;

use crate::tls::{Acceptor, ClientName};

/// From the end of the handshake to the end of the first request's headers.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// The same between later HTTP/1.1 requests, where it is also the keep-alive time.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_HEADER_BYTES: u32 = 64 * 1024;
const MAX_STREAMS: u32 = 10_000;

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}; choose another with {flag}")]
pub struct BindError {
    address: SocketAddr,
    flag: &'static str,
    cause: io::Error,
}

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<Arc<Acceptor>>,
    max_age: Option<Duration>,
}

impl Listener {
    /// No `ip` is every interface, over IPv6 too where the host has it. `flag` sets the port.
    pub fn bind(ip: Option<IpAddr>, port: u16, flag: &'static str) -> Result<Self, BindError> {
        let on = |ip: IpAddr| {
            let address = SocketAddr::new(ip, port);
            Self::open(address).map_err(|cause| BindError { address, flag, cause })
        };
        match ip {
            Some(ip) => on(ip),
            None => on(Ipv6Addr::UNSPECIFIED.into()).or_else(|_| on(Ipv4Addr::UNSPECIFIED.into())),
        }
    }

    fn open(address: SocketAddr) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket.set_keepalive(true)?;
        socket.bind(address)?;
        let socket = socket.listen(4096)?;
        Ok(Self { address: socket.local_addr()?, socket, tls: None, max_age: None })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn tls(self, tls: Option<Arc<Acceptor>>) -> Self {
        Self { tls, ..self }
    }

    /// Ends each connection gracefully at about this age, so that its client dials again.
    pub fn max_age(self, max_age: Option<Duration>) -> Self {
        Self { max_age, ..self }
    }

    /// Serves until `stop`, and then until every request under way has been answered.
    pub async fn serve(self, router: Router, stop: CancellationToken) {
        let connections = TaskTracker::new();
        while let Some(accepted) = stop.run_until_cancelled(self.socket.accept()).await {
            match accepted {
                Ok((stream, peer)) => {
                    // Spread by a tenth either way, so that a crowd does not come back as one.
                    let spread = 0.9 + f64::from(peer.port() % 201) / 1000.0;
                    let max_age = self.max_age.map(|age| age.mul_f64(spread));
                    let connection =
                        Connection { router: router.clone(), max_age, stop: stop.clone() };
                    connections.spawn(connection.open(stream, peer, self.tls.clone()));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(self.socket);
        connections.close();
        connections.wait().await;
    }
}

struct Connection {
    router: Router,
    max_age: Option<Duration>,
    stop: CancellationToken,
}

impl Connection {
    async fn open(self, stream: TcpStream, peer: SocketAddr, tls: Option<Arc<Acceptor>>) {
        let _ = stream.set_nodelay(true);
        let Some(tls) = tls else { return self.serve(stream, ClientName::default()).await };
        if let Some(Some((stream, name))) =
            self.stop.run_until_cancelled(tls.accept(stream, peer)).await
        {
            self.serve(stream, name).await;
        }
    }

    async fn serve(
        self,
        io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        name: ClientName,
    ) {
        let asked = CancellationToken::new();
        let (router, asking) = (self.router, asked.clone());
        let service = service_fn(move |mut request: http::Request<Incoming>| {
            asking.cancel();
            request.extensions_mut().insert(name.clone());
            router.clone().oneshot(request)
        });
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(MAX_HEADER_BYTES as usize);
        // Each second's Date would stay in the header table, which every later reply searches.
        http.http2()
            .auto_date_header(false)
            .max_concurrent_streams(MAX_STREAMS)
            .max_header_list_size(MAX_HEADER_BYTES);
        let mut connection = pin!(http.serve_connection_with_upgrades(TokioIo::new(io), service));

        let retired = async {
            if timeout(HEADER_TIMEOUT, asked.cancelled()).await.is_ok() {
                match self.max_age {
                    Some(age) => sleep(age).await,
                    None => future::pending().await,
                }
            }
        };
        tokio::select! {
            _ = connection.as_mut() => return,
            _ = self.stop.run_until_cancelled(retired) => connection.as_mut().graceful_shutdown(),
        }
        // A connection that has asked nothing is owed nothing but a moment to say goodbye.
        if timeout(Duration::from_millis(500), connection.as_mut()).await.is_err()
            && asked.is_cancelled()
        {
            let _ = connection.await;
        }
    }
}
