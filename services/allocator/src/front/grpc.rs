//! `allocation.AllocationService`, with health and reflection.

use std::{sync::Arc, time::Instant};

use axum::{
    Router,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::post,
};
use bytes::{Buf, Bytes};
use muster_model::Problem;
use muster_wire::allocation::{AllocationResponse, DESCRIPTORS};
use prost::Message;
use tonic::{
    Code, Status,
    body::Body,
    codec::{EncodeBody, SingleMessageCompressionOverride},
    metadata::MetadataValue,
};
use tonic_health::pb::health_server::HealthServer;
use tonic_prost::ProstEncoder;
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
    let bytes = super::read_body(body).await.and_then(|frame| Ok(unframe(frame)?));
    let received = bytes.as_ref().map_or(0, Bytes::len);
    let message = bytes.and_then(|bytes| Ok(muster_wire::decode_request(&bytes)?));
    let outcome = super::answer(&allocator, &head, message).await;
    let outcome = outcome.or_else(|failure| match failure.code(allocator.no_server_code) {
        Code::Ok => Ok(AllocationResponse::default()),
        code => Err(status(code, &failure)),
    });
    let (code, sent) =
        outcome.as_ref().map_or_else(|s| (s.code(), 0), |r| (Code::Ok, r.encoded_len()));
    allocator.engine.instruments.rpc(code, arrived.elapsed(), received, sent);
    match outcome {
        Err(status) => status.into_http::<Body>().into_response(),
        Ok(reply) => {
            let encoder =
                ProstEncoder::new(tonic::codec::BufferSettings::new(sent + 8, usize::MAX));
            let replies = futures_util::stream::iter([Ok(reply)]);
            let body = EncodeBody::new_server(
                encoder,
                replies,
                None,
                SingleMessageCompressionOverride::Inherit,
                None,
            );
            ([(http::header::CONTENT_TYPE, "application/grpc")], axum::body::Body::new(body))
                .into_response()
        }
    }
}

/// A unary body is one frame: whether it is compressed, its length, and the message.
fn unframe(mut frame: Bytes) -> Result<Bytes, Problem> {
    match (frame.try_get_u8(), frame.try_get_u32()) {
        (Ok(0), Ok(length)) if length as usize == frame.len() => Ok(frame),
        _ => Err(Problem::new("", "the body must be one uncompressed gRPC message")),
    }
}

fn status(code: Code, failure: &Failure) -> Status {
    let details = failure.explanations().iter().map(|why| ErrorDetail::from(why.info()));
    let mut status = Status::with_error_details_vec(code, failure.to_string(), details);
    if matches!(failure, Failure::Unavailable(_)) {
        status.metadata_mut().insert("retry-after", MetadataValue::from_static("1"));
    }
    status
}
