//! Accepts connections, and serves HTTP/1.1 and HTTP/2 on each, with or without TLS.

mod connection;
mod outbox;
mod places;

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use axum::Router;
pub use connection::Brief;
use connection::Connection;
pub use outbox::Outbox;
use parking_lot::Mutex;
pub use places::Places;
use tokio::{
    net::{TcpListener, TcpSocket},
    time::sleep,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::tls::Acceptor;

const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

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
    idle_timeout: Duration,
    draining: CancellationToken,
    places: Places,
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
        socket.bind(address)?;
        let socket = socket.listen(4096)?;
        Ok(Self {
            address: socket.local_addr()?,
            socket,
            tls: None,
            max_age: None,
            idle_timeout: IDLE_TIMEOUT,
            draining: CancellationToken::new(),
            places: Places::default(),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// For a protocol other than HTTP.
    pub fn into_socket(self) -> TcpListener {
        self.socket
    }

    pub fn tls(self, tls: Option<Arc<Acceptor>>) -> Self {
        Self { tls, ..self }
    }

    /// Ends each connection gracefully at about this age, so that its client dials again.
    pub fn max_age(self, max_age: Option<Duration>) -> Self {
        Self { max_age, ..self }
    }

    /// How long an HTTP/1.1 connection is kept between requests.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    pub fn share(self, places: Places) -> Self {
        Self { places, ..self }
    }

    /// From when this is cancelled, clients are served and asked to dial again. So they have moved
    /// to another replica by the time that the port closes.
    pub fn drain_from(self, draining: CancellationToken) -> Self {
        Self { draining, ..self }
    }

    /// Serves until `stop`, and then until every request under way has been answered.
    pub async fn serve(self, router: Router, stop: CancellationToken) {
        let connections = TaskTracker::new();
        while let Some(accepted) = stop.run_until_cancelled(self.socket.accept()).await {
            match accepted {
                Ok((stream, peer)) => {
                    let Some(Some(place)) = stop.run_until_cancelled(self.places.take()).await
                    else {
                        break;
                    };
                    // Spread by a tenth either way, so that a crowd does not come back as one.
                    let spread = 0.9 + f64::from(peer.port() % 201) / 1000.0;
                    let max_age = self.max_age.map(|age| age.mul_f64(spread));
                    let connection = Connection {
                        router: router.clone(),
                        max_age,
                        idle_timeout: self.idle_timeout,
                        leave: self.draining.child_token(),
                        stop: stop.clone(),
                        places: self.places.clone(),
                        place: Mutex::new(place),
                    };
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
