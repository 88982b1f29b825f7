//! Where a request enters: the part that REST, gRPC and Kubernetes objects share.

mod body;
mod budget;
mod grpc;
mod headers;
mod health;
mod journal;
mod messages;
mod objects;
mod receive;
mod record;
mod rest;
mod status;
mod supplied;
mod visit;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{Router, extract::Request as HttpRequest};
use budget::Budget;
use http::header::CONTENT_TYPE;
use journal::Journal;
use muster_desk::Release;
use muster_model::{KeyPhase, Name, Problem};
use muster_report::Answered;
use muster_selection::Request;
use muster_wire::muster::v1::SearchResponse;
pub(crate) use objects::FrontProxy;
use prost::Message;
use record::Record;
use tokio::time::timeout;
use tonic::Code;
use visit::Visit;

use crate::{
    call::{Call, Granted, LookedUp},
    clients::{Clients, Draw, Held, Over},
    metrics,
    outcome::Failure,
    search::Paging,
    service::Allocator,
    spans::Span,
};

/// An allocator's protocols.
pub struct Front {
    allocator: Arc<Allocator>,
    no_server_code: Code,
    clients: Option<Arc<Clients>>,
    budget: Budget,
    /// The requests of listed clients that may be waiting.
    waiters: Held,
    journal: Option<Journal>,
}

impl Front {
    /// A front that remembers its [latest answers](Self::answered).
    pub fn with_journal(allocator: Arc<Allocator>) -> Arc<Self> {
        Arc::new(Self { journal: Some(Journal::default()), ..Self::new(allocator, None) })
    }

    pub(crate) fn new(allocator: Arc<Allocator>, clients: Option<Arc<Clients>>) -> Self {
        Self {
            no_server_code: status::no_server(allocator.settings().http_unallocated_status_code),
            allocator,
            clients,
            budget: Budget::default(),
            waiters: Held::default(),
            journal: None,
        }
    }

    /// Newest first.
    pub fn answered(&self, fleet: Option<&Name>) -> Vec<Answered> {
        self.journal.as_ref().map(|journal| journal.read(fleet)).unwrap_or_default()
    }

    /// REST and gRPC together. What neither knows is refused in the protocol that it came in.
    pub fn routes(self: &Arc<Self>) -> Router {
        let unknown = async |request: HttpRequest| {
            let content = request.headers().get(CONTENT_TYPE);
            match content.is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc")) {
                true => grpc::unknown_method().await,
                false => rest::unknown_path().await,
            }
        };
        grpc::routes(self.clone()).merge(rest::routes(self.clone())).fallback(unknown)
    }

    pub(crate) fn rest_routes(self: &Arc<Self>) -> Router {
        rest::routes(self.clone()).fallback(rest::unknown_path)
    }

    pub(crate) fn grpc_routes(self: &Arc<Self>) -> Router {
        grpc::routes(self.clone()).fallback(grpc::unknown_method)
    }

    /// `time_limit` is the API server's own, for a request that it passes on.
    pub(crate) fn object_routes(
        self: &Arc<Self>,
        proxy: Arc<FrontProxy>,
        time_limit: Duration,
    ) -> Router {
        objects::routes(self.clone(), proxy, time_limit)
    }

    /// Answers one request. Dropping the future, as a closed connection does, withdraws it.
    async fn answer(
        &self,
        visit: &mut Visit<'_>,
        call: Result<Call, Failure>,
    ) -> Result<Granted, Failure> {
        let (settings, journal) = (self.allocator.settings(), self.journal.as_ref());
        let mut record =
            Record { settings, journal, number: None, visit, call: None, outcome: None };
        let outcome = match call {
            Ok(call) => {
                let may_wait = call.wait_until.is_some_and(|until| until > call.arrived);
                record.number =
                    journal.filter(|_| may_wait).map(|journal| journal.begin(&call.request));
                let span = Span::serve("allocate", &record.visit.head.headers);
                self.allocate(record.call.insert(Call { span, ..call })).await
            }
            Err(failure) => Err(failure),
        };
        if let Some(call) = record.call.as_ref().filter(|call| call.is_dry_run) {
            record.visit.lenient_server = Box::pin(self.allocator.lenient_server(call)).await;
        }
        if let Ok(Granted { is_replay, unacknowledged, placed, .. }) = &outcome {
            (record.visit.is_replay, record.visit.unacknowledged) = (*is_replay, *unacknowledged);
            record.visit.cluster = placed.as_ref().map(|placed| placed.cluster.clone());
        }
        record.outcome = Some(outcome.clone());
        outcome
    }

    /// A client that is over its share of the waiters still gets a server that is free at once.
    async fn allocate(&self, call: &mut Call) -> Result<Granted, Failure> {
        let may_wait = call.wait_until.is_some_and(|until| until > Instant::now());
        let Some(client) = call.client.clone().filter(|_| may_wait) else {
            return in_time(call, self.allocator.allocate(call)).await;
        };
        let limit = self.allocator.settings().max_waiting_requests as usize;
        let mut place = Draw::new(&self.waiters, Some(client.waiters.clone()));
        let is_over_share = place.raise_to(1, limit) == Err(Over::Share);
        call.wait_until.take_if(|_| is_over_share);
        match in_time(call, self.allocator.allocate(call)).await {
            Err(Failure::NoServer(_)) if is_over_share => {
                Err(client.over("share of the requests that may wait"))
            }
            outcome => outcome,
        }
    }

    async fn look_up(
        &self,
        visit: &mut Visit<'_>,
        call: Result<Call, Failure>,
    ) -> Result<LookedUp, Failure> {
        let asked = async {
            let mut call = call?;
            if call.multi_cluster.is_none() {
                call.request = Arc::new(Request {
                    namespace: call.request.namespace.clone(),
                    ..Request::default()
                });
                visit.charge.drop_body();
            }
            let found = in_time(&call, self.allocator.look_up(&call)).await?;
            found.status.phase().map(|_| found).ok_or(Failure::UnseenKey)
        };
        let found = asked.await;
        visit.cluster = found.as_ref().ok().and_then(|found| found.cluster.clone());
        metrics::lookup(match &found {
            Ok(found) => found.status.phase().map_or("", KeyPhase::name),
            Err(failure) => failure.outcome().name(),
        });
        found
    }

    /// The page is held until its reply is encoded, so it is charged as a body would be.
    async fn search(
        &self,
        visit: &mut Visit<'_>,
        call: Result<Call, Failure>,
        paging: Result<Paging, Problem>,
    ) -> Result<SearchResponse, Failure> {
        let found = async {
            let (call, paging) = (call?, paging?);
            let page = in_time(&call, self.allocator.search(&call, &paging)).await?;
            visit.charge.cover(page.encoded_len(), page.servers.len())?;
            Ok(page)
        };
        let found = found.await;
        metrics::search(
            found
                .as_ref()
                .map_or_else(|failure: &Failure| failure.outcome().name(), |_| "answered"),
        );
        found
    }

    async fn release(
        &self,
        visit: &Visit<'_>,
        call: Result<Call, Failure>,
    ) -> Result<Release, Failure> {
        let outcome = match &call {
            Ok(call) => in_time(call, self.allocator.release(call)).await,
            Err(failure) => Err(failure.clone()),
        };
        record::release(self.allocator.settings(), visit, call.ok().as_ref(), &outcome);
        outcome
    }
}

async fn in_time<T>(
    call: &Call,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let left = call.deadline.map_or(Duration::MAX, |deadline| deadline - Instant::now());
    let late = |_| Err(Failure::InDoubt("the caller's deadline passed".into()));
    timeout(left, work).await.unwrap_or_else(late)
}
