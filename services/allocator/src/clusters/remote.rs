//! One other cluster: its credentials, and a call sent to its endpoints in turn.

use std::{
    collections::VecDeque,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use muster_cluster::Peers;
use muster_desk::{KeyStatus, Release};
use muster_model::{
    Acknowledgement, ClusterPolicy, Connection, Problem, RequestPriority, SPILLED_FROM, cut,
};
use muster_selection::Request as ValidRequest;
use muster_wire::{
    allocation::{AllocationRequest, allocation_service_client::AllocationServiceClient},
    headers::{self, Preferences},
    muster::v1::{
        SearchResponse, lookup_service_client::LookupServiceClient,
        release_service_client::ReleaseServiceClient, room_service_client::RoomServiceClient,
        search_service_client::SearchServiceClient,
    },
};
use parking_lot::Mutex;
use prost::Message;
use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Request, Response, Status, transport::Channel};

use super::{
    agones::{self, Misfit},
    credentials::follow_secret,
    link::{Link, Product},
    statuses::{CallEnd, judge, release_of, status_of},
};
use crate::{
    call::{Call, Granted, LookedUp},
    flags::Settings,
    outcome::Failure,
    search::Paging,
};

/// Each request that it would misread strands a server, so none is sent for this long.
const DISTRUST: Duration = Duration::from_secs(15 * 60);

pub(super) struct Remote {
    connection: Connection,
    links: Vec<Link>,
    /// When it last granted a server whose labels did not fit.
    ignored_labels_at: Mutex<Option<Instant>>,
    _credentials: AbortOnDropHandle<()>,
}

impl Remote {
    pub fn start(peers: Arc<dyn Peers>, policy: &ClusterPolicy) -> Self {
        let connection = policy.connection.clone();
        let (sender, credentials) = watch::channel(None);
        let endpoints = connection.allocation_endpoints.iter();
        let links = endpoints.map(|endpoint| Link::start(endpoint, credentials.clone())).collect();
        let task = tokio::spawn(follow_secret(peers, policy.clone(), sender));
        Self {
            connection,
            links,
            ignored_labels_at: Mutex::default(),
            _credentials: AbortOnDropHandle::new(task),
        }
    }

    pub fn serves(&self, policy: &ClusterPolicy) -> bool {
        self.connection == policy.connection
    }

    pub fn is_up(&self) -> bool {
        self.links.iter().any(Link::is_up)
    }

    /// Keeps `is_unsure` up to date as it goes, so that it is right even if this is dropped.
    pub async fn allocate(
        &self,
        call: &Call,
        is_rejoin_only: bool,
        settings: &Settings,
        is_unsure: &mut bool,
    ) -> Result<Granted, Failure> {
        let deadline = Instant::now() + wait_of(call) + settings.total_remote_allocation_timeout;
        let deadline = call.deadline.map_or(deadline, |callers| callers.min(deadline));
        let mut failures = Vec::new();
        let mut links = VecDeque::from_iter(&self.links);
        let mut may_resend = true;
        while let Some(link) = links.pop_front() {
            let limit = (wait_of(call) + settings.remote_allocation_timeout)
                .min(deadline.saturating_duration_since(Instant::now()));
            if limit.is_zero() {
                break;
            }
            let mut request = self.request(call, limit)?;
            if is_rejoin_only {
                *request.get_mut() = muster_wire::only_rejoins(mem::take(request.get_mut()))?;
            }
            let why = match self.ask(link, request, &call.request, limit, is_unsure).await {
                Ok(reply) => return Ok(reply),
                Err(CallEnd::Final(failure)) => return Err(failure),
                Err(CallEnd::TurnedAway(why)) => why,
                Err(CallEnd::Silent) => "no answer".to_owned(),
                // Once more to each endpoint. With its key, that settles it.
                Err(CallEnd::Broken(why)) => {
                    if mem::take(&mut may_resend) {
                        links.extend(&self.links);
                    }
                    why
                }
            };
            failures.push(format!("{}: {why}", link.endpoint));
            link.nudge();
        }
        failures.dedup();
        let text = failures.join(", ");
        Err(if *is_unsure { Failure::InDoubt(text) } else { Failure::Unavailable(text) })
    }

