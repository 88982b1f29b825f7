//! One other cluster: its credentials, and a request forwarded to its endpoints in turn.

use std::{
    error::Error,
    sync::Arc,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use muster_cluster::Peers;
use muster_model::{ClusterPolicy, Connection, Map, Name, Problem};
use muster_serve::{
    causes,
    tls::{self, Identity, Pem},
};
use muster_wire::{
    NO_SERVER,
    allocation::{AllocationRequest, allocation_service_client::AllocationServiceClient},
};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Request, Status};
use tonic_types::{ErrorDetail, StatusExt};

use super::link::{Credentials, Link};
use crate::{
    call::{Call, Reply},
    flags::Settings,
    outcome::{Explanation, Failure},
};

/// Reading the one named Secret now and then needs no right to list or watch Secrets.
const SECRET_EVERY: Duration = Duration::from_secs(3);

pub(super) struct Remote {
    connection: Connection,
    links: Vec<Link>,
    _credentials: AbortOnDropHandle<()>,
}

impl Remote {
    pub fn start(peers: Arc<dyn Peers>, policy: &ClusterPolicy) -> Self {
        let connection = policy.connection.clone();
        let (sender, credentials) = watch::channel(None);
        let endpoints = connection.allocation_endpoints.iter();
        let links = endpoints.map(|endpoint| Link::start(endpoint, credentials.clone())).collect();
        let task = tokio::spawn(follow_secret(peers, policy.clone(), sender));
        Self { connection, links, _credentials: AbortOnDropHandle::new(task) }
    }

    pub fn serves(&self, policy: &ClusterPolicy) -> bool {
        self.connection == policy.connection
    }

    pub fn is_up(&self) -> bool {
        self.links.iter().any(Link::is_up)
    }

    /// Keeps `unanswered` up to date as it goes, so that it is right even if this is dropped.
    pub async fn forward(
        &self,
        call: &Call,
        key: &str,
        wait_until: Option<Instant>,
        settings: &Settings,
        unanswered: &mut u32,
    ) -> Result<Reply, Failure> {
        let wait = wait_until
            .map(|until| until.saturating_duration_since(Instant::now()))
            .unwrap_or_default();
        let deadline = Instant::now() + wait + settings.total_remote_allocation_timeout;
        let deadline = call.deadline.map_or(deadline, |callers| callers.min(deadline));
        let (mut failures, mut doubted) = (Vec::new(), false);
        // The second round is only for a call whose connection broke. With its key, that settles it.
        for (n, link) in self.links.iter().chain(&self.links).enumerate() {
            let limit = (wait + settings.remote_allocation_timeout)
                .min(deadline.saturating_duration_since(Instant::now()));
            if limit.is_zero() || (n >= self.links.len() && !doubted) {
                break;
            }
            let channel = match link.channel().await {
                Ok(channel) => channel,
                Err(why) => {
                    failures.push(format!("{}: {why}", link.endpoint));
                    continue;
                }
            };
            let mut client = AllocationServiceClient::new(channel);
            *unanswered += 1;
            let answered = tokio::select! {
                answer = timeout(limit, client.allocate(self.request(call, key, wait, limit))) => answer.ok(),
                () = link.silence() => None,
            };
            let why = match answered.map(|answer| answer.map(tonic::Response::into_inner)) {
                // With --http-unallocated-status-code=200, a miss is an empty reply.
                Some(Ok(message)) if message.game_server_name.is_empty() => {
                    Verdict::Final(Failure::NoServer(Vec::new()))
                }
                Some(Ok(mut message)) => {
                    *unanswered -= 1;
                    message.source = link.endpoint.clone();
                    return Ok(Reply::Remote(Box::new(message)));
                }
                Some(Err(status)) => judge(&status),
                None => Verdict::Silent,
            };
            doubted = n < self.links.len() && (doubted || matches!(why, Verdict::Broken(_)));
            *unanswered -= u32::from(matches!(why, Verdict::Final(_) | Verdict::TurnedAway(_)));
            failures.push(match why {
                Verdict::Final(failure) => return Err(failure),
                Verdict::TurnedAway(why) | Verdict::Broken(why) => {
                    format!("{}: {why}", link.endpoint)
                }
                Verdict::Silent => format!("{}: no answer", link.endpoint),
            });
            link.nudge();
        }
        failures.dedup();
        let text = failures.join(", ");
        Err(if *unanswered > 0 { Failure::InDoubt(text) } else { Failure::Unavailable(text) })
    }

