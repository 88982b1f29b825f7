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
use jiff::Timestamp;
use muster_model::{Counter, Fleet, FleetStatus, List, Map, Name, Server, Tally, Text};
use muster_policy::{Answer, Decision, Situation};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{Autoscaler, world::Snapshot};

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
    Router::new().fallback(handle).with_state(autoscaler)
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
    let answer = match timeout(BODY_TIMEOUT, to_bytes(body, MAX_BODY_BYTES)).await {
        Ok(Ok(body)) => answer(&autoscaler, query, &body),
        _ => Err("the body must be at most 1 MiB, and arrive within 10s".into()),
    };
    autoscaler
        .instruments
        .reviews
        .with_label_values(&[if answer.is_ok() { "ok" } else { "refused" }])
        .inc();
    match answer {
        Ok(review) => Json(review).into_response(),
        Err(why) => {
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

/// The counts are the review's. The template, the servers and the demand are from the watch.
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
    let Snapshot { fleet, servers, demand } = autoscaler.world.lock().snapshot(name);
    let (guess, guessed_server);
    let (fleet, servers) = match &fleet {
        Some(fleet) => (&**fleet, servers.iter().map(|server| &**server).collect()),
        None => {
            guess = guess_fleet(status);
            guessed_server = guess.new_server();
            let idle = status
                .replicas
                .saturating_sub(status.allocated_replicas)
                .saturating_sub(status.reserved_replicas);
            (
                &guess,
                Vec::<&Server>::from_iter(std::iter::repeat_n(
                    &guessed_server,
                    idle.clamp(0, 100_000) as usize,
                )),
            )
        }
    };
    // A selector and demand come from the watch, and must not be mixed with counts that lag it.
    let needs_watch = policy.has_selector() || demand.requests > 0;
    let counted =
        (needs_watch && !fleet.meta.uid.is_empty()).then(|| fleet.count(servers.iter().copied()));
    let status = counted.as_ref().unwrap_or(status);
    let node_load = |node: &_| autoscaler.world.lock().node_load(node);
    let situation =
        Situation { fleet, status, servers: &servers, node_load: &node_load, demand: &demand };
    match policy.decide(&situation, Timestamp::now(), |_, _| Answer::NotYet) {
        Decision::Size(verdict, _) => Ok(verdict.replicas),
        Decision::Idle | Decision::Pending => Ok(fleet.replicas),
        Decision::Failed(why) if fleet.meta.uid.is_empty() => {
            Err(format!("{why}, as far as its status shows: it is not in a watched namespace"))
        }
        Decision::Failed(why) => Err(why),
    }
}

/// A Fleet that is not watched is taken to have equal servers, of which the idle ones are empty.
fn guess_fleet(status: &FleetStatus) -> Fleet {
    let each = |sums: &Map<Tally>| {
        let capacities = sums.iter().filter_map(|(key, sum)| {
            Some((key.clone(), sum.capacity.checked_div(status.replicas.into())?))
        });
        capacities.collect::<Vec<_>>().into_iter()
    };
    let mut fleet = Fleet { replicas: status.replicas, ..Fleet::default() };
    fleet.template.counters = each(&status.counters)
        .map(|(key, capacity)| (key, Counter { count: 0, capacity }))
        .collect();
    fleet.template.lists = each(&status.lists)
        .map(|(key, capacity)| (key, List { capacity, values: Vec::new() }))
        .collect();
    fleet
}
