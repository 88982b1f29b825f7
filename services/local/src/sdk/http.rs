//! The SDK over HTTP, on the routes of Agones' gateway.

use std::{convert::Infallible, pin::pin, sync::Arc};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{
        Path, State, WebSocketUpgrade,
        ws::{Message, rejection::WebSocketUpgradeRejection},
    },
    response::{IntoResponse, Response},
    routing::{get, post, put},
};
use futures_util::StreamExt;
use http::{StatusCode, header::CONTENT_TYPE};
use http_body_util::BodyExt;
use muster_model::{Problem, State as ServerState};
use muster_wire::{
    json::{self, Full},
    sdk::{self, Empty, beta},
};
use serde_json::json;
use tonic::Status;

use super::Sidecar;

type Me = State<Arc<Sidecar>>;

pub(super) fn routes(sidecar: Arc<Sidecar>) -> Router {
    let enter = |state| {
        post(async move |me: Me| {
            me.set_state(state);
            done(Ok(()))
        })
    };
    let counters =
        get(async |me: Me, name: Path<String>| reply(me.counter(&name))).patch(update_counter);
    let lists = get(async |me: Me, name: Path<String>| reply(me.list(&name)))
        .patch(update_list)
        .post(change_value);
    Router::new()
        .route("/ready", enter(ServerState::Ready))
        .route("/allocate", enter(ServerState::Allocated))
        .route("/shutdown", enter(ServerState::Shutdown))
        .route("/health", post(health))
        .route(
            "/reserve",
            post(async |me: Me, body: Bytes| {
                done(read(&body).and_then(|time: sdk::Duration| me.reserve(time.seconds)))
            }),
        )
        .route("/gameserver", get(async |me: Me| reply(Ok(me.describe()))))
        .route("/watch/gameserver", get(watch))
        .route(
            "/metadata/label",
            put(async |me: Me, body: Bytes| {
                done(read(&body).and_then(|label| me.set_label(label)))
            }),
        )
        .route(
            "/metadata/annotation",
            put(async |me: Me, body: Bytes| {
                done(read(&body).and_then(|pair| me.set_annotation(pair)))
            }),
        )
        .route("/v1beta1/counters/{name}", counters)
        .route("/v1beta1/lists/{name}", lists)
        .with_state(sidecar)
}

fn invalid(problem: Problem) -> Status {
    Status::invalid_argument(problem.to_string())
}

fn read<M: json::Json>(body: &[u8]) -> Result<M, Status> {
    json::parse(body).and_then(|value| json::read(&value)).map_err(invalid)
}

fn reply<M: json::Json>(outcome: Result<M, Status>) -> Response {
    match outcome {
        Ok(message) => Json(Full(&message)).into_response(),
        Err(status) => {
            let http_status =
                StatusCode::from_u16(json::http_status(status.code())).unwrap_or_default();
            (http_status, Json(json!({"code": status.code() as i32, "message": status.message(), "details": []}))).into_response()
        }
    }
}

pub(super) fn done(outcome: Result<(), Status>) -> Response {
    reply(outcome.map(|()| Empty {}))
}

/// A game may send one ping a request, or keep one request open and ping down it.
async fn health(me: Me, mut body: Body) -> Response {
    me.health();
    while let Some(Ok(_)) = body.frame().await {
        me.health();
    }
    done(Ok(()))
}

/// Lines of JSON, or with an upgrade, WebSocket messages, which is how the Unreal SDK watches.
async fn watch(me: Me, upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>) -> Response {
    let lines = me.changes().map(|server| json!({"result": Full(&server)}).to_string());
    let Ok(upgrade) = upgrade else {
        let body = Body::from_stream(lines.map(|line| Ok::<_, Infallible>(line + "\n")));
        return ([(CONTENT_TYPE, "application/json")], body).into_response();
    };
    let echoed: Vec<_> = upgrade
        .requested_protocols()
        .filter_map(|name| Some(name.to_str().ok()?.to_owned()))
        .collect();
    upgrade.protocols(echoed).on_upgrade(async |mut socket| {
        let mut lines = pin!(lines);
        loop {
            tokio::select! {
                line = lines.next() => match line {
                    Some(line) => drop(socket.send(Message::text(line)).await),
                    None => return,
                },
                heard = socket.recv() => if !matches!(heard, Some(Ok(_))) { return },
            }
        }
    })
}

async fn update_counter(me: Me, Path(name): Path<String>, body: Bytes) -> Response {
    reply(read(&body).and_then(|update| me.update_counter(beta::CounterUpdate { name, ..update })))
}

/// The fields that the body has are the ones that are set.
async fn update_list(me: Me, Path(name): Path<String>, body: Bytes) -> Response {
    let update =
        json::parse(&body).and_then(|value| Ok((json::read(&value)?, value))).map_err(invalid);
    reply(update.and_then(|(list, value)| {
        let fields: Vec<_> =
            value.as_object().into_iter().flatten().map(|(field, _)| field.clone()).collect();
        me.update_list(beta::List { name, ..list }, &fields)
    }))
}

async fn change_value(me: Me, Path(path): Path<String>, body: Bytes) -> Response {
    reply(read(&body).and_then(|given: beta::ListValue| match path.rsplit_once(':') {
        Some((name, "addValue")) => me.add_value(beta::ListValue { name: name.into(), ..given }),
        Some((name, "removeValue")) => {
            me.remove_value(beta::ListValue { name: name.into(), ..given })
        }
        _ => Err(Status::not_found("the path must end in :addValue or :removeValue")),
    }))
}
