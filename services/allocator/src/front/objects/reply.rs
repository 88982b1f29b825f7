//! An outcome as Kubernetes' clients expect it: the object with its status, or a `Status`.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{
    HeaderValue, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, WARNING},
};
use jiff::Timestamp;
use muster_model::Problem;
use muster_wire::{
    muster::v1::LookupResponse,
    object::{KIND, Object},
};
use serde_json::{Value, json};

use crate::{
    call::{Granted, LookedUp},
    front::{rest::json_response, visit::Visit},
    outcome::Failure,
};

/// The annotation that says why there is no server.
const EXPLANATION: &str = "muster.dev/explanation";

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Format {
    #[default]
    Json,
    Yaml,
}

impl Format {
    fn named(media_type: &str) -> Option<Self> {
        match media_type.split(';').next()?.trim().to_lowercase().as_str() {
            "application/json" | "*/*" | "" => Some(Self::Json),
            "application/yaml" => Some(Self::Yaml),
            _ => None,
        }
    }

    pub fn of_body(content_type: Option<&HeaderValue>) -> Option<Self> {
        content_type.map_or(Some(Self::Json), |given| Self::named(given.to_str().ok()?))
    }

    fn of_reply(accept: Option<&HeaderValue>) -> Self {
        let accepted = accept.and_then(|accept| accept.to_str().ok()).unwrap_or_default();
        accepted.split(',').find_map(Self::named).unwrap_or_default()
    }

    fn encode(self, value: &Value) -> Vec<u8> {
        match self {
            Self::Json => value.to_string().into_bytes(),
            Self::Yaml => serde_saphyr::to_string(value).unwrap_or_default().into_bytes(),
        }
    }
}

/// There is no `object` when the request could not be read.
pub(super) async fn reply(
    visit: &Visit<'_>,
    object: Option<Object>,
    outcome: Result<Granted, Failure>,
) -> Response {
    let now = format!("{:.0}", Timestamp::now());
    let (mut object, failure) = match (object, outcome) {
        (Some(mut object), Ok(reply)) => {
            annotate(&mut object, visit);
            let size = reply.size();
            return created(visit, size, || object.granted(&reply.message(), &now)).await;
        }
        (Some(object), Err(failure @ (Failure::NoServer(_) | Failure::Contention(_)))) => {
            (object, failure)
        }
        (_, Err(failure)) => return failed(&failure),
        (None, Ok(_)) => return refuse(StatusCode::INTERNAL_SERVER_ERROR, "the object was lost"),
    };
    let state = if matches!(failure, Failure::NoServer(_)) { "UnAllocated" } else { "Contention" };
    let why = failure.why();
    object.annotate(EXPLANATION, &why);
    annotate(&mut object, visit);
    let mut response = created(visit, 0, || object.refused(state, &now)).await;
    response.headers_mut().extend(warning(&why).map(|warning| (WARNING, warning)));
    response
}

pub(super) async fn looked_up(
    visit: &Visit<'_>,
    mut object: Object,
    found: Result<LookedUp, Failure>,
) -> Response {
    let (size, found) = match found {
        Ok(found) => (found.size(), found),
        Err(failure) => return failed(&failure),
    };
    let answer = || {
        let (LookupResponse { state, server, reason, .. }, now) =
            (found.message(), format!("{:.0}", Timestamp::now()));
        annotate(&mut object, visit);
        object.annotate("muster.dev/state", &state);
        if !reason.is_empty() {
            object.annotate("muster.dev/reason", &reason);
        }
        match server {
            Some(server) => object.granted(&server, &now),
            None => object.refused("UnAllocated", &now),
        }
    };
    created(visit, size, answer).await
}

/// What a reply's headers say, since Kubernetes' clients do not show those.
fn annotate(object: &mut Object, visit: &Visit) {
    visit
        .supplied
        .header()
        .iter()
        .for_each(|all| object.annotate("muster.dev/preference-applied", all));
    visit.cluster.iter().for_each(|cluster| object.annotate("muster.dev/cluster", cluster));
    visit
        .unacknowledged
        .iter()
        .for_each(|why| object.annotate("muster.dev/unacknowledged", why.name()));
}

async fn created(visit: &Visit<'_>, size: usize, object: impl FnOnce() -> Value) -> Response {
    let format = Format::of_reply(visit.head.headers.get(ACCEPT));
    let mut response = json_response(visit.outbox.admit(size, || format.encode(&object())).await);
    *response.status_mut() = StatusCode::CREATED;
    if format == Format::Yaml {
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/yaml"));
    }
    response
}

/// The form that kubectl prints. It drops a warning that has a control character.
fn warning(text: &str) -> Option<HeaderValue> {
    let quoted = text.replace(char::is_control, " ").replace('\\', "\\\\").replace('"', "\\\"");
    HeaderValue::try_from(format!("299 - \"{quoted}\"")).ok()
}

fn failed(failure: &Failure) -> Response {
    let code = match failure {
        Failure::Invalid(problem) if !problem.field.is_empty() => return invalid(problem),
        Failure::Invalid(_) | Failure::Misconfigured(_) | Failure::Released => {
            StatusCode::BAD_REQUEST
        }
        Failure::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Failure::Compressed => StatusCode::UNSUPPORTED_MEDIA_TYPE,
        Failure::Forbidden(_) => StatusCode::FORBIDDEN,
        Failure::UnknownKey | Failure::UnseenKey | Failure::NoServer(_) => StatusCode::NOT_FOUND,
        Failure::Contention(_) => StatusCode::CONFLICT,
        Failure::Unavailable(_) | Failure::Elsewhere | Failure::Limited(_) => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        Failure::Refused(_) => StatusCode::INTERNAL_SERVER_ERROR,
        Failure::InDoubt(_) => StatusCode::GATEWAY_TIMEOUT,
    };
    let mut response = refuse(code, &failure.to_string());
    if failure.is_retryable() {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}

fn invalid(problem: &Problem) -> Response {
    let code = StatusCode::UNPROCESSABLE_ENTITY;
    let mut body =
        status(code, &format!("{KIND}.allocation.agones.dev \"\" is invalid: {problem}"));
    let cause =
        json!({"reason": "FieldValueInvalid", "field": problem.field, "message": problem.message});
    body["details"] = json!({"group": "allocation.agones.dev", "kind": KIND, "causes": [cause]});
    (code, Json(body)).into_response()
}

pub(super) fn refuse(code: StatusCode, message: &str) -> Response {
    (code, Json(status(code, message))).into_response()
}

fn status(code: StatusCode, message: &str) -> Value {
    let reason = match code.as_u16() {
        413 => "RequestEntityTooLarge".into(),
        422 => "Invalid".into(),
        500 => "InternalError".into(),
        504 => "Timeout".into(),
        _ => code.canonical_reason().unwrap_or_default().replace(' ', ""),
    };
    json!({
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        "message": message,
        "reason": reason,
        "code": code.as_u16(),
    })
}
