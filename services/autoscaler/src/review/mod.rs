//! `POST /scale`: the webhook of a stock FleetAutoscaler.

mod policy;

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    body::to_bytes,
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use http::{Method, StatusCode};
use muster_model::{FleetStatus, Map, Name, Now, Text};
use muster_policy::{Asker, Evaluation, Observation};
use muster_serve::metrics::counter;
use serde::Deserialize;
use serde_json::{Value, json};
use tower_http::timeout::RequestBodyDeadlineLayer;

use crate::Autoscaler;

const MAX_BODY_BYTES: usize = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct Review {
    request: Question,
}

#[derive(Deserialize)]
struct Question {
    uid: Text,
    #[serde(default)]
    name: Text,
    #[serde(default)]
    namespace: Text,
    status: FleetStatus,
    #[serde(default)]
    annotations: Map,
}

pub(crate) fn routes(autoscaler: Arc<Autoscaler>) -> Router {
    Router::new()
        .fallback(handle)
        .layer(RequestBodyDeadlineLayer::new(BODY_TIMEOUT))
        .with_state(autoscaler)
}

async fn handle(State(autoscaler): State<Arc<Autoscaler>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    // Agones escapes the `?` in a service's path, so a query may arrive as part of the path.
    let unescaped = percent_encoding::percent_decode_str(head.uri.path()).decode_utf8_lossy();
    let (path, query) =
        unescaped.split_once('?').unwrap_or((&unescaped, head.uri.query().unwrap_or_default()));
    if path != "/scale" || head.method != Method::POST {
        let status =
            if path == "/scale" { StatusCode::METHOD_NOT_ALLOWED } else { StatusCode::NOT_FOUND };
        return (status, "send a FleetAutoscaleReview to POST /scale\n").into_response();
    }
    let answer = match to_bytes(body, MAX_BODY_BYTES).await {
        Ok(body) => answer(&autoscaler, query, &body),
        Err(_) => Err("the body must be at most 1 MiB, and arrive within 10s".into()),
    };
    let outcome = if answer.is_ok() { "ok" } else { "refused" };
    counter!("muster_autoscaler_reviews_total", "outcome" => outcome).increment(1);
    match answer {
        Ok(review) => Json(review).into_response(),
        Err(why) => {
            let why = muster_model::cut(&why);
            // Agones reports only the status code, so this is where an operator finds the cause.
            tracing::warn!(why, "refused a review");
            (StatusCode::BAD_REQUEST, format!("{why}\n")).into_response()
        }
    }
}

fn answer(autoscaler: &Autoscaler, query: &str, body: &[u8]) -> Result<Value, String> {
    let review = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(body));
    let Review { request } =
        review.map_err(|error| format!("the body is not a FleetAutoscaleReview: {error}"))?;
    let name = Name::new(request.namespace.clone(), request.name.clone());
    let replicas =
        size(autoscaler, &name, &request, query).map_err(|why| format!("fleet {name}: {why}"))?;
    // `scale: false` would have Agones write the count of servers, undoing a scale-up under way.
    Ok(json!({"response": {"uid": request.uid, "scale": true, "replicas": replicas}}))
}

fn size(
    autoscaler: &Autoscaler,
    name: &Name,
    question: &Question,
    query: &str,
) -> Result<i32, String> {
    let (policy, status) = (policy::find(query, &question.annotations)?, &question.status);
    let counts = [
        status.replicas,
        status.ready_replicas,
        status.reserved_replicas,
        status.allocated_replicas,
    ];
    if counts.iter().any(|count| *count < 0) {
        return Err("the review's status has a negative count".into());
    }
    let now = Now::read();
    let (scaling, interval) = match autoscaler.world.lock().state(name) {
        Some(state) => {
            state.follow(&policy, now);
            (state.reviews.clone(), state.review_pace.note_review(now.instant))
        }
        None => Default::default(),
    };
    let snapshot = autoscaler.snapshot(name, None, interval, now);
    let asker = Asker::Review { policy: &policy, counts: status };
    let step = autoscaler.with_situation(snapshot.as_ref(), |situation| {
        scaling.lock().step(Observation { asker, situation }, now)
    });
    match step.outcome {
        Some(Evaluation::Sized(sizing)) => {
            tracing::debug!(fleet = %name, reason = sizing.verdict.reason, "answered a review");
            Ok(sizing.to())
        }
        Some(Evaluation::Idle { size, .. }) => Ok(size),
        Some(Evaluation::Failed(why)) => Err(why),
        _ => Err("the policy gave no size".into()),
    }
}
