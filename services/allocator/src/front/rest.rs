//! `POST /gameserverallocation`.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::post,
};
use http::{HeaderValue, StatusCode, header::RETRY_AFTER};
use muster_wire::{
    allocation::AllocationResponse,
    json::{Full, http_status},
};
use serde_json::{Value, json};
use tonic::Code;

use crate::{
    Allocator,
    outcome::{Explanation, Failure},
};

const USAGE: &str = "allocate with POST /gameserverallocation";

pub(crate) fn routes(allocator: Arc<Allocator>) -> Router {
    let wrong_method = async || error(405, Code::Unimplemented, USAGE, Vec::new());
    Router::new()
        .route("/gameserverallocation", post(allocate).fallback(wrong_method))
        .fallback(async || error(404, Code::NotFound, USAGE, Vec::new()))
        .with_state(allocator)
}

async fn allocate(State(allocator): State<Arc<Allocator>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let message =
        super::read_body(body).await.and_then(|body| Ok(muster_wire::parse_request(&body)?));
    let failure = match super::answer(&allocator, &head, message).await {
        Ok(reply) => return Json(Full(&reply)).into_response(),
        Err(failure) => failure,
    };
    let status = match (&failure, failure.code(allocator.no_server_code)) {
        (_, Code::Ok) => return Json(Full(&AllocationResponse::default())).into_response(),
        (Failure::TooLarge, code) => (413, code),
        (_, code) => (http_status(code), code),
    };
    let details = failure.explanations().iter().map(|Explanation { reason, facts }| {
        let kind = tonic_types::ErrorInfo::TYPE_URL;
        json!({"@type": kind, "reason": reason, "domain": Explanation::DOMAIN, "metadata": facts})
    });
    let mut response = error(status.0, status.1, &failure.to_string(), details.collect());
    if matches!(failure, Failure::Unavailable(_)) {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}

fn error(status: u16, code: Code, message: &str, details: Vec<Value>) -> Response {
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, Json(json!({"code": code as i32, "message": message, "details": details})))
        .into_response()
}
