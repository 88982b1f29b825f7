//! How every connection is set up, in either direction.

use std::{io, time::Duration};

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

/// A request that waits sends nothing, and cloud load balancers drop a quiet flow from 240 s.
pub(crate) const KEEPALIVE: Duration = Duration::from_secs(30);

pub(crate) fn tune(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    SockRef::from(stream)
        .set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE))
}
