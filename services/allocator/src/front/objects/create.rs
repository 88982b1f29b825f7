//! `POST .../gameserverallocations`: from the object to a call.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::{Path, Request, State},
    response::Response,
};
use http::{HeaderValue, StatusCode, header::CONTENT_TYPE};
use muster_model::{Problem, Text, duration};
use muster_serve::yaml;
use muster_wire::{
    json,
    object::{Object, in_spec},
    parts::{self, MAX_PARTS},
};

use super::reply::{self, Format, refuse};
use crate::{
    call::Call,
    clients::Operation,
    front::{Front, visit::Visit},
    outcome::Failure,
};

/// The header that each annotation stands for.
const ANNOTATIONS: [(&str, &str); 3] = [
    ("muster.dev/idempotency-key", "Idempotency-Key"),
    ("muster.dev/prefer", "Prefer"),
    ("muster.dev/latencies", "Muster-Latencies"),
];

/// With `true`, the object asks where its key stands, and allocates nothing.
const LOOKUP: &str = "muster.dev/lookup";

/// The API server's clock started before the request came here, and the answer has its way back.
const TIME_IN_TRANSIT: Duration = Duration::from_secs(1);

pub(super) async fn create(
    State((front, time_limit)): State<(Arc<Front>, Duration)>,
    Path(namespace): Path<String>,
    request: Request,
) -> Response {
    let (head, body) = request.into_parts();
    let user =
        head.headers.get("x-remote-user").map(|user| String::from_utf8_lossy(user.as_bytes()));
    let Some(user) = user.map(Text::from).filter(|user| !user.is_empty()) else {
        return refuse(StatusCode::FORBIDDEN, "the API server named no user");
    };
    let Some(format) = Format::of_body(head.headers.get(CONTENT_TYPE)) else {
        let why = "the body must be application/json or application/yaml";
        return refuse(StatusCode::UNSUPPORTED_MEDIA_TYPE, why);
    };
    let mut visit = front.receive_user(head, user);
    let (object, call) = match read(&mut visit, body, format, &namespace, time_limit).await {
        Ok((object, call)) if is_lookup(&object) == Ok(true) => {
            let found = front.look_up(&mut visit, Ok(call)).await.map_err(in_annotations);
            return visit.mark(reply::looked_up(&visit, object, found).await);
        }
        Ok((object, call)) => (Some(object), Ok(call)),
        Err(failure) => (None, Err(failure)),
    };
    let outcome = front.answer(&mut visit, call).await.map_err(in_annotations);
    visit.mark(reply::reply(&visit, object, outcome).await)
}

async fn read(
    visit: &mut Visit<'_>,
    body: Body,
    format: Format,
    namespace: &str,
    time_limit: Duration,
) -> Result<(Object, Call), Failure> {
    let bytes = visit.read(body, Operation::Allocate).await?;
    read_query(visit, time_limit)?;
    let json = match format {
        Format::Json => bytes,
        Format::Yaml => {
            let text =
                yaml::text(&bytes).ok_or_else(|| Problem::new("", "the body is not UTF-8"))?;
            yaml::value_within(&text, 2 * MAX_PARTS, muster_wire::MAX_REQUEST_BYTES)?
                .to_string()
                .into()
        }
    };
    // The object is kept beside its request, to be sent back.
    visit.charge.cover(json.len() * 2, parts::of_json(&json)? * 2)?;
    let object = Object::read(&json::parse(&json)?, namespace)?;
    for (annotation, header) in ANNOTATIONS {
        let Some(text) = object.annotation(annotation) else { continue };
        let value = HeaderValue::from_str(text.trim());
        let value = value.map_err(|_| Problem::new(header, "must be one line of text"))?;
        visit.head.headers.append(header, value);
    }
    let operation = if is_lookup(&object)? { Operation::Ask } else { Operation::Allocate };
    let (message, policy_selector) = object.request().map_err(in_spec)?;
    let request = visit.validate(&message).map_err(in_spec)?;
    let call = visit.call_for(message, request, policy_selector, operation)?;
    if call.wait_until.is_some() {
        visit.charge.cover_waiting()?;
    }
    Ok((object, call))
}

fn is_lookup(object: &Object) -> Result<bool, Problem> {
    let given = object.annotation(LOOKUP).map_or(Ok(false), |text| text.trim().parse());
    given.map_err(|_| {
        Problem::new(format!("metadata.annotations[{LOOKUP}]"), "must be true or false")
    })
}

fn read_query(visit: &mut Visit, mut time_limit: Duration) -> Result<(), Problem> {
    let query = visit.head.uri.query().unwrap_or_default();
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        match &*name {
            "dryRun" => {
                Problem::unless(value == "All", "dryRun", "must be All")?;
                visit.is_dry_run = true;
            }
            "timeout" => {
                let asked = duration::parse(&value).map_err(|why| Problem::new("timeout", why))?;
                if !asked.is_zero() {
                    time_limit = time_limit.min(asked);
                }
            }
            _ => {}
        }
    }
    visit.time_limit = Some(time_limit - TIME_IN_TRANSIT.min(time_limit / 4));
    Ok(())
}

/// Names the annotation, where a problem names the header that it stands for.
fn in_annotations(failure: Failure) -> Failure {
    let Failure::Invalid(problem) = &failure else { return failure };
    match ANNOTATIONS.iter().find(|(_, header)| problem.field == *header) {
        Some((key, _)) => {
            Problem::new(format!("metadata.annotations[{key}]"), &problem.message).into()
        }
        None => failure,
    }
}
