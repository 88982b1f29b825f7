//! `POST /gameserverallocation`.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::post,
};
use http::{
    HeaderValue, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use muster_wire::{
    allocation::AllocationResponse,
    json::{Full, http_status},
};
use serde_json::{Value, json};
use tonic::Code;

use super::{Front, body, outbox, status};
use crate::outcome::{Explanation, Failure};

const USAGE: &str = "allocate with POST /gameserverallocation";

pub(super) fn routes(front: Arc<Front>) -> Router {
    let wrong_method = async || error(405, Code::Unimplemented, USAGE, Vec::new());
    let allocate = post(allocate).layer(body::deadline()).fallback(wrong_method);
    Router::new().route("/gameserverallocation", allocate).with_state(front)
}

pub(super) async fn unknown_path() -> Response {
    error(404, Code::NotFound, USAGE, Vec::new())
}

async fn allocate(State(front): State<Arc<Front>>, request: Request) -> Response {
    let ((mut head, body), mut charge) = (request.into_parts(), front.budget.charge());
    let message = body::json(body, &mut charge).await;
    let failure = match front.answer(&head, message).await {
        Ok(reply) => {
            let size = reply.size();
            let encode = || serde_json::to_vec(&Full(&reply.into_message())).unwrap_or_default();
            let json = outbox(&mut head).admit(size, encode).await;
            return ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], json)
                .into_response();
        }
        Err(failure) => failure,
    };
    let status = match (&failure, status::code(&failure, front.no_server_code)) {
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
