//! `allocation.AllocationService`, with health and reflection.

use std::{convert::Infallible, sync::Arc, time::Instant};

use axum::{
    Router,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::post,
};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, header::CONTENT_TYPE};
use http_body_util::StreamBody;
use hyper::body::Frame;
use muster_wire::{allocation::DESCRIPTORS, frame};
use tonic::{Code, Status, body::Body, metadata::MetadataValue};
use tonic_health::pb::health_server::HealthServer;
use tonic_types::{ErrorDetail, StatusExt};

use super::health::Health;
use crate::{Allocator, outcome::Failure};

pub(crate) fn routes(allocator: Arc<Allocator>) -> Router {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let mut router = Router::new()
        .route("/allocation.AllocationService/Allocate", post(allocate))
        .route_service(
            "/grpc.health.v1.Health/{method}",
            HealthServer::new(Health(allocator.clone())),
        )
        .fallback(async || Status::unimplemented("no such method").into_http::<Body>());
    if let (Ok(v1), Ok(alpha)) = (reflection().build_v1(), reflection().build_v1alpha()) {
        router = router
            .route_service("/grpc.reflection.v1.ServerReflection/{method}", v1)
            .route_service("/grpc.reflection.v1alpha.ServerReflection/{method}", alpha);
    }
    router.with_state(allocator)
}

/// Not the generated service, which would drop unknown fields before they could be judged.
async fn allocate(State(allocator): State<Arc<Allocator>>, request: Request) -> Response {
    let (arrived, (head, body)) = (Instant::now(), request.into_parts());
    let bytes = super::read_body(body).await.and_then(|body| Ok(frame::open(body)?));
    let received = bytes.as_ref().map_or(0, Bytes::len);
    let message = bytes.and_then(|bytes| Ok(muster_wire::decode_request(&bytes)?));
    let outcome = super::answer(&allocator, &head, message).await;
    let outcome = outcome.or_else(|failure| match failure.code(allocator.no_server_code) {
        Code::Ok => Ok(Default::default()),
        code => Err(status(code, &failure)),
    });
    let (code, sent, response) = match outcome.map(|reply| frame::wrap(&reply)) {
        Ok(reply) => (Code::Ok, reply.len() - frame::PREFIX, success(reply)),
        Err(status) => (status.code(), 0, status.into_http::<Body>().into_response()),
    };
    allocator.engine.instruments.rpc(code, arrived.elapsed(), received, sent);
    response
}

fn success(reply: Bytes) -> Response {
    let trailers = HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from_static("0"))]);
    let frames = [Frame::data(reply), Frame::trailers(trailers)].map(Ok::<_, Infallible>);
    let body = StreamBody::new(futures_util::stream::iter(frames));
    let mut response = Response::new(axum::body::Body::new(body));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}

fn status(code: Code, failure: &Failure) -> Status {
    let details = failure.explanations().iter().map(|why| ErrorDetail::from(why.info()));
    let mut status = Status::with_error_details_vec(code, failure.to_string(), details);
    if matches!(failure, Failure::Unavailable(_)) {
        status.metadata_mut().insert("retry-after", MetadataValue::from_static("1"));
    }
    status
}
