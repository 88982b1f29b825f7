//! A kept connection to one endpoint of another cluster, and whether anyone is there.
//!
//! Health is judged by `grpc.health.v1` calls. A slow Allocate proves nothing, and HTTP/2 pings
//! are out: Agones hangs up on a client that sends more than one a minute.

use std::{
    error::Error,
    net::Ipv6Addr,
    sync::Arc,
    time::{Duration, Instant},
};

use muster_serve::{causes, grpc};
use rustls::ClientConfig;
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;
use tonic::transport::Channel;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// How long requests wait for a new connection.
const WAIT_FOR_DIAL: Duration = Duration::from_secs(1);
/// A first probe also pays for the handshakes. No request waits for this.
const DIAL_TIMEOUT: Duration = Duration::from_secs(4);
const PROBE_WHEN_IDLE: Duration = Duration::from_secs(2);
const PROBE_DURING_CALL: Duration = Duration::from_millis(250);
const LEAST_PROBE_GAP: Duration = Duration::from_millis(50);
const REDIAL_AFTER: Duration = Duration::from_millis(500);

/// Servers allow a connection as few as 100 calls at once. Each call under way watches the state.
const PEER_STREAM_LIMIT: usize = 100;

/// How to dial, or why that cannot be done.
pub(super) type Credentials = Result<ClientConfig, String>;

pub(super) struct Link {
    /// `host:port`.
    pub endpoint: String,
    state: watch::Receiver<State>,
    nudge: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

enum State {
    Dialling(Instant),
    Up(Channel, Product),
    Down(Down),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Product {
    Muster,
    /// Agones, or anything else that has only its protocol.
    Other,
}

#[derive(Clone, PartialEq, thiserror::Error, Debug)]
pub(super) enum Down {
    #[error("it does not answer")]
    Silent,
    #[error("{0}")]
    Failed(String),
}

impl Link {
    pub fn start(endpoint: &str, credentials: watch::Receiver<Option<Credentials>>) -> Self {
        let (endpoint, nudge) = (with_port(endpoint.trim()), Arc::new(Notify::new()));
        let (sender, state) = watch::channel(State::Dialling(Instant::now()));
        let prober = Prober { endpoint: endpoint.clone(), state: sender, nudge: nudge.clone() };
        Self {
            endpoint,
            state,
            nudge,
            _task: AbortOnDropHandle::new(tokio::spawn(prober.run(credentials))),
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(*self.state.borrow(), State::Up(..))
    }

    /// Answers at once, unless a connection is in its first second.
    pub async fn channel(&self) -> Result<(Channel, Product), Down> {
        let mut state = self.state.clone();
        loop {
            let since = match &*state.borrow_and_update() {
                State::Up(channel, product) => return Ok((channel.clone(), *product)),
                State::Down(why) => return Err(why.clone()),
                State::Dialling(since) => *since,
            };
            if !matches!(
                timeout_at((since + WAIT_FOR_DIAL).into(), state.changed()).await,
                Ok(Ok(()))
            ) {
                return Err(Down::Silent);
            }
        }
    }

    /// Asks for a probe now.
    pub fn nudge(&self) {
        self.nudge.notify_one();
    }

    /// Probes often, for as long as it is awaited, and returns if the endpoint falls silent.
    pub async fn silence(&self) {
        let mut state = self.state.clone();
        let is_silent = |state: &State| matches!(state, State::Down(Down::Silent));
        while timeout(PROBE_DURING_CALL, state.wait_for(is_silent)).await.is_err() {
            self.nudge();
        }
    }
}

fn with_port(endpoint: &str) -> String {
    match endpoint.trim_matches(['[', ']']).parse::<Ipv6Addr>() {
        Ok(address) => format!("[{address}]:443"),
        Err(_) if endpoint.contains(':') => endpoint.to_owned(),
        Err(_) => format!("{endpoint}:443"),
    }
}

struct Prober {
    endpoint: String,
    state: watch::Sender<State>,
    nudge: Arc<Notify>,
}

impl Prober {
    async fn run(self, mut credentials: watch::Receiver<Option<Credentials>>) {
        loop {
            let current = credentials.borrow_and_update().clone();
            let keep = async {
                match current {
                    Some(Ok(tls)) => self.keep(tls).await,
                    Some(Err(why)) => self.fail(Down::Failed(why)),
                    None => {}
                }
                std::future::pending().await
            };
            tokio::select! {
                () = keep => {}
                Ok(()) = credentials.changed() => {}
            }
        }
    }

    async fn keep(&self, tls: ClientConfig) {
        loop {
            let channel = match grpc::channel(&self.endpoint, Some(tls.clone())) {
                Ok(channel) => channel,
                Err(error) => {
                    return self.fail(Down::Failed(format!("not a host and port: {error}")));
                }
            };
            let mut product = match probe(&channel, DIAL_TIMEOUT).await {
                Ok(product) => product,
                Err(why) => {
                    self.fail(why);
                    sleep(REDIAL_AFTER).await;
                    continue;
                }
            };
            tracing::info!(endpoint = self.endpoint, "connected to another cluster");
            let why = loop {
                self.state.send_replace(State::Up(channel.clone(), product));
                sleep(LEAST_PROBE_GAP).await;
                let _ = timeout(PROBE_WHEN_IDLE, self.nudge.notified()).await;
                match probe(&channel, PROBE_TIMEOUT).await {
                    Ok(now) => product = now,
                    Err(why) => break why,
                }
            };
            match why {
                Down::Silent if self.state.receiver_count() < PEER_STREAM_LIMIT => self.fail(why),
                // The probe was stuck behind calls, or one replica went away. A new connection tells.
                _ => drop(self.state.send_replace(State::Dialling(Instant::now()))),
            }
        }
    }

    fn fail(&self, why: Down) {
        let before = self.state.send_replace(State::Down(why.clone()));
        if !matches!(before, State::Down(known) if known == why) {
            tracing::warn!(endpoint = self.endpoint, %why, "skipping an endpoint of another cluster");
        }
    }
}

/// Agones' health service knows no service by its name, and muster's does.
async fn probe(channel: &Channel, limit: Duration) -> Result<Product, Down> {
    let check = async |service: &str| {
        HealthClient::new(channel.clone())
            .check(HealthCheckRequest { service: service.into() })
            .await
    };
    let both = async { tokio::join!(check(""), check("allocation.AllocationService")) };
    let (whole, named) = timeout(limit, both).await.map_err(|_| Down::Silent)?;
    let product = if named.is_ok() { Product::Muster } else { Product::Other };
    match whole {
        Ok(reply) if reply.get_ref().status() == ServingStatus::NotServing => {
            Err(Down::Failed("it is not ready".into()))
        }
        Ok(_) => Ok(product),
        Err(status) => match status.source() {
            Some(error) => Err(Down::Failed(format!(
                "cannot connect, or a certificate was refused: {}",
                causes(error)
            ))),
            // A proxy with nothing behind it says this; any other status came from a live server.
            None if status.code() == tonic::Code::Unavailable => {
                Err(Down::Failed(status.message().into()))
            }
            None => Ok(product),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::with_port;

    #[test]
    fn the_port_is_443_unless_given() {
        let cases = [
            ("eu.test", "eu.test:443"),
            ("eu.test:8443", "eu.test:8443"),
            ("::1", "[::1]:443"),
            ("[::1]", "[::1]:443"),
            ("[::1]:1", "[::1]:1"),
        ];
        for (given, wanted) in cases {
            assert_eq!(with_port(given), wanted);
        }
    }
}
