//! Where a request enters: the part that REST and gRPC share.

pub(crate) mod grpc;
mod headers;
mod health;
pub(crate) mod rest;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::body::Body;
use bytes::Bytes;
use http::request::Parts;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use muster_model::{Problem, Text};
use muster_selection::Request;
use muster_serve::{logs, tls::ClientName};
use muster_wire::allocation::{AllocationRequest, AllocationResponse};
use tokio::time::timeout;

use crate::{
    Allocator,
    metrics::Sample,
    outcome::{Failure, Reply},
};

const MAX_BODY_BYTES: usize = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// A wait ends this long before the caller's deadline, so that a last-moment grant can be told.
const DEADLINE_MARGIN: Duration = Duration::from_millis(200);

/// A valid request, with what its headers add.
pub(crate) struct Call {
    pub message: AllocationRequest,
    pub request: Arc<Request>,
    pub key: Option<Text>,
    pub wait_until: Option<Instant>,
    pub deadline: Option<Instant>,
}

impl Call {
    fn new(head: &Parts, message: AllocationRequest, arrived: Instant) -> Result<Self, Problem> {
        let preferences = headers::preferences(&head.headers)?;
        let request = Request { strict: preferences.strict, ..muster_wire::validate(&message)? };
        let limit = headers::grpc_timeout(&head.headers);
        let longest = limit.map_or(Duration::MAX, |limit| limit.saturating_sub(DEADLINE_MARGIN));
        Ok(Self {
            message,
            request: Arc::new(request),
            key: headers::idempotency_key(&head.headers)?,
            wait_until: preferences.wait.map(|wait| arrived + wait.min(longest)),
            deadline: limit.and_then(|limit| arrived.checked_add(limit)),
        })
    }
}

async fn read_body(body: Body) -> Result<Bytes, Failure> {
    let unread = |why: &dyn std::fmt::Display| {
        Problem::new("", format!("cannot read the body: {why}")).into()
    };
    if axum::body::HttpBody::size_hint(&body).lower() > MAX_BODY_BYTES as u64 {
        return Err(Failure::TooLarge);
    }
    match timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(Failure::TooLarge),
        Ok(Err(error)) => Err(unread(&error)),
        Err(_) => Err(unread(&"it did not arrive within 10s")),
    }
}

/// Answers one request. Dropping the future, as a closed connection does, withdraws it.
async fn answer(
    allocator: &Allocator,
    head: &Parts,
    message: Result<AllocationRequest, Failure>,
) -> Result<AllocationResponse, Failure> {
    let mut record = Record { allocator, head, arrived: Instant::now(), call: None, outcome: None };
    let outcome = match message.and_then(|message| Ok(Call::new(head, message, record.arrived)?)) {
        Err(failure) => Err(failure),
        Ok(call) => {
            let call = record.call.insert(call);
            let left = call.deadline.map_or(Duration::MAX, |deadline| deadline - record.arrived);
            let late = |_| Err(Failure::InDoubt("the caller's deadline passed".into()));
            timeout(left, allocator.allocate(call)).await.unwrap_or_else(late)
        }
    };
    record.outcome = Some(match &outcome {
        Ok(Reply { message, fleet }) => Ok((Text::new(&message.game_server_name), fleet.clone())),
        Err(failure) => Err(failure.clone()),
    });
    outcome.map(|reply| reply.message)
}

/// Counts and logs a request when it ends, whether or not its caller stayed.
struct Record<'a> {
    allocator: &'a Allocator,
    head: &'a Parts,
    arrived: Instant,
    call: Option<Call>,
    /// A grant is its server and its fleet.
    outcome: Option<Result<(Text, Option<Text>), Failure>>,
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let (engine, call) = (&self.allocator.engine, self.call.as_ref());
        let (outcome, grant, failure) = match &self.outcome {
            Some(Ok(grant)) => ("granted", Some(grant), None),
            Some(Err(failure)) => (failure.name(), None, Some(failure)),
            None => ("abandoned", None, None),
        };
        let setting = call.and_then(|call| call.message.multi_cluster_setting.as_ref());
        let elapsed = self.arrived.elapsed();
        engine.instruments.request(&Sample {
            outcome,
            fleet: grant.and_then(|(_, fleet)| fleet.as_ref()),
            multi_cluster: setting.is_some_and(|setting| setting.enabled),
            scheduling: call.map(|call| call.request.ranking.scheduling).unwrap_or_default(),
            elapsed,
        });
        if engine.settings.allocation_log {
            let selectors = call.iter().flat_map(|call| &call.request.selectors);
            tracing::info!(
                target: logs::ALWAYS,
                client = self.head.extensions.get::<ClientName>().map(|name| name.0.as_str()),
                request_id = headers::request_id(&self.head.headers),
                namespace = call.map(|call| call.request.namespace.as_str()),
                selectors = selectors.map(ToString::to_string).collect::<Vec<_>>().join("; "),
                server = grant.map(|(server, _)| server.as_str()),
                outcome,
                error = failure.map(ToString::to_string),
                latency_ms = elapsed.as_micros() as f64 / 1e3,
                dry_run = engine.settings.dry_run.then_some(true),
                "allocation"
            );
        }
    }
}
