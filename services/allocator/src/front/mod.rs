//! Where a request enters: the part that REST and gRPC share.

mod body;
mod budget;
mod grpc;
mod headers;
mod health;
mod record;
mod rest;
mod status;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{Router, extract::Request as HttpRequest};
use budget::Budget;
use http::{header::CONTENT_TYPE, request::Parts};
use muster_model::Problem;
use muster_selection::Request;
use muster_serve::listener::Outbox;
use muster_wire::{allocation::AllocationRequest, muster::v1::ReleaseResponse};
use record::Record;
use tokio::time::timeout;
use tonic::Code;

use crate::{
    call::{Call, Reply},
    outcome::Failure,
    service::Allocator,
};

/// A wait ends this long before the caller's deadline, so that a last-moment grant can be told.
const DEADLINE_MARGIN: Duration = Duration::from_millis(200);

/// An allocator's two protocols.
pub struct Front {
    allocator: Arc<Allocator>,
    no_server_code: Code,
    budget: Budget,
}

impl Front {
    pub fn new(allocator: Arc<Allocator>) -> Arc<Self> {
        let no_server_code = status::no_server(allocator.settings().http_unallocated_status_code);
        Arc::new(Self { allocator, no_server_code, budget: Budget::default() })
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

    /// Answers one request. Dropping the future, as a closed connection does, withdraws it.
    async fn answer(
        &self,
        head: &Parts,
        message: Result<AllocationRequest, Failure>,
    ) -> Result<Reply, Failure> {
        let (settings, arrived) = (self.allocator.settings(), Instant::now());
        let mut record = Record { settings, head, arrived, call: None, outcome: None };
        let outcome = match admit(head, message, arrived) {
            Ok(call) => {
                let call = record.call.insert(call);
                in_time(call, self.allocator.allocate(call)).await
            }
            Err(failure) => Err(failure),
        };
        record.outcome = Some(match &outcome {
            Ok(reply) => Ok((reply.server_name(), reply.fleet())),
            Err(failure) => Err(failure.clone()),
        });
        outcome
    }

    async fn release(
        &self,
        head: &Parts,
        message: Result<AllocationRequest, Failure>,
    ) -> Result<ReleaseResponse, Failure> {
        let call = admit(head, message, Instant::now());
        let outcome = match &call {
            Ok(call) => in_time(call, self.allocator.release(call)).await,
            Err(failure) => Err(failure.clone()),
        };
        record::release(self.allocator.settings(), head, call.ok().as_ref(), &outcome);
        outcome
    }
}

fn admit(
    head: &Parts,
    message: Result<AllocationRequest, Failure>,
    arrived: Instant,
) -> Result<Call, Failure> {
    let call = call(head, message?, arrived)?;
    if head.extensions.get().is_some_and(Outbox::is_jammed) {
        return Err(Failure::Unavailable(
            "overloaded: this connection's replies are unread".into(),
        ));
    }
    Ok(call)
}

async fn in_time<T>(
    call: &Call,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let left = call.deadline.map_or(Duration::MAX, |deadline| deadline - Instant::now());
    let late = |_| Err(Failure::InDoubt("the caller's deadline passed".into()));
    timeout(left, work).await.unwrap_or_else(late)
}

fn call(head: &Parts, message: AllocationRequest, arrived: Instant) -> Result<Call, Problem> {
    let preferences = headers::preferences(&head.headers)?;
    let request = Request { strict: preferences.strict, ..muster_wire::validate(&message)? };
    let limit = headers::grpc_timeout(&head.headers);
    let longest = limit.map_or(Duration::MAX, |limit| limit.saturating_sub(DEADLINE_MARGIN));
    Ok(Call {
        message,
        request: Arc::new(request),
        key: headers::idempotency_key(&head.headers)?,
        wait_until: preferences.wait.map(|wait| arrived + wait.min(longest)),
        deadline: limit.and_then(|limit| arrived.checked_add(limit)),
    })
}

fn outbox(head: &mut Parts) -> Outbox {
    head.extensions.remove().unwrap_or_default()
}
