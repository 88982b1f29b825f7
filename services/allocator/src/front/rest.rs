//! `POST /gameserverallocation`, with its `/release`, `/lookup` and `/search`.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc};

use axum::{
    Json, Router,
    body::Body,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::post,
};
use bytes::Bytes;
use futures_util::stream;
use http::{
    HeaderValue, StatusCode,
    header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER},
};
use muster_model::Problem;
use muster_serve::listener::Outbox;
use muster_wire::{
    allocation::AllocationResponse,
    json::{Full, http_status},
};
use prost::Message;
use serde::Serialize;
use tonic::Code;

use super::{Front, body, messages, status, visit::Visit};
use crate::{
    call::Call,
    clients::Operation,
    outcome::{Explanation, Failure},
    search::Paging,
};

const USAGE: &str = "allocate with POST /gameserverallocation";

pub(super) fn routes(front: Arc<Front>) -> Router {
    let wrong_method = async || usage(StatusCode::METHOD_NOT_ALLOWED, Code::Unimplemented);
    let allocate = post(allocate).layer(body::deadline()).fallback(wrong_method);
    let release = post(release).layer(body::deadline()).fallback(wrong_method);
    let look_up = post(look_up).layer(body::deadline()).fallback(wrong_method);
    Router::new()
        .route("/gameserverallocation", allocate)
        .route("/gameserverallocation/release", release)
        .route("/gameserverallocation/lookup", look_up)
        .route(
            "/gameserverallocation/search",
            post(search).layer(body::deadline()).fallback(wrong_method),
        )
        .with_state(front)
}

pub(super) async fn unknown_path() -> Response {
    usage(StatusCode::NOT_FOUND, Code::NotFound)
}

fn usage(status: StatusCode, code: Code) -> Response {
    (status, Json(ErrorBody::new(code, USAGE, &[]))).into_response()
}

async fn read(visit: &mut Visit<'_>, body: Body, operation: Operation) -> Result<Call, Failure> {
    let bytes = visit.read(body, operation).await?;
    let message = body::json(&bytes, &mut visit.charge)?;
    visit.call(message, operation)
}

async fn allocate(State(front): State<Arc<Front>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let mut visit = front.receive(head);
    let call = read(&mut visit, body, Operation::Allocate).await;
    let outcome = front.answer(&mut visit, call).await;
    visit.mark(match outcome {
        Ok(reply) => {
            let size = reply.size();
            let encode = || serde_json::to_vec(&reply.message()).unwrap_or_default();
            json_response(visit.outbox.admit(size, encode).await)
        }
        Err(failure) => refusal(&visit.outbox, &failure, front.no_server_code).await,
    })
}

async fn release(State(front): State<Arc<Front>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let mut visit = front.receive(head);
    let call = read(&mut visit, body, Operation::Release).await;
    visit.mark(match front.release(&visit, call).await {
        Ok(released) => Json(Full(&messages::released(&released))).into_response(),
        Err(failure) => refusal(&visit.outbox, &failure, front.no_server_code).await,
    })
}

async fn look_up(State(front): State<Arc<Front>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let mut visit = front.receive(head);
    let call = read(&mut visit, body, Operation::Ask).await;
    let response = match front.look_up(&mut visit, call).await {
        Ok(found) => {
            let encode = || serde_json::to_vec(&Full(&found.message())).unwrap_or_default();
            json_response(visit.outbox.admit(found.size(), encode).await)
        }
        Err(failure) => refusal(&visit.outbox, &failure, front.no_server_code).await,
    };
    visit.mark(response)
}

async fn search(State(front): State<Arc<Front>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let paging = paging(head.uri.query().unwrap_or_default());
    let mut visit = front.receive(head);
    let call = read(&mut visit, body, Operation::Search).await;
    let response = match front.search(&mut visit, call, paging).await {
        Ok(page) => {
            let encode = || serde_json::to_vec(&page).unwrap_or_default();
            json_response(visit.outbox.admit(page.encoded_len(), encode).await)
        }
        Err(failure) => refusal(&visit.outbox, &failure, front.no_server_code).await,
    };
    visit.mark(response)
}

fn paging(query: &str) -> Result<Paging, Problem> {
    let (mut limit, mut token) = (None, None);
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        let slot = match &*name {
            "limit" => &mut limit,
            "pageToken" | "page_token" => &mut token,
            _ => {
                return Err(Problem::new(
                    "",
                    format!("the query takes limit and pageToken, not {}", Problem::quote(&name)),
                ));
            }
        };
        Problem::unless(slot.replace(value).is_none(), &*name, "is given twice")?;
    }
    Paging::new(&limit.unwrap_or_default(), &token.unwrap_or_default())
}

async fn refusal(outbox: &Outbox, failure: &Failure, no_server: Code) -> Response {
    let (status, code) = match (failure, status::code(failure, no_server)) {
        (_, Code::Ok) => return Json(Full(&AllocationResponse::default())).into_response(),
        (Failure::TooLarge, code) => (413, code),
        (_, code) => (http_status(code), code),
    };
    let message = failure.to_string();
    let body = ErrorBody::new(code, &message, failure.explanations());
    let bytes = serde_json::to_vec(&body).unwrap_or_default();
    let mut response = json_response(outbox.admit(bytes.len(), || bytes).await);
    *response.status_mut() =
        StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    if failure.is_retryable() {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}

/// A `google.rpc.Status`. It borrows its texts, since a storm of misses makes many.
#[derive(Serialize)]
struct ErrorBody<'a> {
    code: i32,
    message: &'a str,
    details: Vec<ErrorInfo<'a>>,
}

#[derive(Serialize)]
struct ErrorInfo<'a> {
    #[serde(rename = "@type")]
    kind: &'static str,
    reason: &'a str,
    domain: &'static str,
    metadata: &'a BTreeMap<String, String>,
}

impl<'a> ErrorBody<'a> {
    fn new(code: Code, message: &'a str, explanations: &'a [Explanation]) -> Self {
        let details = explanations.iter().map(|Explanation { reason, facts, .. }| ErrorInfo {
            kind: tonic_types::ErrorInfo::TYPE_URL,
            reason,
            domain: Explanation::DOMAIN,
            metadata: facts,
        });
        Self { code: code as i32, message, details: details.collect() }
    }
}

pub(super) fn json_response(pieces: Vec<Bytes>) -> Response {
    let length: usize = pieces.iter().map(Bytes::len).sum();
    let headers = [
        (CONTENT_TYPE, HeaderValue::from_static("application/json")),
        (CONTENT_LENGTH, HeaderValue::from(length)),
    ];
    let body = match <[Bytes; 1]>::try_from(pieces) {
        Ok([whole]) => Body::from(whole),
        Err(pieces) => Body::from_stream(stream::iter(pieces.into_iter().map(Ok::<_, Infallible>))),
    };
    (headers, body).into_response()
}