    /// One call to one endpoint.
    async fn ask(
        &self,
        link: &Link,
        mut request: Request<AllocationRequest>,
        asked: &ValidRequest,
        limit: Duration,
        is_unsure: &mut bool,
    ) -> Result<Granted, CallEnd> {
        let (channel, product) =
            link.channel().await.map_err(|why| CallEnd::TurnedAway(why.to_string()))?;
        if product == Product::Muster {
            return allocate(link, channel, request, limit, is_unsure).await;
        }
        let message = agones::with_room(mem::take(request.get_mut()), asked);
        let selectors = &message.game_server_selectors;
        let is_distrusted = self.ignored_labels_at.lock().is_some_and(|at| at.elapsed() < DISTRUST);
        if selectors.is_empty() {
            return Err(CallEnd::Final(Failure::NoServer(Arc::default())));
        } else if is_distrusted && selectors.iter().any(|one| !one.match_expressions.is_empty()) {
            return Err(CallEnd::TurnedAway("it ignores matchExpressions".into()));
        }
        *request.get_mut() = message;
        let granted = allocate(link, channel, request, limit, is_unsure).await?;
        let Err(misfit) = agones::check(asked, &granted.server) else { return Ok(granted) };
        if misfit == Misfit::Labels {
            *self.ignored_labels_at.lock() = Some(Instant::now());
        }
        let why = cut(format!("it granted {}, but {misfit}", granted.server.meta.name));
        tracing::warn!(
            endpoint = link.endpoint,
            why,
            "a grant does not fit, and is told to nobody"
        );
        Err(CallEnd::Final(Failure::InDoubt(why)))
    }

    /// Agones has no release, and so knows no key.
    pub async fn release(&self, call: &Call, settings: &Settings) -> Result<Release, Failure> {
        let send =
            |channel, request| async { ReleaseServiceClient::new(channel).release(request).await };
        let (_, answer) = self.call_any(call, settings, send).await?;
        answer.map(release_of).map_err(|_| Failure::UnknownKey)
    }

    pub async fn look_up(
        &self,
        call: &Call,
        settings: &Settings,
    ) -> Result<Option<LookedUp>, Failure> {
        let send =
            |channel, request| async { LookupServiceClient::new(channel).lookup(request).await };
        let (link, answer) = self.call_any(call, settings, send).await?;
        let is_unreachable = answer.as_ref().is_ok_and(|reply| reply.unreachable);
        let status = match answer {
            Ok(reply) => status_of(reply),
            Err(status) if status.code() == Code::Unimplemented => return Ok(None),
            Err(_) => KeyStatus::Unknown,
        };
        Ok(Some(LookedUp {
            status,
            is_unreachable,
            source: Some(link.endpoint.as_str().into()),
            cluster: None,
        }))
    }

    pub async fn room(&self, call: &Call, settings: &Settings) -> Result<Option<u32>, Failure> {
        let send = |channel, request| async { RoomServiceClient::new(channel).room(request).await };
        Ok(self.call_any(call, settings, send).await?.1.ok().map(|room| room.ready))
    }

    pub async fn search(
        &self,
        call: &Call,
        paging: &Paging,
        settings: &Settings,
    ) -> Result<SearchResponse, Failure> {
        let send = |channel, mut request: Request<_>| async {
            request.metadata_mut().insert(headers::LIMIT, paging.limit.into());
            let token = paging
                .token
                .parse()
                .map_err(|_| Status::invalid_argument("the token is not text"))?;
            request.metadata_mut().insert(headers::PAGE_TOKEN, token);
            SearchServiceClient::new(channel).search(request).await
        };
        let (link, answer) = self.call_any(call, settings, send).await?;
        let why = "it has no search: it runs Agones' allocator, or an earlier muster";
        let mut page = answer.map_err(|_| Failure::Misconfigured(why.into()))?;
        page.servers.iter_mut().for_each(|server| server.source.clone_from(&link.endpoint));
        Ok(page)
    }

