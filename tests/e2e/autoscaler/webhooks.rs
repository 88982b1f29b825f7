//! The Webhook policy, against webhooks good and bad.

use std::sync::Arc;

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, State},
    response::{IntoResponse, Redirect, Response},
    routing::post,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use muster_serve::tls::Acceptor;
use parking_lot::Mutex;

use super::*;

type Calls = Arc<Mutex<Vec<(String, Value)>>>;

/// The path says how to behave.
async fn respond(
    State(calls): State<Calls>,
    Path(manner): Path<String>,
    Json(review): Json<Value>,
) -> Response {
    calls.lock().push((manner.clone(), review.clone()));
    let with = |response| {
        Json(json!({"response": merged(json!({"uid": review["request"]["uid"]}), response)}))
            .into_response()
    };
    match manner.as_str() {
        "seven" => with(json!({"scale": true, "replicas": 7})),
        "moved" => Redirect::temporary("/seven").into_response(),
        "steady" => with(json!({"scale": false})),
        "empty" => "{}".into_response(),
        "stranger" => with(json!({"uid": "other", "scale": true, "replicas": 7})),
        "negative" => with(json!({"scale": true, "replicas": -1})),
        "sizeless" => with(json!({"scale": true})),
        "endless" => {
            Body::from_stream(futures_util::stream::repeat(Ok::<_, String>(" ".repeat(4096))))
                .into_response()
        }
        "hanging" => std::future::pending().await,
        _ => http::StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

fn webhook_server(tls: Option<Arc<Acceptor>>) -> (u16, Calls) {
    let calls = Calls::default();
    (serve(Router::new().route("/{manner}", post(respond)).with_state(calls.clone()), tls), calls)
}

fn webhook(url: String) -> Value {
    json!({"type": "Webhook", "webhook": {"url": url}})
}

#[tokio::test]
async fn a_webhook_gets_agones_request_over_tls_once_a_sync() {
    let labelled = json!({"metadata": {"labels": {"game": "tag"}}});
    let (space, _autoscaler) =
        scaling_after(async |space| drop(space.patch(FLEETS, "arena", labelled).await)).await;
    let (folder, ca) = (space.cluster.scratch(), Certificate::ca("webhook"));
    Certificate::server(&ca).save(&folder);
    let (port, calls) = webhook_server(Some(Acceptor::start(&folder, None).unwrap()));
    space.create(SCALERS, scaler("arena", buffer(1, 9), every(3600))).await;
    space
        .add_servers(
            1,
            json!({"state": "Allocated", "counters": {"seats": {"count": 3, "capacity": 10}}}),
        )
        .await;
    until_size(&space, "arena", 2).await;

    let trusting = |pem: &str| {
        merged(
            webhook(format!("https://localhost:{port}/moved")),
            json!({"webhook": {"caBundle": BASE64_STANDARD.encode(pem)}}),
        )
    };
    space
        .patch(
            SCALERS,
            "arena",
            json!({"spec": {"policy": trusting(&Certificate::ca("other").root)}}),
        )
        .await;
    until_reason(&space, "arena", "UnknownIssuer").await;
    space.patch(SCALERS, "arena", json!({"spec": {"policy": trusting(&ca.root)}})).await;
    until_size(&space, "arena", 7).await;
    space.set_state("g000", "Ready").await;
    until_synced(&space).await;

    let [_, (_, review)] = &calls.lock()[..] else { panic!("one call and its redirect") };
    let status = json!({
        "replicas": 1, "readyReplicas": 0, "reservedReplicas": 0, "allocatedReplicas": 1, "allocations": 0,
        "counters": {"seats": {"allocatedCount": 3, "allocatedCapacity": 10, "count": 3, "capacity": 10}},
    });
    let uid = review["request"]["uid"].as_str().unwrap();
    let request = json!({"uid": uid, "name": "arena", "namespace": space.name, "status": status, "labels": {"game": "tag"}});
    assert_eq!((review, uid.len()), (&json!({"request": request, "response": null}), 36));
}

#[tokio::test]
async fn only_a_new_answer_removes_servers() {
    let (space, _autoscaler) = scaling().await;
    let (port, calls) = webhook_server(None);
    let policy = webhook(format!("http://127.0.0.1:{port}/seven"));
    space.create(SCALERS, scaler("arena", policy, every(3600))).await;
    until_size(&space, "arena", 7).await;
    space.patch(FLEETS, "arena", json!({"spec": {"replicas": 9}})).await;
    until_reason(&space, "arena", "held at 9").await;
    assert_eq!((size(&space, "arena").await, calls.lock().len()), (9, 1));

    space.patch(SCALERS, "arena", json!({"spec": every(1)})).await;
    until_size(&space, "arena", 7).await;
}

#[tokio::test]
async fn a_slow_first_answer_does_not_leave_an_outdated_status_standing() {
    let space = Space::new().await;
    let relay = Relay::start(&space.cluster).await;
    let _autoscaler = Service::autoscaler(&space, &relay.kubeconfig, &[]).await;
    let (port, _calls) = webhook_server(None);
    relay.freeze(Some("fleets"));
    space.create(FLEETS, fleet("arena", 4)).await;
    let policy = webhook(format!("http://127.0.0.1:{port}/hanging"));
    space.create(SCALERS, scaler("arena", policy, json!({}))).await;
    until_reason(&space, "arena", "Fleet arena does not exist").await;

    relay.freeze(None);
    let status = until_reason(&space, "arena", "the webhook").await;
    assert_eq!(status["reason"], "waiting for the webhook's first answer: holding 4");
    assert_eq!(status["ableToScale"], true);
    assert_eq!(status["conditions"][1]["reason"], "WaitingForWebhook");
}

#[tokio::test]
async fn a_bad_webhook_leaves_its_fleet_alone_backs_off_and_delays_no_other() {
    let (space, _autoscaler) = scaling().await;
    let (port, calls) = webhook_server(None);
    let at = |manner: &str| webhook(format!("http://127.0.0.1:{port}/{manner}"));
    let manners = [
        ("steady", "asks for no change"),
        ("empty", "has no response"),
        ("stranger", "uid is not the request's"),
        ("negative", "\"-1\", is not a size"),
        ("sizeless", "has no replicas"),
        ("endless", "larger than 1 MiB"),
        ("failing", "HTTP 500"),
        ("hanging", "no answer within 15s"),
    ];
    let count = |manner: &str| calls.lock().iter().filter(|(called, _)| called == manner).count();
    for (manner, _) in manners {
        space.create(FLEETS, fleet(manner, 4)).await;
        space.create(SCALERS, scaler(manner, at(manner), json!({}))).await;
    }
    until("a call to hang", async || count("hanging") == 1).await;
    space
        .create(
            SCALERS,
            scaler(
                "arena",
                json!({"type": "Chain", "chain": [at("broken"), buffer(3, 9)]}),
                json!({}),
            ),
        )
        .await;
    until_size(&space, "arena", 3).await;
    until_reason(&space, "hanging", "waiting for the webhook's first answer").await;

    for (manner, reason) in manners {
        assert_eq!(until_reason(&space, manner, reason).await["ableToScale"], manner == "steady");
        assert_eq!(resizes(&space, manner).await, 0);
    }
    assert!(count("failing") * 2 < count("steady"), "{} and {}", count("failing"), count("steady"));
}
