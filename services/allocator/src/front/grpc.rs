//! `allocation.AllocationService`, with muster's own services, health and reflection.

use std::{collections::HashMap, convert::Infallible, sync::Arc};

use axum::{
    Router,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::post,
};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Version, header::CONTENT_TYPE};
use http_body_util::StreamBody;
use hyper::body::Frame;
use muster_wire::{
    allocation::{AllocationResponse, DESCRIPTORS},
    frame,
    headers::{KEY_RELEASED, LIMIT, PAGE_TOKEN, REFUSED_HERE},
    muster::v1::RoomResponse,
};
use prost::Message;
use tonic::{Code, Status, body::Body, metadata::MetadataValue};
use tonic_health::pb::health_server::HealthServer;
use tonic_types::{ErrorDetail, ErrorInfo, StatusExt};

use super::{Front, body, health::Health, messages, status, visit::Visit};
use crate::{
    call::Call,
    clients::Operation,
    metrics,
    outcome::{Explanation, Failure},
    search::Paging,
};

/// A message to health or reflection holds only a name, and is charged to no budget.
const MAX_QUESTION_BYTES: usize = 1024;

pub(super) fn routes(front: Arc<Front>) -> Router {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let mut router = Router::new()
        .route("/allocation.AllocationService/Allocate", post(allocate).layer(body::deadline()))
        .route("/muster.v1.ReleaseService/Release", post(release).layer(body::deadline()))
        .route("/muster.v1.LookupService/Lookup", post(look_up).layer(body::deadline()))
        .route("/muster.v1.RoomService/Room", post(room).layer(body::deadline()))
        .route("/muster.v1.SearchService/Search", post(search).layer(body::deadline()))
        .route_service(
            "/grpc.health.v1.Health/{method}",
            HealthServer::new(Health(front.allocator.clone()))
                .max_decoding_message_size(MAX_QUESTION_BYTES),
        );
    if let (Ok(v1), Ok(alpha)) = (reflection().build_v1(), reflection().build_v1alpha()) {
        router = router
            .route_service(
                "/grpc.reflection.v1.ServerReflection/{method}",
                v1.max_decoding_message_size(MAX_QUESTION_BYTES),
            )
            .route_service(
                "/grpc.reflection.v1alpha.ServerReflection/{method}",
                alpha.max_decoding_message_size(MAX_QUESTION_BYTES),
            );
    }
    router.with_state(front)
}

/// AWS's load balancer takes this answer as its sign of health.
pub(super) async fn unknown_method() -> Response {
    Status::unimplemented("no such method").into_http::<Body>().into_response()
}

async fn read(
    visit: &mut Visit<'_>,
    body: axum::body::Body,
    operation: Operation,
    size: &mut usize,
) -> Result<Call, Failure> {
    let framed = visit.read(body, operation).await?;
    // Its status would go in a trailer, which does not reach such a caller.
    if visit.head.version != Version::HTTP_2 {
        return Err(Failure::Misconfigured(
            "gRPC needs HTTP/2, and this came over HTTP/1.1: tell the proxy or mesh that the port is gRPC"
                .into(),
        ));
    }
    let message = body::grpc(framed, &mut visit.charge, size)?;
    visit.call(message, operation)
}

/// Not the generated service, which would drop unknown fields before they could be judged.
async fn allocate(State(front): State<Arc<Front>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let (mut visit, mut received) = (front.receive(head), 0);
    let call = read(&mut visit, body, Operation::Allocate, &mut received).await;
    let framed = match front.answer(&mut visit, call).await {
        Ok(reply) => Ok(visit.outbox.admit(reply.size(), || frame::wrap(&reply.message())).await),
        Err(failure) => match status::code(&failure, front.no_server_code) {
            Code::Ok => Ok(vec![frame::wrap(&AllocationResponse::default()).into()]),
            code => Err(refusal(code, &failure)),
        },
    };
    let (code, sent, response) = match framed {
        Ok(pieces) => {
            let length: usize = pieces.iter().map(Bytes::len).sum();
            (Code::Ok, length - frame::PREFIX, success(pieces))
        }
        Err(status) => (status.code(), 0, status.into_http::<Body>().into_response()),
    };
    metrics::rpc(code, visit.arrived.elapsed(), received, sent);
    visit.mark(response)
}

async fn release(State(front): State<Arc<Front>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let mut visit = front.receive(head);
    let call = read(&mut visit, body, Operation::Release, &mut 0).await;
    let released = front.release(&visit, call).await;
    let framed = released.map(|released| vec![frame::wrap(&messages::released(&released)).into()]);
    visit.mark(respond(framed))
}

async fn look_up(State(front): State<Arc<Front>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let mut visit = front.receive(head);
    let call = read(&mut visit, body, Operation::Ask, &mut 0).await;
    let framed = match front.look_up(&mut visit, call).await {
        Ok(found) => Ok(visit.outbox.admit(found.size(), || frame::wrap(&found.message())).await),
        Err(failure) => Err(failure),
    };
    visit.mark(respond(framed))
}

async fn search(State(front): State<Arc<Front>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let text =
        |name| String::from_utf8_lossy(head.headers.get(name).map_or(&[], HeaderValue::as_bytes));
    let paging = Paging::new(&text(LIMIT), &text(PAGE_TOKEN));
    let mut visit = front.receive(head);
    let call = read(&mut visit, body, Operation::Search, &mut 0).await;
    let framed = match front.search(&mut visit, call, paging).await {
        Ok(page) => Ok(visit.outbox.admit(page.encoded_len(), || frame::wrap(&page)).await),
        Err(failure) => Err(failure),
    };
    visit.mark(respond(framed))
}

async fn room(State(front): State<Arc<Front>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let mut visit = front.receive(head);
    let ready = async {
        front.allocator.room(&read(&mut visit, body, Operation::Ask, &mut 0).await?).await
    };
    respond(ready.await.map(|ready| vec![frame::wrap(&RoomResponse { ready }).into()]))
}

/// For muster's own services, whose code for a miss no flag changes.
fn respond(framed: Result<Vec<Bytes>, Failure>) -> Response {
    framed.map_or_else(
        |failure| {
            refusal(status::code(&failure, Code::ResourceExhausted), &failure)
                .into_http::<Body>()
                .into_response()
        },
        success,
    )
}

fn success(pieces: Vec<Bytes>) -> Response {
    let trailers = HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from_static("0"))]);
    let frames = pieces.into_iter().map(Frame::data).chain([Frame::trailers(trailers)]);
    let body = StreamBody::new(futures_util::stream::iter(frames.map(Ok::<_, Infallible>)));
    let mut response = Response::new(axum::body::Body::new(body));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}

fn refusal(code: Code, failure: &Failure) -> Status {
    let details = failure.explanations().iter().map(|Explanation { reason, facts, .. }| {
        let facts = HashMap::from_iter(facts.clone());
        ErrorDetail::from(ErrorInfo::new(reason, Explanation::DOMAIN, facts))
    });
    let mut status = Status::with_error_details_vec(code, failure.to_string(), details);
    status.metadata_mut().insert(REFUSED_HERE, MetadataValue::from_static("true"));
    let (name, value) = match failure {
        _ if failure.is_retryable() => ("retry-after", "1"),
        Failure::Compressed => ("grpc-accept-encoding", "identity"),
        Failure::Released => (KEY_RELEASED, "true"),
        _ => return status,
    };
    status.metadata_mut().insert(name, MetadataValue::from_static(value));
    status
}