    /// For a call that is safe to repeat. The inner error is NotFound or Unimplemented.
    async fn call_any<R, F>(
        &self,
        call: &Call,
        settings: &Settings,
        send: impl Fn(Channel, Request<AllocationRequest>) -> F,
    ) -> Result<(&Link, Result<R, Status>), Failure>
    where
        F: Future<Output = Result<Response<R>, Status>>,
    {
        let mut failures = Vec::new();
        for link in &self.links {
            let request = self.request(call, wait_of(call) + settings.remote_allocation_timeout)?;
            let answer = match link.channel().await {
                Ok((channel, _)) => tokio::select! {
                    answer = send(channel, request) => answer,
                    () = link.silence() => Err(Status::unavailable("no answer")),
                },
                Err(why) => Err(Status::unavailable(why.to_string())),
            };
            let status = match answer {
                Ok(reply) => return Ok((link, Ok(reply.into_inner()))),
                Err(status) => status,
            };
            match (judge(&status), status.code()) {
                (CallEnd::Final(failure), _) => return Err(failure),
                (_, Code::NotFound | Code::Unimplemented) => return Ok((link, Err(status))),
                (_, Code::FailedPrecondition) => {
                    return Err(Failure::Misconfigured(status.message().into()));
                }
                _ => failures.push(format!("{}: {}", link.endpoint, status.message())),
            }
        }
        Err(Failure::Unavailable(failures.join(", ")))
    }

    fn request(&self, call: &Call, limit: Duration) -> Result<Request<AllocationRequest>, Failure> {
        let whole = AllocationRequest::decode(call.for_peers()?)
            .map_err(|error| Problem::new("", error))?;
        let fingerprint =
            crate::keys::Key::new(Default::default(), &muster_wire::canonical(&whole)).fingerprint;
        let namespace = self.connection.namespace.to_string();
        let mut request =
            Request::new(AllocationRequest { namespace, multi_cluster_setting: None, ..whole });
        request.set_timeout(limit);
        let preferences = Preferences {
            wait: call.wait_until.map(|_| wait_of(call)),
            handling: Some(call.request.handling),
            priority: Some(call.request.priority).filter(|p| *p > RequestPriority::LOWEST),
            seen: call.seen,
            is_quiet: !call.counts_miss,
            ..Preferences::default()
        };
        let spilled = call.notes.iter().filter(|(annotation, _)| annotation == SPILLED_FROM);
        let mut metadata = call.span.headers();
        metadata.extend([
            ("prefer", preferences.to_string()),
            (headers::FINGERPRINT, fingerprint.to_string()),
        ]);
        metadata.extend(call.key_for_peers().map(|key| ("idempotency-key", key.into())));
        metadata.extend(spilled.map(|(_, cluster)| (headers::SPILLED_FROM, cluster.to_string())));
        for (name, value) in metadata {
            if let Ok(value) = value.parse() {
                request.metadata_mut().insert(name, value);
            }
        }
        Ok(request)
    }
}

/// What is left of its wait, to the nearest second.
fn wait_of(call: &Call) -> Duration {
    let left = call.wait_until.map(|until| until.saturating_duration_since(Instant::now()));
    Duration::from_secs(left.unwrap_or_default().as_secs_f64().round() as u64)
}

async fn allocate(
    link: &Link,
    channel: Channel,
    request: Request<AllocationRequest>,
    limit: Duration,
    is_unsure: &mut bool,
) -> Result<Granted, CallEnd> {
    let mut client = AllocationServiceClient::new(channel);
    // If an earlier call's reply was lost, a replay here is the first that the caller hears of it.
    let is_resent = mem::replace(is_unsure, true);
    let answered = tokio::select! {
        answer = timeout(limit, client.allocate(request)) => answer.ok(),
        () = link.silence() => None,
    };
    let outcome = match answered.ok_or(CallEnd::Silent)?.map(Response::into_parts) {
        // With --http-unallocated-status-code=200, a miss is an empty reply.
        Ok((_, message, _)) if message.game_server_name.is_empty() => {
            Err(CallEnd::Final(Failure::NoServer(Arc::default())))
        }
        Ok((metadata, message, _)) => Ok(Granted {
            is_replay: metadata.contains_key(headers::REPLAYED) && !is_resent,
            unacknowledged: metadata
                .get(headers::UNACKNOWLEDGED)
                .and_then(|why| Acknowledgement::named(why.to_str().ok()?)),
            ..Granted::of(
                Arc::new(muster_wire::server_of(message)),
                Some(link.endpoint.as_str().into()),
            )
        }),
        Err(status) => Err(judge(&status)),
    };
    *is_unsure = is_resent || matches!(outcome, Err(CallEnd::Broken(_) | CallEnd::Silent));
    outcome
}