    fn request(
        &self,
        call: &Call,
        key: &str,
        wait: Duration,
        limit: Duration,
    ) -> Request<AllocationRequest> {
        let namespace = self.connection.namespace.to_string();
        let mut request = Request::new(AllocationRequest {
            namespace,
            multi_cluster_setting: None,
            ..call.message.clone()
        });
        request.set_timeout(limit);
        let prefer = muster_wire::prefer(call.request.strict, wait.as_secs_f64().round() as u64);
        for (name, value) in [("idempotency-key", key), ("prefer", &prefer)] {
            value
                .parse()
                .into_iter()
                .for_each(|value| drop(request.metadata_mut().insert(name, value)));
        }
        request
    }
}

enum Verdict {
    /// The cluster has answered; another of its endpoints would say the same.
    Final(Failure),
    /// This endpoint allocated nothing.
    TurnedAway(String),
    /// It may have allocated, and can be asked again.
    Broken(String),
    /// It may have allocated, and is not worth more time.
    Silent,
}

/// A miss is known by its message, since a peer can be set to give it any code.
fn judge(status: &Status) -> Verdict {
    if status.message() == NO_SERVER {
        let explained =
            status.get_error_details_vec().into_iter().filter_map(|detail| match detail {
                ErrorDetail::ErrorInfo(info) => Some(Explanation {
                    reason: info.reason,
                    facts: info.metadata.into_iter().collect(),
                }),
                _ => None,
            });
        return Verdict::Final(Failure::NoServer(explained.collect()));
    }
    let mut chain = std::iter::successors(status.source(), |error| (*error).source());
    match (status.source(), status.code()) {
        (Some(_), Code::Cancelled) if status.message() == "Timeout expired" => Verdict::Silent,
        (Some(error), _) if chain.any(|error| error.is::<tonic::ConnectError>()) => {
            Verdict::TurnedAway(causes(error))
        }
        (Some(error), _) => Verdict::Broken(causes(error)),
        (None, Code::InvalidArgument) => Verdict::Final(Problem::new("", status.message()).into()),
        (None, Code::DeadlineExceeded | Code::Cancelled | Code::Internal) => {
            Verdict::Broken(status.message().into())
        }
        (None, _) => Verdict::TurnedAway(status.message().into()),
    }
}

async fn follow_secret(
    peers: Arc<dyn Peers>,
    policy: ClusterPolicy,
    credentials: watch::Sender<Option<Credentials>>,
) {
    let name = Name::new(policy.meta.namespace.clone(), policy.connection.secret_name.clone());
    if name.name.is_empty() {
        credentials.send_replace(Some(Err(format!("policy {} names no Secret", policy.meta.name))));
        return;
    }
    let mut seen = None;
    loop {
        match peers.secret(&name).await {
            Ok(data) if seen.as_ref() == Some(&data) => {}
            Ok(data) => {
                let config = data.as_ref().ok_or_else(|| format!("Secret {name} does not exist"));
                credentials.send_replace(Some(
                    config.and_then(|data| client_config(&policy, &name, data)),
                ));
                seen = Some(data);
            }
            // What was read before stays good while this cluster's API server is away.
            Err(_) if seen.is_some() => {}
            Err(error) => drop(
                credentials.send_replace(Some(Err(format!("cannot read Secret {name}: {error}")))),
            ),
        }
        sleep(SECRET_EVERY).await;
    }
}

fn client_config(policy: &ClusterPolicy, secret: &Name, data: &Map<Vec<u8>>) -> Credentials {
    let pem = |key: &str| {
        let bytes = data.get(key).filter(|bytes| !bytes.is_empty()).cloned();
        let bytes = bytes.ok_or_else(|| format!("Secret {secret} has no {key}"))?;
        Ok::<_, String>(Pem { name: format!("{key} of Secret {secret}"), bytes })
    };
    let identity = Identity { certificate: pem("tls.crt")?, key: pem("tls.key")? };
    // As in Agones, a ca.crt that is not PEM is passed over.
    let mut roots = Vec::from_iter(pem("ca.crt").ok().filter(|ca| ca.certificates().is_ok()));
    if !policy.connection.server_ca.is_empty() {
        let name = format!("serverCa of policy {}", policy.meta.name);
        let bytes = BASE64_STANDARD.decode(policy.connection.server_ca.as_bytes());
        roots.push(Pem { bytes: bytes.map_err(|error| format!("{name}: {error}"))?, name });
    }
    tls::client_config(&roots, Some(&identity)).map_err(|error| error.to_string())
}
